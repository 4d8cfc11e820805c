//! The `literature_` tools. A source's bytes are kept as they came, and are parsed only in a sandbox.

mod catalogues;
mod endpoints;
mod fetcher;
mod public_only;
mod rate_limit;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tool_step::ToolCallInProgress;
use crate::host::secrets::redaction::line;
use crate::jobs::investigate::rules::job::{InvestigationRecord, LiteratureSource};
use crate::jobs::investigate::rules::policy::InvestigationBudgetKind;
use crate::jobs::investigate::rules::tools::LiteratureCatalogue;
use catalogues::CatalogueEntry;
use fetcher::FetchedPage;

const PARSER: &str = include_str!("../../../../../config/science/documents.py");
const MAX_SECONDS: u64 = 60;
const MAX_EXTRACT: usize = 16 << 20;

/// What the parser makes of a document.
#[derive(Default, Serialize, Deserialize)]
struct ExtractedDocument {
    title: String,
    /// The title and the text of each page or section.
    parts: Vec<(String, String)>,
    /// The target and the text of each link.
    links: Vec<(String, String)>,
    incomplete: Vec<String>,
}

impl ExtractedDocument {
    fn failed(why: &str) -> ExtractedDocument {
        ExtractedDocument {
            incomplete: vec![line(why, 400)],
            ..ExtractedDocument::default()
        }
    }
}

pub fn search(step: &mut ToolCallInProgress, service: LiteratureCatalogue, query: &str, page: usize) -> Result<Value> {
    let (total, entries) = catalogues::search(step, service, query, page)?;
    let hit = |entry: &CatalogueEntry| json!({"work": entry.work, "abstract": line(&entry.summary, 400)});
    Ok(json!({"total": total, "page": page, "untrusted_results": entries.iter().map(hit).collect::<Vec<_>>()}))
}

pub fn fetch(step: &mut ToolCallInProgress, target: &str, via: Option<String>) -> Result<Value> {
    let job = step.job;
    if let Some(id) = &via {
        job.source(id).map_err(|why| anyhow!(why))?;
    }
    if let Some(known) = job.sources.iter().find(|source| source.work.target == target) {
        return Ok(json!(known));
    }
    if let Some(spent) = job.policy.budgets.spent(InvestigationBudgetKind::Sources, &job.usage) {
        bail!("the budget {spent}");
    }
    let entry = catalogues::look_up(step, target)?;
    let mut source = LiteratureSource {
        id: format!("S{}", job.sources.len() + 1),
        work: entry.work,
        via,
        retrieved_at: jiff::Timestamp::now().to_string(),
        ..LiteratureSource::default()
    };
    let mut extract = match download_first(step, &entry.texts) {
        Ok(page) => {
            let extract = extract_from(step, &page)?;
            let original = step.keep(format!("sources/{}/original", source.id), page.bytes)?;
            source.sha256 = Some(original.sha256.clone());
            source.url = Some(page.url.into());
            step.cancel_token.ensure_not_cancelled()?;
            extract
        }
        Err(failures) => {
            step.cancel_token.ensure_not_cancelled()?;
            // What a catalogue says of a work is worth keeping even without its text.
            ensure!(!source.work.title.is_empty(), "{failures}");
            ExtractedDocument::failed(&format!("Its full text could not be had: {failures}"))
        }
    };
    if !entry.summary.is_empty() {
        extract
            .parts
            .push(("Abstract, from its catalogue".to_owned(), entry.summary));
    }
    extract.links.splice(..0, entry.references);
    if source.work.title.is_empty() {
        source.work.title = line(
            if extract.title.trim().is_empty() {
                target
            } else {
                &extract.title
            },
            300,
        );
    }
    source.parts = extract.parts.iter().map(|(title, _)| line(title, 60)).collect();
    source.incomplete = extract.incomplete.iter().take(10).map(|why| line(why, 400)).collect();
    step.keep(
        format!("sources/{}/extract.json", source.id),
        serde_json::to_vec(&extract)?,
    )?;
    step.receipt.used.sources = 1;
    let source = step.receipt.source.insert(source);
    ensure!(
        !source.parts.is_empty(),
        "{} is kept, with no text. {}",
        source.id,
        source.incomplete.join(" ")
    );
    Ok(json!(source))
}

