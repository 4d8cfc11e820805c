//! The part of `scan` and `fix` that reads files and starts programs.

pub mod agent;
pub mod assertions;
pub mod attempt;
pub mod audit;
mod config;
pub mod culprit;
pub mod draft;
pub mod error;
pub mod execution;
pub mod fixers;
pub mod gaming;
pub mod inventory;
pub mod ledger;
pub mod output_tree;
pub mod proposal;
pub mod result;
pub mod runners;
pub mod sarif;
pub mod scan;
pub mod scanners;
pub mod scratch_dir;
pub mod settling;
pub mod suggestions;
pub mod suppressions;
pub mod untested;
pub mod verification;
pub mod withholding;
