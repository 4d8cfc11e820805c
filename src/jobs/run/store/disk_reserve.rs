//! Room that is kept back while a run is live, so that a stage which fills the disk can still be recorded.

use std::fs;
use std::path::Path;

const FILE: &str = "reserve";
const BYTES: usize = 512 << 10;

/// A disk with no room for it is noticed by the next piece of work.
pub fn hold(run_dir: &Path) {
    if fs::write(run_dir.join(FILE), vec![0; BYTES]).is_err() {
        release(run_dir);
    }
}

pub fn release(run_dir: &Path) {
    fs::remove_file(run_dir.join(FILE)).ok();
}
