//! Has the kernel say what was written below a folder, so that nobody need look at every file.

use std::collections::BTreeMap;
use std::path::PathBuf;

#[cfg(not(target_os = "linux"))]
pub use elsewhere::WriteWatcher;
#[cfg(target_os = "linux")]
pub use inotify::WriteWatcher;

/// What a watcher has seen. A folder that is new stands for all that is in it.
#[derive(Default)]
pub struct SeenWrites {
    /// Each path that was written to, with whether it was made anew where nothing had been.
    pub paths: BTreeMap<PathBuf, bool>,
    /// Whether a name was removed or a folder made. A file may then have been written through a hard link that is gone
    /// or out of sight, and such a write shows under no other name.
    pub may_hide_a_link: bool,
    /// Whether anything at all may have been written.
    pub is_incomplete: bool,
}

impl SeenWrites {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && !self.is_incomplete
    }
}

#[cfg(target_os = "linux")]
mod inotify {
    use std::collections::HashMap;
    use std::fs;
    use std::path::{Path, PathBuf};
    use std::sync::{Arc, LazyLock};

    use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};
    use parking_lot::{Mutex, MutexGuard};

    use super::SeenWrites;

    /// The limit for the whole process. A user's watches are limited, and their editor needs some too.
    const MAX_FOLDERS: usize = 32 << 10;
    /// Past this many paths, it is quicker to look at everything.
    const MAX_PATHS: usize = 4096;

    /// A write through a memory map shows only as the close of its file.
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
        /// Each watched folder, with the writes of the watcher that it belongs to.
        folders: HashMap<WatchDescriptor, (PathBuf, Arc<Mutex<SeenWrites>>)>,
    }

    fn shared_inotify() -> Option<MutexGuard<'static, SharedInotify>> {
        static SHARED: LazyLock<Option<Mutex<SharedInotify>>> = LazyLock::new(|| {
            let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
            Some(Mutex::new(SharedInotify {
                inotify,
                folders: HashMap::new(),
            }))
        });
        Some(SHARED.as_ref()?.lock())
    }

    /// Notices any write below some folders, from its start until it is dropped.
    #[derive(Default)]
    pub struct WriteWatcher {
        watches: Vec<WatchDescriptor>,
        seen: Arc<Mutex<SeenWrites>>,
    }

    impl WriteWatcher {
        /// Returns `None` if not every folder can be watched. Nothing may write to them during this call.
        pub fn start(folders: &[&Path]) -> Option<WriteWatcher> {
            let mut watcher = WriteWatcher::default();
            for folder in folders {
                watcher.watch_all_of(folder)?;
            }
            Some(watcher)
        }

        /// Adds a folder and those below it. Returns `None` if one cannot be watched.
        pub fn watch_all_of(&mut self, folder: &Path) -> Option<()> {
            let mut unvisited = vec![folder.to_owned()];
            while let Some(folder) = unvisited.pop() {
                self.watch(&folder)?;
                for entry in fs::read_dir(folder).ok()? {
                    let entry = entry.ok()?;
                    if entry.file_type().ok()?.is_dir() {
                        unvisited.push(entry.path());
                    }
                }
            }
            Some(())
        }

        fn watch(&mut self, folder: &Path) -> Option<()> {
            let mut shared = shared_inotify()?;
            if shared.folders.len() >= MAX_FOLDERS {
                return None;
            }
            let watch = shared.inotify.add_watch(folder, WRITES | Flags::IN_DONT_FOLLOW).ok()?;
            if shared
                .folders
                .insert(watch, (folder.into(), self.seen.clone()))
                .is_none()
            {
                self.watches.push(watch);
            }
            Some(())
        }

        pub fn saw_a_write(&self) -> bool {
            self.catch_up();
            !self.seen.lock().is_empty()
        }

        /// What it has seen since this was last called.
        pub fn take_writes(&self) -> SeenWrites {
            self.catch_up();
            std::mem::take(&mut self.seen.lock())
        }

        fn catch_up(&self) {
            if let Some(mut shared) = shared_inotify() {
                shared.read_events();
            }
        }
    }

    impl SharedInotify {
        /// Hands each event that is waiting to its watcher.
        fn read_events(&mut self) {
            while let Ok(events) = self.inotify.read_events() {
                for event in events {
                    if event.mask.contains(Flags::IN_Q_OVERFLOW) {
                        // Events were lost, and they could have been any watcher's.
                        for (_, seen) in self.folders.values() {
                            seen.lock().is_incomplete = true;
                        }
                    } else if let Some((folder, seen)) = self.folders.get(&event.wd) {
                        note(&mut seen.lock(), folder, &event);
                    }
                    if event.mask.contains(Flags::IN_IGNORED) {
                        self.folders.remove(&event.wd);
                    }
                }
            }
        }
    }

    fn note(seen: &mut SeenWrites, folder: &Path, event: &InotifyEvent) {
        seen.is_incomplete |= seen.paths.len() >= MAX_PATHS;
        if seen.is_incomplete {
            return;
        }
        let path = event.name.as_ref().map_or(folder.to_owned(), |name| folder.join(name));
        seen.paths.entry(path).or_insert(event.mask.contains(Flags::IN_CREATE));
        seen.may_hide_a_link |= event
            .mask
            .intersects(Flags::IN_DELETE | Flags::IN_MOVE | Flags::IN_ISDIR);
    }

    impl Drop for WriteWatcher {
        fn drop(&mut self) {
            let Some(mut shared) = shared_inotify() else { return };
            for (count, watch) in self.watches.iter().enumerate() {
                shared.folders.remove(watch);
                shared.inotify.rm_watch(*watch).ok();
                // Each removal is an event, and the queue is shared.
                if count % 1024 == 0 {
                    shared.read_events();
                }
            }
            shared.read_events();
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::path::Path;

    use super::SeenWrites;

    /// Without inotify no watcher can be started, so this type has no values.
    pub enum WriteWatcher {}

    impl WriteWatcher {
        pub fn start(_: &[&Path]) -> Option<WriteWatcher> {
            None
        }

        pub fn watch_all_of(&mut self, _: &Path) -> Option<()> {
            match *self {}
        }

        pub fn saw_a_write(&self) -> bool {
            match *self {}
        }

        pub fn take_writes(&self) -> SeenWrites {
            match *self {}
        }
    }
}
