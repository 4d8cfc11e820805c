//! Runs a job in a slot: it loads the revision and its dependencies, and gives the job its files and its build cache.

use std::path::Path;
use std::time::Instant;

use super::slot_pool::SlotLease;
use crate::checks::job::spec::{CheckJob, CheckOutcome};
use crate::checks::runner::CheckRunner;
use crate::checks::services::ServiceClient;
use crate::host::process::LaunchEnv;
use crate::host::process::cancel::CancelToken;
use crate::host::sandbox::policy::SandboxPathRule;
use crate::model::fault::Fault;

/// A build records the path of its cache, so every slot's cache is mounted at this one path.
const CACHE_MOUNT: &str = "/run/autocode/cache";
/// The memory that each process of a sealed check runner's job may have.
const SEALED_MEMORY_KIB: u64 = 8 << 20;

impl CheckRunner {
    /// `files` is the folder that the job sees at `job.files`. The two paths differ on a worker.
    pub fn run_in(
        &self,
        slot: &mut SlotLease,
        job: &CheckJob,
        files: Option<&Path>,
        log: &str,
        cancel_token: &CancelToken,
    ) -> Result<CheckOutcome, Fault> {
        let dependencies = match self.dependencies_for(&job.revision, cancel_token)? {
            Ok(dependencies) => dependencies,
            Err(setup) => return Ok(Err(setup)),
        };
        let cache = job.build.as_ref().map(|build| slot.cache_for(build)).transpose()?;
        slot.load_for_a_check(&job.revision, &dependencies)?;

        let started = Instant::now();
        let mut launch_env = slot.launch_env(|tree| self.launch_env_of_a_check(tree, &dependencies))?;
        let is_mounted = launch_env.has_namespaces();
        if let (Some(mount_point), Some(folder)) = (&job.files, files) {
            show_writable(&mut launch_env, mount_point, folder);
        }
        let mut command = job.command.clone();
        if let Some(cache) = &cache {
            let mount_point = if is_mounted { Path::new(CACHE_MOUNT) } else { cache };
            show_writable(&mut launch_env, mount_point, cache);
            let quoted = shlex::try_quote(mount_point.to_str().unwrap_or_default())?;
            command = format!("export CARGO_TARGET_DIR={quoted}/cargo GOCACHE={quoted}/go; {command}");
        }
        if self.is_sealed {
            command = format!("ulimit -d {SEALED_MEMORY_KIB} 2>&-; {command}");
        }
        let client = ServiceClient::Check {
            time_limit: job.limits.time,
        };
        let services = self.start_services(&mut launch_env, client, cancel_token)?;
        let receipt = self.execute_with(&services, &launch_env, &dependencies, &command, log, job.limits)?;
        if !cancel_token.is_cancelled() {
            services.ensure_they_lasted(&receipt, &self.run_dir)?;
        }
        tracing::debug!(micros = started.elapsed().as_micros(), "check");
        Ok(Ok(receipt))
    }
}

fn show_writable(launch_env: &mut LaunchEnv, mount_point: &Path, folder: &Path) {
    if let Some(policy) = &mut launch_env.sandbox {
        policy.set(mount_point, SandboxPathRule::Write(folder.into()));
    }
}
