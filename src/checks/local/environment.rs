//! The environment variables of a check or an agent.

use nix::unistd::{User, getuid};

use crate::checks::runner::CheckRunner;
use crate::git::dependencies::DependencyPaths;
use crate::host::fs::files;
use crate::host::image::UnpackedImage;
use crate::host::process::LaunchEnv;
use crate::host::sandbox::policy::NetworkAccess;
use crate::host::secrets::environment::ProcessEnvironment;
use crate::model::ids::digest;

impl CheckRunner {
    /// The user's environment, with the project's virtualenv active.
    pub fn environment(&self, launch_env: &LaunchEnv, dependencies: &DependencyPaths) -> ProcessEnvironment {
        let mut env = self
            .image
            .as_ref()
            .map_or_else(ProcessEnvironment::inherited, UnpackedImage::environment);
        if let Some(virtualenv) = &dependencies.virtualenv {
            env.activate(&launch_env.dir.join(virtualenv));
        }
        for (variable, folder) in dependencies.detected.iter().flat_map(|detected| &detected.homes) {
            env.set(variable, launch_env.dir.join(folder));
        }
        if launch_env.sandbox.is_some() && self.image.is_none() {
            lead_maven_home(&mut env);
        }
        let reaches_no_registry = launch_env.sandbox.as_ref().is_some_and(|policy| match policy.network {
            NetworkAccess::Loopback => true,
            NetworkAccess::Proxy(_) => self.settings.allow_hosts.is_empty(),
            NetworkAccess::Registries | NetworkAccess::Open => false,
        });
        if reaches_no_registry {
            // Otherwise each of these tools would first spend its retries on a network that is not there.
            env.set("CARGO_NET_OFFLINE", "true");
            env.set("GOPROXY", "off");
            env.set("UV_NO_SYNC", "1");
            env.set("pnpm_config_verify_deps_before_run", "false");
        }
        env
    }

    pub(super) fn check_environment(
        &self,
        launch_env: &LaunchEnv,
        dependencies: &DependencyPaths,
    ) -> ProcessEnvironment {
        self.environment(launch_env, dependencies)
            .without_credentials(&self.settings.pass_env)
    }

    /// A digest of what a check's result rests on besides the source: its variables, programs and dependencies.
    pub fn conditions(&self, dependencies: &DependencyPaths) -> String {
        let launch_env = LaunchEnv::uncontained(self.repository.root.clone());
        let env = self.check_environment(&launch_env, dependencies);
        let originals = dependencies.entries.iter().map(|entry| dependencies.root.join(entry));
        let changed: Vec<_> = originals.map(|path| files::last_change(&path, usize::MAX)).collect();
        let programs: Vec<_> = env
            .search_path()
            .iter()
            .map(|folder| files::last_change(folder, 1))
            .collect();
        digest(&(env.digest(), programs, changed, &self.settings.services), 16)
    }
}

/// Java takes its home folder from the user's account. Where `HOME` names another, as in many containers, a sandbox has
/// only that one.
fn lead_maven_home(env: &mut ProcessEnvironment) {
    let of_the_account = User::from_uid(getuid()).ok().flatten().map(|user| user.dir);
    // Maven splits its options at each space, whatever the quotes.
    let home = std::env::home_dir().filter(|home| !home.to_string_lossy().contains(' '));
    if let Some(home) = home.filter(|home| Some(home) != of_the_account.as_ref()) {
        let options = std::env::var("MAVEN_OPTS").unwrap_or_default();
        env.set("MAVEN_OPTS", format!("-Duser.home={} {options}", home.display()));
    }
}
