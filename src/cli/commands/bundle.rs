//! `autocode bundle`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use sysinfo::System;

use super::doctor;
use crate::cli::global_options::GlobalOptions;
use crate::cli::output::TextPage;
use crate::cli::session::RunSession;
use crate::host::fs::archive;
use crate::host::process::cores;
use crate::jobs::run::views::bundle::BugReportBundle;
use crate::journal::folders;

const CAUTION: &str = "Secrets that autocode knows, or knows the shape of, are taken out. The task, paths and Git names \
                       are not, and reports, commands and their output may quote your code. Read it before you share it.";

// The arguments of `autocode bundle`.
#[derive(Args)]
pub struct BundleArguments {
    /// The archive to write, which must not exist [default: bundle.tar.gz in the run's folder]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Add the run's change as a patch, and the agents' prompts
    #[arg(long)]
    include_source: bool,
}

pub fn main(global: &GlobalOptions, arguments: &BundleArguments) -> Result<ExitCode> {
    let session = RunSession::find(global)?;
    let out = match &arguments.out {
        Some(out) => {
            ensure!(
                out.symlink_metadata().is_err(),
                "{} exists already. Name a new file with --out.",
                out.display()
            );
            std::path::absolute(out)?
        }
        // In the checkout it would be taken for an edit to the source.
        None => session.run_dir.join("bundle.tar.gz"),
    };
    let id = folders::id_of(&session.run_dir);
    let facts = json!({
        "autocode": env!("CARGO_PKG_VERSION"), "run_id": id, "system": System::long_os_version(),
        "kernel": System::kernel_version(), "architecture": std::env::consts::ARCH, "cores": cores::count(),
        "doctor": doctor::facts(&GlobalOptions { workspace: Some(session.repository.root.clone()), ..global.clone() }),
    });
    let bundle = BugReportBundle::of(&session.repository, &session.run_dir, &facts, arguments.include_source);
    write(&out, &bundle).map_err(|error| {
        anyhow::anyhow!(
            "cannot write {}: {error:#}\nName another place with --out FILE.",
            out.display()
        )
    })?;

    global.tell(
        &json!({
            "run_id": id, "path": out.to_string_lossy(), "includes_source": arguments.include_source,
            "files": bundle.files, "left_out": bundle.left_out,
        }),
        || render(&bundle, &out, arguments.include_source),
    )?;
    Ok(ExitCode::SUCCESS)
}

fn write(out: &Path, bundle: &BugReportBundle) -> Result<()> {
    let draft = tempfile::NamedTempFile::new_in(out.parent().context("it names no file")?)?;
    let readme = readme(bundle);
    let mut members = vec![("README.txt", &readme)];
    members.extend(bundle.files.iter().map(|file| (file.path.as_str(), &file.text)));
    let mut zipped = GzEncoder::new(draft, Compression::default());
    archive::write(
        &mut zipped,
        members
            .into_iter()
            .map(|(path, text)| Ok((path.to_owned(), text.clone().into_bytes()))),
    )?;
    zipped.finish()?.persist(out).map_err(|failure| failure.error)?;
    Ok(())
}

fn readme(bundle: &BugReportBundle) -> String {
    let mut text = format!("{}\n\n", textwrap::fill(CAUTION, 100));
    for file in &bundle.files {
        text += &format!(
            "{}: {}{}\n",
            file.path,
            file.holds,
            if file.cut { " (only its end)" } else { "" }
        );
    }
    for file in &bundle.left_out {
        text += &format!("{} is left out: {}\n", file.path, file.why);
    }
    text
}

fn render(bundle: &BugReportBundle, out: &Path, has_source: bool) -> String {
    let mut page = TextPage::default();
    page.field("Wrote", &out.to_string_lossy());
    let mut kinds: Vec<&str> = Vec::new();
    for member in &bundle.files {
        if !kinds.contains(&member.holds) {
            kinds.push(member.holds);
        }
    }
    for (index, kind) in kinds.iter().enumerate() {
        let text = match &bundle
            .files
            .iter()
            .filter(|member| member.holds == *kind)
            .collect::<Vec<_>>()[..]
        {
            [only] => format!("{}: {kind}", only.path),
            several => format!("{} files, each {kind}", several.len()),
        };
        page.field(if index == 0 { "It holds" } else { "" }, &text);
    }
    if let count @ 1.. = bundle.files.iter().filter(|member| member.cut).count() {
        page.field("Cut", &format!("{count} long file(s), to their ends"));
    }
    for file in bundle.left_out.iter().take(5) {
        page.field("Left out", &format!("{}: {}", file.path, file.why));
    }
    if let more @ 1.. = bundle.left_out.len().saturating_sub(5) {
        page.field("", &format!("and {more} more, which its README.txt lists"));
    }
    if !has_source {
        page.field(
            "Source",
            "no file of the project; --include-source adds the change and the prompts",
        );
    }
    page.gap();
    page.text(CAUTION);
    page.into()
}
