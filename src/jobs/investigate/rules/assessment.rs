//! How a claim is made. The model writes its words, and the runner fills in every number and quotation from the record.

use std::collections::BTreeSet;

use serde_json::Value;

use super::claim_text::{NUMBER, echoes, fill, quoted};
use super::claims::{
    ClaimCaveat, ClaimCitation, ClaimEvidence, ClaimVerdict, InvestigationClaim, InvestigationSummary,
};
use super::job::{DataAnalysis, DataAnalysisKind, InvestigationRecord};

const MAX_EVIDENCE: usize = 32;

/// Gives the retained text of a source's part, or of one of the workflow's files.
pub type SourceTextReader<'a> = &'a dyn Fn(&str, Option<usize>) -> Result<String, String>;

/// Checks a claim's evidence against the record, fills its values into the statement, and labels it.
pub fn assess(
    job: &InvestigationRecord,
    subject: String,
    verdict: ClaimVerdict,
    statement: &str,
    cited: Vec<ClaimCitation>,
    read: SourceTextReader,
) -> Result<InvestigationClaim, String> {
    let needs_evidence = !matches!(verdict, ClaimVerdict::Insufficient | ClaimVerdict::NotComparable);
    if cited.len() > MAX_EVIDENCE || (cited.is_empty() && needs_evidence) {
        return Err(format!("this verdict needs from 1 to {MAX_EVIDENCE} items of evidence"));
    }
    let mut evidence = Vec::new();
    for (number, citation) in (1..).zip(cited) {
        evidence.push(check(job, citation, read).map_err(|why| format!("evidence {number}: {why}"))?);
    }
    let id = format!("C{}", job.claims.len() + 1);
    // A subject may hold no value at all.
    fill(&subject, |_| None).map_err(|why| format!("subject: {why}"))?;
    let statement = fill(statement, |key| {
        Some((format!("{id}.{key}"), numbered(&evidence, key)?))
    })?;

    let labels = claim_labels(job, &evidence);
    let differs = |other: &&InvestigationClaim| {
        other.verdict != verdict && other.subject.trim().eq_ignore_ascii_case(subject.trim())
    };
    let conflicts_with = job
        .claims
        .iter()
        .filter(differs)
        .map(|other| other.id.clone())
        .collect();
    Ok(InvestigationClaim {
        id,
        subject,
        verdict,
        statement,
        evidence,
        labels,
        conflicts_with,
    })
}

/// The item of evidence with this number, counted from 1.
fn numbered<'a>(evidence: &'a [ClaimEvidence], number: &str) -> Option<&'a ClaimEvidence> {
    let number: usize = number.parse().ok()?;
    evidence.get(number.checked_sub(1)?)
}

fn claim_labels(job: &InvestigationRecord, evidence: &[ClaimEvidence]) -> BTreeSet<ClaimCaveat> {
    let mut labels: BTreeSet<_> = evidence.iter().flat_map(|item| &item.labels).copied().collect();
    // One independent item is enough to break a circle.
    if evidence
        .iter()
        .any(|item| !item.labels.contains(&ClaimCaveat::Circular))
    {
        labels.remove(&ClaimCaveat::Circular);
    }
    if leaves_out_another_try(job, evidence) {
        labels.insert(ClaimCaveat::AdaptiveSelection);
    }
    labels.insert(ClaimCaveat::ModelJudgement);
    labels
}

/// Whether the job has an analysis that is not cited, and that is another try at one that is.
fn leaves_out_another_try(job: &InvestigationRecord, evidence: &[ClaimEvidence]) -> bool {
    let cited_ids = evidence.iter().filter_map(|item| item.cited.analysis.as_ref());
    let cited: Vec<_> = cited_ids.filter_map(|id| job.analysis(id).ok()).collect();
    let mut uncited = job
        .analyses
        .iter()
        .filter(|other| cited.iter().all(|analysis| analysis.id != other.id));
    uncited.any(|other| cited.iter().any(|analysis| are_tries_at_one_thing(analysis, other)))
}

fn are_tries_at_one_thing(first: &DataAnalysis, second: &DataAnalysis) -> bool {
    let all_of_its_kind_are = matches!(
        first.kind,
        DataAnalysisKind::ChildRun | DataAnalysisKind::HoldoutEvaluation
    );
    first.kind == second.kind && (first.name == second.name || first.reads == second.reads || all_of_its_kind_are)
}

