//! The system-call filter, and the kernel's channel on which a supervisor answers the calls that it holds up.

#![expect(
    unsafe_code,
    reason = "no safe interface to seccomp's notifications exists without a C library"
)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::libc::{self, c_long, sock_filter};

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
/// A call by any other convention is refused, so another machine fails the probe.
const ARCHITECTURE: u32 = if cfg!(target_arch = "aarch64") {
    0xC000_00B7
} else {
    0xC000_003E
};
/// Marks a call of x86's x32 convention.
const X32: u32 = 0x4000_0000;
/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

/// These have one number on every machine, and are too new for the C library's list.
pub const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
/// Only x86 has `chmod` itself.
pub const CHMOD: c_long = if cfg!(target_arch = "x86_64") {
    90
} else {
    libc::SYS_fchmodat
};

const SUPERVISED: [c_long; 8] = [
    libc::SYS_socket,
    libc::SYS_socketpair,
    libc::SYS_connect,
    libc::SYS_prctl,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    CHMOD,
];
pub const SIGNALLING: [c_long; 5] = [
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];
/// Programs do without these where a kernel lacks them.
/// io_uring would go round the filter, and the keys are the user's.
const ABSENT: [c_long; 4] = [
    libc::SYS_io_uring_setup,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
];
/// An access list is an attribute, and would change who may open a file.
const UNSUPPORTED: [c_long; 8] = [
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    REMOVEXATTRAT,
];
/// A call, one of its arguments, and the bits that it may not have there. Fast Open connects without `connect`, and a
/// limit may be set only on oneself.
const FORBIDDEN_BITS: [(c_long, u32, u32); 4] = [
    (libc::SYS_sendto, 3, libc::MSG_FASTOPEN as u32),
    (libc::SYS_sendmsg, 2, libc::MSG_FASTOPEN as u32),
    (libc::SYS_sendmmsg, 3, libc::MSG_FASTOPEN as u32),
    (libc::SYS_prlimit64, 0, u32::MAX),
];

fn load(offset: u32) -> sock_filter {
    sock_filter {
        code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16,
        jt: 0,
        jf: 0,
        k: offset,
    }
}

/// Skips the next `skipped` instructions unless the test holds.
fn only_if(test: u32, value: u32, skipped: u8) -> sock_filter {
    sock_filter {
        code: (libc::BPF_JMP | test | libc::BPF_K) as u16,
        jt: 0,
        jf: skipped,
        k: value,
    }
}

fn verdict(action: u32) -> sock_filter {
    sock_filter {
        code: (libc::BPF_RET | libc::BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: action,
    }
}

fn program(supervises_signals: bool) -> Vec<sock_filter> {
    let allow = verdict(libc::SECCOMP_RET_ALLOW);
    let refuse = |error: Errno| verdict(libc::SECCOMP_RET_ERRNO | error as u32);
    let mut program = vec![
        load(ARCH),
        sock_filter {
            jt: 1,
            ..only_if(libc::BPF_JEQ, ARCHITECTURE, 0)
        },
        refuse(Errno::ENOSYS),
        load(NUMBER),
        only_if(libc::BPF_JSET, X32, 1),
        refuse(Errno::ENOSYS),
    ];
    let mut decide = |calls: &[c_long], outcome: sock_filter| {
        for &call in calls {
            program.extend([only_if(libc::BPF_JEQ, call as u32, 1), outcome]);
        }
    };
    decide(&SUPERVISED, verdict(libc::SECCOMP_RET_USER_NOTIF));
    decide(&ABSENT, refuse(Errno::ENOSYS));
    decide(&UNSUPPORTED, refuse(Errno::EOPNOTSUPP));
    if supervises_signals {
        decide(&SIGNALLING, verdict(libc::SECCOMP_RET_USER_NOTIF));
        decide(&[libc::SYS_pidfd_send_signal], refuse(Errno::ENOSYS));
    }
    for (call, argument, bits) in FORBIDDEN_BITS {
        let test = [
            load(ARGUMENTS + 8 * argument),
            only_if(libc::BPF_JSET, bits, 1),
            refuse(Errno::EPERM),
            allow,
        ];
        program.push(only_if(libc::BPF_JEQ, call as u32, test.len() as u8));
        program.extend(test);
    }
    program.push(allow);
    program
}

/// Filters this thread and all that it starts.
pub fn install(supervises_signals: bool) -> io::Result<SeccompListener> {
    let mut instructions = program(supervises_signals);
    let filter = libc::sock_fprog {
        len: instructions.len() as u16,
        filter: instructions.as_mut_ptr(),
    };
    // With the second flag, no signal makes a call start again once the supervisor is carrying it out.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: `filter` points to `instructions`, and both outlive the call, which copies them.
    let listener =
        Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &filter) })?;
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(SeccompListener(unsafe { OwnedFd::from_raw_fd(listener as i32) }))
}

/// The kernel's channel on which the filtered calls arrive and are answered.
pub struct SeccompListener(OwnedFd);

/// A system call that waits for its answer.
pub struct SystemCall {
    id: u64,
    /// The thread that made it.
    pub caller: i32,
    pub number: c_long,
    pub arguments: [u64; 6],
}

/// The supervisor's decision about one system call.
pub enum SystemCallAnswer {
    /// The kernel carries it out. That is safe only if it was judged by its registers, since its memory can change.
    Proceed,
    /// It has been carried out for the caller, or is to seem so.
    Done,
    Failed(Errno),
}

impl SeccompListener {
    /// `argument` must have the type that `request` takes.
    fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> nix::Result<()> {
        // SAFETY: the request's number holds the size of its argument, and each caller below passes that very type.
        let status = unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) };
        Errno::result(status)?;
        Ok(())
    }

    pub fn next(&self) -> nix::Result<SystemCall> {
        let data = libc::seccomp_data {
            nr: 0,
            arch: 0,
            instruction_pointer: 0,
            args: [0; 6],
        };
        let mut notice = libc::seccomp_notif {
            id: 0,
            pid: 0,
            flags: 0,
            data,
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice)?;
        Ok(SystemCall {
            id: notice.id,
            caller: notice.pid.cast_signed(),
            number: notice.data.nr.into(),
            arguments: notice.data.args,
        })
    }

    /// Sends the answer. That fails only if the caller has died, so a failure is passed over.
    pub fn answer(&self, call: &SystemCall, answer: SystemCallAnswer) {
        let (error, flags) = match answer {
            SystemCallAnswer::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            SystemCallAnswer::Done => (0, 0),
            SystemCallAnswer::Failed(error) => (-(error as i32), 0),
        };
        let mut response = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error,
            flags,
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response).ok();
    }

    /// A copy of up to `most` bytes of the caller's memory.
    pub fn read(&self, call: &SystemCall, address: u64, most: usize) -> io::Result<Vec<u8>> {
        let memory = File::open(format!("/proc/{}/mem", call.caller))?;
        // While the call still waits, the pid that was opened is still its caller's.
        self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut call.id.clone())?;
        let mut bytes = vec![0; most];
        let count = memory.read_at(&mut bytes, address)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// Puts `ours` in the place of the caller's descriptor `theirs`.
    pub fn replace(&self, call: &SystemCall, theirs: u32, ours: BorrowedFd, closes_on_exec: bool) -> io::Result<()> {
        let mut addition = libc::seccomp_notif_addfd {
            id: call.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: ours.as_raw_fd().cast_unsigned(),
            newfd: theirs,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition)?;
        Ok(())
    }
}
