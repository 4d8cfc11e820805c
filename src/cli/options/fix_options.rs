//! The settings of `scan` and `fix`.

use anyhow::{Context, Result, ensure};
use clap::Args;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Options;
use super::config::{self, from_file};
use crate::cli::output::progress::ProgressDisplay;
use crate::git::repository::Repository;
use crate::host::image::ImageReference;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::policy::{FixAmounts, FixPolicy};
use crate::jobs::fix::work::runners::FixConfig;
use crate::jobs::fix::work::scan::ScanProfile;
use crate::model::limits::LimitKind;

#[derive(Args, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct ScanOptions {
    /// A command that prints SARIF 2.1.0, or just ruff, eslint or clippy-sarif (repeatable)
    #[arg(long, value_name = "CMD")]
    sarif_command: Vec<String>,
    /// The built-in assertions: default, all, none, or any of final-newline, restrictive-mode and missing-test
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    profile: Vec<String>,
    /// The least class of an assertion's findings, such as 'ruff/S*=R6' (repeatable)
    #[arg(long, value_name = "ASSERTION=CLASS")]
    class: Vec<String>,
}

#[derive(Args, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct FixOptions {
    /// Let fixes change manifests, lock files and build files. It needs a setup-command
    #[arg(long)]
    allow_r3: bool,
    /// An assertion whose findings come first, and stop the loop if one cannot be fixed (repeatable)
    #[arg(long, value_name = "ASSERTION")]
    no_go: Vec<String>,
    /// The OCI image that the tests run in [default: this machine's toolchain]
    #[arg(long, value_name = "NAME@sha256:DIGEST")]
    verifier_image: Option<String>,
    /// Attempts for the whole loop. For every limit, 0 is none [default: 200]
    #[arg(long, value_name = "N")]
    max_attempts: Option<u64>,
    /// Files that accepted fixes may change [default: 2000]
    #[arg(long, value_name = "N")]
    max_files: Option<u64>,
    /// Lines that they may change [default: 20000]
    #[arg(long, value_name = "N")]
    max_lines: Option<u64>,
    /// Bytes that they may change [default: 1000000]
    #[arg(long, value_name = "N")]
    max_bytes: Option<u64>,
}

/// A list of flags takes the place of the file's.
fn either(flags: Vec<String>, file: Vec<String>) -> Vec<String> {
    let chosen = if flags.is_empty() { file } else { flags };
    chosen.into_iter().filter(|item| !item.trim().is_empty()).collect()
}

impl ScanOptions {
    /// `usual` is the profile where none is named.
    pub fn setup(
        self,
        repository: Repository,
        flags: Options,
        usual: &str,
        progress: &ProgressDisplay,
    ) -> Result<FixConfig> {
        let is_uncontained = flags.allow_uncontained_tools;
        let mut settings = flags.lay_over(config::saved(&repository.root)?, &repository.root)?;
        settings.farm = None;
        let file: ScanOptions = from_file(&repository.root)?;
        let mut assertions = Vec::new();
        for word in either(either(self.profile, file.profile), vec![usual.to_owned()]).join(",").split(',') {
            let known = "default, all, none, final-newline, restrictive-mode or missing-test";
            assertions
                .extend(ScanProfile::named(word.trim()).with_context(|| format!("profile: {word:?} is not {known}."))?);
        }
        let class = |text: String| {
            let read =
                text.rsplit_once('=').and_then(|(pattern, class)| Some((pattern.to_owned(), RiskClass::parse(class)?)));
            read.with_context(|| format!("class: write {text:?} as ASSERTION=CLASS, with a class from R0 to R6."))
        };
        // A flag cannot take back what the file forbids.
        let classes = self.class.into_iter().chain(file.class).map(class).collect::<Result<_>>()?;
        let profile = ScanProfile { assertions, scanners: either(self.sarif_command, file.sarif_command), classes };
        let progress = progress.clone();
        let progress = Box::new(move |what: &str| progress.running(what));
        Ok(FixConfig { repository, settings, profile, verifier_image: None, is_uncontained, progress })
    }
}

impl FixOptions {
    /// Also gives `setup` its image.
    pub fn policy(self, setup: &mut FixConfig) -> Result<FixPolicy> {
        let file: FixOptions = from_file(&setup.repository.root)?;
        setup.verifier_image = self.verifier_image.or(file.verifier_image).filter(|name| !name.is_empty());
        if let Some(name) = &setup.verifier_image {
            ImageReference::parse(name)?;
            ensure!(
                !setup.is_uncontained,
                "verifier-image needs the boundary, so leave out --allow-uncontained-tools."
            );
        }
        let settings = &setup.settings;
        let scaled = |bound, unit: f64| settings.limit(bound).map_or(0, |limit| (limit * unit).ceil() as u64);
        let checks = settings.setup_command.iter().chain(&settings.test_command).chain(&settings.checks);
        Ok(FixPolicy {
            limits: FixAmounts {
                attempts: self.max_attempts.or(file.max_attempts).unwrap_or(200),
                files: self.max_files.or(file.max_files).unwrap_or(2000),
                lines: self.max_lines.or(file.max_lines).unwrap_or(20_000),
                bytes: self.max_bytes.or(file.max_bytes).unwrap_or(1_000_000),
                milliseconds: scaled(LimitKind::ActiveSeconds, 1e3),
                micro_usd: scaled(LimitKind::Cost, 1e6),
            },
            allows_r3: self.allow_r3 || file.allow_r3,
            has_a_setup: settings.setup_command.as_ref().is_some_and(|command| !command.trim().is_empty()),
            no_go: either(self.no_go, file.no_go),
            commands: setup.profile.scanners.iter().chain(checks).cloned().collect(),
            allowances: settings.allowances(),
            ..FixPolicy::default()
        })
    }
}
