//! Reads a scanner's SARIF 2.1.0 as untrusted input, and writes our own.

mod bandit;
mod cargo;
pub mod export;
mod notebook;
mod places;
mod ruff;
mod wire;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::inventory::FilesToScan;
use super::known_tools::ScannerOutput;
use crate::host::secrets::redaction::line;
use crate::jobs::fix::rules::class::RiskClass;
use crate::jobs::fix::rules::finding::{ByteEdit, FixGrade, RawScanFinding, SuggestedFix};
use places::{LineIndexedText, ResolvedSarifLocation};
use wire::{SAFE_TAG, SarifArtifactLocation, SarifLog, SarifRegion, SarifResult, SarifRun};

const MAX_RESULTS: usize = 200_000;
/// A warning with one of these words is about a file that was not wholly scanned.
const UNREAD: [&str; 6] = ["syntax error", "parse", "parsing", "skipped", "timeout", "timed out"];
const MAX_MESSAGE: usize = 400;

/// Turns the results of one SARIF run into findings, and keeps the files that it has read for them.
struct SarifReader<'a> {
    run: &'a SarifRun,
    sources: &'a FilesToScan,
    /// Where the scanner saw the project.
    roots: &'a [&'a Path],
    files: BTreeMap<String, LineIndexedText>,
}

/// Reads the findings in a scanner's output. `sources` are the files that were scanned, and `settings` is what ruff has
/// printed of its own.
pub fn read(
    form: ScannerOutput,
    bytes: &[u8],
    settings: &str,
    sources: &FilesToScan,
    roots: &[&Path],
) -> Result<Vec<RawScanFinding>> {
    let runs = match form {
        ScannerOutput::Sarif => runs_in(bytes)?,
        ScannerOutput::Ruff => vec![ruff::as_a_run(bytes, settings)?],
        ScannerOutput::Cargo => vec![cargo::as_a_run(bytes)?],
        ScannerOutput::Bandit => vec![bandit::as_a_run(bytes)?],
    };
    read_runs(&runs, sources, roots)
}

fn runs_in(bytes: &[u8]) -> Result<Vec<SarifRun>> {
    ensure!(
        !bytes.starts_with(b"\xff\xfe"),
        "its output is UTF-16, and SARIF is UTF-8"
    );
    let json = &mut serde_json::Deserializer::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes));
    let log: SarifLog =
        serde_path_to_error::deserialize(&mut *json).map_err(|error| anyhow!("its output is not SARIF: {error}"))?;
    json.end().context("its output is not SARIF")?;
    ensure!(
        log.version == "2.1.0",
        "its SARIF is of version {:?}, and not 2.1.0",
        log.version
    );
    ensure!(!log.runs.is_empty(), "its SARIF holds no run");
    Ok(log.runs)
}

fn read_runs(runs: &[SarifRun], sources: &FilesToScan, roots: &[&Path]) -> Result<Vec<RawScanFinding>> {
    let mut found = Vec::new();
    for run in runs {
        let results = run
            .results
            .as_ref()
            .context("its SARIF has no results, not even an empty list")?;
        ensure!(
            found.len() + results.len() <= MAX_RESULTS,
            "it has more than {MAX_RESULTS} results"
        );
        let mut reader = SarifReader {
            run,
            sources,
            roots,
            files: BTreeMap::new(),
        };
        found.extend(reader.unread_files()?);
        for result in results.iter().filter(|result| result.is_a_finding()) {
            found.push(reader.finding(run.rule_of(result), result)?);
        }
    }
    Ok(found)
}

