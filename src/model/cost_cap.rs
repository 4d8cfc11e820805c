//! What is needed to hold work to the cap on cost, before it starts and while it runs.

use std::collections::BTreeMap;

use super::ids::AttemptId;
use super::limits::LimitKind;
use super::prices::ModelPriceList;
use super::settings::Settings;

/// What a piece of work is taken to cost until one of its kind has ended with a price. It is on the dear side on purpose.
pub const FIRST_GUESS_USD: f64 = 5.;
/// Sums of prices are not exact, and a cap that covers the work to the cent must not stop it.
pub const ROUNDING_USD: f64 = 1e-9;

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
