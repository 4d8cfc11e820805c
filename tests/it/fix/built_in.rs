//! The built-in assertions, their fixers, and the result that a person applies.

use std::os::unix::fs::PermissionsExt;

use super::*;

const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\nc2VjcmV0\n-----END OPENSSH PRIVATE KEY-----";

fn mode(file: &Path) -> u32 {
    file.metadata().unwrap().permissions().mode() & 0o7777
}

#[test]
fn fixes_are_exact_to_the_byte_and_the_mode_and_the_original_is_untouched() {
    let world = project(
        &[],
        &[(".gitattributes", "*.dat binary\n*.raw -text\n*.bat eol=crlf\n")],
    );
    let fixable: [(&str, &[u8], &str); 6] = [
        ("plain.txt", b"a\nb", "\n"),
        ("windows.txt", b"\xef\xbb\xbfa\r\nb", "\r\n"),
        ("one.bat", b"a", "\r\n"),
        ("latin.txt", b"caf\xe9", "\n"),
        ("odd/a 'b' \"é\" $c\n.txt", b"a", "\n"),
        ("server.pem", KEY.as_bytes(), "\n"),
    ];
    let left: [(&str, &[u8]); 7] = [
        ("empty", b""),
        ("mark", b"\xef\xbb\xbf"),
        ("wide.txt", b"\xff\xfe\x2d\x4e"),
        ("image", b"a\0b"),
        ("old-mac", b"a\rb"),
        ("a.dat", b"a"),
        ("a.raw", b"a"),
    ];
    for (path, bytes) in left.into_iter().chain(fixable.map(|(path, bytes, _)| (path, bytes))) {
        world.write(path, bytes);
    }
    world.write("open.sh", "true\n").write("target/ignored", "a");
    world.sh("ln -s plain.txt link; chmod 777 open.sh; chmod 644 server.pem; git add plain.txt open.sh link");
    let everything = || world.sh("ls -lAR --full-time . | grep -v '^d'");
    let before = everything();

    let report = fix(&world, &[], "satisfied");
    assert_eq!(verdicts(&report), "accepted");
    assert_eq!(everything(), before);
    assert_eq!(
        report["modes"],
        json!([
            {"path": "open.sh", "before": "777", "after": "775"},
            {"path": "server.pem", "before": "644", "after": "600"},
        ])
    );
    world.sh(&format!(
        "git apply {} && sh {}",
        report["patch"], report["modes_script"]
    ));
    for tree in [Path::new(text(&report["result"])), &world.project] {
        for (path, bytes, ending) in fixable.into_iter().chain(left.map(|(path, bytes)| (path, bytes, ""))) {
            assert_eq!(
                fs::read(tree.join(path)).unwrap(),
                [bytes, ending.as_bytes()].concat(),
                "{path}"
            );
        }
        assert_eq!(mode(&tree.join("open.sh")), 0o775);
        assert_eq!(mode(&tree.join("server.pem")), 0o600);
        assert!(tree.join("link").is_symlink());
    }
    assert_eq!(scan(&world, &[]), json!([]));
}

#[test]
fn a_filter_and_autocrlf_change_no_byte_and_a_submodule_is_carried_but_not_fixed() {
    let world = project(&[], &[("a.txt", "a\r\nb"), (".gitattributes", "*.txt filter=shout\n")]);
    world.sh(
        "git config core.autocrlf true; git config filter.shout.smudge 'sed s/a/A/'; git config filter.shout.clean cat",
    );
    world.sh(
        "git init -q inner && cd inner && printf x > lacks && git add . && git commit -qm Inner && cd .. \
         && git add inner",
    );
    let report = fix(
        &world,
        &["--test-command", "grep -q ^a a.txt && test -f inner/lacks"],
        "satisfied",
    );
    assert_eq!(read_fixed_file(&report, "a.txt"), "a\r\nb\r\n");
    assert_eq!(read_fixed_file(&report, "inner/lacks"), "x");
    assert_eq!(report["attempts"][0]["verification"]["tests_passed"], 1);
    world.sh(&format!("git apply {}", report["patch"]));
    assert!(world.read("a.txt").ends_with("\r\nb\r\n"));
}

