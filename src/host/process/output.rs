//! Carries a launch's output to whoever reads it.

use std::io::{self, PipeWriter, Read};
use std::thread;
use std::time::Duration;

use crossbeam_channel::Sender;

/// One of a process's two output streams.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutputStream {
    Out,
    Err,
}

/// What the reader of a process's output wants of it.
pub enum OutputReaderDecision {
    Continue,
    EndWithin(Duration),
}

/// The reader of a process's output.
pub type OutputSink<'a> = dyn FnMut(OutputStream, &[u8]) -> io::Result<OutputReaderDecision> + 'a;

/// Makes a pipe whose every chunk goes to `sender`.
pub(super) fn forward(stream: OutputStream, sender: &Sender<(OutputStream, Vec<u8>)>) -> io::Result<PipeWriter> {
    let (mut reader, writer) = io::pipe()?;
    let sender = sender.clone();
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            match reader.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => break,
                Ok(count) => {
                    if sender.send((stream, buffer[..count].to_vec())).is_err() {
                        break;
                    }
                }
            }
        }
    })?;
    Ok(writer)
}
