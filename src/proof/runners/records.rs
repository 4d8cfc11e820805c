//! The report that our own probes write: a line of JSON for each test or fault, and one at the end.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::Order;
use super::results::{Case, Fault, Results};
use crate::run::verification::Outcome;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    name: String,
    unit: String,
    /// Where it is defined, if a test can be inherited.
    file: Option<String>,
    title: String,
    outcome: Option<Outcome>,
    detail: String,
    fault: Option<String>,
    end: bool,
}

/// With `revises`, a probe reports a test as broken when it starts, and again when it ends.
pub fn read(order: &Order, revises: bool) -> Result<Results> {
    let (report, mut results) = (order.read("report")?, Results { is_cut_short: true, ..Results::default() });
    ensure!(!report.is_empty(), "it ran no test");
    for line in report.lines() {
        let record: Record = serde_json::from_str(line).context("its report is malformed")?;
        results.is_cut_short &= !record.end;
        results.faults.extend(record.fault.map(|text| Fault::new(order, &record.unit, &text)));
        let Some(outcome) = record.outcome else { continue };
        let homes: Vec<_> = [record.unit].iter().chain(&record.file).map(|path| order.relative(path)).collect();
        let id = order.id(homes[0].clone(), record.name);
        if revises {
            results.tests.remove(&id);
        }
        results.add(id, Case { outcome, detail: record.detail, title: record.title, homes });
    }
    Ok(results)
}
