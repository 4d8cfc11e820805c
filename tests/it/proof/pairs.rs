//! On real releases, `verify` proves exactly the tests that the project's own runner shows failing and then passing.

use std::process::Command;

use super::*;

fn agrees(is_quick: bool) {
    let table: toml::Table = fs::read_to_string(format!("{CHECKOUT}/tests/pairs/pairs.toml"))
        .unwrap()
        .parse()
        .unwrap();
    let names: Vec<_> = table
        .iter()
        .filter(|(_, pair)| pair.get("quick").is_some() == is_quick)
        .map(|(name, _)| name)
        .collect();
    assert!(names.len() >= 4 && table.len() >= 16);
    for name in names {
        Ran::from(
            Command::new(PYTHON)
                .args(["-B", &format!("{CHECKOUT}/tests/pairs"), name])
                .output()
                .unwrap(),
        )
        .exits(0);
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
        let mut proven = with_result(&report, "proven");
        proven.sort_unstable();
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
    agrees(true);
}

#[test]
#[ignore = "slow"]
fn every_other_pair() {
    agrees(false);
}
