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

fn result(finding: &ScanFinding) -> Value {
    json!({
        "ruleId": finding.assertion,
        "level": "warning",
        "message": {"text": finding.message},
        "locations": finding.target.iter().map(|target| location(finding, target)).collect::<Vec<_>>(),
        "partialFingerprints": {"autocode/v1": finding.fingerprint},
        "properties": {"id": finding.id, "tags": [format!("autocode:{}", finding.class)]},
    })
}

fn location(finding: &ScanFinding, target: &str) -> Value {
    let is_an_address = finding.class >= RiskClass::R5 && target.contains("://");
    let artifact = if is_an_address {
        json!({"uri": target})
    } else {
        json!({"uri": utf8_percent_encode(target, RESERVED).to_string(), "uriBaseId": "%SRCROOT%"})
    };
    let mut place = json!({"artifactLocation": artifact});
    if let Some(line) = finding.line
        && line > 0
    {
        place["region"] = json!({"startLine": line});
    }
    json!({"physicalLocation": place})
}
