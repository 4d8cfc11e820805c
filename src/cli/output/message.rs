//! A progress message as one line.

use super::terminal::{BAD, BOLD, DIM, GOOD, NOTICE, line, plain, styled};
use crate::model::progress::{MessageTone, ProgressMessage};

const WIDTH: usize = 90;

pub fn message(ProgressMessage { tone, lead, text, .. }: &ProgressMessage) -> String {
    let text = line(text, if lead.is_empty() { 2 * WIDTH } else { WIDTH });
    let lead = plain(lead);
    if lead.is_empty() {
        return text;
    }
    let lead = match tone {
        MessageTone::Begins | MessageTone::Plain => lead,
        MessageTone::Good => styled(GOOD, lead),
        MessageTone::Bad => styled(BAD, lead),
        MessageTone::Notice => styled(NOTICE, lead),
        MessageTone::Person => styled(BOLD, lead),
    };
    if text.is_empty() {
        lead
    } else {
        format!("{lead} {text}")
    }
}

/// Puts the speaker of a message in the margin.
pub fn said(who: &str, what: &str) -> String {
    format!("{} {what}", styled(DIM, format!("{:>19}", plain(who))))
}
