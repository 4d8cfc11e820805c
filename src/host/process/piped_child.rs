//! Starts a program that is spoken to through pipes. Only for a copy of this program that is itself below a reaper,
//! which ends whatever is left.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread;

use crossbeam_channel::{Receiver, bounded};

/// A running program, with pipes to its stdin and from its stdout.
pub struct PipedChild {
    pub input: PipeWriter,
    pub output: PipeReader,
    pub exit_code: Receiver<u8>,
}

impl PipedChild {
    /// Starts the program, which shares our stderr.
    pub fn start(argv: &[OsString]) -> io::Result<PipedChild> {
        let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (stdin, input) = io::pipe()?;
        let (output, stdout) = io::pipe()?;
        let (sender, exit_code) = bounded(1);
        let child = Command::new(program).args(args).stdin(stdin).stdout(stdout).spawn();
        let mut child =
            child.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", program.display())))?;
        thread::Builder::new().spawn(move || {
            let code = child
                .wait()
                .ok()
                .and_then(|ended| ended.code().or(ended.signal().map(|signal| 128 + signal)));
            sender.send(code.unwrap_or(1) as u8)
        })?;
        Ok(PipedChild {
            input,
            output,
            exit_code,
        })
    }
}
