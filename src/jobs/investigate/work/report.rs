//! A job as Markdown and as BibTeX, and the figures and labels that its page shows. Each is a view of the one record.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::host::secrets::markdown::text;
use crate::host::secrets::redaction;
use crate::jobs::investigate::rules::claims::{ClaimEvidence, Label, TextSpan};
use crate::jobs::investigate::rules::job::{InvestigationJob, LiteratureSource, figure_type};
use crate::model::ids::list;
use crate::model::spelling::{spelled, worded};

/// The paths of its figures and rendered pages, each with its media type.
pub fn figures(job: &InvestigationJob) -> impl Iterator<Item = (&String, &'static str)> {
    job.artifacts.keys().filter_map(|path| Some((path, figure_type(path)?)))
}

/// What each label that the job uses means.
pub fn legend(job: &InvestigationJob) -> BTreeMap<String, &'static str> {
    let of_claims =
        job.claims.iter().flat_map(|claim| claim.evidence.iter().flat_map(|one| &one.labels).chain(&claim.labels));
    of_claims
        .chain(job.analyses.iter().flat_map(|one| &one.labels))
        .map(|label| (spelled(label), label.meaning()))
        .collect()
}

pub fn words(spans: &[TextSpan], escape: impl Fn(&str) -> String) -> String {
    let marked =
        |span: &TextSpan| span.from.as_ref().map_or(span.text.clone(), |from| format!("{} [{from}]", span.text));
    escape(&spans.iter().map(marked).collect::<String>())
}

fn labels<'a>(labels: impl IntoIterator<Item = &'a Label>) -> String {
    list(labels.into_iter().map(worded))
}

fn origin(ClaimEvidence { cited, .. }: &ClaimEvidence) -> String {
    let part = cited.part.map(|part| format!("part {part}"));
    let quote = cited.quote.as_ref().filter(|_| cited.number.is_some()).map(|quote| format!("“{quote}”"));
    list([&cited.analysis, &cited.pointer, &cited.source, &part, &quote].into_iter().flatten())
}

pub fn markdown(job: &InvestigationJob) -> Result<String, fmt::Error> {
    let (mut page, run) = (String::new(), &job.context);
    writeln!(
        page,
        "# Investigation of {}: {}\n\n{}\n",
        text(&job.workflow_id),
        spelled(&job.status),
        text(&run.question)
    )?;
    writeln!(
        page,
        "Job `{}` of run `{}`, whose report has the SHA-256 `{}`. Engine: {}.\n",
        job.id,
        job.run_id,
        run.report_sha256,
        text(&job.engine)
    )?;
    job.stop_reason.iter().try_for_each(|why| writeln!(page, "{}\n", text(why)))?;
    job.presentation.iter().try_for_each(|shown| {
        writeln!(page, "## Summary, in the model's words\n\n{}\n", words(&shown.summary, text))
    })?;
    writeln!(page, "## Claims")?;
    for claim in &job.claims {
        writeln!(
            page,
            "\n### {} {}: {}\n\n{}\n",
            claim.id,
            spelled(&claim.verdict),
            text(&claim.subject),
            words(&claim.statement, text)
        )?;
        for (number, one) in (1..).zip(&claim.evidence) {
            writeln!(
                page,
                "- {}.{number}: {}, from {}. {}",
                claim.id,
                text(&one.shown),
                text(&origin(one)),
                labels(&one.labels)
            )?;
        }
        writeln!(page, "\nLabels: {}.", labels(&claim.labels))?;
        claim.conflicts_with.iter().try_for_each(|other| writeln!(page, "It conflicts with {other}."))?;
    }
    writeln!(
        page,
        "\n## Analyses\n\nThe holdout data was used {} time(s).\n",
        job.usage.holdout_uses + job.earlier_holdout_uses
    )?;
    writeln!(page, "| Id | Kind | The model's name for it | Labels | Result |\n| --- | --- | --- | --- | --- |")?;
    for one in &job.analyses {
        let outcome = one.error.as_ref().map_or(one.result.to_string(), |why| format!("Failed: {why}"));
        writeln!(
            page,
            "| {} | {} | {} | {} | {} |",
            one.id,
            spelled(&one.kind),
            text(&one.name),
            labels(&one.labels),
            text(&redaction::start(&outcome, 600))
        )?;
    }
    for (path, _) in figures(job) {
        let address = percent_encoding::utf8_percent_encode(path, percent_encoding::NON_ALPHANUMERIC)
            .to_string()
            .replace("%2F", "/");
        writeln!(page, "\n![{}](artifacts/{address})", text(path))?;
    }
    writeln!(page, "\n## Sources\n")?;
    job.sources.iter().try_for_each(|source| {
        writeln!(page, "- {}: {}. {}", source.id, text(&source.work.title), text(&identity(source)))
    })?;
    writeln!(page, "\n## Steps\n")?;
    for step in &job.decisions {
        writeln!(
            page,
            "{}. {} {}",
            step.step,
            text(&step.tool),
            text(&step.error.as_ref().map_or(String::new(), |why| format!("failed: {}", redaction::start(why, 300))))
        )?;
    }
    writeln!(page, "\n## Labels\n")?;
    legend(job).iter().try_for_each(|(label, meaning)| writeln!(page, "- {}: {meaning}", label.replace('_', " ")))?;
    Ok(page)
}

