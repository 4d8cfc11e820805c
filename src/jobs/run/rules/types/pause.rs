//! Every way in which a run can stop short.

use serde::{Deserialize, Serialize};

use super::incident::FailedRound;
use super::independent::UnsettledDispute;
use super::recovery::RecoverableFault;
use super::report::ResolverDiagnosis;
use crate::model::attempt::AttemptStopReason;
use crate::model::edits::{BatchEditOverlap, ScopeViolation};
use crate::model::fault::{Fault, FaultKind};
use crate::model::ids::{AttemptId, FindingId, MilestoneId, Role};
use crate::model::limits::LimitKind;
use crate::model::reason::ProofReason;
use crate::model::receipt::Receipt;
use crate::model::sandbox::SandboxDenial;
use crate::model::settings::EngineFingerprint;
use crate::model::suite_trial::ProofGap;
use crate::model::usage::{EngineError, EngineErrorKind};

/// Why a run, or one member of a batch, has stopped short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    Requested(PauseTiming),
    Budget(LimitKind),
    /// There is a cap on cost, and this attempt has no price.
    Unpriced(AttemptId),
    SetupFailed(Box<Receipt>),
    SuiteCannotRun {
        receipt: Box<Receipt>,
        why: String,
    },
    /// The suite runs, and the preflight has seen that no change could be proven with it.
    Unprovable {
        gap: ProofGap,
        /// What the suite showed.
        detail: String,
    },
    /// With no sandbox, the tests would import this path instead of the run's copy.
    ForeignImport(String),
    /// The tests would import a copy of this folder that was installed before the work began.
    InstalledCopy(String),
    /// How a Builder in the checkout could steer the runner's own Git.
    UnsafeInPlace(String),
    InvalidReport {
        role: Role,
        error: String,
    },
    RepairInput {
        role: Role,
        error: String,
    },
    #[serde(rename = "trespass")]
    ScopeViolation(ScopeViolation),
    PathRequest {
        paths: Vec<String>,
        why: String,
    },
    Engine {
        role: Role,
        error: EngineError,
    },
    NoReport {
        role: Role,
        detail: String,
    },
    /// The run may not recover from it by itself.
    #[serde(rename = "setback")]
    Unrecovered(RecoverableFault),
    RepeatedReport {
        attempt: AttemptId,
        error: String,
    },
    #[serde(rename = "transport")]
    EngineChanged {
        engine: String,
        was: EngineFingerprint,
        now: EngineFingerprint,
    },
    /// What became of this attempt cannot be shown.
    Uncertain {
        attempt: AttemptId,
        why: String,
    },
    Incident(FailedRound),
    Consult(ResolverDiagnosis),
    /// The Builder says that tests of the Tester's are wrong, and the Resolver has not settled it.
    Dispute {
        disputes: Vec<UnsettledDispute>,
        diagnosis: Option<String>,
    },
    /// All passes, but for changes to old tests that only a person can accept.
    TestsChanged(UnforeseenTestChanges),
    /// Why a quick run cannot go on without a full plan.
    NeedsAPlan(String),
    /// A quick run's work passes, and its Builder has twice given no test that shows a change.
    NoProvenTest,
    /// A person has taken the run back to this checkpoint.
    Restored(String),
    /// Its plan is approved, and the queue has yet to give it a turn.
    Queued,
    /// A person edited the source that a repair was planned on.
    StaleHandoff,
    /// A parallel Builder has stopped so, and its siblings have gone as far as they can.
    Member {
        milestone: MilestoneId,
        pause: Box<Pause>,
    },
    /// What a parallel Builder says stands in its way.
    Blocked(String),
    /// A person edited these trees in the middle of a batch.
    StaleBaseline(Vec<String>),
    Overlap(Vec<BatchEditOverlap>),
    /// Blocking findings about criteria that the plan no longer has.
    Stranded(Vec<FindingId>),
    /// The source differs from the base in these paths outside the package, and no Builder can put them back.
    LeftPackage {
        package: String,
        paths: Vec<String>,
    },
    /// Why no sandbox can be made, or how it failed its probe.
    #[serde(rename = "containment")]
    Sandbox(String),
    /// Why the farm cannot take checks.
    Farm(String),
    /// Which service failed, and how.
    Service(String),
    Denied {
        denials: Vec<SandboxDenial>,
        /// What failed on them, and what it said.
        failure: String,
    },
    DiskFull {
        path: String,
        free_mib: u64,
    },
    Stale(Vec<String>),
    Fault(String),
}

