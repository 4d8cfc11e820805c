//! Our findings as SARIF, for code scanning and editors.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::finding::ScanFinding;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn document(findings: &[ScanFinding]) -> Value {
    let rules: BTreeSet<_> = findings.iter().map(|finding| &finding.assertion).collect();
    let rules: Vec<_> = rules.into_iter().map(|id| json!({"id": id})).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "autocode", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": true}],
            "results": findings.iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

/// GitHub refuses a whole upload for one result that has no location, no message, or a URI that is not a file's. So a
/// finding with no file is put at the top of the project, and its address goes into its message.
fn result(finding: &ScanFinding) -> Value {
    let is_an_address = |target: &&str| finding.class >= RiskClass::R5 && target.contains("://");
    let address = finding.target.as_deref().filter(is_an_address);
    let file = finding.target.as_deref().filter(|_| address.is_none());
    let mut message = finding.message.clone();
    if message.is_empty() {
        message.clone_from(&finding.assertion);
    }
    if let Some(address) = address {
        message += &format!(" ({address})");
    }
    let uri = utf8_percent_encode(file.unwrap_or("."), RESERVED).to_string();
    let mut place = json!({"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}});
    if let Some(line) = finding.line.filter(|line| *line > 0 && file.is_some()) {
        place["region"] = json!({"startLine": line});
    }
    json!({
        "ruleId": finding.assertion,
        "level": "warning",
        "message": {"text": message},
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"autocode/v1": finding.fingerprint},
        "properties": {"id": finding.id, "tags": [format!("autocode:{}", finding.class)]},
    })
}
