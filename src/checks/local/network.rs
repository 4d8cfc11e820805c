//! Gives a check a way to the hosts that a person has allowed checks to reach, and a set-up a way to its registries.

use std::ffi::OsString;

use anyhow::Result;
use tempfile::TempDir;

use crate::checks::runner::CheckRunner;
use crate::host::process::LaunchEnv;
use crate::host::process::self_exec;
use crate::host::sandbox::hosts::HostPattern;
use crate::host::sandbox::policy::NetworkAccess;
use crate::host::sandbox::proxy::SandboxProxy;
use crate::host::sandbox::registries::PackageRegistries;
use crate::model::sandbox::SandboxDenial;

/// Tells the proxy to the package managers that have a setting of their own for it, or that ignore the usual variables.
const PROXY_SETTINGS: &str = r#"export npm_config_proxy="$http_proxy" npm_config_https_proxy="$http_proxy" PIP_PROXY="$http_proxy" \
    YARN_HTTP_PROXY="$http_proxy" YARN_HTTPS_PROXY="$http_proxy" CARGO_HTTP_PROXY="$http_proxy" NODE_USE_ENV_PROXY=1
java_proxy="-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=${http_proxy##*:} -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=${http_proxy##*:}"
export MAVEN_OPTS="$MAVEN_OPTS $java_proxy -Daether.connector.http.useSystemProperties=true" GRADLE_OPTS="$GRADLE_OPTS $java_proxy"
"#;
const MAX_DENIALS: usize = 5;

/// One launch's proxy, which closes when this is dropped.
pub struct CheckProxy {
    pub launch_env: LaunchEnv,
    /// The start of the launch's command line.
    pub bridge: Vec<OsString>,
    is_for_a_setup: bool,
    proxy: SandboxProxy,
    _folder: TempDir,
}

impl CheckRunner {
    /// Opens a proxy for one launch. `None` if `launch_env` is to reach no host, or has no sandbox.
    pub(super) fn open_proxy(&self, launch_env: &LaunchEnv) -> Result<Option<CheckProxy>> {
        let Some(mut policy) = launch_env.sandbox.clone() else {
            return Ok(None);
        };
        let is_for_a_setup = policy.network == NetworkAccess::Registries;
        let mut hosts = self.check_hosts();
        if is_for_a_setup {
            hosts.extend(
                self.settings
                    .allow_hosts
                    .iter()
                    .filter_map(|host| HostPattern::parse(host)),
            );
            hosts.extend(self.registries()?);
        }
        if hosts.is_empty() {
            return Ok(None);
        }
        let folder = self.fresh_files()?;
        let (proxy, bridge_config) = SandboxProxy::open_for(&mut policy, folder.path(), hosts)?;
        let bridge = bridge_config.argv(&self_exec::path_on_disk()?)?;
        let launch_env = LaunchEnv {
            sandbox: Some(policy),
            ..launch_env.clone()
        };
        Ok(Some(CheckProxy {
            launch_env,
            bridge,
            is_for_a_setup,
            proxy,
            _folder: folder,
        }))
    }

    fn registries(&self) -> Result<Vec<HostPattern>> {
        let known = PackageRegistries::known()?;
        // To a worker, every revision is someone else's.
        let is_trusted = self.given_secrets.is_none();
        let mut project_files = Vec::new();
        for (path, file) in self.repository.files(&self.trusted.tree)? {
            if is_trusted && known.is_a_project_file(&path) {
                project_files.push(file);
            }
        }
        let contents = self.repository.contents(&project_files.iter().collect::<Vec<_>>())?;
        let texts: Vec<_> = contents
            .iter()
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
            .collect();
        Ok(known.hosts(&texts))
    }
}

impl CheckProxy {
    /// The shell commands that go before the launch's own.
    pub fn preamble(&self) -> &'static str {
        if self.is_for_a_setup { PROXY_SETTINGS } else { "" }
    }

    /// The hosts that a set-up was refused. A test may try a host just to see it fail, so a check's are not named here.
    pub fn denials(&self) -> Vec<SandboxDenial> {
        if !self.is_for_a_setup {
            return Vec::new();
        }
        self.proxy
            .refused()
            .into_iter()
            .take(MAX_DENIALS)
            .map(SandboxDenial::Host)
            .collect()
    }
}

impl Drop for CheckProxy {
    fn drop(&mut self) {
        self.proxy.close();
    }
}
