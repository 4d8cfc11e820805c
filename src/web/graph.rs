//! Lays a plan's milestones out in columns, each to the right of all that it depends on.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::jobs::run::rules::types::contract::Contract;

const BOX_WIDTH: usize = 176;
const BOX_HEIGHT: usize = 56;
const COLUMN_GAP: usize = 40;
const ROW_GAP: usize = 16;

/// A position or a size in pixels, as x and y.
type PixelPoint = [usize; 2];

/// The drawing of a plan: a box for each milestone, and a line for each dependency.
#[derive(Serialize)]
pub struct MilestoneGraph {
    size: PixelPoint,
    node_size: PixelPoint,
    /// The top left corner of each milestone, in the plan's order.
    nodes: Vec<PixelPoint>,
    /// SVG paths.
    edges: Vec<String>,
}

pub fn lay_out(contract: &Contract) -> MilestoneGraph {
    let mut placed = BTreeSet::new();
    let mut corners = BTreeMap::new();
    for column in 0.. {
        let ready: Vec<_> = contract.ready(&placed).map(|milestone| milestone.id.clone()).collect();
        if ready.is_empty() {
            break;
        }
        for (row, id) in ready.iter().enumerate() {
            corners.insert(
                id.clone(),
                [column * (BOX_WIDTH + COLUMN_GAP), row * (BOX_HEIGHT + ROW_GAP)],
            );
        }
        placed.extend(ready);
    }

    let corner_of = |id| corners.get(id).copied().unwrap_or_default();
    let mut edges = Vec::new();
    for milestone in &contract.milestones {
        for dependency in &milestone.depends_on {
            edges.push(edge(corner_of(dependency), corner_of(&milestone.id)));
        }
    }
    let width = corners.values().map(|[x, _]| x + BOX_WIDTH).max().unwrap_or(0);
    let height = corners.values().map(|[_, y]| y + BOX_HEIGHT).max().unwrap_or(0);
    MilestoneGraph {
        size: [width, height + ROW_GAP],
        node_size: [BOX_WIDTH, BOX_HEIGHT],
        nodes: contract
            .milestones
            .iter()
            .map(|milestone| corner_of(&milestone.id))
            .collect(),
        edges,
    }
}

/// The path between two boxes.
/// An edge that skips a column runs between two rows, where no box can seem to be its start.
fn edge([from_x, from_y]: PixelPoint, [end_x, to_y]: PixelPoint) -> String {
    let start_x = from_x + BOX_WIDTH;
    let start_y = from_y + BOX_HEIGHT / 2;
    let end_y = to_y + BOX_HEIGHT / 2;
    if end_x <= start_x + COLUMN_GAP {
        return format!("M{start_x} {start_y}{}", curve(start_x, start_y, end_y));
    }
    let lane_y = from_y + BOX_HEIGHT + ROW_GAP / 2;
    let turn_x = end_x - COLUMN_GAP;
    format!(
        "M{start_x} {start_y}{}H{turn_x}{}",
        curve(start_x, start_y, lane_y),
        curve(turn_x, lane_y, end_y)
    )
}

/// A curve across the gap between two columns.
fn curve(start_x: usize, start_y: usize, end_y: usize) -> String {
    let middle_x = start_x + COLUMN_GAP / 2;
    let end_x = start_x + COLUMN_GAP;
    format!("C{middle_x} {start_y} {middle_x} {end_y} {end_x} {end_y}")
}
