//! A job as Markdown and as BibTeX, and the figures and labels that its page shows. Each is a view of the one record.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::host::secrets::markdown::text;
use crate::host::secrets::redaction;
use crate::jobs::investigate::rules::claims::{ClaimCaveat, ClaimEvidence, ClaimTextSpan, InvestigationClaim};
use crate::jobs::investigate::rules::job::{InvestigationRecord, LiteratureSource, figure_type};
use crate::model::ids::list;
use crate::model::spelling::{spelled, worded};

/// The paths of its figures and rendered pages, each with its media type.
pub fn figures(job: &InvestigationRecord) -> impl Iterator<Item = (&String, &'static str)> {
    job.artifacts.keys().filter_map(|path| Some((path, figure_type(path)?)))
}

/// What each label that the job uses means.
pub fn legend(job: &InvestigationRecord) -> BTreeMap<String, &'static str> {
    let mut used = Vec::new();
    for claim in &job.claims {
        used.extend(&claim.labels);
        for item in &claim.evidence {
            used.extend(&item.labels);
        }
    }
    for analysis in &job.analyses {
        used.extend(&analysis.labels);
    }
    used.into_iter()
        .map(|label| (spelled(label), label.meaning()))
        .collect()
}

/// A statement as one text, in which each value is followed by the evidence that it came from.
pub fn words(spans: &[ClaimTextSpan], escape: impl Fn(&str) -> String) -> String {
    let mut statement = String::new();
    for span in spans {
        statement += &span.text;
        if let Some(from) = &span.from {
            statement += &format!(" [{from}]");
        }
    }
    escape(&statement)
}

fn labels<'a>(labels: impl IntoIterator<Item = &'a ClaimCaveat>) -> String {
    list(labels.into_iter().map(worded))
}

fn origin(ClaimEvidence { cited, .. }: &ClaimEvidence) -> String {
    let part = cited.part.map(|part| format!("part {part}"));
    let quote = cited
        .quote
        .as_ref()
        .filter(|_| cited.number.is_some())
        .map(|quote| format!("“{quote}”"));
    list(
        [&cited.analysis, &cited.pointer, &cited.source, &part, &quote]
            .into_iter()
            .flatten(),
    )
}

pub fn markdown(job: &InvestigationRecord) -> Result<String, fmt::Error> {
    let mut page = String::new();
    write_opening(&mut page, job)?;
    writeln!(page, "## Claims")?;
    for claim in &job.claims {
        write_claim(&mut page, claim)?;
    }
    write_analyses(&mut page, job)?;
    for (path, _) in figures(job) {
        let address = utf8_percent_encode(path, NON_ALPHANUMERIC)
            .to_string()
            .replace("%2F", "/");
        writeln!(page, "\n![{}](artifacts/{address})", text(path))?;
    }
    writeln!(page, "\n## Sources\n")?;
    for source in &job.sources {
        writeln!(
            page,
            "- {}: {}. {}",
            source.id,
            text(&source.work.title),
            text(&identity(source))
        )?;
    }
    write_steps(&mut page, job)?;
    writeln!(page, "\n## Labels\n")?;
    for (label, meaning) in legend(job) {
        writeln!(page, "- {}: {meaning}", label.replace('_', " "))?;
    }
    Ok(page)
}

fn write_opening(page: &mut String, job: &InvestigationRecord) -> fmt::Result {
    let run = &job.context;
    writeln!(
        page,
        "# Investigation of {}: {}\n",
        text(&job.workflow_id),
        spelled(&job.status)
    )?;
    writeln!(page, "{}\n", text(&run.question))?;
    writeln!(
        page,
        "Job `{}` of run `{}`, whose report has the SHA-256 `{}`. Engine: {}.\n",
        job.id,
        job.run_id,
        run.report_sha256,
        text(&job.engine)
    )?;
    if let Some(why) = &job.stop_reason {
        writeln!(page, "{}\n", text(why))?;
    }
    if let Some(presentation) = &job.presentation {
        writeln!(
            page,
            "## Summary, in the model's words\n\n{}\n",
            words(&presentation.summary, text)
        )?;
    }
    Ok(())
}

fn write_claim(page: &mut String, claim: &InvestigationClaim) -> fmt::Result {
    writeln!(
        page,
        "\n### {} {}: {}\n",
        claim.id,
        spelled(&claim.verdict),
        text(&claim.subject)
    )?;
    writeln!(page, "{}\n", words(&claim.statement, text))?;
    for (number, item) in (1..).zip(&claim.evidence) {
        let shown = text(&item.shown);
        let origin = text(&origin(item));
        writeln!(
            page,
            "- {}.{number}: {shown}, from {origin}. {}",
            claim.id,
            labels(&item.labels)
        )?;
    }
    writeln!(page, "\nLabels: {}.", labels(&claim.labels))?;
    for other in &claim.conflicts_with {
        writeln!(page, "It conflicts with {other}.")?;
    }
    Ok(())
}

