//! What the Watchdog needs in order to hold attempts to the cap on cost while they run.

use std::collections::BTreeMap;

use super::ids::AttemptId;
use super::limits::LimitKind;
use super::prices::Prices;
use super::settings::Settings;

/// What is needed to hold attempts to the cap while they run.
#[derive(Clone)]
pub struct CostCap {
    pub usd: f64,
    /// What each attempt that has ended counts as.
    pub spent: BTreeMap<AttemptId, f64>,
    pub models: Prices,
}

impl CostCap {
    /// `None` if the settings have no cap.
    pub fn new(settings: &Settings, spent: BTreeMap<AttemptId, f64>) -> Option<CostCap> {
        Some(CostCap { usd: settings.limit(LimitKind::Cost)?, spent, models: settings.models.clone() })
    }
}
