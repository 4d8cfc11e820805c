//! `autocode watch`

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::cli::Common;
use crate::cli::output::progress::HEARTBEAT;
use crate::cli::output::terminal::{self, DIM, line, styled};
use crate::cli::output::{self};
use crate::cli::session::RunSession;
use crate::jobs::run::rules::summaries::cost::Cost;
use crate::jobs::run::rules::summaries::messages::Tone;
use crate::jobs::run::store::run_watcher::ChangeSignal;
use crate::jobs::run::views::live_info;
use crate::jobs::run::views::live_run::{LiveRun, RunSnapshot};
use crate::jobs::run::views::overview::{ActiveActor, at_work};
use crate::model::limits::LimitKind;

/// The messages from before the watch began.
const BACKLOG: u64 = 10;

/// Follows the run until it stops, and then ends as `run` would. It changes nothing, and neither does Ctrl-C.
pub fn main(common: &Common) -> Result<ExitCode> {
    let session = RunSession::find(common)?;
    let (bell, mut followed) = (ChangeSignal::on(&session.run_dir)?, LiveRun::new(session.run_dir.clone()));
    let (mut screen, mut seen) = (Screen::new(common.json), None);
    loop {
        let snapshot = followed.look()?;
        let latest = snapshot.story.messages.back().map_or(0, |told| told.number);
        let since = seen.replace(latest).unwrap_or(latest.saturating_sub(BACKLOG));
        for told in snapshot.story.messages.iter().filter(|told| told.number > since) {
            screen.tell(&told.message.who, &output::message(&told.message), told.message.tone);
        }
        if !snapshot.supervisor_alive {
            drop(screen);
            return session.show(snapshot.state);
        }
        if snapshot.state.driven {
            let around = live_info::of(&session.repository, &session.run_dir, snapshot.state, true)?;
            screen.show(&at_work(snapshot, &around), footer(snapshot));
        }
        bell.wait(Duration::from_secs(1));
    }
}

fn footer(RunSnapshot { state, .. }: RunSnapshot) -> String {
    let planned = state.contract().map(|plan| (state.execution.accepted.len(), plan.milestones.len()));
    let progress = planned.map_or(
        if state.is_analysing() { state.start.workflow.name() } else { "planning" }.to_owned(),
        |(done, all)| format!("{done} of {all} milestones"),
    );
    let (cost, recoveries) = (Cost::of(state).brief(), state.budget(LimitKind::Recoveries).spent);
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
            Screen::Live { board, .. } => board.suspend(|| terminal::print(&output::said(who, what))),
            Screen::Plain { print, .. } => print(&output::said(who, what)),
        }
    }

    fn show(&mut self, actors: &[ActiveActor], footer: String) {
        match self {
            Screen::Live { board, lines } => {
                let told = |actor: &ActiveActor| {
                    let doing = actor.clocks.as_ref().map_or_else(|| line(&actor.doing, 90), output::activity);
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
                        (_, since) if since.elapsed() >= HEARTBEAT => output::activity(clocks),
                        _ => continue,
                    };
                    print(&output::said(&actor.who, &news));
                    *last = (actor.doing.clone(), Instant::now());
                }
                doing.retain(|who, _| actors.iter().any(|actor| actor.who == *who));
            }
        }
    }
}
