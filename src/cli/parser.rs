//! The commands, as the parser knows them.

use clap::{Parser, Subcommand};

use super::commands::continuation::ContinuationFlags;
use super::commands::{
    action_flags, answer, bundle, clean, compare_baseline, dashboard, diff, doctor, farm, fix, follow_up, init,
    investigate, logs, manual, mcp, merge, models, pr, queue, replay, restore, resume, review, revise, run, scan,
    status, sync, verify,
};
use super::global_options::GlobalOptions;

/// Hand a task to coding agents, approve the plan, and come back to work that the runner has checked itself.
#[derive(Parser)]
#[command(
    name = "autocode",
    version,
    arg_required_else_help = true,
    after_help = "Try `autocode demo`: it needs no key."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<CliCommand>,
    #[command(flatten)]
    pub global: GlobalOptions,
    #[command(flatten)]
    pub flags: action_flags::ActionFlags,
}

// The subcommands, in the order of `--help`.
#[derive(Subcommand)]
pub enum CliCommand {
    /// Plan a task and, once you approve, build and check it
    Run(Box<run::RunArguments>),
    /// Show where a run or another job stands, and the next command
    Status(status::StatusArguments),
    /// Show a run's change so far, as git diff prints it
    Diff(diff::DiffArguments),
    /// Start a new run from a complete one's result and findings
    FollowUp(Box<follow_up::FollowUpArguments>),
    /// Hand over many tasks: approve their plans in one sitting, and have them built and landed
    #[command(subcommand)]
    Queue(queue::QueueSubcommand),
    /// Follow a run or another job live, until it stops
    Watch,
    /// Show what an agent said and ran in one attempt
    Logs(logs::LogsArguments),
    /// See and steer the project's runs in a browser
    Dashboard(dashboard::DashboardArguments),
    /// Answer a run's questions, and continue
    Answer {
        #[arg(required = true, value_name = "ID=TEXT", value_parser = answer::parse)]
        answers: Vec<(String, String)>,
        /// `needs.token` of `status --json`. With it, an answer to earlier questions is refused
        #[arg(long)]
        token: Option<String>,
        #[command(flatten)]
        flags: ContinuationFlags,
    },
    /// Approve the plan, and continue
    Approve {
        /// Shown with the plan
        token: String,
        #[command(flatten)]
        flags: ContinuationFlags,
    },
    /// Change the plan, now or at a live run's next boundary. The new plan needs a new approval
    Revise {
        #[command(flatten)]
        revision: revise::ReviseArguments,
        #[command(flatten)]
        flags: ContinuationFlags,
    },
    /// Accept or reject the criteria that wait for a person. It starts no agent
    Review(review::ReviewArguments),
    /// Continue a paused or interrupted run, or another job
    Resume(Box<resume::ResumeArguments>),
    /// Take a stopped run back to a checkpoint. What it has spent still counts
    Restore(restore::RestoreArguments),
    /// Stop a live run or another job, once its paid work is saved
    Pause,
    /// End a run or another job for good, and keep its work
    Cancel,
    /// Move a run onto its branch's new head, and prove it again. Only a conflict or a failure calls a Builder
    Sync(sync::SyncArguments),
    /// Merge a complete, still current result into your branch, if the merged tree passes
    Merge(merge::MergeArguments),
    /// Push a complete, still current result, and open a pull request with its evidence
    Pr(pr::PullRequestArguments),
    /// Prove a change with no model: its tests fail before it and pass after it, and nothing else breaks
    Verify(Box<verify::VerifyArguments>),
    /// Serve `verify` and `status` to a coding agent, over the Model Context Protocol
    Mcp(Box<mcp::McpArguments>),
    /// Compare the failures in two logs of Vitest, or in two JUnit reports
    CompareBaseline(compare_baseline::CompareBaselineArguments),
    /// Replay many checks on many revisions, here or on workers
    #[command(subcommand)]
    Farm(Box<farm::FarmCommand>),
    /// List the project's findings, from built-in assertions and any SARIF scanner
    Scan(Box<scan::ScanArguments>),
    /// Fix findings on a branch, and keep only the fixes that close theirs and break nothing
    Fix(Box<fix::FixArguments>),
    /// Put one saved proposal through the same acceptance, with no model
    RemediateProposal(Box<fix::ProposalArguments>),
    /// Have a computation's result investigated, with every number traced to an execution
    Investigate(Box<investigate::InvestigateArguments>),
    /// List the project's runs
    Runs {
        /// Summarise them, or the one that --run-dir names: time and cost by role, and stops with their causes
        #[arg(long)]
        analyze: bool,
    },
    /// Run a run again from its record, with no model, and show where it differs
    Replay(replay::ReplayArguments),
    /// Write a redacted archive of a run, for a bug report
    Bundle(bundle::BundleArguments),
    /// Remove scratch copies and the trees of finished runs. Their work stays on their branches
    Clean(clean::CleanArguments),
    /// Detect the engine, the test command and the set-up, and write .autocode/config.toml
    Init(init::InitArguments),
    /// Check Git, the engines, containment and the disk, run the suite, and say how to mend each problem
    Doctor(Box<doctor::DoctorArguments>),
    /// List the models that have a price and an effort ladder
    Models(models::ModelsArguments),
    /// Watch the runner refuse a false pass, offline, with a scripted engine
    Demo,
    /// Print the script that completes commands and options in a shell
    Completions { shell: clap_complete::Shell },
    /// Print a manual page, or write them all
    Man(manual::ManPageArguments),
    /// Print the JSON Schema of .autocode/config.toml
    Schema,
}