/// Exactly which bytes it is, and what is wrong with it.
fn identity(source: &LiteratureSource) -> String {
    let LiteratureSource { work, url, sha256, retrieved_at, incomplete, .. } = source;
    let parts = [
        (work.retracted == Some(true)).then(|| "RETRACTED".to_owned()),
        work.retracted.is_none().then(|| "retraction not checked".to_owned()),
        work.doi.as_ref().map(|doi| format!("doi:{doi}")),
        work.arxiv.as_ref().map(|id| format!("arXiv:{id}")),
        url.clone(),
        sha256.as_ref().map(|digest| format!("SHA-256 {digest}")),
        Some(format!("retrieved {retrieved_at:.10}")),
    ];
    list(parts.into_iter().flatten().chain(incomplete.iter().cloned()))
}

pub fn bibtex(job: &InvestigationJob) -> String {
    let escaped = |value: &str| {
        let escape = |c| match c {
            '\\' => r"\textbackslash{}".to_owned(),
            '{' => r"\textbraceleft{}".to_owned(),
            '}' => r"\textbraceright{}".to_owned(),
            '~' | '^' => format!("\\{c}{{}}"),
            '&' | '%' | '$' | '#' | '_' => format!("\\{c}"),
            _ => c.to_string(),
        };
        value.chars().map(escape).collect::<String>()
    };
    // BibTeX passes these on as they are, so only what would end the field is encoded.
    let verbatim = |value: &String| value.replace('{', "%7B").replace('}', "%7D").replace('\\', "%5C");
    let entry = |source: &LiteratureSource| {
        let work = &source.work;
        let fields = [
            ("title", Some(format!("{{{}}}", escaped(&work.title)))),
            ("author", (!work.authors.is_empty()).then(|| escaped(&work.authors.join(" and ")))),
            ("year", work.year.map(|year| year.to_string())),
            ("journal", work.venue.as_deref().map(escaped)),
            ("doi", work.doi.as_ref().map(verbatim)),
            ("eprint", work.arxiv.as_ref().map(verbatim)),
            ("url", source.url.as_ref().map(verbatim)),
            ("note", Some(escaped(&identity(source)))),
        ];
        let lines: String =
            fields.into_iter().filter_map(|(name, value)| Some(format!("  {name} = {{{}}},\n", value?))).collect();
        format!("@{}{{{},\n{lines}}}\n\n", if work.venue.is_some() { "article" } else { "misc" }, source.id)
    };
    job.sources.iter().map(entry).collect()
}
