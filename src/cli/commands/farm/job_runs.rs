//! What the repeats of one job add up to.

use crate::model::receipt::Receipt;

/// The runs of one job.
pub struct ListedJobRuns {
    /// The receipt of the first run that failed, or else of the last run.
    pub shown: Receipt,
    pub count: usize,
    pub passes: usize,
}

impl ListedJobRuns {
    pub fn of_the_first(receipt: &Receipt) -> ListedJobRuns {
        ListedJobRuns {
            shown: receipt.clone(),
            count: 1,
            passes: usize::from(receipt.passed()),
        }
    }

    pub fn add(&mut self, receipt: &Receipt) {
        if self.shown.passed() {
            self.shown = receipt.clone();
        }
        self.count += 1;
        self.passes += usize::from(receipt.passed());
    }

    pub fn is_flaky(&self) -> bool {
        (1..self.count).contains(&self.passes)
    }

    pub fn ending(&self) -> String {
        match self.count {
            1 => self.shown.ending(),
            count => format!("{} in {} of {count} runs", self.shown.ending(), count - self.passes),
        }
    }
}
