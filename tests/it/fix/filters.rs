//! Which scanners run where none is named, and which of their findings count.

use super::*;

const CODE: &str = "import os\n\nA = f'a'\n";

#[test]
fn a_scanner_that_the_project_configures_is_run_unless_the_scanners_are_named() {
    let world = plain_project(&[], &[("a.py", CODE)]);
    assert_eq!(items(&scan(&world, &[])).len(), 2);
    assert_eq!(scan(&world, &["--sarif-command", ""]), json!([]));
    world.sh("git rm -q ruff.toml");
    world.autocode(&["scan"]).exits(0).says("No scanner was run");
    world.write("pyproject.toml", "\u{feff}[tool.ruff.lint]\r\nselect = ['F401']\r\n");
    assert_eq!(titles(&scan(&world, &[])), ["ruff/F401 a.py R1"]);
    world.write("eslint.config.mjs", "export default [];\n");
    world.autocode(&["scan"]).exits(2).says("The project configures eslint");
}

#[test]
fn rules_and_paths_narrow_a_scan_and_a_fix() {
    let world = plain_project(&[], &[("a.py", CODE), ("lib/b.py", CODE), ("library.py", CODE)]);
    let found = |flags: &[&str]| titles(&scan(&world, flags));
    assert_eq!(
        found(&["--path", "./lib/"]),
        ["ruff/F401 lib/b.py R1", "ruff/F541 lib/b.py R1"]
    );
    assert_eq!(found(&["--rule", "E*,f5", "--path", "a.py"]), ["ruff/F541 a.py R1"]);
    world
        .typed(&format!("cd lib && {AUTOCODE} scan --path b.py"))
        .exits(1)
        .says("The filters leave out 4");
    world.autocode(&["scan", "--path", "lbi"]).exits(2).says("--path lbi");

    let report = fix(&world, &["--rule", "ruff/F401", "--path", "lib"], "satisfied");
    assert_eq!(read_fixed_file(&report, "lib/b.py"), "\nA = f'a'\n");
    assert_eq!(read_fixed_file(&report, "a.py"), CODE);
}

#[test]
fn only_what_a_baseline_lacks_counts_even_once_a_fix_has_rewritten_the_line_of_an_old_finding() {
    let world = plain_project(&[], &[("a.py", "A = 1, missing\n")]);
    world
        .typed(&format!("{AUTOCODE} scan --json > ../baseline.json"))
        .exits(1);
    let flags = ["--baseline", "../baseline.json"];
    world.write("a.py", "\n\nA = 1, missing\n");
    assert_eq!(scan(&world, &flags), json!([]));
    world.write("a.py", "import os\n\nA = 1, missing\n");
    assert_eq!(titles(&scan(&world, &flags)), ["ruff/F401 a.py R1"]);

    world.write("a.py", "A = f'a', missing\n");
    let known: Vec<_> = items(&scan(&world, &["--rule", "F821"])).into();
    let saved = format!("\u{feff}{:#}", json!({"findings": known})).replace('\n', "\r\n");
    fs::write(world.path("baseline.json"), saved).unwrap();
    assert_eq!(
        read_fixed_file(&fix(&world, &flags, "satisfied"), "a.py"),
        "A = 'a', missing\n"
    );

    fs::write(world.path("baseline.json"), "[]").unwrap();
    world
        .autocode(&["scan", flags[0], flags[1]])
        .exits(2)
        .says("scan --json");
}

#[test]
fn since_counts_what_a_branch_has_brought_about_even_on_a_line_that_it_left_alone() {
    let moved = format!("{CODE}{}", "B = 1\n".repeat(9));
    let world = plain_project(
        &[],
        &[("a.py", "import os\nimport sys\n\nA = sys.argv\n"), ("old.py", &moved)],
    );
    world.sh("git switch -qc work && git mv old.py new.py");
    world.write("a.py", "import os\nimport sys\n\nA = 1\n").commit();
    world.sh("git switch -q main && git rm -q a.py && git commit -qm Later && git switch -q work");
    let flags = ["--since", "main"];
    let found = scan(&world, &flags);
    assert_eq!(titles(&found), ["ruff/F401 a.py R1"]);
    assert_mentions(&found[0]["message"], "sys");
    assert_eq!(
        read_fixed_file(&fix(&world, &flags, "satisfied"), "a.py"),
        "import os\n\nA = 1\n"
    );
    world
        .autocode(&["scan", "--since", "none"])
        .exits(2)
        .says("names no commit");
}
