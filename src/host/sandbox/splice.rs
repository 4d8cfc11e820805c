//! Joins two connections, for the proxy, the bridge and a launch's servers.

use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::thread;

/// Joins `client` to the server at `socket`, until both have ended.
pub(super) fn splice_to_socket(client: &TcpStream, socket: &Path) -> io::Result<()> {
    let server = UnixStream::connect(socket)?;
    splice(&server, &server, client);
    Ok(())
}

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
