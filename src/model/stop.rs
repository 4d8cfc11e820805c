//! Why a job is not at work, in the one form that the commands show for every kind of job.

/// A job's stop. Each job stores its own, and converts that to this.
#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    /// The name that scripts match, such as `COMPLETE`.
    pub status: String,
    /// What happened. It is `None` where the status says it all.
    pub cause: Option<String>,
    pub next_action: NextAction,
}

/// What takes a job on from its stop.
#[derive(Clone, Debug, PartialEq)]
pub enum NextAction {
    /// The job has come to its end.
    Ended,
    /// A plain `resume` continues the job.
    Resume,
    /// This command line continues the job.
    Command(String),
}

impl Stop {
    pub fn complete(cause: Option<String>) -> Stop {
        Stop {
            status: "COMPLETE".to_owned(),
            cause,
            next_action: NextAction::Ended,
        }
    }

    pub fn cancelled(cause: String) -> Stop {
        Stop {
            status: "CANCELLED".to_owned(),
            cause: Some(cause),
            next_action: NextAction::Ended,
        }
    }

    pub fn paused(cause: String) -> Stop {
        Stop {
            status: "PAUSED".to_owned(),
            cause: Some(cause),
            next_action: NextAction::Resume,
        }
    }

    /// The stop of a job that has no supervisor, although its journal says that it is at work.
    pub fn interrupted() -> Stop {
        let cause = "Its supervisor ended while work was under way.".to_owned();
        Stop {
            status: "INTERRUPTED".to_owned(),
            cause: Some(cause),
            next_action: NextAction::Resume,
        }
    }
}
