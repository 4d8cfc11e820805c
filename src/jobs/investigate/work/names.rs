//! The rule for the name of an owner, a workflow, a run or a job. Each becomes the name of a folder.

use anyhow::{Result, ensure};

pub fn ensure_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.".contains(&c));
    ensure!(
        is_plain && name.len() <= 80 && name.starts_with(char::is_alphanumeric),
        "{name:?} must be letters, digits, -, _ and ."
    );
    Ok(())
}
