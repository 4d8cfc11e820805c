//! The `literature_` tools. A source's bytes are kept as they came, and are parsed only in a sandbox.

mod catalogues;
mod fetcher;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::context::ToolStep;
use crate::host::secrets::redaction::line;
use crate::jobs::investigate::rules::job::{InvestigationJob, LiteratureSource};
use crate::jobs::investigate::rules::policy::BudgetKind;
use crate::jobs::investigate::rules::tools::Catalogue;
use catalogues::CatalogueEntry;

const PARSER: &str = include_str!("../../../../../config/science/documents.py");
const MAX_SECONDS: u64 = 60;
const MAX_EXTRACT: usize = 16 << 20;

/// What the parser makes of a document.
#[derive(Default, Serialize, Deserialize)]
struct Extract {
    title: String,
    /// Each with its title.
    parts: Vec<(String, String)>,
    /// Each with its text.
    links: Vec<(String, String)>,
    incomplete: Vec<String>,
}

pub fn search(step: &mut ToolStep, service: Catalogue, query: &str, page: usize) -> Result<Value> {
    let (total, entries) = catalogues::search(step, service, query, page)?;
    let hit = |entry: &CatalogueEntry| json!({"work": entry.work, "abstract": line(&entry.summary, 400)});
    Ok(json!({"total": total, "page": page, "untrusted_results": entries.iter().map(hit).collect::<Vec<_>>()}))
}

pub fn fetch(step: &mut ToolStep, target: &str, via: Option<String>) -> Result<Value> {
    let job = step.job;
    via.iter().try_for_each(|id| job.source(id).map(drop)).map_err(|why| anyhow!(why))?;
    if let Some(known) = job.sources.iter().find(|source| source.work.target == target) {
        return Ok(json!(known));
    }
    if let Some(spent) = job.policy.budgets.spent(BudgetKind::Sources, &job.usage) {
        bail!("the budget {spent}");
    }
    let (id, entry) = (format!("S{}", job.sources.len() + 1), catalogues::look_up(step, target)?);
    let mut source = LiteratureSource {
        id,
        work: entry.work,
        via,
        retrieved_at: jiff::Timestamp::now().to_string(),
        ..LiteratureSource::default()
    };
    let (mut extract, mut failures) = (Extract::default(), Vec::new());
    for url in &entry.texts {
        match fetcher::get(step, url).and_then(fetcher::FetchedPage::succeeded) {
            Ok(delivery) => {
                let parsed = parse(
                    step,
                    &delivery.bytes,
                    &format!("read {}", shlex::try_quote(delivery.url.as_str())?),
                    "extract.json",
                );
                extract = match parsed.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
                    Ok(extract) => extract,
                    Err(error) => Extract {
                        incomplete: vec![line(&format!("It could not be parsed: {error:#}"), 400)],
                        ..Extract::default()
                    },
                };
                let kept = step.keep(format!("sources/{}/original", source.id), delivery.bytes)?;
                (source.sha256, source.url) = (Some(kept.sha256.clone()), Some(delivery.url.into()));
                break;
            }
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    step.cancel_token.ensure_not_cancelled()?;
    if source.url.is_none() {
        ensure!(!source.work.title.is_empty(), "{}", failures.join("; "));
        extract.incomplete.push(line(&format!("Its full text could not be had: {}", failures.join("; ")), 400));
    }
    extract
        .parts
        .extend((!entry.summary.is_empty()).then(|| ("Abstract, from its catalogue".to_owned(), entry.summary)));
    extract.links.splice(..0, entry.references);
    if source.work.title.is_empty() {
        source.work.title = line(if extract.title.trim().is_empty() { target } else { &extract.title }, 300);
    }
    source.parts = extract.parts.iter().map(|(title, _)| line(title, 60)).collect();
    source.incomplete = extract.incomplete.iter().take(10).map(|why| line(why, 400)).collect();
    step.keep(format!("sources/{}/extract.json", source.id), serde_json::to_vec(&extract)?)?;
    step.receipt.used.sources = 1;
    let source = step.receipt.source.insert(source);
    ensure!(!source.parts.is_empty(), "{} is kept, with no text. {}", source.id, source.incomplete.join(" "));
    Ok(json!(source))
}

fn parse(step: &ToolStep, document: &[u8], arguments: &str, product: &str) -> Result<Vec<u8>> {
    let mut cell = step.job_context.cells.for_a_stranger()?;
    cell.give("documents.py", PARSER.as_bytes())?;
    cell.give("document", document)?;
    let is_a_pdf = document[..document.len().min(1024)].windows(5).any(|start| start == b"%PDF-");
    let python = step.job_context.cells.python(&mut cell, is_a_pdf, step.cancel_token)?;
    cell.run(
        &format!("exec {python} /cell/in/documents.py {arguments}"),
        Duration::from_secs(MAX_SECONDS),
        step.cancel_token,
    )?;
    Some(cell.take(&format!("out/{product}"))?)
        .filter(|bytes| bytes.len() <= MAX_EXTRACT)
        .context("too much came of it")
}

fn extract_of(step: &ToolStep, source: &str) -> Result<Extract> {
    step.job.source(source).map_err(|why| anyhow!(why))?;
    Ok(serde_json::from_slice(&step.read(&format!("sources/{source}/extract.json"))?)?)
}

pub fn text_of(step: &ToolStep, source: &str, part: usize) -> Result<String> {
    let parts = extract_of(step, source)?.parts;
    let found = parts.get(part.wrapping_sub(1)).with_context(|| format!("{source} has parts 1 to {}", parts.len()))?;
    Ok(found.1.clone())
}

pub fn render(step: &mut ToolStep, source: &str, part: usize) -> Result<Value> {
    text_of(step, source, part)?;
    let image = parse(step, &step.read(&format!("sources/{source}/original"))?, &format!("render {part}"), "page.png")?;
    step.keep(InvestigationJob::page_of(source, part), image)
        .map(|_| json!({"image": InvestigationJob::page_of(source, part)}))
}

pub fn references(step: &ToolStep, source: &str, offset: usize) -> Result<Value> {
    let links = extract_of(step, source)?.links;
    let shown = links
        .iter()
        .skip(offset)
        .take(50)
        .map(|(target, text)| json!({"target": line(target, 500), "text": line(text, 200)}));
    Ok(json!({"total": links.len(), "untrusted_links": shown.collect::<Vec<_>>()}))
}
