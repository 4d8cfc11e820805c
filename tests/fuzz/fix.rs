//! Fuzzes the readers of what scanners and fixers hand back.

use std::fs;

use tempfile::TempDir;

use super::rules::finding::SuggestedFix;
use super::work::inventory::FilesToScan;
use super::work::known_tools::ScannerOutput;
use super::work::proposal::FixProposal;
use super::work::{sarif, suppressions};
use crate::fuzz;
use crate::git::repository::Repository;

const SOURCE: &str = "\u{feff}import os\r\nx = '😀'\r\n";

fn project() -> (TempDir, FilesToScan) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("a b.py"), SOURCE).unwrap();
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
    let project = project();
    fuzz::bytes(1, &[seed], move |bytes| {
        let (_folder, sources) = &project;
        let Ok(findings) = sarif::read(ScannerOutput::Sarif, bytes, "", sources, &["/r".as_ref()]) else {
            return false;
        };
        let mut has_edits = false;
        for finding in &findings {
            if let Some(SuggestedFix::Edits(edits)) = &finding.fix {
                for edit in edits {
                    assert!(edit.path == "a b.py" && edit.bytes.end <= SOURCE.len());
                    has_edits = true;
                }
            }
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
