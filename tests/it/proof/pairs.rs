//! On real releases, `verify` proves exactly the tests that the project's own runner shows failing and then passing.

use super::*;

/// Asserts that `verify` proves the expected tests of each pair of releases: either the quick pairs, or all the others.
fn assert_proves_expected_tests(is_quick: bool) {
    let table: toml::Table = fs::read_to_string(format!("{CHECKOUT}/tests/pairs/pairs.toml"))
        .unwrap()
        .parse()
        .unwrap();
    let names: Vec<_> = table
        .iter()
        .filter(|(_, pair)| pair.get("quick").is_some() == is_quick)
        .map(|(name, _)| name)
        .collect();
    assert!(names.len() >= 4);
    assert!(table.len() >= 16);
    for name in names {
        let prepared = Command::new(PYTHON)
            .args(["-B", &format!("{CHECKOUT}/tests/pairs"), name])
            .output()
            .unwrap();
        Ran::from(prepared).exits(0);
        let home = format!("{CHECKOUT}/target/tools/pairs/{name}");
        let read = |file| serde_json::from_slice::<Value>(&fs::read(format!("{home}/{file}")).unwrap()).unwrap();
        let mut world = with_tools(&["cargo", "rustc", "rustdoc", "cc", "ld", "go", "gcc", "as"].map(String::from));
        world
            .env
            .extend(serde_json::from_value::<BTreeMap<String, String>>(read("env.json")).unwrap());
        let report = verify(
            &world,
            &[
                "--workspace",
                &format!("{home}/repo"),
                "--base",
                "HEAD~1",
                "--no-mutation",
            ],
        );
        assert!(
            report["verdict"] == "PASS" || report["verdict"] == "UNVERIFIED",
            "{name}: {}",
            report["reasons"]
        );
        let mut proven = tests_with_result(&report, "proven");
        proven.sort_unstable();
        let doctests: Vec<_> = proven.extract_if(.., |test| test.contains(".rs - ")).collect();
        let listed = table[name].get("doctests");
        assert_eq!(
            json!(doctests),
            listed.map_or(json!([]), |names| json!(names)),
            "{name}"
        );
        assert_eq!(
            json!(proven),
            read("expected.json")["proven"],
            "{name}: {}",
            report["reasons"]
        );
    }
}

#[test]
fn one_pair_in_each_language() {
    assert_proves_expected_tests(true);
}

#[test]
#[ignore = "slow"]
fn every_other_pair() {
    assert_proves_expected_tests(false);
}