#[test]
fn a_batch_that_breaks_a_test_is_split_until_only_its_bad_fix_remains() {
    let files: Vec<_> = ["a", "b", "c", "golden", "h", "i"].map(|name| (name, "x")).into();
    let world = project(&[], &files);
    let report = fix(
        &world,
        &["--test-command", r#"test "$(cat golden; echo .)" = x."#],
        "no_improvement",
    );
    assert_eq!(verdicts(&report), "regression accepted regression regression accepted");
    assert_eq!(titles(&report["unresolved"]), ["final-newline golden R1"]);
    assert_mentions(&report["unresolved"][0]["reason"], "it breaks what passed");
    assert_eq!(read_fixed_file(&report, "golden"), "x");
    assert_eq!(read_fixed_file(&report, "i"), "x\n");
}

#[test]
fn a_profile_selects_assertions_and_each_form_of_output_has_them() {
    let world = project(
        &[],
        &[
            ("shop.py", SHOP),
            ("test_shop.py", SHOP_TEST),
            ("a b#.py", "def f():\n    return 1"),
        ],
    );
    assert_eq!(titles(&scan(&world, &[])), ["final-newline a b#.py R1"]);
    assert_eq!(
        titles(&scan(&world, &["--profile", "missing-test"])),
        ["missing-test a b#.py R2"]
    );
    world.write(".autocode/config.toml", "profile = 'all'\nsarif-command = []\n");
    world
        .autocode(&["scan"])
        .exits(1)
        .says("R1 a b#.py final-newline Its last line")
        .says("2 finding(s)");
    world
        .autocode(&["scan", "--profile", "most"])
        .exits(2)
        .says("is not default, all");

    let ours = scanner_that_prints(&world, &world.autocode(&["scan", "--sarif"]).exits(1).stdout);
    let read_back = scan(&world, &[&words(&ours)[..], &["--profile", "none"]].concat());
    assert_eq!(
        titles(&read_back),
        ["autocode/final-newline a b#.py R2", "autocode/missing-test a b#.py R2"]
    );
}

#[test]
fn a_name_that_is_not_utf_8_is_reported_and_copied() {
    let world = project(&[], &[("a", "x")]);
    world.sh(r"printf x > $(printf 'caf\351')");
    let report = fix(&world, &[], "manual_work_only");
    assert_mentions(&report["unresolved"][0]["reason"], "not UTF-8");
    assert_eq!(world.sh("cat ../out/tree/a ../out/tree/caf*"), "x\nx");
}

#[test]
fn a_change_of_modes_alone_has_a_patch_that_applies_and_a_folder_that_became_a_link_is_not_followed() {
    let world = project(&[], &[("a é", "x\n"), ("folder/lacks", "x")]);
    world.sh("chmod 666 a*; mv folder ../outside; ln -s ../outside folder");
    let report = fix(&world, &[], "satisfied");
    world.sh(&format!(
        "git apply {} && sh {}",
        report["patch"], report["modes_script"]
    ));
    assert_eq!(mode(&world.project.join("a é")), 0o664);
    assert_eq!(world.sh("cat a* ../outside/lacks"), "x\nx");
}

#[test]
fn a_link_that_is_checked_out_as_a_file_is_no_finding_of_any_scanner() {
    let world = project(&[], &[("real.py", "x = 1\n"), ("short.md", "text")]);
    world.sh("ln -s real.py link.py; git add .; git commit -qm Link; git config core.symlinks false");
    world.sh("rm link.py; git checkout link.py; test ! -L link.py");
    assert_eq!(titles(&scan(&world, &RUFF)), ["final-newline short.md R1"]);
    assert_eq!(read_fixed_file(&fix(&world, &RUFF, "satisfied"), "link.py"), "real.py");
}

#[test]
fn every_exported_result_has_a_message_and_a_location_within_the_project() {
    let world = project(&[], &[("a.py", "x = 1\n")]);
    let results = json!([
        {"ruleId": "T0", "message": {"text": "No policy"}},
        with(result_at(json!({"uri": "a.py"})), json!({"/message/text": ""})),
        result_at(json!({"uri": "https://staging.example/login"})),
    ]);
    let flags = scanner_with_results(&world, results);
    let log = world
        .autocode(&[&["scan", "--sarif"], &words(&flags)[..]].concat())
        .json();
    let describe = |result: &Value| {
        let uri = &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
        format!("{} {}", text(uri), text(&result["message"]["text"]))
    };
    let exported: Vec<_> = items(&log["runs"][0]["results"]).iter().map(describe).collect();
    assert_eq!(
        exported,
        [". No policy", "a.py toy/T1", ". Bad (https://staging.example/login)"]
    );
}
