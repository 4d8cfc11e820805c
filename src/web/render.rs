//! Fills the templates in `config/web`. They escape every value, and what they are given is redacted already.

use std::sync::LazyLock;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use minijinja::value::Serde;
use minijinja::{Environment, Value, context, escape_formatter};
use sha2::{Digest, Sha256};

use super::authenticated::AuthenticatedRequest;
use crate::git::repository::Repository;
use crate::host::secrets::redaction::{self, escape_redacted};
use crate::host::wall_clock::local_time;
use crate::jobs::investigate::work::service::LOCAL_OWNER;
use crate::jobs::run::rules::state::RunState;
use crate::jobs::run::rules::summaries::required_action::PLAN_IN_FULL;
use crate::jobs::run::rules::types::person_request::ACCEPT_REVISION;
use crate::jobs::run::views::evidence_view::EvidenceView;

pub const STYLE: &str = include_str!("../../config/web/style.css");

macro_rules! templates {
    ($($name:literal)*) => {
        [$((concat!($name, ".html"), include_str!(concat!("../../config/web/", $name, ".html")))),*]
    };
}

const TEMPLATES: [(&str, &str); 22] = templates![
    "frame" "parts" "problem" "runs" "run_frame" "run" "decision" "stop" "plan" "timeline" "sidebar" "attempt" "evidence" "exhibit" "study"
    "file_frame" "standalone" "investigations" "investigation" "findings" "report" "queue"
];

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    // Each template is compiled when it is first used, so a run pays only for those of its evidence.
    environment.set_loader(|name| {
        Ok(TEMPLATES
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, text)| *text))
    });
    environment.set_formatter(|out, state, value| match value.as_str() {
        Some(text) if !value.is_safe() => escape_formatter(out, state, &escape_redacted(text).into()),
        _ if value.is_none() => Ok(()),
        _ => escape_formatter(out, state, value),
    });
    environment.add_global("ACCEPT_REVISION", ACCEPT_REVISION);
    environment.add_global("PLAN_IN_FULL", PLAN_IN_FULL);
    environment.add_filter("json", |value: Value| serde_json::json!(value).to_string());
    environment.add_filter("clip", clip);
    environment.add_filter("without_flags", without_flags);
    environment.add_filter("without_flag_remarks", without_flag_remarks);
    environment.add_filter("duration", duration);
    environment.add_filter("usd", |usd: f64| format!("${usd:.2}"));
    environment.add_filter("age", age_of);
    environment.add_filter("clock", local_time_of);
    environment.add_filter("day_and_time", |time: &str| {
        time.parse().map(local_time).unwrap_or_default()
    });
    environment
});

pub fn page(template: &str, data: &serde_json::Value, admitted: Option<AuthenticatedRequest>) -> Result<String> {
    let admitted = admitted.as_ref();
    let key = admitted.map(|admitted| format!("?token={}", admitted.token));
    let project = admitted.map(|admitted| &admitted.project);
    let guest = admitted
        .map(|admitted| &admitted.owner)
        .filter(|owner| *owner != LOCAL_OWNER);
    let template = ENVIRONMENT.get_template(template)?;
    Ok(template.render(context! { key, project, guest, ..Value::from(Serde(data)) })?)
}

/// `evidence.html`: the evidence page as one file, with no script and nothing to fetch.
pub fn evidence_file(repository: &Repository, state: &RunState) -> Result<String> {
    let evidence = redaction::document(&EvidenceView::of(repository, state)?)?;
    file("standalone.html", &serde_json::json!({"evidence": evidence}))
}

/// A page that holds its own style.
pub fn file(template: &str, data: &serde_json::Value) -> Result<String> {
    let style = Value::from_safe_string(STYLE.to_owned());
    let style_hash = BASE64_STANDARD.encode(Sha256::digest(STYLE));
    let template = ENVIRONMENT.get_template(template)?;
    Ok(template.render(context! { style, style_hash, ..Value::from(Serde(data)) })?)
}

fn clip(text: &str, width: usize) -> String {
    match text.char_indices().nth(width) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.to_owned(),
    }
}

/// Leaves out each part of a stop's advice that names a flag. A page has controls of its own.
fn without_flags(advice: &str) -> String {
    let mut kept = String::new();
    for sentence in advice.split_inclusive('\n').flat_map(|line| line.split_inclusive(". ")) {
        let Some((before_the_flag, _)) = sentence.split_once("--") else {
            kept += sentence;
            continue;
        };
        if let Some((other_way, _)) = before_the_flag.rsplit_once(", or ") {
            kept += &format!("{other_way}. ");
        }
    }
    kept
}

/// Leaves out of a stop's cause each remark in brackets that offers a flag.
fn without_flag_remarks(cause: &str) -> String {
    let remark = regex_lite::Regex::new(r" \(--[a-z][^()]*\)").expect("the pattern is valid");
    remark.replace_all(cause, "").into_owned()
}

fn local_time_of(timestamp: &str) -> String {
    let Ok(timestamp) = timestamp.parse::<Timestamp>() else {
        return String::new();
    };
    timestamp
        .to_zoned_datetime(TimeZone::system())
        .strftime("%T")
        .to_string()
}

/// `live.mjs` goes on counting in the same form.
fn duration(seconds: f64) -> String {
    match seconds as u64 {
        0 if seconds > 0. => format!("{:.1} s", seconds.max(0.1)),
        whole @ ..60 => format!("{whole} s"),
        whole @ ..3600 => with_rest(whole / 60, "min", whole % 60, "s"),
        whole => with_rest(whole / 3600, "h", whole / 60 % 60, "min"),
    }
}

fn with_rest(count: u64, unit: &str, rest: u64, smaller: &str) -> String {
    if rest == 0 {
        format!("{count} {unit}")
    } else {
        format!("{count} {unit} {rest} {smaller}")
    }
}

fn age_of(timestamp: &str) -> String {
    let Ok(timestamp) = timestamp.parse::<Timestamp>() else {
        return String::new();
    };
    let seconds = Timestamp::now().duration_since(timestamp).as_secs();
    match seconds {
        ..60 => "just now".to_owned(),
        60..3600 => format!("{} min ago", seconds / 60),
        3600..172_800 => format!("{} h ago", seconds / 3600),
        _ => format!("{} days ago", seconds / 86_400),
    }
}
