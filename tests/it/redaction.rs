//! A secret stays in the raw captures, and appears in nothing that leaves them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::world::*;

#[test]
fn a_planted_secret_is_in_no_output_export_or_commit() {
    let own = "7Hq2own9Lm4z";
    let listed = "8Jr3listed0Nn5";
    let shaped = "9Ks4shaped1Pp6aaaa";
    let key = "0Lt5keybody2Qq7bbbbbbbb";
    let mut world = World::sealed();
    world.env.extend([
        ("MODEL_API_KEY".into(), own.into()),
        ("DEPLOY_TOKEN".into(), "never1given2out".into()),
    ]);
    world.write(".env", format!("DB_PASSWORD='{listed}'\r\nMODE=production\r\n"));
    let marker = |word| format!("-----{word} RSA PRIVATE KEY-----");
    let begin = marker("BEGIN");
    let end = marker("END");
    let all = format!("ordinary words, {own}, {listed}, ghp_{shaped}, {begin}\n{key}\n{end}");
    // The check prints the secrets in two pieces, and so far from its end that the excerpt begins inside the key.
    world
        .write("../stage/first", &all[..20])
        .write("../stage/rest", format!("{}\n{}", &all[20..], "x".repeat(1955)));
    let noisy = "cat $WORLD/stage/first; sleep 0.1; cat $WORLD/stage/rest; sh tests/add_test.sh";
    let seen = json!({"result": "PASS", "evidence": all});
    let finding = json!([{"severity": "low", "finding": all, "evidence": all, "blocking": false}]);
    world.script(json!({
        "contract": contract_for(&["src"], noisy),
        "builder": [
            wrong(1),
            {
                "sh": format!("{FIX}; env > $WORLD/stage/env"),
                "report": {"summary": format!("{all}\u{1b}[2J")},
            },
        ],
        "tester": [
            {
                "report": {
                    "flow": seen,
                    "criteria": [{"id": "C1", "result": "PASS", "evidence": all}],
                    "findings": finding,
                },
            },
        ],
    }));
    let run = world
        .run(&["--yes", "--allow-read", ".env", "--pass-env", "MODEL_API_KEY"])
        .exits(0)
        .says("ordinary words, [REDACTED], [REDACTED]");
    assert!(world.read("../stage/env").contains(own));
    assert!(!world.read("../stage/env").contains("never1given2out"));

    // A later process knows none of the values.
    world.env.clear();
    let status = world.status();
    let folder = world.run_file("");
    let later = "autocode status; autocode status --json; autocode runs --json; autocode resume; git log --all -p";
    let exports = ["evidence.json", "evidence.md", "state.json", "activity.jsonl"]
        .map(|name| fs::read_to_string(folder.join(name)).unwrap());
    for text in [run.stdout, run.stderr, world.sh(later)].iter().chain(&exports) {
        for secret in [own, listed, shaped, &key[12..], "\u{1b}"] {
            assert!(!text.contains(secret), "{secret:?} in {text}");
        }
    }

    let assert_raw_capture = |path: String, hash: &serde_json::Value| {
        let bytes = fs::read(folder.join(path)).unwrap();
        assert_eq!(hex::encode(Sha256::digest(&bytes)), text(hash));
        for secret in [own, listed, shaped, key] {
            assert!(String::from_utf8_lossy(&bytes).contains(secret), "{secret}");
        }
    };
    let check = &world.evidence()["checks"][0];
    assert_raw_capture(text(&check["log"]).into(), &check["log_sha256"]);
    assert_raw_capture(
        "attempts/002/builder-01/stdout.jsonl".into(),
        &status["attempts"][3]["output_sha256"],
    );
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn a_command_that_lacks_a_secret_does_not_put_it_back_into_the_evidence_page() {
    let mut world = World::new();
    world.env.push(("SERVICE_TOKEN".into(), "plain-env-value-1".into()));
    world
        .script(json!({"builder": [{"sh": format!("{FIX}; echo '# plain-env-value-1' >> src/add.sh")}]}))
        .completes(&[]);
    let page = |world: &World| std::fs::read_to_string(world.run_file("evidence.html")).unwrap();
    world.env.clear();
    world.autocode(&["merge"]).exits(0);
    assert!(page(&world).contains("# [REDACTED]"));
    assert!(!page(&world).contains("plain-env-value"));
}
