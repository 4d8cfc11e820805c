//! The value of `--jobs`, which a submitter and a worker both take.

use clap::builder::RangedU64ValueParser;

use crate::checks::MAX_AT_ONCE;

pub fn parser() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=MAX_AT_ONCE as u64)
}
