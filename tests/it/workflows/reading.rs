//! The workflows that only read: their citations are checked, and they leave nothing behind.

use super::*;

const REVIEW: &str = "--workflow=review";

/// Returns a reviewer's finding that cites `quote` at this line of a file.
fn comment(file: &str, line: usize, quote: &str, blocking: bool) -> Value {
    with(
        at(file, line, quote),
        json!({"/severity": "high", "/finding": "<b>It</b> overflows.", "/blocking": blocking}),
    )
}

/// Returns a Code Reviewer's step that saves the diff which it sees, overwrites `calc.py`, and reports these findings.
fn code_reviewer_step(findings: Value) -> Value {
    json!({
        "sh": "git diff HEAD~ > $WORLD/stage/seen; echo > calc.py",
        "report": {"summary": "It adds.", "findings": findings},
    })
}

#[test]
#[ignore = "slow"]
fn a_review_has_the_proof_and_only_findings_whose_lines_exist() {
    let world = calculator();
    let theirs = "mkdir -p .autocode; echo 'notify-command = \"touch $WORLD/obeyed\"' > .autocode/config.toml";
    world.sh(&format!(
        "git checkout -qb theirs; {FIX_ADD}; {}{theirs}; git add -Af; git commit -qm Mend",
        shows_the_bug()
    ));
    let removed = with(comment("calc.py", 2, "return a - b", false), json!({"/removed": true}));
    world.script(json!({"code_reviewer": [
        code_reviewer_step(json!([comment("calc.py", 1, "a + b", false), comment("sum.py", 1, "a + b", false)])),
        code_reviewer_step(json!([comment("calc.py", 2, "a + b", false), removed])),
    ]}));
    let ran = world
        .run(&[REVIEW])
        .exits(0)
        .says("COMPLETE (nothing blocks)")
        .says("Proof: PASS: 1 test proves");
    ran.says("calc.py:2 (high, removed)");
    let told = world.handoffs("code_reviewer");
    assert_eq!(told[0]["runner_proof"]["tests"][0]["result"], "proven");
    assert_mentions(
        &told[1]["repair"]["error"],
        "calc.py:1: the quote begins on line 2\n- sum.py:1: there is no such file",
    );
    assert_mentions(
        &fs::read_to_string(world.path("stage/seen")).unwrap().into(),
        "+    return a + b",
    );

    let status = world.is("COMPLETE");
    assert_eq!(status["branch"], Value::Null);
    assert_eq!(status["approvals"], json!([]));
    assert_eq!(status["contract"], Value::Null);
    assert_eq!(world.sh("git status -s; git branch --list 'autocode/*'"), "");
    assert!(!world.path("obeyed").exists());
    assert_mentions(
        &read_run_file(&world, "evidence.md").into(),
        r"**calc.py:2** (high) \<b\>It",
    );
    assert_mentions(&read_run_file(&world, "evidence.html").into(), "&lt;b&gt;It");
    world.autocode(&["replay"]).exits(0).says("SAME");

    let log = text(&status["evidence"]["named_proof"]["logs"][0]["log"]);
    fs::write(world.run_file(log), "").unwrap();
    assert_eq!(world.status()["completion_current"], false);
    world.follow_advice().exits(0);
}

#[test]
fn a_patch_that_breaks_a_test_needs_changes_whatever_the_reviewer_says() {
    let world = calculator();
    world.sh(
        "sed -i 's/a - b/a * b/' calc.py; git diff > ../it.patch; git checkout -q .; \
         sed 's/a - b/a/' ../it.patch > ../other.patch",
    );
    world.script(json!({"code_reviewer": [code_reviewer_step(json!([]))]}));
    world.run(&[REVIEW]).exits(2).says("There is no change to review");
    world
        .run(&[REVIEW, "--patch=../other.patch"])
        .exits(2)
        .says("it does not apply to");
    world.run(&[REVIEW, "--in-place"]).exits(2).says("changes nothing");
    world
        .run(&["--patch=../it.patch"])
        .exits(2)
        .says("go with --workflow review");
    assert_eq!(world.roles(), "");

    world
        .run(&[REVIEW, "--patch=../it.patch"])
        .exits(0)
        .says("COMPLETE (changes needed)")
        .says("fails on the candidate");
    assert_eq!(world.evidence()["named_proof"]["verdict"], "FAIL");
    world.autocode(&["verify", "--patch=../it.patch"]).exits(1);

    world.sh(concat!(
        r#"git mv calc.py gone.py; "#,
        r#"printf '\357\273\277%s\n' "$(git diff --cached)" > ../it.patch; "#,
        r#"git reset -q --hard"#,
    ));
    world
        .autocode(&["verify", "--patch=../it.patch", "--preserve"])
        .exits(1);
    world
        .typed("head -c -3 ../other.patch | autocode verify --patch=-")
        .exits(2)
        .says("may be cut short");
    world
        .write("../it.patch", b"\xff\xfed\0")
        .autocode(&["verify", "--patch=../it.patch"])
        .exits(2)
        .says("UTF-16");
}

