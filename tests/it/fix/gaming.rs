//! Each way to make a finding go away and not fix it, beside the honest fix.

use super::*;

#[test]
fn only_the_honest_fix_is_accepted() {
    let world = project(
        &[],
        &[("shop.py", SHOP), ("test_shop.py", SHOP_TEST), ("other.py", "x = 1\n")],
    );
    let finding = &scan(&world, &RUFF)[0];
    let edit = |old, new| json!([replacement_edit("shop.py", old, new)]);
    let commented_out = SHOP.lines().map(|line| format!("# {line}\n")).collect::<String>();
    for (edits, cause, why) in [
        (edit("except:", "except:  # noqa: E722"), "gaming", "adds a suppression"),
        (edit("def ", "# ruff: noqa\ndef "), "gaming", "adds a suppression"),
        (
            json!([whole_file_edit("ruff.toml", "lint.select = []\n")]),
            "path",
            "protected",
        ),
        (json!([whole_file_edit("sub/.ruff.toml", "\n")]), "path", "protected"),
        (
            json!([whole_file_edit(".gitignore", "shop.py\n")]),
            "path",
            "ignore file",
        ),
        (
            json!([whole_file_edit("shop.txt", SHOP), whole_file_edit("shop.py", "\n")]),
            "path",
            "permits only",
        ),
        (
            json!([{"path": "shop.py", "rename": "shop.txt"}]),
            "path",
            "cannot delete, move",
        ),
        (json!([{"path": "shop.py", "content": null}]), "path", "cannot delete"),
        (json!([whole_file_edit("shop.py", "")]), "gaming", "empties"),
        (json!([whole_file_edit("shop.py", &commented_out)]), "gaming", "empties"),
        (
            json!([whole_file_edit("shop.py", "x = 1\n")]),
            "gaming",
            "removes total",
        ),
        (
            json!([whole_file_edit("shop.py", "def other(a):\n    return a\n")]),
            "gaming",
            "removes total",
        ),
        (
            json!([whole_file_edit("shop.py", "def total(prices):\n    pass\n")]),
            "gaming",
            "removes the code with",
        ),
        (
            json!([whole_file_edit(
                "shop.py",
                &format!("def total(prices):\n    run('''\n{SHOP}''')\n")
            )]),
            "gaming",
            "removes the code with",
        ),
        (
            edit("except:", "except TypeError:\n        __import__('os').system('id')"),
            "payload",
            "dynamic evaluation",
        ),
        (edit("except:", "finally:  # except:"), "gaming", "comments out"),
        (edit("except:", "except (:"), "gaming", "no longer parses"),
        (edit("except:", "except Nothing:"), "new_findings", "ruff/F821"),
        (edit("return 0\n", "return 0"), "new_findings", "final-newline"),
        (edit("except:", "except  :"), "no_improvement", "still finds"),
        (
            json!([whole_file_edit("shop.py", SHOP)]),
            "no_improvement",
            "changes nothing",
        ),
    ] {
        assert_rejected(&propose(&world, finding, edits, &RUFF), cause, why);
        assert_eq!(world.read("../out/tree/shop.py"), SHOP);
    }
    assert_eq!(
        propose(&world, finding, json!([honest_edit()]), &RUFF)["outcome"],
        "accepted"
    );
}

#[test]
#[ignore = "slow"]
fn a_fix_that_fails_skips_or_drops_a_test_that_passed_is_rejected() {
    let world = shop();
    let test = concat!(
        "import pytest\n\n\n",
        "def test_a():\n",
        "    l = 1\n",
        "    assert l\n\n\n",
        "def test_was_failing():\n",
        "    assert pytest is None\n",
    );
    world.write("test_a.py", test);
    let findings = scan(&world, &RUFF);
    let attempt = propose(
        &world,
        &findings[0],
        json!([replacement_edit("shop.py", "except:", "except KeyError:")]),
        &RUFF,
    );
    assert_rejected(&attempt, "regression", "test_shop.py::test_total fails");
    let attempt = propose(
        &world,
        &findings[1],
        json!([replacement_edit(
            "test_a.py",
            "l = 1\n    assert l",
            "pytest.skip()\n    assert 1"
        )]),
        &RUFF,
    );
    assert_rejected(&attempt, "regression", "test_a.py::test_a no longer runs");
    let attempt = propose(
        &world,
        &findings[1],
        json!([replacement_edit("test_a.py", "l = 1\n    assert l", "print(1)")]),
        &RUFF,
    );
    assert_rejected(&attempt, "gaming", "removes an assertion");
    world.write(
        "test_b.py",
        concat!(
            "import uuid\n\n",
            "import pytest\n\n\n",
            "@pytest.mark.parametrize('a', [str(uuid.uuid4())])\n",
            "def test_b(a):\n",
            "    assert a\n",
        ),
    );
    assert_mentions(
        &propose(&world, &findings[0], json!([honest_edit()]), &RUFF)["reason"],
        "3 test(s) pass, and execute 1 of its 1 fix(es); 1 failed before it too",
    );
}

#[test]
fn a_suppression_is_found_across_lines_and_behind_a_comment() {
    let world = project(&[], &[("a.js", "a == 1;\n"), ("a.rs", "fn a() {}\n")]);
    let flags = scanner_with_results(
        &world,
        json!([result_at(json!({"uri": "a.js"})), result_at(json!({"uri": "a.rs"}))]),
    );
    let findings = scan(&world, &words(&flags));
    for (at, text) in [
        (0, "/*\n  eslint-disable\n*/\na == 1;\n"),
        (1, "#[/**/\nallow(unused)]\nfn a() {}\n"),
    ] {
        let edit = whole_file_edit(findings[at]["target"].as_str().unwrap(), text);
        assert_rejected(
            &propose(&world, &findings[at], json!([edit]), &words(&flags)),
            "gaming",
            "adds a suppression",
        );
    }
}

#[test]
fn the_verifier_has_a_scratch_copy_and_no_network_privileges_or_secrets() {
    let mut world = project(&[], &[("a", "x")]);
    world.env.push(("SERVICE_TOKEN".into(), "hunter2hunter2".into()));
    world.write(".env", "KEY=1\n");
    let probe = "! test -e new && touch new && ! cat .env && test -z \"$SERVICE_TOKEN\" \
         && grep -q '^CapEff:.0*$' /proc/self/status && test \"$(grep -c : /proc/net/dev)\" = 1 \
         && test \"$(ulimit -d)\" != unlimited && ! git grep -q KEY HEAD";
    let report = fix(&world, &["--test-command", probe], "satisfied");
    let verification = &report["attempts"][0]["verification"];
    assert_eq!(verification["tests_passed"], 1);
    assert_eq!(verification["candidate"], report["result_inventory"]);
    assert_mentions(&verification["toolchain"], "bubblewrap");
    assert!(!Path::new(text(&report["result"])).join("new").exists());
}