/// Changes to old tests that nobody has allowed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnforeseenTestChanges {
    pub reasons: Vec<ProofReason>,
    /// The names with which a person accepts them.
    pub tests: Vec<String>,
    /// Each test was edited to expect something else. Otherwise one was removed, skipped or made to check less.
    pub are_new_expectations: bool,
}

impl From<Fault> for Pause {
    fn from(fault: Fault) -> Pause {
        match fault.kind {
            FaultKind::SetupFailed(receipt) => Pause::SetupFailed(receipt),
            FaultKind::SuiteCannotRun { receipt, why } => Pause::SuiteCannotRun { receipt, why },
            FaultKind::ForeignImport { path } => Pause::ForeignImport(path),
            FaultKind::InstalledCopy { path } => Pause::InstalledCopy(path),
            FaultKind::UnsafeInPlace { how } => Pause::UnsafeInPlace(how),
            FaultKind::Sandbox { why } => Pause::Sandbox(why),
            FaultKind::Denied { denials, failure } => Pause::Denied { denials, failure },
            FaultKind::Farm => Pause::Farm(fault.message),
            FaultKind::Service => Pause::Service(fault.message),
            FaultKind::DiskFull { path, free_mib } => Pause::DiskFull { path, free_mib },
            FaultKind::Other => Pause::Fault(fault.message),
        }
    }
}

impl Pause {
    /// Whether a person has brought it about, so that nothing has gone wrong.
    pub fn was_asked_for(&self) -> bool {
        matches!(self, Pause::Requested(_) | Pause::Restored(_) | Pause::Queued)
    }

    /// The pause for an attempt of `role` that was stopped in this way.
    pub fn of_a_stopped_attempt(role: Role, stop: AttemptStopReason) -> Pause {
        match stop {
            AttemptStopReason::NoReport(detail) => Pause::NoReport { role, detail },
            AttemptStopReason::OverCostCap => Pause::Budget(LimitKind::Cost),
            AttemptStopReason::Sandbox(why) => Pause::Sandbox(why),
        }
    }

    /// Whether it is a Builder's own failure, rather than something that would stop any launch.
    pub fn is_a_failure(&self) -> bool {
        use Pause::*;
        !matches!(
            self,
            Budget(_)
                | Unpriced(_)
                | StaleBaseline(_)
                | SetupFailed(_)
                | EngineChanged { .. }
                | Uncertain { .. }
                | Sandbox(_)
                | Farm(_)
                | Service(_)
                | DiskFull { .. }
                | Fault(_)
        )
    }

    /// Whether its cause lies outside the work, so that a plain resume tries again and decides nothing.
    pub fn is_circumstantial(&self) -> bool {
        use Pause::*;
        match self {
            Member { pause, .. } => pause.is_circumstantial(),
            Engine { error, .. } => !matches!(
                error.kind,
                EngineErrorKind::ContentFilter | EngineErrorKind::OutputLimit
            ),
            Requested(_)
            | Budget(_)
            | Unpriced(_)
            | SetupFailed(_)
            | SuiteCannotRun { .. }
            | ForeignImport(_)
            | InstalledCopy(_)
            | NoReport { .. }
            | Sandbox(_)
            | Farm(_)
            | Service(_)
            | DiskFull { .. }
            | Fault(_) => true,
            _ => false,
        }
    }

    /// Whether a check that met the same trouble would give the Builder a chance to mend it.
    pub fn may_be_the_builders_to_mend(&self) -> bool {
        matches!(
            self,
            Pause::SetupFailed(_) | Pause::SuiteCannotRun { .. } | Pause::Denied { .. }
        )
    }

    /// Whether the stage starts afresh once it is released.
    pub fn ends_repairs(&self) -> bool {
        matches!(
            self,
            Pause::InvalidReport { .. } | Pause::RepairInput { .. } | Pause::RepeatedReport { .. }
        )
    }
}

/// When a run that a person wants paused is to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseTiming {
    AfterStage,
    AtBoundary,
    /// At a boundary, and for as long as the run's folder holds [`PauseTiming::FILE`].
    ByFile,
    Now,
}

impl PauseTiming {
    pub const FILE: &str = "pause-requested";
}
