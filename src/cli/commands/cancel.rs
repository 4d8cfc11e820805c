//! `autocode cancel`

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::session::RunSession;
use crate::cli::{Common, notify};
use crate::jobs::run::rules::types::action::Action;
use crate::jobs::run::rules::types::step::Step;
use crate::jobs::run::work::edits;
use crate::journal::database::WriterLock;
use crate::journal::inbox::Inbox;

pub fn main(common: &Common) -> Result<ExitCode> {
    let session = RunSession::find(common)?;
    let inbox = Inbox::of(&session.run_dir);
    let lock = match WriterLock::try_take(&session.run_dir)? {
        Some(lock) => lock,
        None => {
            inbox.send(&(Action::Cancel, session.person()))?;
            WriterLock::wait(&session.run_dir)?
        }
    };
    let mut journal = session.open_with(lock)?;
    // The writer may have left before it read the letter, which must not then cancel a later resume.
    inbox.drain(|_: serde_json::Value| Ok(()))?;
    // A supervisor that took the letter has told of the end itself.
    let is_news = journal.state().step() != Step::Cancelled;
    session.act(&mut journal, Action::Cancel)?;
    let state = journal.state().clone();
    // Puts the edits of a Builder that died with its supervisor on a ref too.
    edits::keep(&session.repository, &state)?;
    session.update_branch(&state.start);
    drop(journal);
    session.show(&state)?;
    if is_news {
        notify::tell(&session, &state);
    }
    Ok(ExitCode::SUCCESS)
}
