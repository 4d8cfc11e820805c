//! Tells what kind of failure an agent program's own error event describes.

use jiff::ZonedDateTime;
use jiff::civil::{DateTime, Time};

use crate::model::usage::{EngineError, EngineErrorKind};

/// These phrases are tried in order and before the status, since vendors send an empty account as 429 or 400.
const PHRASES: &[(EngineErrorKind, &[&str])] = &[
    // Claude Code says this of a busy service, with the words that it otherwise has for an empty quota.
    (EngineErrorKind::RateLimit, &["not your usage limit"]),
    (
        EngineErrorKind::Quota,
        &[
            "quota",
            "usage limit",
            "usagelimit",
            "hit your",
            "out of credits",
            "credit balance",
        ],
    ),
    (
        EngineErrorKind::ContentFilter,
        &["content_filter", "content filter", "usage policy"],
    ),
    (
        EngineErrorKind::ContentFilter,
        &["cybersecurity risk", "biological risk", "cyber_policy", "bio_policy"],
    ),
    (EngineErrorKind::OutputLimit, &["max_output_tokens"]),
    (
        EngineErrorKind::Auth,
        &[
            "authentication_failed",
            "providerautherror",
            "not logged in",
            "sign in again",
        ],
    ),
    (
        EngineErrorKind::Auth,
        &["api key not valid", "api key expired", "unregistered callers"],
    ),
    (EngineErrorKind::RateLimit, &["rate limit", "rate_limit"]),
    (
        EngineErrorKind::Capacity,
        &["overloaded", "at capacity", "high demand", "server_error"],
    ),
    // A network that dropped is waited out in the same way.
    (
        EngineErrorKind::Capacity,
        &[
            "stream disconnected",
            "error sending request",
            "connection error",
            "connection reset",
            "econnreset",
            "unable to connect",
            "cannot connect to api",
            "fetch failed",
        ],
    ),
];

/// `detail` is whatever else the event says about the cause: an error's name, or the service's response.
pub fn classify(status: Option<u16>, message: &str, detail: &str) -> EngineError {
    let text = format!("{message}\n{detail}").to_lowercase();
    let by_phrase = PHRASES
        .iter()
        .find(|(_, phrases)| phrases.iter().any(|phrase| text.contains(phrase)));
    let kind = match (by_phrase, status.or_else(|| quoted_status(&text))) {
        (Some((kind, _)), _) => *kind,
        (None, Some(401)) => EngineErrorKind::Auth,
        (None, Some(402)) => EngineErrorKind::Quota,
        (None, Some(429)) => EngineErrorKind::RateLimit,
        (None, Some(500..=599)) => EngineErrorKind::Capacity,
        (None, _) => EngineErrorKind::Other,
    };
    let retry_after_seconds = quoted_wait(&text).or_else(|| quoted_reset(&text, ZonedDateTime::now));
    EngineError {
        retry_after_seconds,
        ..of_kind(kind, message)
    }
}

pub fn of_kind(kind: EngineErrorKind, message: &str) -> EngineError {
    EngineError {
        kind,
        message: message.to_owned(),
        retry_after_seconds: None,
    }
}

/// Finds the status in a text such as "unexpected status 401 Unauthorized" and "last status: 429".
fn quoted_status(text: &str) -> Option<u16> {
    let (_, after) = text.split_once("status")?;
    let digits = after.trim_start_matches([':', ' ']).get(..3)?;
    digits.parse().ok()
}

/// Finds the seconds to wait in a text such as "try again in 1m2.5s", "try again in 20 seconds" and
/// "please retry in 20s".
fn quoted_wait(text: &str) -> Option<f64> {
    let (_, mut rest) = ["try again in ", "retry in ", "retry after "]
        .iter()
        .find_map(|lead| text.split_once(lead))?;
    let mut total = None;
    while let Some((seconds, after)) = leading_duration(rest) {
        total = Some(total.unwrap_or(0.0) + seconds);
        rest = after.trim_start();
    }
    total.filter(|seconds: &f64| seconds.is_finite())
}

