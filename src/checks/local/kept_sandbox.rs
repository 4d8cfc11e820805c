//! What a slot keeps of a check's sandbox for the next check, for as long as the slot's content stays the same.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::host::process::self_exec;
use crate::host::process::warm_sandbox::WarmSandbox;
use crate::host::process::{LaunchEnv, LaunchExit, OutputSink, ProcessLaunch};
use crate::model::fault::Fault;

/// Some machines let bubblewrap make namespaces, and nothing within it.
static IS_WARMTH_REFUSED: AtomicBool = AtomicBool::new(false);

/// The description of a slot's sandbox, and the sandbox itself if it is kept warm.
#[derive(Default)]
pub struct KeptSandbox {
    /// It was made from `launch_env`, and holds the slot's guard.
    warm: Option<WarmSandbox>,
    launch_env: Option<LaunchEnv>,
}

impl KeptSandbox {
    pub fn is_warm(&self) -> bool {
        self.warm.is_some()
    }

    /// Whether the next job is to call `run_warm`. That is so from the second job on that finds the slot as the last
    /// one did, if the job `could_share` a sandbox. For any other job the warm sandbox is ended.
    pub fn stays_warm(&mut self, could_share: bool) -> bool {
        let stays_warm = could_share && self.launch_env.is_some();
        if !stays_warm {
            self.warm = None;
        }
        stays_warm
    }

    pub fn launch_env(&mut self, make: impl FnOnce() -> Result<LaunchEnv, Fault>) -> Result<LaunchEnv, Fault> {
        let known = self.launch_env.take().map_or_else(make, Ok)?;
        Ok(self.launch_env.insert(known).clone())
    }

    /// Runs the `script` of `launch` in the warm sandbox, which is started if need be. Returns `None` if the script
    /// needs a sandbox of its own, and then none is kept.
    pub fn run_warm(
        &mut self,
        launch: &ProcessLaunch,
        script: &str,
        sink: &mut OutputSink,
    ) -> io::Result<Option<LaunchExit>> {
        let earlier = self.warm.take().filter(|sandbox| sandbox.fits(launch));
        if IS_WARMTH_REFUSED.load(Ordering::Relaxed) || !WarmSandbox::can_take(script) {
            return Ok(None);
        }
        let is_new = earlier.is_none();
        let start = || WarmSandbox::start(launch, &self_exec::path_on_disk()?);
        let mut sandbox = earlier.map_or_else(start, Ok).map_err(io::Error::other)?;
        let exit = sandbox.run(script, launch.limit, launch.cancel_token, sink)?;
        if exit.is_none() && is_new {
            tracing::debug!("no sandbox can be kept warm here");
            IS_WARMTH_REFUSED.store(true, Ordering::Relaxed);
        } else if exit.is_some() && sandbox.is_up() {
            self.warm = Some(sandbox);
        }
        Ok(exit)
    }
}
