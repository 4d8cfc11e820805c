//! What `watch` draws: the messages of a job, and the actors that are at work.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::Instant;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::activity::activity;
use super::message::{message, said};
use super::progress::HEARTBEAT;
use super::terminal::{self, BOLD, DIM, line, styled};
use crate::jobs::run::views::overview::ActiveActor;
use crate::model::progress::{MessageTone, ProgressMessage};

/// The output of `watch`, on a terminal or elsewhere.
pub enum WatchScreen {
    /// A line for each actor and one for the job are drawn in place, below the messages.
    Live {
        board: MultiProgress,
        lines: Vec<ProgressBar>,
    },
    /// A new line is printed whenever an agent does something new, and a heartbeat when it does not.
    Plain {
        print: fn(&str),
        last_printed: BTreeMap<String, LastPrintedActivity>,
    },
}

/// What an actor was last said to be doing, and when.
pub struct LastPrintedActivity {
    doing: String,
    at: Instant,
}

impl LastPrintedActivity {
    fn now(doing: String) -> LastPrintedActivity {
        LastPrintedActivity {
            doing,
            at: Instant::now(),
        }
    }
}

impl WatchScreen {
    pub fn new(is_json: bool) -> WatchScreen {
        let target = ProgressDrawTarget::stdout();
        if is_json || target.is_hidden() || !io::stdout().is_terminal() || anstyle_query::no_color() {
            let print = if is_json { terminal::note } else { terminal::print };
            return WatchScreen::Plain {
                print,
                last_printed: BTreeMap::new(),
            };
        }
        WatchScreen::Live {
            board: MultiProgress::with_draw_target(target),
            lines: Vec::new(),
        }
    }

    pub fn tell(&self, news: &ProgressMessage) {
        let text = said(&news.who, &message(news));
        match self {
            WatchScreen::Live { .. } if news.tone == MessageTone::Begins => {}
            WatchScreen::Live { board, .. } => board.suspend(|| terminal::print(&text)),
            WatchScreen::Plain { print, .. } => print(&text),
        }
    }

    pub fn show(&mut self, actors: &[ActiveActor], footer: String) {
        match self {
            WatchScreen::Live { board, lines } => redraw(board, lines, actors, footer),
            WatchScreen::Plain { print, last_printed } => print_changed_activity(*print, last_printed, actors),
        }
    }
}

fn redraw(board: &MultiProgress, lines: &mut Vec<ProgressBar>, actors: &[ActiveActor], footer: String) {
    let mut texts = Vec::new();
    for actor in actors {
        let doing = actor.clocks.as_ref().map_or_else(|| line(&actor.doing, 90), activity);
        texts.push(format!(
            "{} {:.0} s  {doing}",
            styled(BOLD, format!("{:>19}", actor.who)),
            actor.seconds
        ));
    }
    texts.push(styled(DIM, footer));

    let style = ProgressStyle::with_template("{wide_msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
    for spare in lines.drain(texts.len().min(lines.len())..) {
        board.remove(&spare);
    }
    lines.resize_with(texts.len(), || {
        board.add(ProgressBar::no_length().with_style(style.clone()))
    });
    for (bar, text) in lines.iter().zip(texts) {
        bar.set_message(text);
    }
}

fn print_changed_activity(
    print: fn(&str),
    last_printed: &mut BTreeMap<String, LastPrintedActivity>,
    actors: &[ActiveActor],
) {
    for actor in actors {
        let Some(clocks) = &actor.clocks else { continue };
        let last = last_printed
            .entry(actor.who.clone())
            .or_insert_with(|| LastPrintedActivity::now(String::new()));
        let news = if last.doing != actor.doing && !actor.doing.is_empty() {
            line(&actor.doing, 90)
        } else if last.at.elapsed() >= HEARTBEAT {
            activity(clocks)
        } else {
            continue;
        };
        print(&said(&actor.who, &news));
        *last = LastPrintedActivity::now(actor.doing.clone());
    }
    last_printed.retain(|who, _| actors.iter().any(|actor| actor.who == *who));
}
