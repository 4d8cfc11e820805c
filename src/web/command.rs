//! Runs the command line for a request. What the command refuses, the request is refused for.

use std::ffi::OsStr;

use actix_web::http::StatusCode;
use anyhow::Context;
use serde_json::Value;

use super::error::ApiError;
use crate::host::process::self_exec;

/// Runs this program with `words`, which must hold `--json`, and returns what it prints.
pub fn ask(words: &[impl AsRef<OsStr>]) -> Result<Value, ApiError> {
    if words.iter().any(|word| word.as_ref().as_encoded_bytes().contains(&0)) {
        return Err(ApiError::new(
            StatusCode::BAD_REQUEST,
            "The text holds a NUL character.",
        ));
    }
    let output = self_exec::ask(words).context("cannot run the command")?;
    let Ok(answer) = serde_json::from_slice::<Value>(&output.stdout) else {
        // Only the parser of the arguments complains before there is JSON to print.
        let status = if output.status.code() == Some(2) {
            StatusCode::BAD_REQUEST
        } else {
            StatusCode::INTERNAL_SERVER_ERROR
        };
        let complaint = String::from_utf8_lossy(&output.stderr);
        let first_paragraph = complaint.split("\n\n").next().unwrap_or_default();
        return Err(ApiError::new(status, first_paragraph.trim_start_matches("error: ")));
    };
    match answer["error"].as_str() {
        Some(refusal) => Err(ApiError::new(StatusCode::CONFLICT, refusal)),
        None => Ok(answer),
    }
}
