//! A finished review in the form that GitHub takes. No agent's text in it sets anything off.

use serde_json::{Value, json};

use super::diff;
use crate::git::diffs::FilePatch;
use crate::host::secrets::markdown;
use crate::host::secrets::redaction;
use crate::jobs::run::rules::summaries::analysis_report::AnalysisEvidence;
use crate::jobs::run::rules::types::analysis::ReviewComment;
use crate::model::github_text::without_github_triggers;
use crate::model::proof_record::ProofRecord;
use crate::model::spelling::spelled;

/// GitHub takes 65,536 characters, and an escaped text is at most four times as long as it was.
const MAX_TEXT_BYTES: usize = 8000;
const MAX_BODY_BYTES: usize = 60_000;

/// How the body of a review ends, by which it is known again.
pub fn stamp(commit: &str) -> String {
    format!("<!-- autocode review of {commit} -->")
}

/// GitHub refuses a whole review for one comment on a line that its diff lacks, so such a finding goes into the body.
/// With no `files`, all of them do.
pub fn document(evidence: &AnalysisEvidence, proof: Option<&ProofRecord>, files: &[FilePatch]) -> Value {
    let commit = &evidence.source.commit.0;
    let statement = evidence.analysis.statement;
    let mut body = format!(
        "**autocode reviewed {commit:.12}: {}.**\n\n",
        evidence.conclusion.words()
    );
    body += &format!("{}\n\n", text(&statement.text));
    if let Some(proof) = proof {
        body += &format!(
            "The runner ran the tests itself. Its proof: {}\n\n",
            text(&proof.headline().to_string())
        );
        for reason in &proof.reasons {
            body += &format!("- {}\n", text(&reason.message));
        }
    }

    let mut comments = Vec::new();
    for comment in &statement.findings {
        let blocks = if comment.blocking { ", blocks" } else { "" };
        let words = format!("**{}{blocks}** {}", spelled(&comment.severity), text(&comment.finding));
        match path_in_the_diff(comment, files) {
            Some(path) => {
                let side = if comment.removed { "LEFT" } else { "RIGHT" };
                comments.push(json!({"path": path, "line": comment.at.line, "side": side, "body": words}));
            }
            None => body += &format!("\n{}: {words}\n", text(&comment.at.to_string())),
        }
    }
    if body.len() > MAX_BODY_BYTES {
        body.truncate(body.floor_char_boundary(MAX_BODY_BYTES));
        body += "\n\n*The rest is too long for GitHub.*\n";
    }
    body += &format!(
        "\n*The summary and the findings are a model's judgement.*\n\n{}\n",
        stamp(commit)
    );

    // A program should neither approve a change nor block it.
    let mut review = json!({"event": "COMMENT", "body": body});
    if !comments.is_empty() {
        review["commit_id"] = json!(commit);
        review["comments"] = json!(comments);
    }
    review
}

/// GitHub knows a moved file by its new path, on both sides of the diff.
fn path_in_the_diff<'a>(comment: &ReviewComment, files: &'a [FilePatch]) -> Option<&'a str> {
    let file = files.iter().find(|file| {
        let old_path = file.renamed_from.as_ref().filter(|_| comment.removed);
        *old_path.unwrap_or(&file.path) == comment.at.file
    })?;
    let (_, lines) = diff::parse(&file.patch);
    let mut numbers = lines
        .iter()
        .map(|line| if comment.removed { line.old } else { line.new });
    numbers
        .any(|number| number == Some(comment.at.line))
        .then_some(&file.path)
}

fn text(written: &str) -> String {
    let written = redaction::start(written, MAX_TEXT_BYTES);
    let paragraphs: Vec<_> = written.split("\n\n").map(markdown::text).collect();
    without_github_triggers(&paragraphs.join("\n\n"))
}
