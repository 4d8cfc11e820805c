//! Fuzzes the readers of what scanners and fixers hand back.

use std::fs;

use tempfile::TempDir;

use super::rules::finding::SuggestedFix;
use super::work::inventory::FilesToScan;
use super::work::known_tools::ScannerOutput;
use super::work::proposal::FixProposal;
use super::work::{fixers, sarif, suppressions};
use crate::fuzz;
use crate::git::repository::Repository;

const SOURCE: &str = "\u{feff}import os\r\nx = '😀'\r\n";
const NOTEBOOK: &str = r#"{"cells": [{"cell_type": "code", "source": ["import os\n", "x = \"\u00e9\""]}]}"#;

fn project() -> (TempDir, FilesToScan) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("a b.py"), SOURCE).unwrap();
    fs::write(folder.path().join("a.ipynb"), NOTEBOOK).unwrap();
    let sources = FilesToScan::of_checkout(&Repository::create(folder.path(), "First").unwrap()).unwrap();
    (folder, sources)
}

#[test]
fn a_fix_in_sarif_stays_within_its_file() {
    let seed = r#"{"version": "2.1.0", "runs": [{"columnKind": "utf16CodeUnits",
"tool": {"driver": {"name": "t", "rules": [
{"id": "R1", "messageStrings": {"m": {"text": "{0} is unused"}}, "properties": {"tags": ["autocode:R2"]}}]}},
"originalUriBaseIds": {"S": {"uri": "./", "uriBaseId": "T"}, "T": {"uri": "file:///r/"}},
"artifacts": [{"location": {"uri": "a%20b.py", "uriBaseId": "S"}}],
"invocations": [{"executionSuccessful": true, "toolExecutionNotifications": [{"message": {"text": "skipped"}}]}],
"results": [
{"ruleId": "R2", "locations": [{"physicalLocation": {"artifactLocation": {"uri": "a b.py"}, "region": {"byteOffset": 3, "byteLength": 6}}}]},
{"ruleIndex": 0, "message": {"id": "m", "arguments": ["os"]},
"locations": [{"physicalLocation": {"artifactLocation": {"index": 0}, "region": {"charOffset": 7, "charLength": 2}}}],
"fixes": [{"artifactChanges": [{"artifactLocation": {"uri": "/r/a%20b.py"}, "replacements": [
{"deletedRegion": {"startLine": 1, "startColumn": 1, "endLine": 2, "endColumn": 8}, "insertedContent": {"text": "y"}}]}]}]}]}]}"#;
    fuzz_a_scanners_output(ScannerOutput::Sarif, seed);
}

#[test]
fn a_fix_of_ruffs_stays_within_its_file_or_its_notebook() {
    let diagnostic = |file: &str, cell: &str| {
        let span = r#""location": {"row": 1, "column": 1}, "end_location": {"row": 1, "column": 10}"#;
        format!(
            r#"{{"code": "F401", "message": "m", "filename": "/r/{file}", "cell": {cell}, {span},
"fix": {{"applicability": "safe", "edits": [{{"content": "\"\n", {span}}}]}}}}"#
        )
    };
    let seed = format!("[{}, {}]", diagnostic("a b.py", "null"), diagnostic("a.ipynb", "1"));
    fuzz_a_scanners_output(ScannerOutput::Ruff, &seed);
}

#[test]
fn a_fix_of_clippys_stays_within_its_file() {
    let span = r#"{"file_name": "a b.py", "byte_start": 3, "byte_end": 14, "line_start": 1, "column_start": 1, "is_primary": true,
        "suggested_replacement": "a\n", "suggestion_applicability": "MachineApplicable"}"#;
    let hint = format!(r#"{{"message": "h", "spans": [{span}], "children": []}}"#);
    let message =
        format!(r#"{{"message": "m", "code": {{"code": "clippy::x"}}, "spans": [{span}], "children": [{hint}]}}"#);
    let line = format!(r#"{{"reason":"compiler-message", "message": {message}}}"#);
    fuzz_a_scanners_output(ScannerOutput::Cargo, &line.replace('\n', ""));
}

fn fuzz_a_scanners_output(form: ScannerOutput, seed: &str) {
    let project = project();
    fuzz::bytes(1, &[seed], move |bytes| {
        let (_folder, sources) = &project;
        let Ok(findings) = sarif::read(form, bytes, "", sources, &["/r".as_ref()]) else {
            return false;
        };
        let mut has_edits = false;
        for finding in &findings {
            let Some(SuggestedFix::Edits(edits)) = &finding.fix else {
                continue;
            };
            let text = if edits[0].path == "a.ipynb" { NOTEBOOK } else { SOURCE };
            assert!(
                edits
                    .iter()
                    .all(|edit| sources.has_file(&edit.path) && edit.bytes.end <= text.len())
            );
            if text == NOTEBOOK && !matches!(form, ScannerOutput::Sarif) {
                let fixed = fixers::apply(edits.iter().collect(), text.as_bytes());
                assert!(serde_json::from_slice::<serde_json::Value>(&fixed).is_ok());
            }
            has_edits = true;
        }
        has_edits
    });
}

#[test]
fn a_proposal_names_no_place_outside() {
    let seed = r#"{"summary": "s", "edits": [
{"path": "./a b.py", "replace": "import os\n", "content": ""}, {"path": "tests/test_a.py", "content": "x\n"}]}"#;
    let project = project();
    fuzz::text(&[seed], move |text| {
        let (_folder, sources) = &project;
        let Ok(proposal) = serde_json::from_str::<FixProposal>(text) else {
            return false;
        };
        let Ok(draft) = proposal.draft(sources) else {
            return false;
        };
        for path in draft.keys() {
            assert!(crate::host::fs::files::stays_below(path.as_ref()));
        }
        true
    });
}

#[test]
fn a_file_widens_no_suppression_of_its_own() {
    let seed =
        "a  # noqa: E1, F2\n/* eslint-disable */\nb\n/* eslint-enable */\n#[cfg(any())]\nc // type: ignore[é1]\n";
    fuzz::bytes(4, &[seed], move |bytes| {
        let text = String::from_utf8_lossy(bytes);
        assert_eq!(suppressions::widened(&text, &text, Some(&["a"])), None);
        suppressions::widened(seed, &text, Some(&["a"])).is_none()
    });
}