impl SarifReader<'_> {
    /// What the scanner says that it could not read. That is not clean, so it is a finding too.
    fn unread_files(&mut self) -> Result<Vec<RawScanFinding>> {
        let mut found = Vec::new();
        for invocation in &self.run.invocations {
            ensure!(invocation.exit_signal_name.is_none(), "it says that a signal ended it");
            let before = found.len();
            for note in invocation.notifications() {
                let said = self.run.message_of(note);
                let is_an_error = note.level.as_deref() == Some("error");
                if is_an_error && note.locations.is_empty() {
                    bail!("it reports an error of its own: {}", line(&said, MAX_MESSAGE));
                } else if is_an_error || UNREAD.iter().any(|word| said.to_lowercase().contains(word)) {
                    found.push(self.finding("unparsed", note)?);
                }
            }
            ensure!(
                invocation.execution_successful != Some(false) || found.len() > before,
                "it says that it failed"
            );
        }
        Ok(found)
    }

    fn finding(&mut self, rule: &str, result: &SarifResult) -> Result<RawScanFinding> {
        let tool = self
            .run
            .tool
            .driver
            .name
            .to_lowercase()
            .replace(char::is_whitespace, "-");
        let location = result
            .locations
            .iter()
            .find_map(|location| location.physical_location.as_ref());
        let tags = self
            .run
            .tags_of(result)
            .filter_map(|tag| RiskClass::parse(tag.strip_prefix("autocode:")?));
        let mut finding = RawScanFinding {
            assertion: line(&format!("{tool}/{rule}"), 120),
            message: line(&self.run.message_of(result), MAX_MESSAGE),
            class: tags.max(),
            ..RawScanFinding::default()
        };
        let region = location.and_then(|location| location.region.as_ref());
        finding.at = region.and_then(|region| Some((region.start_line?, region.start_column.unwrap_or(1))));
        let place = match location {
            Some(location) => self.resolve(&location.artifact_location)?,
            None => ResolvedSarifLocation::Nowhere,
        };
        let obstacle = match place {
            ResolvedSarifLocation::Within(path) if self.sources.has_file(&path) => {
                self.read_line(&mut finding, &path, region, result.cell())?;
                // Ruff's own SARIF counts from the start of a cell, and does not say of which.
                let is_misplaced = tool == "ruff" && path.ends_with(".ipynb") && result.cell().is_none();
                finding.target = Some(path);
                finding.fix = self.first_fix(result)?.filter(|_| !is_misplaced);
                if finding.fix.is_some() {
                    finding.grade = self.grade(result);
                    finding.obstacle = result.properties["obstacle"].as_str().map(|why| line(why, MAX_MESSAGE));
                }
                return Ok(finding);
            }
            ResolvedSarifLocation::Within(path) => {
                finding.target = Some(path);
                "that is no regular file of the project's own, as a path from its top"
            }
            ResolvedSarifLocation::Remote(address) => {
                finding.class = finding.class.max(Some(RiskClass::R5));
                finding.target = Some(line(&address, MAX_MESSAGE));
                "it is not in the repository"
            }
            ResolvedSarifLocation::Nowhere => "it names no file, so it can only be reported",
        };
        finding.obstacle = Some(obstacle.to_owned());
        finding.is_foreign = true;
        Ok(finding)
    }

    fn grade(&self, result: &SarifResult) -> FixGrade {
        match result.properties["withheld"].as_str() {
            Some(why) => FixGrade::Withheld(line(why, MAX_MESSAGE)),
            None if self.run.tags_of(result).any(|tag| tag == SAFE_TAG) => FixGrade::Safe,
            None => FixGrade::NeedsTests,
        }
    }

    /// Gives a finding the text of its line, and the digest of its file.
    fn read_line(
        &mut self,
        finding: &mut RawScanFinding,
        path: &str,
        region: Option<&SarifRegion>,
        cell: Option<usize>,
    ) -> Result<()> {
        let is_utf_16 = self.run.counts_utf_16();
        let file = self.file(path)?;
        if let Some(number) = cell {
            let start = file
                .cell(number)
                .zip(region)
                .and_then(|(cell, region)| cell.start_of(region));
            // A whole notebook may be on one line, where only the offset tells two findings apart.
            finding.at = start.map(|offset| (file.line_at(offset), offset));
        } else if finding.at.is_none()
            && let Some(region) = region
            && let Some(bytes) = file.range(region, is_utf_16)
        {
            finding.at = Some((file.line_at(bytes.start), 1));
        }
        if let Some((number, _)) = finding.at {
            finding.text = file.line(number);
        }
        finding.content = file.sha256.clone();
        Ok(())
    }

    /// The first fix that fits. All are read, since any of them that leads outside the project fails the scan.
    fn first_fix(&mut self, result: &SarifResult) -> Result<Option<SuggestedFix>> {
        let mut first = None;
        for fix in &result.fixes {
            let edits = self.edits(fix, result.cell())?;
            if first.is_none() {
                first = edits;
            }
        }
        Ok(first.map(SuggestedFix::Edits))
    }

    /// The edits of a fix, or `None` if it does not fit the files as they are.
    fn edits(&mut self, fix: &wire::SarifFix, cell: Option<usize>) -> Result<Option<Vec<ByteEdit>>> {
        let is_utf_16 = self.run.counts_utf_16();
        // Semgrep names only the match as what goes, and gives the whole fixed lines as what comes.
        let gives_whole_lines = self.run.tool.driver.name.to_lowercase().starts_with("semgrep");
        let mut edits = Vec::new();
        for change in &fix.artifact_changes {
            let ResolvedSarifLocation::Within(path) = self.resolve(&change.artifact_location)? else {
                return Ok(None);
            };
            if !self.sources.has_file(&path) {
                return Ok(None);
            }
            let stated = self.run.sha256_of(&change.artifact_location);
            let file = self.file(&path)?;
            if stated.is_some_and(|stated| !stated.eq_ignore_ascii_case(&file.sha256)) {
                return Ok(None);
            }
            for replacement in &change.replacements {
                let text = match &replacement.inserted_content {
                    Some(content) => content.text.clone(),
                    None => Some(String::new()),
                };
                let Some(text) = text else { return Ok(None) };
                let region = &replacement.deleted_region;
                let edit = match cell {
                    Some(number) => file.cell(number).and_then(|cell| cell.edit(region, &text)),
                    None => file.range(region, is_utf_16).map(|bytes| {
                        let own = file
                            .without_the_rest_of_its_lines(&bytes, &text)
                            .filter(|_| gives_whole_lines);
                        (bytes.clone(), file.fitted(&bytes, own.unwrap_or(&text)))
                    }),
                };
                let Some((bytes, text)) = edit else { return Ok(None) };
                edits.push(ByteEdit {
                    path: path.clone(),
                    sha256: file.sha256.clone(),
                    bytes,
                    text,
                });
            }
        }
        edits.sort_by(|left, right| (&left.path, left.bytes.start).cmp(&(&right.path, right.bytes.start)));
        let is_in_order = edits
            .windows(2)
            .all(|pair| pair[0].path != pair[1].path || pair[0].bytes.end <= pair[1].bytes.start);
        Ok((is_in_order && !edits.is_empty()).then_some(edits))
    }

    fn resolve(&self, location: &SarifArtifactLocation) -> Result<ResolvedSarifLocation> {
        let location = self.run.locate(location);
        // Some scanners write a plain path, in which a `%` or a `#` means only itself.
        if let Some(uri) = &location.uri
            && self.run.base_of(location).is_none()
            && self.sources.has_file(uri)
        {
            return Ok(ResolvedSarifLocation::Within(uri.clone()));
        }
        places::resolve(self.run, location, self.roots)
    }

    fn file(&mut self, path: &str) -> Result<&LineIndexedText> {
        if !self.files.contains_key(path) {
            let bytes = fs::read(self.sources.root.join(path)).with_context(|| format!("cannot read {path}"))?;
            self.files.insert(path.to_owned(), LineIndexedText::new(bytes));
        }
        Ok(&self.files[path])
    }
}
