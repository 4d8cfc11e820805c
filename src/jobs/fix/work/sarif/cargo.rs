//! Turns the JSON messages of `cargo clippy` into a run of SARIF, with the fixes that `cargo clippy --fix` would make.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};

use super::wire::{SAFE_TAG, SarifRun};

#[derive(Deserialize)]
struct CargoLine {
    message: Option<CompilerDiagnostic>,
}

#[derive(Deserialize)]
struct CompilerDiagnostic {
    message: String,
    code: Option<CompilerLintCode>,
    spans: Vec<CompilerSpan>,
    children: Vec<CompilerDiagnostic>,
}

#[derive(Deserialize)]
struct CompilerLintCode {
    code: String,
}

#[derive(Deserialize)]
struct CompilerSpan {
    file_name: String,
    byte_start: usize,
    byte_end: usize,
    line_start: usize,
    column_start: usize,
    is_primary: bool,
    suggested_replacement: Option<String>,
    suggestion_applicability: Option<String>,
    expansion: Option<Box<MacroExpansion>>,
}

#[derive(Deserialize)]
struct MacroExpansion {
    span: CompilerSpan,
}

pub fn as_a_run(output: &[u8]) -> Result<SarifRun> {
    let mut results = Vec::new();
    // A procedural macro can print lines of its own among Cargo's.
    let lines = output.split(|byte| *byte == b'\n');
    for line in lines.filter(|line| line.starts_with(br#"{"reason":"#)) {
        let CargoLine { message } =
            serde_json::from_slice(line).map_err(|error| anyhow!("its output is not Cargo's JSON: {error}"))?;
        results.extend(message.and_then(|diagnostic| diagnostic.as_a_result()));
    }
    SarifRun::of("clippy", results)
}

impl CompilerDiagnostic {
    /// A message with no code is a summary, and no lint.
    fn as_a_result(&self) -> Option<Value> {
        let rule = self.code.as_ref()?.code.trim_start_matches("clippy::");
        let primary = self.spans.iter().find(|span| span.is_primary);
        let locations = primary.and_then(CompilerSpan::in_the_project).map(|span| {
            let region = json!({"startLine": span.line_start, "startColumn": span.column_start});
            json!([{"physicalLocation": {"artifactLocation": {"uri": span.file_name}, "region": region}}])
        });
        // Several hints are the parts of one fix. Where they overlap they are alternatives, and the first is taken.
        let hints = self.children.iter().map(|hint| Vec::from_iter(&hint.spans));
        let together = hints.clone().flatten().collect();
        let fixes: Vec<_> = [together].into_iter().chain(hints).filter_map(as_a_fix).collect();
        Some(json!({
            "ruleId": rule,
            "message": {"text": self.message},
            "locations": locations,
            "fixes": fixes,
            "properties": {"tags": [SAFE_TAG]},
        }))
    }
}

impl CompilerSpan {
    /// This span, or the call of the macro that has it. Cargo gives the workspace's own files as relative paths.
    fn in_the_project(&self) -> Option<&CompilerSpan> {
        let path = Path::new(&self.file_name);
        if path.is_relative() && !path.starts_with("..") && !self.file_name.starts_with('<') {
            return Some(self);
        }
        self.expansion.as_ref()?.span.in_the_project()
    }
}

/// Any other suggestion than a machine-applicable one may not even compile, so it is no fix.
fn as_a_fix(mut spans: Vec<&CompilerSpan>) -> Option<Value> {
    spans.retain(|span| span.suggestion_applicability.as_deref() == Some("MachineApplicable"));
    let mut changes = Vec::new();
    for span in &spans {
        span.in_the_project().filter(|own| own.file_name == span.file_name)?;
        let region = json!({"byteOffset": span.byte_start, "byteLength": span.byte_end.checked_sub(span.byte_start)?});
        changes.push(json!({
            "artifactLocation": {"uri": span.file_name},
            "replacements": [{"deletedRegion": region, "insertedContent": {"text": span.suggested_replacement}}],
        }));
    }
    (!changes.is_empty()).then(|| json!({"artifactChanges": changes}))
}
