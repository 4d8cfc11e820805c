//! Turns ruff's JSON into a run of SARIF. Ruff's own SARIF lacks the grade of a fix and the cell of a notebook.

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::wire::{SAFE_TAG, SarifRun};

#[derive(Deserialize)]
struct RuffDiagnostic {
    code: Option<String>,
    message: String,
    filename: String,
    cell: Option<usize>,
    location: Option<RuffPosition>,
    end_location: Option<RuffPosition>,
    fix: Option<RuffFix>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
struct RuffPosition {
    row: usize,
    column: usize,
}

#[derive(Deserialize)]
struct RuffFix {
    applicability: String,
    edits: Vec<RuffEdit>,
}

#[derive(Deserialize)]
struct RuffEdit {
    content: String,
    location: RuffPosition,
    end_location: RuffPosition,
}

/// `settings` is what `ruff check --show-settings` has printed.
pub fn as_a_run(output: &[u8], settings: &str) -> Result<SarifRun> {
    let diagnostics: Vec<RuffDiagnostic> =
        serde_json::from_slice(output).map_err(|error| anyhow!("its output is not ruff's JSON: {error}"))?;
    let forbids_unsafe_fixes = settings.lines().any(|line| line == "unsafe_fixes = disabled");
    let as_a_result = |diagnostic: &RuffDiagnostic| diagnostic.as_a_result(forbids_unsafe_fixes);
    SarifRun::of("ruff", diagnostics.iter().map(as_a_result).collect())
}

impl RuffDiagnostic {
    fn as_a_result(&self, forbids_unsafe_fixes: bool) -> Value {
        let uri = Url::from_file_path(&self.filename).map_or(self.filename.clone(), String::from);
        let artifact = json!({"uri": uri});
        let region = self.location.map(|start| region(start, start));
        let mut result = json!({
            "ruleId": self.code,
            "message": {"text": self.message},
            "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region}}],
            "properties": {"cell": self.cell},
        });
        let Some(fix) = self.fix.as_ref().filter(|fix| self.is_usable(fix)) else {
            return result;
        };
        let replacements: Vec<_> = fix.edits.iter().map(RuffEdit::as_a_replacement).collect();
        result["fixes"] = json!([{"artifactChanges": [{"artifactLocation": artifact, "replacements": replacements}]}]);
        let properties = &mut result["properties"];
        if self.is_about_another_linters_comment() {
            properties["withheld"] = "it removes a suppression that may be another linter's".into();
            properties["obstacle"] = properties["withheld"].clone();
        } else if fix.applicability == "safe" {
            properties["tags"] = json!([SAFE_TAG]);
        } else if forbids_unsafe_fixes {
            properties["withheld"] = "ruff calls it unsafe, and the project sets unsafe-fixes = false".into();
        }
        result
    }

    /// Ruff does not say which cell an edit is in. One that lies apart from its finding, as a new import does, may be in another.
    fn is_usable(&self, fix: &RuffFix) -> bool {
        let is_meant_to_be_made = matches!(fix.applicability.as_str(), "safe" | "unsafe");
        let is_at_the_finding =
            |edit: &RuffEdit| Some(edit.location) <= self.end_location && self.location <= Some(edit.end_location);
        is_meant_to_be_made && (self.cell.is_none() || fix.edits.iter().all(is_at_the_finding))
    }

    /// Ruff knows that a `noqa` is useless only if it has itself checked each rule that the comment names.
    fn is_about_another_linters_comment(&self) -> bool {
        let says = |word| self.message.contains(word);
        match self.code.as_deref() {
            Some("RUF102") => true,
            Some("RUF100") => says("non-enabled:") || says("unknown:") || says("blanket"),
            _ => false,
        }
    }
}

impl RuffEdit {
    fn as_a_replacement(&self) -> Value {
        json!({"deletedRegion": region(self.location, self.end_location), "insertedContent": {"text": self.content}})
    }
}

fn region(start: RuffPosition, end: RuffPosition) -> Value {
    json!({"startLine": start.row, "startColumn": start.column, "endLine": end.row, "endColumn": end.column})
}
