//! The flags and settings keys of `scan` and `fix`.

use clap::Args;
use schemars::JsonSchema;
use serde::Deserialize;

// What a scan looks for.
#[derive(Args, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct ScanOptions {
    /// A command that prints SARIF 2.1.0, or just ruff, eslint, clippy, bandit or semgrep (repeatable), or '' for none [default: detected]
    #[arg(long, value_name = "CMD")]
    pub(super) sarif_command: Option<Vec<String>>,
    /// The built-in assertions: default, all, none, or any of final-newline, restrictive-mode and missing-test
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(super) profile: Vec<String>,
    /// The least class of an assertion's findings, such as 'ruff/S*=R6' (repeatable)
    #[arg(long, value_name = "ASSERTION=CLASS")]
    pub(super) class: Vec<String>,
}

// What a fix loop may change, and how much.
#[derive(Args, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct FixOptions {
    /// Let fixes change manifests, lock files and build files. It needs a setup-command
    #[arg(long)]
    pub(super) allow_r3: bool,
    /// An assertion whose findings come first, and stop the loop if one cannot be fixed (repeatable)
    #[arg(long, value_name = "ASSERTION")]
    pub(super) no_go: Vec<String>,
    /// The OCI image that the tests run in [default: this machine's toolchain]
    #[arg(long, value_name = "NAME@sha256:DIGEST")]
    pub(super) verifier_image: Option<String>,
    /// The formatter for the lines that a fix writes, which is given files to rewrite, or '' for none [default: detected]
    #[arg(long, value_name = "CMD")]
    pub(super) format_command: Option<String>,
    /// Attempts for the whole loop. For every limit, 0 is none [default: 200]
    #[arg(long, value_name = "N")]
    pub(super) max_attempts: Option<u64>,
    /// Files that accepted fixes may change [default: 2000]
    #[arg(long, value_name = "N")]
    pub(super) max_files: Option<u64>,
    /// Lines that they may change [default: 20000]
    #[arg(long, value_name = "N")]
    pub(super) max_lines: Option<u64>,
    /// Bytes that they may change [default: 1000000]
    #[arg(long, value_name = "N")]
    pub(super) max_bytes: Option<u64>,
}