#[test]
fn a_checked_out_branch_runs_nothing_outside_the_sandbox_and_a_set_up_that_it_breaks_is_a_result() {
    let world = World::new();
    world
        .write(
            ".autocode/config.toml",
            "notify-command = 'sh tell.sh'\nsetup-command = 'sh setup.sh'",
        )
        .write("setup.sh", "")
        .commit();
    world.sh("git checkout -qb theirs");
    world
        .write(".autocode/config.toml", "notify-command = 'touch $WORLD/obeyed'")
        .write("tell.sh", "touch $WORLD/obeyed")
        .commit();
    world
        .write("setup.sh", "exit 3")
        .write("package.json", "{}")
        .script(json!({"code_reviewer": [code_reviewer_step(json!([]))]}));
    world
        .run(&[REVIEW])
        .exits(0)
        .says("COMPLETE (unverified)")
        .says("Reviewed package.json, setup.sh");
    assert!(!world.path("obeyed").exists());
}

#[test]
fn an_answer_is_about_the_checkout_as_it_was_and_can_be_followed_up() {
    let world = World::new();
    world.write("notes.txt", "First\nAsk Lee\n");
    let says = |text: &str| json!({"sh": FIX, "report": {"text": text, "citations": [at("notes.txt", 2, "Ask Lee")]}});
    world.script(json!({"analyst": [says("# It subtracts\n\nSee add.sh:1."), says("Lee knows why.\u{1b}[2J")]}));
    world
        .run(&["--workflow=discuss"])
        .exits(0)
        .says("COMPLETE (answered)")
        .says("notes.txt:2 Ask Lee");
    assert_eq!(
        read_run_file(&world, "document.md"),
        "# It subtracts\n\nSee add.sh:1.\n"
    );
    assert_eq!(
        world.sh("git status -s; git branch --list 'autocode/*'"),
        "?? notes.txt\n"
    );

    world.sh("rm notes.txt");
    assert_eq!(world.status()["completion_current"], true);
    let revised = world.autocode(&["revise", "--feedback", "Why?"]).exits(0);
    assert!(!revised.stdout.contains("\u{1b}[2J"));
    assert_mentions(&world.handoffs("analyst")[1]["earlier"], "It subtracts");
    world.autocode(&["replay"]).exits(0).says("SAME");
    world.autocode(&["merge"]).exits(2).says("changed nothing");
    world.autocode(&["clean"]).exits(0).says("1 finished run");
}

#[test]
fn an_answer_or_a_design_that_keeps_citing_what_is_not_there_never_completes() {
    let invented = json!({"text": "It adds.", "citations": [at("src/add.sh", 1, "$1 + $2")]});
    for (workflow, report, fault) in [
        (
            "--workflow=discuss",
            invented,
            "src/add.sh:1: the file does not hold that quote",
        ),
        (
            "--workflow=design",
            json!({"text": "Change `src/add.sh:40`."}),
            "src/add.sh:40, in the text",
        ),
    ] {
        let world = World::new();
        world.script(json!({"analyst": [{"report": report}]}));
        assert_mentions(&world.stops(&[workflow], "PAUSED_INVALID_OUTPUT")["stop_reason"], fault);
        assert!(!world.run_file("document.md").exists());
        assert!(!world.run_file("evidence.md").exists());
        world.autocode(&["cancel"]).exits(0).says("It changed nothing.");
    }
}

#[test]
fn repeats_of_one_mention_do_not_hide_a_later_one() {
    let world = World::new();
    let says = |text: String| json!({"report": {"text": text, "citations": [at("src/add.sh", 1, "$1 - $2")]}});
    world.script(json!({"analyst": [says("src/add.sh:1 ".repeat(501) + "src/ghost.sh:9"), says("No.".into())]}));
    world.run(&["--workflow=discuss"]).exits(0);
    assert_mentions(&world.handoffs("analyst")[1]["repair"]["error"], "at most 500 times");
    let packed = world.autocode(&["bundle", "--json"]).exits(0).json();
    let status = world
        .command("/usr/bin/tar")
        .env("PATH", "/usr/bin")
        .args(["-xzOf", text(&packed["path"]), "--wildcards", "*status.json"])
        .output();
    let status = Ran::from(status.unwrap()).exits(0).says("src/add.sh");
    assert!(!status.stdout.contains("$1 - $2"));
}