/// Finds the seconds until a time such as "try again at 3:45 pm." and "try again at dec 26th, 2026 3:45 pm.", which
/// Codex gives in local time.
fn quoted_reset(text: &str, now: impl Fn() -> ZonedDateTime) -> Option<f64> {
    let (_, after) = text.split_once("try again at ")?;
    let stated = after.split('.').next()?;
    let now = now();
    let reset = match stated.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => now.date().to_datetime(Time::strptime("%I:%M %p", stated).ok()?),
    };
    let wait = now
        .duration_until(&reset.to_zoned_datetime(now.time_zone().clone()).ok()?)
        .as_secs_f64();
    // The seconds were cut off, so only the end of that minute is sure to be late enough.
    Some((wait + 60.0).max(0.0))
}

/// The seconds of a number and a unit at the start of `text`, and the text after them.
fn leading_duration(text: &str) -> Option<(f64, &str)> {
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = text[..text.len() - after_number.len()].parse().ok()?;
    let rest = after_number.trim_start().trim_start_matches(char::is_alphabetic);
    let unit = match after_number[..after_number.len() - rest.len()].trim_start() {
        "ms" => 0.001,
        "s" | "second" | "seconds" => 1.0,
        "m" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        "day" | "days" => 86400.0,
        _ => return None,
    };
    Some((number * unit, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_account_sent_as_429_is_a_quota_and_not_a_rate_limit() {
        assert_eq!(
            classify(Some(429), "No.", r#"{"code":"insufficient_quota"}"#).kind,
            EngineErrorKind::Quota
        );
        assert_eq!(classify(Some(429), "No.", "").kind, EngineErrorKind::RateLimit);
    }

    #[test]
    fn a_busy_service_is_no_empty_quota_and_a_flagged_topic_is_a_content_filter() {
        for (message, kind) in [
            (
                "API Error: Server is temporarily limiting requests (not your usage limit)",
                EngineErrorKind::RateLimit,
            ),
            (
                "This request has been flagged for possible cybersecurity risk.",
                EngineErrorKind::ContentFilter,
            ),
            (
                "This content was flagged for possible biological risk.",
                EngineErrorKind::ContentFilter,
            ),
        ] {
            assert_eq!(classify(None, message, "").kind, kind);
        }
    }

    #[test]
    fn a_dropped_connection_is_recovered_from() {
        assert_eq!(
            classify(None, "stream disconnected before completion", "").kind,
            EngineErrorKind::Capacity
        );
    }

    #[test]
    fn a_number_that_is_not_a_status_classifies_nothing() {
        assert_eq!(
            classify(None, "cannot reach 127.0.0.1:4290 after 401 ms", "").kind,
            EngineErrorKind::Other
        );
    }

    #[test]
    fn a_stated_time_of_reset_becomes_a_wait_until_the_end_of_its_minute() {
        let now = || "2026-12-01T15:00+02:00[+02:00]".parse().unwrap();
        for (reset, seconds) in [
            ("3:45 pm", Some(2760.0)),
            ("dec 2nd, 2026 3:00 pm", Some(86460.0)),
            ("dawn", None),
        ] {
            assert_eq!(
                quoted_reset(&format!("upgrade or try again at {reset}.\n"), now),
                seconds
            );
        }
    }

    #[test]
    fn a_stated_wait_is_read_in_any_unit() {
        for (wait, seconds) in [
            ("250ms.", Some(0.25)),
            ("1m2.5s. See the limits page.", Some(62.5)),
            ("2 hours 3 minutes", Some(7380.0)),
            ("a moment", None),
        ] {
            assert_eq!(
                classify(None, &format!("Please try again in {wait}"), "").retry_after_seconds,
                seconds
            );
        }
    }
}