/// Fills the claims' values into the summary that ends a job.
pub fn present(job: &InvestigationRecord, summary: &str) -> Result<InvestigationSummary, String> {
    if job.claims.is_empty() {
        return Err("assess at least one claim first, if only as insufficient".to_owned());
    }
    let find = |key: &str| {
        let (id, number) = key.split_once('.')?;
        let claim = job.claims.iter().find(|claim| claim.id == id)?;
        Some((key.to_owned(), numbered(&claim.evidence, number)?))
    };
    fill(summary, find).map(|summary| InvestigationSummary { summary })
}

fn check(job: &InvestigationRecord, cited: ClaimCitation, read: SourceTextReader) -> Result<ClaimEvidence, String> {
    let (shown, labels) = match &cited {
        ClaimCitation {
            analysis: Some(id),
            pointer: Some(pointer),
            source: None,
            quote: None,
            number: None,
            digitised: None,
            ..
        } => {
            let analysis = job.analysis(id)?;
            let mut labels: BTreeSet<_> = analysis.labels.iter().copied().collect();
            if is_chosen(job, analysis, pointer) {
                labels.insert(ClaimCaveat::Chosen);
            }
            (computed(analysis, pointer)?, labels)
        }
        ClaimCitation {
            analysis: None,
            source: Some(id),
            part,
            quote: Some(quote),
            number,
            digitised: None,
            ..
        } => {
            if job.source(id).is_ok_and(|source| echoes(&source.work.target, quote)) {
                return Err(format!(
                    "those words are in the address that {id} was asked for, so they are your own"
                ));
            }
            (quoted(&read(id, *part)?, quote, number.as_deref())?, labels_of(job, id))
        }
        ClaimCitation {
            analysis: None,
            source: Some(id),
            part: Some(part),
            quote: None,
            number: None,
            digitised: Some(value),
            ..
        } => {
            if !job.artifacts.contains_key(&InvestigationRecord::page_of(id, *part)) {
                return Err(format!(
                    "page {part} of {id} was never rendered, so nothing can have been read off it"
                ));
            }
            let mut labels = labels_of(job, id);
            labels.insert(ClaimCaveat::Digitised);
            (format!("≈{value}"), labels)
        }
        _ => {
            return Err(
                "give analysis and pointer; or source, part and quote; or source, part and digitised".to_owned(),
            );
        }
    };
    Ok(ClaimEvidence { cited, shown, labels })
}

/// Whether the value is a parameter that the model gave a child run, which the run's report may simply repeat.
fn is_chosen(job: &InvestigationRecord, analysis: &DataAnalysis, pointer: &str) -> bool {
    if analysis.kind != DataAnalysisKind::ChildRun {
        return false;
    }
    let as_number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let Some(cited) = analysis.result.pointer(pointer).and_then(as_number) else {
        return false;
    };
    let Some(parameters) = analysis.result["parameters"].as_object() else {
        return false;
    };
    parameters
        .iter()
        .any(|(name, value)| job.context.parameters.get(name) != Some(value) && as_number(value) == Some(cited))
}

fn labels_of(job: &InvestigationRecord, source: &str) -> BTreeSet<ClaimCaveat> {
    // What is not a source is one of the workflow's own files.
    let Ok(source) = job.source(source) else {
        return [ClaimCaveat::Circular].into();
    };
    let mut labels = BTreeSet::new();
    if source.work.retracted == Some(true) {
        labels.insert(ClaimCaveat::Retracted);
    }
    if source.work.doi.is_none() && source.work.arxiv.is_none() {
        labels.insert(ClaimCaveat::Uncatalogued);
    }
    if !source.incomplete.is_empty() {
        labels.insert(ClaimCaveat::IncompleteExtraction);
    }
    labels
}

/// The value at `pointer` in an analysis's result, unless its code merely spells that value out.
fn computed(analysis: &DataAnalysis, pointer: &str) -> Result<String, String> {
    let value = match analysis.result.pointer(pointer) {
        Some(value) if analysis.error.is_none() && (value.is_number() || value.is_boolean()) => value,
        _ => return Err(format!("{} has no number at {pointer:?}", analysis.id)),
    };
    // A small count may be in the code by chance.
    let is_typed = |literal: f64| {
        value.as_f64().map(f64::abs) == Some(literal.abs()) && (literal.fract() != 0. || literal.abs() >= 100.)
    };
    let code = analysis
        .code
        .as_deref()
        .unwrap_or_default()
        .replace(',', " ")
        .replace('_', "");
    if NUMBER
        .find_iter(&code)
        .any(|found| found.as_str().parse().is_ok_and(is_typed))
    {
        return Err(format!(
            "{value} is typed into the code of {}, and not computed by it",
            analysis.id
        ));
    }
    Ok(value.to_string())
}
