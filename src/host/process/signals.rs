//! Ctrl-C and its kin. They are caught only while someone listens, and otherwise end the program as usual.
//! Ctrl-Z suspends the program with all that it has launched.

use std::io;

use parking_lot::{Mutex, MutexGuard};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::cancel::CancelToken;
use super::suspension;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Interrupt,
    Hangup,
    Terminate,
}

struct SignalListeners {
    /// A handler cannot be taken back, so one thread serves the whole process.
    is_serving: bool,
    listener: Option<Box<dyn FnMut(Signal) -> bool + Send>>,
}

fn switchboard() -> MutexGuard<'static, SignalListeners> {
    static SWITCHBOARD: Mutex<SignalListeners> = Mutex::new(SignalListeners { is_serving: false, listener: None });
    SWITCHBOARD.lock()
}

/// Signals are caught until this is dropped.
pub struct SignalGuard(());

impl Drop for SignalGuard {
    fn drop(&mut self) {
        switchboard().listener = None;
    }
}

/// A listener that returns false has heard enough, and the next signal ends the program.
pub fn listen(listener: impl FnMut(Signal) -> bool + Send + 'static) -> io::Result<SignalGuard> {
    let mut board = switchboard();
    if !board.is_serving {
        let hangup = (!ignores_hangup()).then_some(SIGHUP);
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGTSTP].into_iter().chain(hangup))?;
        std::thread::Builder::new().spawn(move || signals.forever().for_each(deliver))?;
        board.is_serving = true;
    }
    board.listener = Some(Box::new(listener));
    Ok(SignalGuard(()))
}

fn deliver(number: i32) {
    let signal = match number {
        SIGTSTP => return suspension::during(|| drop(emulate_default_handler(number))),
        SIGINT => Signal::Interrupt,
        SIGHUP => Signal::Hangup,
        _ => Signal::Terminate,
    };
    let listener = &mut switchboard().listener;
    match listener.as_mut().map(|listener| listener(signal)) {
        Some(true) => {}
        Some(false) => *listener = None,
        None => drop(emulate_default_handler(number)),
    }
}

/// As under `nohup`, whose user wants the run to outlive the terminal.
#[cfg(target_os = "linux")]
fn ignores_hangup() -> bool {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    status.is_ok_and(|status| status.sigign & (1 << (SIGHUP - 1)) != 0)
}

#[cfg(not(target_os = "linux"))]
fn ignores_hangup() -> bool {
    false
}

/// A token that the first signal cancels.
pub fn cancel_token() -> io::Result<(CancelToken, SignalGuard)> {
    let cancel_token = CancelToken::default();
    let own = cancel_token.clone();
    let listening = listen(move |_| {
        own.cancel();
        false
    })?;
    Ok((cancel_token, listening))
}