fn write_analyses(page: &mut String, job: &InvestigationRecord) -> fmt::Result {
    let holdout_uses = job.usage.holdout_uses + job.earlier_holdout_uses;
    writeln!(
        page,
        "\n## Analyses\n\nThe holdout data was used {holdout_uses} time(s).\n"
    )?;
    writeln!(
        page,
        "| Id | Kind | The model's name for it | Labels | Result |\n| --- | --- | --- | --- | --- |"
    )?;
    for analysis in &job.analyses {
        let outcome = match &analysis.error {
            Some(why) => format!("Failed: {why}"),
            None => analysis.result.to_string(),
        };
        writeln!(
            page,
            "| {} | {} | {} | {} | {} |",
            analysis.id,
            spelled(&analysis.kind),
            text(&analysis.name),
            labels(&analysis.labels),
            text(&redaction::start(&outcome, 600))
        )?;
    }
    Ok(())
}

fn write_steps(page: &mut String, job: &InvestigationRecord) -> fmt::Result {
    writeln!(page, "\n## Steps\n")?;
    for step in &job.decisions {
        let failure = match &step.error {
            Some(why) => format!("failed: {}", redaction::start(why, 300)),
            None => String::new(),
        };
        writeln!(page, "{}. {} {}", step.step, text(&step.tool), text(&failure))?;
    }
    Ok(())
}

/// Says exactly which bytes a source is, and what is wrong with it.
fn identity(source: &LiteratureSource) -> String {
    let LiteratureSource {
        work,
        url,
        sha256,
        retrieved_at,
        incomplete,
        ..
    } = source;
    let mut parts = Vec::new();
    match work.retracted {
        Some(true) => parts.push("RETRACTED".to_owned()),
        Some(false) => {}
        None => parts.push("retraction not checked".to_owned()),
    }
    if let Some(doi) = &work.doi {
        parts.push(format!("doi:{doi}"));
    }
    if let Some(id) = &work.arxiv {
        parts.push(format!("arXiv:{id}"));
    }
    if let Some(url) = url {
        parts.push(url.clone());
    }
    if let Some(digest) = sha256 {
        parts.push(format!("SHA-256 {digest}"));
    }
    parts.push(format!("retrieved {retrieved_at:.10}"));
    parts.extend_from_slice(incomplete);
    list(parts)
}

pub fn bibtex(job: &InvestigationRecord) -> String {
    job.sources.iter().map(bibtex_entry).collect()
}

fn bibtex_entry(source: &LiteratureSource) -> String {
    let work = &source.work;
    let fields = [
        ("title", Some(format!("{{{}}}", escape_tex(&work.title)))),
        (
            "author",
            (!work.authors.is_empty()).then(|| escape_tex(&work.authors.join(" and "))),
        ),
        ("year", work.year.map(|year| year.to_string())),
        ("journal", work.venue.as_deref().map(escape_tex)),
        ("doi", work.doi.as_deref().map(escape_verbatim)),
        ("eprint", work.arxiv.as_deref().map(escape_verbatim)),
        ("url", source.url.as_deref().map(escape_verbatim)),
        ("note", Some(escape_tex(&identity(source)))),
    ];
    let kind = if work.venue.is_some() { "article" } else { "misc" };
    let mut entry = format!("@{kind}{{{},\n", source.id);
    for (name, value) in fields {
        if let Some(value) = value {
            entry += &format!("  {name} = {{{value}}},\n");
        }
    }
    entry + "}\n\n"
}

fn escape_tex(value: &str) -> String {
    let escape = |c| match c {
        '\\' => r"\textbackslash{}".to_owned(),
        '{' => r"\textbraceleft{}".to_owned(),
        '}' => r"\textbraceright{}".to_owned(),
        '~' | '^' => format!("\\{c}{{}}"),
        '&' | '%' | '$' | '#' | '_' => format!("\\{c}"),
        _ => c.to_string(),
    };
    value.chars().map(escape).collect()
}

/// BibTeX passes an address on as it is, so only what would end the field is encoded.
fn escape_verbatim(value: &str) -> String {
    value.replace('{', "%7B").replace('}', "%7D").replace('\\', "%5C")
}
