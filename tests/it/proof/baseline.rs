//! `compare-baseline`, on logs that the real Vitest writes.

use super::*;

const TESTS: &str = concat!(
    "import { expect, test } from 'vitest'\n",
    "test('ok', () => {})\n",
    "test('sum', () => expect(1 + 1).toBe(3))\n",
    "test.each([1, 2])('same %i', () => { throw new Error(import.meta.url) })\n",
);

#[test]
fn only_the_same_failures_match_and_a_log_that_does_not_add_up_is_invalid() {
    let world = Project::named("vitest").world();
    world.write("a.test.js", TESTS).write("b.test.js", "import './gone.js'");
    world
        .typed(
            "NO_COLOR=1 node_modules/.bin/vitest run --reporter=default --reporter=junit \
             --outputFile=../a.xml > ../a.log 2>&1",
        )
        .exits(1);
    world
        .typed("FORCE_COLOR=1 node_modules/.bin/vitest run > ../coloured.log 2>&1")
        .exits(1);
    assert!(world.read("../coloured.log").contains('\u{1b}'));
    let root = world.project.to_str().unwrap();
    for (source, edit, flags, code, said) in [
        (
            "coloured.log",
            r"s/$/\r/; 1s/^/\xef\xbb\xbf/",
            "",
            0,
            "4 failures are as they were",
        ),
        (
            "a.log",
            "s/expected 2 to/expected 4 to/",
            "",
            1,
            "changed a.test.js > sum",
        ),
        ("a.log", "s/> sum/> product/", "", 1, "baseline only a.test.js > sum"),
        ("a.log", &format!("s,{root},/other,"), "", 1, "changed"),
        (
            "a.log",
            &format!("s,{root},/other,"),
            &format!("--baseline-root {root} --candidate-root /other"),
            0,
            "MATCH",
        ),
        ("a.log", "s/same 2/same 1/", "", 2, "twice"),
        (
            "a.log",
            "/FAIL.*same 2/d",
            "",
            2,
            "lists 2 failed tests, and its summary says 3",
        ),
        ("a.log", "s/2 passed (5)/1 passed (4)/", "", 2, "fewer tests"),
        (
            "a.log",
            "s/2 passed (5)/1 passed | 1 skipped (5)/",
            "",
            2,
            "disables more tests",
        ),
        ("a.log", "/Duration/d", "", 2, "ends before its summary"),
        ("a.log", "/Duration/i Errors  1 error", "", 2, "unhandled errors"),
        ("a.xml", "", "", 0, "MATCH"),
        ("a.xml", "s/expected 2 to/expected 4 to/", "", 1, "changed"),
        ("a.xml", r#"s/name="ok"/name="other"/"#, "", 2, "no longer runs"),
        ("a.xml", "$d", "", 2, "malformed"),
    ] {
        let baseline = if source == "a.xml" { source } else { "a.log" };
        world
            .typed(&format!(
                "cd ..; sed '{edit}' {source} > new; autocode compare-baseline {baseline} new --output out.json {flags}"
            ))
            .exits(code)
            .says(said);
        let report: Value = serde_json::from_str(&world.read("../out.json")).unwrap();
        assert_eq!(
            text(&report["verdict"]),
            ["MATCH", "DIFFERENT", "INVALID"][code as usize]
        );
        assert_eq!(text(&report["candidate"]["sha256"]).len(), 64);
    }
    world.sh(r"cd ..; sed 's,❯ a.test,❯ ../node_modules/a,' a.log > near; sed 's,❯ [.]*/,&../,' near > far");
    for (flags, code) in [("", 1), ("--normalize-dependency-prefixes", 0)] {
        world
            .typed(&format!(
                "cd ..; autocode compare-baseline near far --output out.json {flags}"
            ))
            .exits(code);
    }
    world
        .typed("cd ..; autocode compare-baseline a.log new --output a.log")
        .exits(2)
        .says("names one of the logs");
}
