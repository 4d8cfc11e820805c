//! The error of work that checks, proves or calls an agent. Each job decides from its kind what the fault means.

use std::fmt;

use super::ids::list;
use super::receipt::Receipt;
use super::sandbox::SandboxDenial;

/// Why a piece of work could not be done.
///
/// It is not a `std::error::Error` on purpose. `?` therefore cannot hide one inside an `anyhow::Error`, and every
/// function that can fail with a kind says so in its signature.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    /// What happened.
    pub message: String,
    /// What a person can do about it in any job, if there is such advice.
    pub hint: Option<&'static str>,
}

/// What a job needs to know about a fault in order to choose its next action.
#[derive(Clone, Debug, PartialEq)]
pub enum FaultKind {
    SetupFailed(Box<Receipt>),
    SuiteCannotRun {
        receipt: Box<Receipt>,
        why: String,
    },
    /// With no sandbox, the tests would import this path instead of the copy's.
    ForeignImport {
        path: String,
    },
    /// The tests would import a copy of this folder that was installed before the work began.
    InstalledCopy {
        path: String,
    },
    /// A Builder in the checkout could steer the runner's own Git.
    UnsafeInPlace {
        how: String,
    },
    /// No sandbox can be made, or it failed its probe.
    Sandbox {
        why: String,
    },
    /// The sandbox kept these from a launch, which then failed.
    Denied {
        denials: Vec<SandboxDenial>,
        failure: String,
    },
    /// A service is not installed, never became ready, or died during a check.
    Service,
    /// The farm cannot take checks.
    Farm,
    DiskFull {
        path: String,
        free_mib: u64,
    },
    /// Anything else, such as a file that cannot be written or a Git command that failed.
    Other,
}

impl Fault {
    pub fn other(message: impl Into<String>) -> Fault {
        Fault {
            kind: FaultKind::Other,
            message: message.into(),
            hint: None,
        }
    }

    pub fn setup_failed(receipt: Receipt) -> Fault {
        let mut message = format!(
            "The set-up failed ({}): {}\n{}",
            receipt.ending(),
            receipt.command,
            receipt.explanation()
        );
        for denial in &receipt.denials {
            message += &format!("\nThe sandbox refused {denial} ({}).", denial.allowance().joined());
        }
        Fault {
            kind: FaultKind::SetupFailed(receipt.into()),
            message,
            hint: Some("Fix the cause, or name another with --setup-command CMD ('' for none)."),
        }
    }

    pub fn suite_cannot_run(receipt: Receipt, why: String) -> Fault {
        Fault {
            message: format!(
                "The project's suite cannot run, since {why}: {}\n{}",
                receipt.command,
                receipt.explanation()
            ),
            hint: Some("Install what it needs, or add --setup-command CMD or --test-command CMD ('' for no suite)."),
            kind: FaultKind::SuiteCannotRun {
                receipt: receipt.into(),
                why,
            },
        }
    }

    pub fn foreign_import(path: String) -> Fault {
        Fault {
            message: format!("Without containment the tests would import {path}, not the run's copy of it."),
            hint: Some("Start a new run with containment, or remove the editable install."),
            kind: FaultKind::ForeignImport { path },
        }
    }

    pub fn installed_copy(path: String) -> Fault {
        Fault {
            message: format!("The tests would import an installed copy of {path}, which no change would reach."),
            hint: Some("Install it in editable form (pip install -e .), or add --setup-command CMD."),
            kind: FaultKind::InstalledCopy { path },
        }
    }

    pub fn unsafe_in_place(how: String) -> Fault {
        Fault {
            message: format!("An in-place Builder could steer Git, which runs outside the sandbox: {how}."),
            hint: Some("Change that setting, or start a new run without --in-place."),
            kind: FaultKind::UnsafeInPlace { how },
        }
    }

    pub fn sandbox(why: String) -> Fault {
        Fault {
            message: format!("Agents and checks cannot be contained: {why}"),
            hint: Some("Mend that, with the help of `autocode doctor`."),
            kind: FaultKind::Sandbox { why },
        }
    }

    pub fn denied(denials: Vec<SandboxDenial>, failure: String) -> Fault {
        Fault {
            message: format!("The sandbox refused {}. {failure}", list(&denials)),
            hint: Some("Allow only what you would let any agent have."),
            kind: FaultKind::Denied { denials, failure },
        }
    }

    pub fn service(message: String) -> Fault {
        Fault {
            kind: FaultKind::Service,
            message: message.trim_end().to_owned(),
            hint: Some("Mend that, or name another --service for its port."),
        }
    }

    pub fn farm(message: String) -> Fault {
        Fault {
            kind: FaultKind::Farm,
            message,
            hint: Some("See it with `autocode farm status --farm URL`."),
        }
    }

    pub fn disk_full(path: String, free_mib: u64) -> Fault {
        Fault {
            message: format!("The disk that holds {path} has only {free_mib} MiB free."),
            hint: Some("Make room. `autocode clean` removes the trees of finished runs."),
            kind: FaultKind::DiskFull { path, free_mib },
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Fault {
    fn from(error: E) -> Fault {
        Fault::other(format!("{:#}", error.into()))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.hint {
            Some(hint) => write!(f, "{}\n{hint}", self.message),
            None => f.write_str(&self.message),
        }
    }
}
