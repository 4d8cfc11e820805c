//! Lays a plan's milestones out in columns, each to the right of all that it depends on.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::jobs::run::rules::types::contract::Contract;

const BOX: [usize; 2] = [176, 56];
const GAP: [usize; 2] = [40, 16];

#[derive(Serialize)]
pub struct Graph {
    size: [usize; 2],
    node_size: [usize; 2],
    /// The top left corner of each milestone, in the plan's order.
    nodes: Vec<[usize; 2]>,
    /// SVG paths.
    edges: Vec<String>,
}

pub fn lay_out(contract: &Contract) -> Graph {
    let (mut placed, mut corners) = (BTreeSet::new(), BTreeMap::new());
    for column in 0.. {
        let ready: Vec<_> = contract.ready(&placed).map(|milestone| milestone.id.clone()).collect();
        if ready.is_empty() {
            break;
        }
        let corner = |row: usize| [column * (BOX[0] + GAP[0]), row * (BOX[1] + GAP[1])];
        corners.extend(ready.iter().enumerate().map(|(row, id)| (id.clone(), corner(row))));
        placed.extend(ready);
    }
    let at = |id| corners.get(id).copied().unwrap_or_default();
    let links =
        contract.milestones.iter().flat_map(|one| one.depends_on.iter().map(|before| edge(at(before), at(&one.id))));
    let reach = |axis: usize| corners.values().map(|corner| corner[axis] + BOX[axis]).max().unwrap_or(0);
    Graph {
        size: [reach(0), reach(1) + GAP[1]],
        node_size: BOX,
        nodes: contract.milestones.iter().map(|milestone| at(&milestone.id)).collect(),
        edges: links.collect(),
    }
}

/// One that skips a column runs between two rows, where no box can seem to be its start.
fn edge(from: [usize; 2], to: [usize; 2]) -> String {
    let ([x, y], [end_x, end_y]) = ([from[0] + BOX[0], from[1] + BOX[1] / 2], [to[0], to[1] + BOX[1] / 2]);
    let bend = |x: usize, y, to_y| format!("C{half} {y} {half} {to_y} {} {to_y}", x + GAP[0], half = x + GAP[0] / 2);
    if end_x <= x + GAP[0] {
        return format!("M{x} {y}{}", bend(x, y, end_y));
    }
    let (lane, turn) = (from[1] + BOX[1] + GAP[1] / 2, end_x - GAP[0]);
    format!("M{x} {y}{}H{turn}{}", bend(x, y, lane), bend(turn, lane, end_y))
}
