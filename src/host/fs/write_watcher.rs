//! Has the kernel say whether anything below a folder was written to, so that nobody need look at every file.

#[cfg(not(target_os = "linux"))]
pub use elsewhere::Tripwire;
#[cfg(target_os = "linux")]
pub use inotify::Tripwire;

#[cfg(target_os = "linux")]
mod inotify {
    use std::collections::HashMap;
    use std::fs;
    use std::path::{Path, PathBuf};
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Arc, LazyLock};

    use parking_lot::{Mutex, MutexGuard};

    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};

    /// For the whole process. A user's watches are limited, and their editor needs some too.
    const MAX_FOLDERS: usize = 32 << 10;

    /// A write through a memory map shows only as the close of its file. A write through a new hard link does not
    /// show at all, but the link does.
    const WRITES: Flags = (Flags::IN_MODIFY.union(Flags::IN_ATTRIB).union(Flags::IN_CLOSE_WRITE))
        .union(Flags::IN_CREATE.union(Flags::IN_DELETE).union(Flags::IN_MOVE))
        .union(Flags::IN_DELETE_SELF.union(Flags::IN_MOVE_SELF));

    /// One for all, since a user may have only 128.
    struct Board {
        kernel: Inotify,
        owners: HashMap<WatchDescriptor, Arc<AtomicBool>>,
    }

    fn board() -> Option<MutexGuard<'static, Board>> {
        static BOARD: LazyLock<Option<Mutex<Board>>> = LazyLock::new(|| {
            let kernel = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
            Some(Mutex::new(Board { kernel, owners: HashMap::new() }))
        });
        Some(BOARD.as_ref()?.lock())
    }

    #[derive(Default)]
    pub struct Tripwire {
        watches: Vec<WatchDescriptor>,
        is_tripped: Arc<AtomicBool>,
    }

    impl Tripwire {
        /// `None` if not every folder can be watched. Nothing may write to them meanwhile.
        pub fn lay(folders: &[&Path]) -> Option<Tripwire> {
            let (mut wire, mut unvisited) = (Tripwire::default(), Vec::from_iter(folders.iter().map(PathBuf::from)));
            while let Some(folder) = unvisited.pop() {
                wire.watch(&folder)?;
                for entry in fs::read_dir(folder).ok()? {
                    let entry = entry.ok()?;
                    unvisited.extend(entry.file_type().ok()?.is_dir().then(|| entry.path()));
                }
            }
            Some(wire)
        }

        fn watch(&mut self, folder: &Path) -> Option<()> {
            let mut board = board().filter(|board| board.owners.len() < MAX_FOLDERS)?;
            let watch = board.kernel.add_watch(folder, WRITES | Flags::IN_ONESHOT | Flags::IN_DONT_FOLLOW).ok()?;
            board.owners.insert(watch, self.is_tripped.clone());
            self.watches.push(watch);
            Some(())
        }

        pub fn is_tripped(&self) -> bool {
            board().is_none_or(|board| {
                board.read();
                self.is_tripped.load(Ordering::Relaxed)
            })
        }
    }

    impl Board {
        fn read(&self) {
            let trip = |owner: &Arc<AtomicBool>| owner.store(true, Ordering::Relaxed);
            for event in std::iter::from_fn(|| self.kernel.read_events().ok()).flatten() {
                match event.mask.contains(Flags::IN_Q_OVERFLOW) {
                    true => self.owners.values().for_each(trip),
                    false => self.owners.get(&event.wd).into_iter().for_each(trip),
                }
            }
        }
    }

    impl Drop for Tripwire {
        fn drop(&mut self) {
            let Some(mut board) = board() else { return };
            for watch in &self.watches {
                board.owners.remove(watch);
                board.kernel.rm_watch(*watch).ok();
            }
            board.read();
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    pub enum Tripwire {}

    impl Tripwire {
        pub fn lay(_: &[&std::path::Path]) -> Option<Tripwire> {
            None
        }

        pub fn is_tripped(&self) -> bool {
            true
        }
    }
}