/// The first of `urls` that answers with success. The error says why each one failed.
fn download_first(step: &mut ToolCallInProgress, urls: &[String]) -> Result<FetchedPage, String> {
    let mut failures = Vec::new();
    for url in urls {
        match download(step, url) {
            Ok(page) => return Ok(page),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    Err(failures.join("; "))
}

fn download(step: &mut ToolCallInProgress, url: &str) -> Result<FetchedPage> {
    let page = fetcher::get(step, url)?;
    page.ensure_succeeded()?;
    Ok(page)
}

/// A page that cannot be parsed is still a source, whose extract says so.
fn extract_from(step: &ToolCallInProgress, page: &FetchedPage) -> Result<ExtractedDocument> {
    let arguments = format!("read {}", shlex::try_quote(page.url.as_str())?);
    let parsed = parse(step, &page.bytes, &arguments, "extract.json");
    let extract = parsed.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    Ok(extract.unwrap_or_else(|error| ExtractedDocument::failed(&format!("It could not be parsed: {error:#}"))))
}

/// Runs the parser on a document in a sandbox, and returns the file `product` that it wrote.
fn parse(step: &ToolCallInProgress, document: &[u8], arguments: &str, product: &str) -> Result<Vec<u8>> {
    let mut sandbox = step.job_context.sandboxes.for_untrusted_code()?;
    sandbox.add_input("documents.py", PARSER.as_bytes())?;
    sandbox.add_input("document", document)?;
    let is_a_pdf = document[..document.len().min(1024)]
        .windows(5)
        .any(|start| start == b"%PDF-");
    let python = step
        .job_context
        .sandboxes
        .python(&mut sandbox, is_a_pdf, step.cancel_token)?;
    sandbox.run(
        &format!("exec {python} /cell/in/documents.py {arguments}"),
        Duration::from_secs(MAX_SECONDS),
        step.cancel_token,
    )?;
    let bytes = sandbox.read_output(&format!("out/{product}"))?;
    ensure!(bytes.len() <= MAX_EXTRACT, "too much came of it");
    Ok(bytes)
}

fn stored_extract(step: &ToolCallInProgress, source: &str) -> Result<ExtractedDocument> {
    step.job.source(source).map_err(|why| anyhow!(why))?;
    let bytes = step.read(&format!("sources/{source}/extract.json"))?;
    Ok(serde_json::from_slice(&bytes)?)
}

pub fn text_of(step: &ToolCallInProgress, source: &str, part: usize) -> Result<String> {
    let parts = stored_extract(step, source)?.parts;
    let (_, text) = parts
        .get(part.wrapping_sub(1))
        .with_context(|| format!("{source} has parts 1 to {}", parts.len()))?;
    Ok(text.clone())
}

pub fn render(step: &mut ToolCallInProgress, source: &str, part: usize) -> Result<Value> {
    // This fails for a part that the source does not have.
    text_of(step, source, part)?;
    let original = step.read(&format!("sources/{source}/original"))?;
    let image = parse(step, &original, &format!("render {part}"), "page.png")?;
    let path = InvestigationRecord::page_of(source, part);
    step.keep(path.clone(), image)?;
    Ok(json!({"image": path}))
}

pub fn references(step: &ToolCallInProgress, source: &str, offset: usize) -> Result<Value> {
    let links = stored_extract(step, source)?.links;
    let shown = links
        .iter()
        .skip(offset)
        .take(50)
        .map(|(target, text)| json!({"target": line(target, 500), "text": line(text, 200)}));
    Ok(json!({"total": links.len(), "untrusted_links": shown.collect::<Vec<_>>()}))
}
