//! Joins two connections, for the proxy and for the bridge.

use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::thread;

/// Copies both ways, and passes each side's end on to the other. `incoming` is what is read from `near`.
pub(super) fn splice(mut incoming: impl Read + Send, mut near: &UnixStream, mut far: &TcpStream) {
    far.set_nodelay(true).ok();
    thread::scope(|scope| {
        scope.spawn(move || {
            io::copy(&mut incoming, &mut far).ok();
            far.shutdown(Shutdown::Write).ok();
        });
        io::copy(&mut far, &mut near).ok();
        near.shutdown(Shutdown::Write).ok();
    });
}
