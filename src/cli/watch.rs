//! `autocode watch`

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::progress::HEARTBEAT;
use super::session::Session;
use super::terminal::{self, DIM, line, styled};
use super::{Common, view};
use crate::observe::followed::{Followed, Glimpse};
use crate::observe::overview::{AtWork, at_work};
use crate::observe::surroundings;
use crate::run::budget::Bound;
use crate::run::messages::Tone;
use crate::run::status::Cost;
use crate::store::changes::Bell;

/// The messages from before the watch began.
const BACKLOG: u64 = 10;

/// Follows the run until it stops, and then ends as `run` would. It changes nothing, and neither does Ctrl-C.
pub fn main(common: &Common) -> Result<ExitCode> {
    let session = Session::find(common)?;
    let (bell, mut followed) = (Bell::on(&session.run_dir)?, Followed::new(session.run_dir.clone()));
    let (mut screen, mut seen) = (Screen::new(common.json), None);
    loop {
        let glimpse = followed.look()?;
        let latest = glimpse.story.messages.back().map_or(0, |told| told.number);
        let since = seen.replace(latest).unwrap_or(latest.saturating_sub(BACKLOG));
        for told in glimpse.story.messages.iter().filter(|told| told.number > since) {
            screen.tell(&told.message.who, &view::message(&told.message), told.message.tone);
        }
        if !glimpse.supervisor_alive {
            drop(screen);
            return session.show(glimpse.state);
        }
        if glimpse.state.driven {
            let around = surroundings::of(&session.repository, &session.run_dir, glimpse.state, true)?;
            screen.show(&at_work(glimpse, &around), footer(glimpse));
        }
        bell.wait(Duration::from_secs(1));
    }
}

fn footer(Glimpse { state, .. }: Glimpse) -> String {
    let planned = state.contract().map(|plan| (state.execution.accepted.len(), plan.milestones.len()));
    let progress = planned.map_or(
        if state.is_studying() { state.start.workflow.name() } else { "planning" }.to_owned(),
        |(done, all)| format!("{done} of {all} milestones"),
    );
    let (cost, recoveries) = (Cost::of(state).brief(), state.budget(Bound::Recoveries).spent);
    format!("{} · {progress} · {cost} · {recoveries} recoveries · Ctrl-C leaves it running", state.start.run_id)
}

enum Screen {
    /// A line for each actor and one for the run, drawn in place below the messages.
    Live { board: MultiProgress, lines: Vec<ProgressBar> },
    /// A new line whenever an agent does something new, and a heartbeat when it does not.
    Plain { print: fn(&str), doing: BTreeMap<String, (String, Instant)> },
}

impl Screen {
    fn new(is_json: bool) -> Screen {
        let target = ProgressDrawTarget::stdout();
        if is_json || target.is_hidden() || !io::stdout().is_terminal() || anstyle_query::no_color() {
            return Screen::Plain {
                print: if is_json { terminal::note } else { terminal::print },
                doing: BTreeMap::new(),
            };
        }
        Screen::Live { board: MultiProgress::with_draw_target(target), lines: Vec::new() }
    }

    fn tell(&self, who: &str, what: &str, tone: Tone) {
        match self {
            Screen::Live { .. } if tone == Tone::Begins => {}
            Screen::Live { board, .. } => board.suspend(|| terminal::print(&view::said(who, what))),
            Screen::Plain { print, .. } => print(&view::said(who, what)),
        }
    }

    fn show(&mut self, actors: &[AtWork], footer: String) {
        match self {
            Screen::Live { board, lines } => {
                let told = |actor: &AtWork| {
                    let doing = actor.clocks.as_ref().map_or_else(|| line(&actor.doing, 90), view::activity);
                    format!("{} {:.0} s  {doing}", styled(terminal::BOLD, format!("{:>19}", actor.who)), actor.seconds)
                };
                let texts: Vec<_> = actors.iter().map(told).chain([styled(DIM, footer)]).collect();
                let style =
                    ProgressStyle::with_template("{wide_msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
                lines.drain(texts.len().min(lines.len())..).for_each(|spare| board.remove(&spare));
                lines.resize_with(texts.len(), || board.add(ProgressBar::no_length().with_style(style.clone())));
                lines.iter().zip(texts).for_each(|(bar, text)| bar.set_message(text));
            }
            Screen::Plain { print, doing } => {
                for (actor, clocks) in actors.iter().filter_map(|actor| Some((actor, actor.clocks.as_ref()?))) {
                    let last = doing.entry(actor.who.clone()).or_insert((String::new(), Instant::now()));
                    let news = match last {
                        (text, _) if *text != actor.doing && !actor.doing.is_empty() => line(&actor.doing, 90),
                        (_, since) if since.elapsed() >= HEARTBEAT => view::activity(clocks),
                        _ => continue,
                    };
                    print(&view::said(&actor.who, &news));
                    *last = (actor.doing.clone(), Instant::now());
                }
                doing.retain(|who, _| actors.iter().any(|actor| actor.who == *who));
            }
        }
    }
}
