//! Ctrl-C and its kin. They are caught only while someone listens, and otherwise end the program as usual.
//! Ctrl-Z suspends the program with all that it has launched.

use std::io;

use parking_lot::{Mutex, MutexGuard};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::cancel::CancelToken;
use super::suspension;

/// A signal that asks the program to end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TerminationSignal {
    Interrupt,
    Hangup,
    Terminate,
}

impl TerminationSignal {
    /// Ctrl-C, or a terminal that closes, lets the paid work under way finish. A second Ctrl-C or a SIGTERM does not.
    pub fn is_urgent(self, follows_an_interrupt: bool) -> bool {
        self == TerminationSignal::Terminate || (self == TerminationSignal::Interrupt && follows_an_interrupt)
    }
}

struct SignalListeners {
    /// A handler cannot be taken back, so one thread serves the whole process.
    is_serving: bool,
    listener: Option<Box<dyn FnMut(TerminationSignal) -> bool + Send>>,
}

fn listeners() -> MutexGuard<'static, SignalListeners> {
    static LISTENERS: Mutex<SignalListeners> = Mutex::new(SignalListeners {
        is_serving: false,
        listener: None,
    });
    LISTENERS.lock()
}

/// Signals are caught until this is dropped.
pub struct SignalGuard(());

impl Drop for SignalGuard {
    fn drop(&mut self) {
        listeners().listener = None;
    }
}

/// A listener that returns false has heard enough, and the next signal ends the program.
pub fn listen(listener: impl FnMut(TerminationSignal) -> bool + Send + 'static) -> io::Result<SignalGuard> {
    let mut listeners = listeners();
    if !listeners.is_serving {
        let mut caught = vec![SIGINT, SIGTERM, SIGTSTP];
        if !ignores_hangup() {
            caught.push(SIGHUP);
        }
        let mut signals = Signals::new(caught)?;
        std::thread::Builder::new().spawn(move || {
            for number in signals.forever() {
                deliver(number);
            }
        })?;
        listeners.is_serving = true;
    }
    listeners.listener = Some(Box::new(listener));
    Ok(SignalGuard(()))
}

fn deliver(number: i32) {
    let act_as_usual = || {
        emulate_default_handler(number).ok();
    };
    let signal = match number {
        SIGTSTP => return suspension::during(act_as_usual),
        SIGINT => TerminationSignal::Interrupt,
        SIGHUP => TerminationSignal::Hangup,
        _ => TerminationSignal::Terminate,
    };
    let mut listeners = listeners();
    let Some(listener) = &mut listeners.listener else {
        return act_as_usual();
    };
    let keeps_listening = listener(signal);
    if !keeps_listening {
        listeners.listener = None;
    }
}

/// Whether SIGHUP is ignored, as it is under `nohup`, whose user wants the run to outlive the terminal.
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
    let listeners_token = cancel_token.clone();
    let guard = listen(move |_| {
        listeners_token.cancel();
        false
    })?;
    Ok((cancel_token, guard))
}
