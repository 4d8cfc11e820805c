//! Turns the options of `scan` and `fix`, and the settings file, into a configuration and a policy.

use anyhow::{Context, Result, bail, ensure};

use super::config::{self, from_file};
use super::finding_filter::FindingFilterFlags;
use super::fix_options::{FixOptions, ScanOptions};
use super::run_options::RunOptions;
use crate::cli::output::progress::ProgressDisplay;
use crate::git::repository::Repository;
use crate::host::image::ImageReference;
use crate::host::secrets::redaction;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::policy::{FixBudgetAmounts, FixPolicy};
use crate::jobs::fix::work::inventory::FilesToScan;
use crate::jobs::fix::work::known_tools;
use crate::jobs::fix::work::runners::FixConfig;
use crate::jobs::fix::work::scan::ScanProfile;
use crate::model::limits::LimitKind;

/// A list of flags takes the place of the file's.
fn either(flags: Vec<String>, file: Vec<String>) -> Vec<String> {
    let chosen = if flags.is_empty() { file } else { flags };
    chosen.into_iter().filter(|item| !item.trim().is_empty()).collect()
}

fn parse_class(text: String) -> Result<(String, RiskClass)> {
    if let Some((pattern, class)) = text.rsplit_once('=')
        && let Some(class) = RiskClass::parse(class)
    {
        return Ok((pattern.to_owned(), class));
    }
    bail!("class: write {text:?} as ASSERTION=CLASS, with a class from R0 to R6.")
}

impl ScanOptions {
    /// `default_profile` is the profile where none is named.
    pub fn into_config(
        self,
        repository: Repository,
        flags: RunOptions,
        filter: FindingFilterFlags,
        default_profile: &str,
        progress: &ProgressDisplay,
    ) -> Result<FixConfig> {
        let is_uncontained = flags.allow_uncontained_tools;
        let mut settings = flags.apply_over(config::saved(&repository.root)?, &repository.root)?;
        settings.farm = None;
        let file: ScanOptions = from_file(&repository.root)?;
        let mut assertions = Vec::new();
        let named = either(self.profile, file.profile);
        let profile_names = either(named, vec![default_profile.to_owned()]).join(",");
        for word in profile_names.split(',') {
            let known = "default, all, none, final-newline, restrictive-mode or missing-test";
            assertions
                .extend(ScanProfile::named(word.trim()).with_context(|| format!("profile: {word:?} is not {known}."))?);
        }
        // A flag cannot take back what the file forbids.
        let classes = self
            .class
            .into_iter()
            .chain(file.class)
            .map(parse_class)
            .collect::<Result<_>>()?;
        let scanners = self.sarif_command.or(file.sarif_command);
        let detected = match scanners {
            Some(_) => None,
            None => Some(known_tools::detect_scanners(&FilesToScan::listed_in(&repository)?)),
        };
        let profile = ScanProfile {
            assertions,
            scanners: either(scanners.unwrap_or_default(), Vec::new()),
            classes,
            detected,
            filter: filter.resolve(&repository)?,
        };
        let progress = progress.clone();
        let progress = Box::new(move |what: &str| progress.running(what));
        Ok(FixConfig {
            fixer_route: None,
            challenger_route: None,
            format_command: None,
            repository,
            settings,
            profile,
            verifier_image: None,
            is_uncontained,
            progress,
        })
    }
}

impl FixOptions {
    /// Makes the loop's policy, and gives `config` its image and its formatter.
    pub fn policy(self, config: &mut FixConfig) -> Result<FixPolicy> {
        let file: FixOptions = from_file(&config.repository.root)?;
        config.format_command = self.format_command.or(file.format_command);
        config.verifier_image = self
            .verifier_image
            .or(file.verifier_image)
            .filter(|name| !name.is_empty());
        if let Some(name) = &config.verifier_image {
            ImageReference::parse(name)?;
            ensure!(
                !config.is_uncontained,
                "verifier-image needs the sandbox, so leave out --allow-uncontained-tools."
            );
        }
        let settings = &config.settings;
        let scaled = |kind, unit: f64| settings.limit(kind).map_or(0, |limit| (limit * unit).ceil() as u64);
        let checks = settings
            .setup_command
            .iter()
            .chain(&settings.test_command)
            .chain(&settings.checks);
        Ok(FixPolicy {
            limits: FixBudgetAmounts {
                attempts: self.max_attempts.or(file.max_attempts).unwrap_or(200),
                files: self.max_files.or(file.max_files).unwrap_or(2000),
                lines: self.max_lines.or(file.max_lines).unwrap_or(20_000),
                bytes: self.max_bytes.or(file.max_bytes).unwrap_or(1_000_000),
                milliseconds: scaled(LimitKind::ActiveSeconds, 1e3),
                micro_usd: scaled(LimitKind::Cost, 1e6),
            },
            allows_r3: self.allow_r3 || file.allow_r3,
            has_a_setup: settings
                .setup_command
                .as_ref()
                .is_some_and(|command| !command.trim().is_empty()),
            no_go: either(self.no_go, file.no_go),
            commands: config
                .profile
                .commands()
                .iter()
                .chain(&config.format_command)
                .chain(checks)
                .map(|command| redaction::redact(command))
                .collect(),
            allowances: settings.allowances(),
            ..FixPolicy::default()
        })
    }
}
