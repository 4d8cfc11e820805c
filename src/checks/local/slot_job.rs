//! Runs a job in a slot: it loads the revision and its dependencies, and gives the job its files and its build cache.

use std::path::Path;
use std::time::Instant;

use super::build_cache::BuildCacheFolder;
use super::execute::CheckPlace;
use super::slot_pool::SlotLease;
use crate::checks::job::spec::{BuildCache, CheckJob, CheckOutcome};
use crate::checks::runner::CheckRunner;
use crate::checks::services::ServiceClient;
use crate::host::process::cancel::CancelToken;
use crate::host::sandbox::policy::SandboxPathRule;
use crate::model::fault::Fault;
use crate::model::ids::Revision;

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
        slot.load_for_a_check(&job.revision, &dependencies)?;
        let cache = self.build_cache_in(slot, &job.revision, job.build.as_ref())?;

        let started = Instant::now();
        let is_plain = job.files.is_none() && cache.is_none() && self.settings.services.is_empty() && self.is_closed();
        let could_share = is_plain && self.can_mount() && self.image.is_none();
        let stays_warm = slot.sandbox().stays_warm(could_share);
        let mut launch_env = slot.launch_env(|tree| self.launch_env_of_a_check(tree, &dependencies))?;
        if let (Some(mount_point), Some(folder), Some(policy)) = (&job.files, files, &mut launch_env.sandbox) {
            policy.set(mount_point, SandboxPathRule::Write(folder.into()));
        }
        let mut command = job.command.clone();
        if let Some(cache) = &cache {
            for (variable, folder) in cache.show(&mut launch_env)? {
                command = format!(
                    "export {variable}={}; {command}",
                    shlex::try_quote(&folder.to_string_lossy())?
                );
            }
        }
        if self.is_sealed {
            command = format!("ulimit -d {SEALED_MEMORY_KIB} 2>&-; {command}");
        }
        let client = ServiceClient::Check {
            time_limit: job.limits.time,
        };
        let services = self.start_services(&mut launch_env, client, cancel_token)?;
        let place = CheckPlace {
            launch_env: &launch_env,
            dependencies: &dependencies,
            services: &services,
            warm_sandbox: stays_warm.then(|| slot.sandbox()),
        };
        let receipt = self.execute_in(place, &command, log, job.limits)?;
        if !cancel_token.is_cancelled() {
            services.ensure_they_lasted(&receipt, &self.run_dir)?;
        }
        tracing::debug!(micros = started.elapsed().as_micros(), "check");
        if let (Some(BuildCache::Base), Some(cache)) = (&job.build, &cache)
            && receipt.exit_code.is_some()
            && let Err(error) = self.keep_warm_build(&slot.tree, &job.revision, cache)
        {
            tracing::debug!(%error, "the build was not kept");
        }
        Ok(Ok(receipt))
    }

    /// Fills a slot for the jobs on `source` that are to come, so that they need not wait for that.
    pub fn prepare_a_slot(&self, source: &Revision, cancel_token: &CancelToken) -> Result<(), Fault> {
        if let Ok(dependencies) = self.dependencies_for(source, cancel_token)? {
            let mut slot = self.slots.lease(source, Some(&BuildCache::Base), cancel_token)?;
            slot.load_for_a_check(source, &dependencies)?;
            self.build_cache_in(&mut slot, source, Some(&BuildCache::Base))?;
        }
        Ok(())
    }

    /// The build cache of a slot that holds `revision`. A launch that shares its cache with none gets one only if the
    /// warm build has something for it.
    pub fn build_cache_in(
        &self,
        slot: &mut SlotLease,
        revision: &Revision,
        build: Option<&BuildCache>,
    ) -> Result<Option<BuildCacheFolder>, Fault> {
        if build.is_none() && !self.has_a_build_for_any_command() {
            return Ok(None);
        }
        Ok(Some(
            slot.cache_for(build, |tree| self.copy_warm_build(tree, revision))?,
        ))
    }
}
