//! What the Watchdog needs in order to hold attempts to the cap on cost while they run.

use std::collections::BTreeMap;

use super::ids::AttemptId;
use super::limits::LimitKind;
use super::prices::ModelPriceList;
use super::settings::Settings;

/// A job's cap on cost, with what is needed to hold running attempts to it.
#[derive(Clone)]
pub struct CostCap {
    pub usd: f64,
    /// What each attempt that has ended counts as.
    pub spent: BTreeMap<AttemptId, f64>,
    pub models: ModelPriceList,
}

impl CostCap {
    /// Returns `None` if the settings have no cap.
    pub fn new(settings: &Settings, spent: BTreeMap<AttemptId, f64>) -> Option<CostCap> {
        Some(CostCap {
            usd: settings.limit(LimitKind::Cost)?,
            spent,
            models: settings.models.clone(),
        })
    }
}
