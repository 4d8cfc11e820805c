//! Has the kernel say whether anything below a folder was written to, so that nobody need look at every file.

#[cfg(not(target_os = "linux"))]
pub use elsewhere::WriteWatcher;
#[cfg(target_os = "linux")]
pub use inotify::WriteWatcher;

#[cfg(target_os = "linux")]
mod inotify {
    use std::collections::HashMap;
    use std::fs;
    use std::path::{Path, PathBuf};
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Arc, LazyLock};

    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};
    use parking_lot::{Mutex, MutexGuard};

    /// The limit for the whole process. A user's watches are limited, and their editor needs some too.
    const MAX_FOLDERS: usize = 32 << 10;

    /// A write through a memory map shows only as the close of its file. A write through a new hard link does not
    /// show at all, but the link does.
    const WRITES: Flags = Flags::IN_MODIFY
        .union(Flags::IN_ATTRIB)
        .union(Flags::IN_CLOSE_WRITE)
        .union(Flags::IN_CREATE)
        .union(Flags::IN_DELETE)
        .union(Flags::IN_MOVE)
        .union(Flags::IN_DELETE_SELF)
        .union(Flags::IN_MOVE_SELF);

    /// The inotify instance that all watchers share, since a user may have only 128 instances.
    struct SharedInotify {
        inotify: Inotify,
        /// For each watched folder, the flag of the watcher that it belongs to.
        flags: HashMap<WatchDescriptor, Arc<AtomicBool>>,
    }

    fn shared_inotify() -> Option<MutexGuard<'static, SharedInotify>> {
        static SHARED: LazyLock<Option<Mutex<SharedInotify>>> = LazyLock::new(|| {
            let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
            Some(Mutex::new(SharedInotify {
                inotify,
                flags: HashMap::new(),
            }))
        });
        Some(SHARED.as_ref()?.lock())
    }

    /// Notices any write below some folders, from its start until it is dropped.
    #[derive(Default)]
    pub struct WriteWatcher {
        watches: Vec<WatchDescriptor>,
        saw_a_write: Arc<AtomicBool>,
    }

    impl WriteWatcher {
        /// Returns `None` if not every folder can be watched. Nothing may write to them during this call.
        pub fn start(folders: &[&Path]) -> Option<WriteWatcher> {
            let mut watcher = WriteWatcher::default();
            let mut unvisited: Vec<_> = folders.iter().map(PathBuf::from).collect();
            while let Some(folder) = unvisited.pop() {
                watcher.watch(&folder)?;
                for entry in fs::read_dir(folder).ok()? {
                    let entry = entry.ok()?;
                    if entry.file_type().ok()?.is_dir() {
                        unvisited.push(entry.path());
                    }
                }
            }
            Some(watcher)
        }

        fn watch(&mut self, folder: &Path) -> Option<()> {
            let mut shared = shared_inotify()?;
            if shared.flags.len() >= MAX_FOLDERS {
                return None;
            }
            let watch = shared
                .inotify
                .add_watch(folder, WRITES | Flags::IN_ONESHOT | Flags::IN_DONT_FOLLOW)
                .ok()?;
            shared.flags.insert(watch, self.saw_a_write.clone());
            self.watches.push(watch);
            Some(())
        }

        pub fn saw_a_write(&self) -> bool {
            let Some(shared) = shared_inotify() else { return true };
            shared.read_events();
            self.saw_a_write.load(Ordering::Relaxed)
        }
    }

    impl SharedInotify {
        /// Sets the flag of each watcher that has an event waiting.
        fn read_events(&self) {
            while let Ok(events) = self.inotify.read_events() {
                for event in events {
                    if event.mask.contains(Flags::IN_Q_OVERFLOW) {
                        // Events were lost, and they could have been any watcher's.
                        for flag in self.flags.values() {
                            flag.store(true, Ordering::Relaxed);
                        }
                    } else if let Some(flag) = self.flags.get(&event.wd) {
                        flag.store(true, Ordering::Relaxed);
                    }
                }
            }
        }
    }

    impl Drop for WriteWatcher {
        fn drop(&mut self) {
            let Some(mut shared) = shared_inotify() else { return };
            for watch in &self.watches {
                shared.flags.remove(watch);
                shared.inotify.rm_watch(*watch).ok();
            }
            shared.read_events();
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    /// Without inotify no watcher can be started, so this type has no values.
    pub enum WriteWatcher {}

    impl WriteWatcher {
        pub fn start(_: &[&std::path::Path]) -> Option<WriteWatcher> {
            None
        }

        pub fn saw_a_write(&self) -> bool {
            true
        }
    }
}
