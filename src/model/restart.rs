//! How often the actors of a job are restarted, and how long each restart waits.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The one ceiling on automatic recoveries. A restart of any child counts against it, so limits never multiply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RestartPolicy {
    /// How many recoveries a job may have. `None` is no limit.
    pub ceiling: Option<u32>,
}

impl RestartPolicy {
    pub const DEFAULT_CEILING: u32 = 3;

    /// Whether one more recovery may follow the `used` ones.
    pub fn allows(self, used: u32) -> bool {
        self.ceiling.is_none_or(|ceiling| used < ceiling)
    }

    /// The pause before a child is restarted, when it has had `earlier` restarts.
    pub fn delay(earlier: u32) -> Duration {
        Duration::from_millis(50 << earlier.min(5))
    }
}

impl Default for RestartPolicy {
    fn default() -> RestartPolicy {
        RestartPolicy {
            ceiling: Some(RestartPolicy::DEFAULT_CEILING),
        }
    }
}

/// The failure of one actor of a fix, an investigation or a farm run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredActorFailure")]
pub struct ActorFailure {
    /// The actor's name, such as `Fixer` or `FarmCheck(3)`. Release 0.1.0 did not record it.
    pub actor: Option<String>,
    pub error: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredActorFailure {
    Named { actor: Option<String>, error: String },
    ErrorOnly(String),
}

impl From<StoredActorFailure> for ActorFailure {
    fn from(stored: StoredActorFailure) -> ActorFailure {
        match stored {
            StoredActorFailure::Named { actor, error } => ActorFailure { actor, error },
            StoredActorFailure::ErrorOnly(error) => ActorFailure { actor: None, error },
        }
    }
}

impl Display for ActorFailure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.actor {
            Some(actor) => write!(f, "in its {actor} actor, {}", self.error),
            None => f.write_str(&self.error),
        }
    }
}

/// How often each actor has been restarted, by its name. An actor that has never failed is left out.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RestartCounts(BTreeMap<String, u32>);

impl RestartCounts {
    pub fn charge(&mut self, failure: &ActorFailure) {
        let actor = failure.actor.as_deref().unwrap_or("unknown");
        *self.0.entry(actor.to_owned()).or_default() += 1;
    }

    pub fn total(&self) -> u32 {
        self.0.values().sum()
    }

    pub fn by_actor(&self) -> &BTreeMap<String, u32> {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_read_with_its_actor_and_as_the_bare_text_that_the_first_release_stored() {
        let named = ActorFailure {
            actor: Some("Fixer".to_owned()),
            error: "it panicked".to_owned(),
        };
        let stored = serde_json::to_string(&named).unwrap();
        assert_eq!(serde_json::from_str::<ActorFailure>(&stored).unwrap(), named);

        let bare: ActorFailure = serde_json::from_str(r#""it panicked""#).unwrap();
        assert_eq!(bare.to_string(), "it panicked");
        let mut counts = RestartCounts::default();
        for failure in [&named, &bare, &named] {
            counts.charge(failure);
        }
        assert_eq!(serde_json::to_string(&counts).unwrap(), r#"{"Fixer":2,"unknown":1}"#);
    }
}
