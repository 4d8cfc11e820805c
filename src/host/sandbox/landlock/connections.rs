//! Makes a launch's connections for it: to its own servers, and through the proxy to what it is allowed.
//!
//! The connected socket takes the place of the launch's own. Borrowing that one would need `pidfd_getfd`, which
//! Docker's usual profile refuses.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::{fs, io, thread};

use nix::errno::Errno;
use nix::libc;
use procfs::net::TcpState;
use procfs::process::{FDTarget, Process};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::seccomp::{SeccompListener, SystemCall, SystemCallAnswer};
use super::supervisor::{SystemCallSupervisor, as_seen_by, pin};
use crate::host::process::descendants;
use crate::host::sandbox::bridge;
use crate::host::sandbox::splice::splice_to_socket;

impl SystemCallSupervisor {
    pub fn connect(&self, listener: &SeccompListener, call: &SystemCall) -> io::Result<SystemCallAnswer> {
        let [descriptor, address, length, ..] = call.arguments;
        let descriptor = descriptor as u32;
        let length = (length as u32 as usize).min(size_of::<libc::sockaddr_storage>());
        let address = listener.read(call, address, length)?;
        let (family, rest) = address.split_first_chunk().ok_or(Errno::EINVAL)?;
        let flags = flags_of(call.caller, descriptor).ok_or(Errno::EBADF)?;
        let socket = match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_UNIX => self.connect_by_name(call, rest)?,
            family => {
                let address = internet_address(family, rest).ok_or(Errno::EAFNOSUPPORT)?;
                self.connect_by_address(address)?.into()
            }
        };
        rustix::io::ioctl_fionbio(&socket, flags & libc::O_NONBLOCK != 0)?;
        listener.replace(call, descriptor, socket.as_fd(), flags & libc::O_CLOEXEC != 0)?;
        Ok(SystemCallAnswer::Done)
    }

    fn connect_by_address(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let host = address.ip().to_canonical();
        if !host.is_loopback() && !host.is_unspecified() {
            return Err(Errno::ENETUNREACH.into());
        }
        let stream = match (self.servers.get(&address.port()).cloned(), &self.proxy) {
            (Some(socket), _) => {
                let (near, far) = connected_pair()?;
                thread::Builder::new().spawn(move || splice_to_socket(&far, &socket))?;
                near
            }
            (None, Some(proxy)) if self.forwarded.contains(&address.port()) => {
                let (near, far) = connected_pair()?;
                let (pinned_file, socket) = pin(proxy, 0)?;
                let port = Some(address.port()).filter(|port| *port != bridge::PROXY_PORT);
                thread::Builder::new().spawn(move || {
                    bridge::connect_to_proxy(&far, &socket, port).ok();
                    // The socket's path is valid only while this file is open.
                    drop(pinned_file);
                })?;
                near
            }
            _ if is_served_by_the_launch(address.port()) => TcpStream::connect(address)?,
            _ => return Err(Errno::ECONNREFUSED.into()),
        };
        // What the launch had set on its own socket is lost, and this is the one option whose lack would be felt.
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// `name` is a path, or after a zero byte an abstract name.
    fn connect_by_name(&self, call: &SystemCall, name: &[u8]) -> io::Result<OwnedFd> {
        if let Some(name) = name.strip_prefix(&[0]) {
            let socket = connect_locally(&SocketAddrUnix::new_abstract_name(name)?)?;
            let server = rustix::net::sockopt::socket_peercred(&socket)?
                .pid
                .as_raw_nonzero()
                .get();
            let is_its_own = descendants::is_below(server, std::process::id());
            return if is_its_own {
                Ok(socket)
            } else {
                Err(Errno::ECONNREFUSED.into())
            };
        }
        let (_held, pinned) = self.pin_if_writable(&as_seen_by(call, libc::AT_FDCWD, name), 0)?;
        connect_locally(&SocketAddrUnix::new(pinned)?)
    }
}

/// The flags that a process has opened a descriptor with.
fn flags_of(pid: i32, descriptor: u32) -> Option<i32> {
    let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{descriptor}")).ok()?;
    let flags = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
    i32::from_str_radix(flags.trim(), 8).ok()
}

/// `bytes` follow the family in a `sockaddr_in` or a `sockaddr_in6`.
fn internet_address(family: i32, bytes: &[u8]) -> Option<SocketAddr> {
    let (port, rest) = bytes.split_first_chunk()?;
    let host: IpAddr = match family {
        libc::AF_INET => Ipv4Addr::from(*rest.first_chunk::<4>()?).into(),
        libc::AF_INET6 => Ipv6Addr::from(*rest.get(4..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    Some(SocketAddr::new(host, u16::from_be_bytes(*port)))
}

/// Whether something listens on the port, and every such listener belongs to the launch.
fn is_served_by_the_launch(port: u16) -> bool {
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()]
        .into_iter()
        .flatten()
        .flatten();
    let listeners = sockets.filter(|socket| socket.state == TcpState::Listen && socket.local_address.port() == port);
    let mut unclaimed: BTreeSet<_> = listeners.map(|socket| socket.inode).collect();
    if unclaimed.is_empty() {
        return false;
    }
    let processes = descendants::below(std::process::id(), usize::MAX)
        .into_iter()
        .flat_map(Process::new);
    for open in processes.flat_map(|process| process.fd()).flatten().flatten() {
        if let FDTarget::Socket(inode) = open.target {
            unclaimed.remove(&inode);
        }
    }
    unclaimed.is_empty()
}

/// Makes the two ends of one TCP connection. Its port is open only until they have met.
fn connected_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect(listener.local_addr()?)?;
    loop {
        let (far, peer) = listener.accept()?;
        if peer == near.local_addr()? {
            return Ok((near, far));
        }
    }
}

/// Connects to a Unix socket. The server's kind of socket decides ours.
fn connect_locally(address: &SocketAddrUnix) -> io::Result<OwnedFd> {
    let connect = |kind| -> rustix::io::Result<OwnedFd> {
        let socket = rustix::net::socket_with(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)?;
        rustix::net::connect(&socket, address)?;
        Ok(socket)
    };
    let connected = match connect(SocketType::STREAM) {
        Err(rustix::io::Errno::PROTOTYPE) => connect(SocketType::SEQPACKET),
        connected => connected,
    };
    connected.map_err(io::Error::from)
}
