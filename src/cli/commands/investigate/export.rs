//! `autocode investigate export`

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use super::lookup::InvestigationIdArgument;
use crate::cli::global_options::GlobalOptions;
use crate::cli::output::TextPage;
use crate::host;
use crate::host::fs::files;
use crate::host::secrets::redaction;
use crate::jobs::investigate::rules::job::InvestigationRecord;
use crate::jobs::investigate::work::service::InvestigationService;
use crate::jobs::investigate::work::{archive, report};
use crate::web;

// The arguments of `autocode investigate export`.
#[derive(Args)]
pub struct InvestigateExportArguments {
    #[command(flatten)]
    job: InvestigationIdArgument,
    /// The folder for them [default: one named for the job, here]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Export nothing: check this archive against its manifest
    #[arg(long, value_name = "ARCHIVE", conflicts_with_all = ["out", "id"])]
    verify: Option<PathBuf>,
}

pub fn main(
    global: &GlobalOptions,
    service: &InvestigationService,
    arguments: InvestigateExportArguments,
) -> Result<()> {
    let mut page = TextPage::default();
    let document = if let Some(file) = arguments.verify {
        let (count, digest) = archive::verify(&file).with_context(|| format!("{} is refused", file.display()))?;
        page.text(&format!(
            "Its {count} files are as its manifest says. That has the SHA-256 {digest}."
        ));
        json!({"files": count, "manifest_sha256": digest})
    } else {
        let job = arguments.job.find(service)?;
        let out = std::path::absolute(arguments.out.unwrap_or(job.id.clone().into()))?;
        let digest = write(service, &job, &out)?;
        page.field("Report", &out.join("report.html").to_string_lossy());
        page.field("Archive", &out.join("archive.tar").to_string_lossy());
        page.field("Manifest", &format!("SHA-256 {digest}"));
        json!({"report": out.join("report.html"), "archive": out.join("archive.tar"), "manifest_sha256": digest})
    };
    global.tell(&document, || page.into())
}

/// Returns the digest of the archive's manifest.
pub fn write(service: &InvestigationService, job: &InvestigationRecord, out: &Path) -> Result<String> {
    let reports = [
        ("report.html", web::investigation_file(service, job)?),
        ("report.md", report::markdown(job)?),
        ("report.json", redaction::json(job)?),
        ("references.bib", redaction::redact(&report::bibtex(job))),
    ];
    files::make_folder(out)?;
    for (name, text) in &reports {
        files::replace(&out.join(name), text)?;
    }
    // The Markdown finds its figures beside it.
    for (path, _) in report::figures(job) {
        let file = out.join("artifacts").join(path);
        files::put(&file, service.artifact(job, path)?)?;
    }
    let artifacts = job
        .artifacts
        .keys()
        .map(|path| Ok((format!("artifacts/{path}"), service.artifact(job, path)?)));
    let members = reports
        .into_iter()
        .map(|(name, text)| Ok((name.to_owned(), text.into())));
    let draft = out.join("archive.tar.new");
    let written = host::fs::archive::write(File::create(&draft)?, members.chain(artifacts));
    if written.is_err() {
        files::remove(&draft).ok();
    }
    let digest = written?;
    std::fs::rename(draft, out.join("archive.tar"))?;
    Ok(digest)
}
