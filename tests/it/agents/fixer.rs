//! An R2 fix through each real agent program.

use serde_json::{Value, json};

use super::lab::{INSIDE, KEY, Lab, TOOLS};
use super::titleize::{report, role};

fn fixes_a_finding(agent: &str) {
    fixes_a_finding_with(agent, &["--engine", agent]);
}

fn fixes_a_finding_with(agent: &str, flags: &[&str]) {
    let mut lab = Lab::with(&[agent]);
    lab.sign_in(KEY);
    lab.set("PATH", &format!("{INSIDE}/bin:{TOOLS}/venv/bin"));
    lab.write("project/ruff.toml", "lint.select = ['E722']\n");
    lab.write(
        "project/shop.py",
        "def count(items):\n    try:\n        return len(items)\n    except:\n        return 0\n",
    );
    lab.write(
        "project/test_shop.py",
        "from shop import count\n\n\ndef test_count():\n    assert count(None) == 0\n",
    );
    lab.commit_a_file();
    let edit = json!({"path": "shop.py", "replace": "except:", "content": "except TypeError:"});
    let look = json!({"shell": "echo seen: $(ls); echo >> shop.py"});
    lab.script(&json!([role(
        "Fixer",
        json!([look, report(json!({"summary": "Name the error.", "edits": [edit]}))])
    )]));

    lab.autocode(
        &[&["fix", "--out", "../out", "--sarif-command", "ruff"], flags].concat(),
        0,
    );
    let result: Value = serde_json::from_str(&lab.shell("cat ../out/report.json")).unwrap();
    assert_eq!(result["attempts"][0]["verification"]["tests_passed"], 1);
    assert!(result["spent"]["micro_usd"].as_u64() > Some(0));
    assert_eq!(
        lab.shell("git apply ../out/fix.patch; git diff --numstat"),
        "1\t1\tshop.py"
    );
    let seen = super::requests_of(&lab, "Fixer").pop().unwrap()["tool_results"].to_string();
    assert!(seen.contains("seen: shop.py"), "{seen}");
    assert!(!seen.contains("test_shop"), "{seen}");
    assert!(seen.to_lowercase().contains("read-only"), "{seen}");
}

#[test]
fn codex_proposes_a_fix() {
    fixes_a_finding("codex");
}

#[test]
#[ignore = "slow"]
fn claude_proposes_a_fix() {
    fixes_a_finding("claude");
}

#[test]
#[ignore = "slow"]
fn opencode_proposes_a_fix() {
    fixes_a_finding("opencode");
}

#[test]
#[ignore = "slow"]
fn gemini_proposes_a_fix() {
    fixes_a_finding("gemini");
}

#[test]
#[ignore = "slow"]
fn an_acp_command_proposes_a_fix() {
    let settings = format!("--allow-read={INSIDE}/home/.gemini/settings.json");
    fixes_a_finding_with("gemini", &["--acp-command", "gemini --acp", &settings]);
}
