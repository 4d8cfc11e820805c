//! What an engine gets inside its sandbox beyond what a check does: its program, a private home, and its model.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::adapters::adapter::WEB_SEARCH;
use super::attempt::{AgentLaunch, AgentOutcome};
use super::requirements::types::{EngineRequirements, PrivateEngineFolder};
use super::session::AgentSession;
use super::task::AgentTask;
use crate::checks::services::ServiceClient;
use crate::git::mirror;
use crate::host::fs::files;
use crate::host::process::cancel::CancelToken;
use crate::host::sandbox;
use crate::host::sandbox::bridge::SandboxBridgeConfig;
use crate::host::sandbox::broker::Broker;
use crate::host::sandbox::hosts::HostPattern;
use crate::host::sandbox::policy::{SandboxPathRule, SandboxPolicy};
use crate::host::sandbox::proxy::SandboxProxy;
use crate::model::attempt::{AttemptEnding, AttemptStopReason};
use crate::model::fault::Fault;
use crate::model::sandbox::SandboxDenial;
use crate::model::settings::Settings;

/// Only this much of what an engine said is searched for paths that the sandbox refused.
const MAX_SEARCHED: usize = 64 << 10;
const MAX_DENIED_HOSTS: usize = 5;

/// Runs `launch` with all that its engine needs for `task`, and says what its sandbox refused that may have mattered.
pub fn within(
    task: &AgentTask,
    requirements: &EngineRequirements,
    cancel_token: &CancelToken,
    launch: impl FnOnce(AgentLaunch) -> Result<AgentOutcome>,
) -> Result<(AgentOutcome, Vec<SandboxDenial>), Fault> {
    let AgentTask {
        check_runner,
        tree,
        dependencies,
        files,
        named_commits,
        ..
    } = *task;
    if check_runner.is_contained()
        && let Some(obstacle) = tree
            .untrusted_settings_reason(&requirements.project_files)
            .or(requirements.obstacle.clone())
    {
        return Err(Fault::sandbox(obstacle));
    }
    let mut launch_env = check_runner.launch_env_with(tree, dependencies, named_commits, |policy| {
        for program in &requirements.programs {
            policy.show_program(program);
        }
        for path in &requirements.readable {
            policy.show(path);
        }
    })?;
    check_runner.seal(&mut launch_env, tree, dependencies);
    let services = check_runner.start_services(&mut launch_env, ServiceClient::Agent, cancel_token)?;
    let mut env = check_runner.environment(&launch_env, dependencies);
    if let Some(cache) = task.build_cache {
        for (variable, folder) in cache.show(&mut launch_env)? {
            env.set(variable, folder);
        }
    }
    let Some(policy) = &mut launch_env.sandbox else {
        let outcome = launch(AgentLaunch {
            launch_env: &launch_env,
            prefix: services.prefix.clone(),
            env: services.environment(env),
            meter: None,
            // With no sandbox, the engine would keep it among the user's own sessions, where any agent can write.
            session: None,
        })?;
        return Ok((outcome, Vec::new()));
    };
    policy.set(files, SandboxPathRule::Write(files.into()));
    let session = match &task.session {
        Some(request) => Some(AgentSession::open(request, &launch_env.dir)?),
        None => None,
    };
    let (agent_sandbox, mut bridge_config) = AgentSandbox::build(
        requirements,
        session.as_ref(),
        &check_runner.settings,
        policy,
        files.with_file_name("enclosure"),
    )?;
    if let Some((folder, file)) = requirements.marker {
        agent_sandbox.add_marker_file(&launch_env.dir.join(folder), file, policy)?;
    }
    if let Some((name, text)) = &requirements.replaced_in_tree
        && tree.dir.join(name).is_file()
    {
        agent_sandbox.replace_file(
            &launch_env.dir.join(name),
            text,
            &agent_sandbox.place.join("in-tree"),
            policy,
        )?;
    }
    let passed = &check_runner.settings.pass_env;
    let mut env = env.without_credentials(passed).without(&requirements.unset, passed);
    for (name, value) in &requirements.variables {
        env.set(name, value);
    }
    bridge_config.ports.retain(|port| !check_runner.has_a_service_at(*port));
    let mut prefix = check_runner.probe(&launch_env, bridge_config)?;
    prefix.extend_from_slice(&services.prefix);
    let meter = requirements.meter.as_deref();
    let mut outcome = launch(AgentLaunch {
        launch_env: &launch_env,
        prefix,
        env: services.environment(env),
        meter,
        session: session.as_ref(),
    })?;

    let said = match &outcome.ending {
        AttemptEnding::Answered(answer) => answer.as_str(),
        AttemptEnding::Stalled(_) | AttemptEnding::Interrupted => "",
        AttemptEnding::Failed(_) | AttemptEnding::Stopped(_) => &outcome.stderr_tail,
    };
    let mut denials = agent_sandbox.denials(outcome.ending.answer());
    denials.extend(check_runner.denials(&launch_env, &said[..said.floor_char_boundary(MAX_SEARCHED)]));
    if matches!(outcome.ending, AttemptEnding::Stopped(_))
        && let Some(complaint) = sandbox::complaint(&outcome.stderr_tail)
    {
        outcome.ending = AttemptEnding::Stopped(AttemptStopReason::Sandbox(complaint.to_owned()));
    }
    Ok((outcome, denials))
}

/// One launch's private home and proxy. The home is removed when this is dropped.
struct AgentSandbox {
    place: PathBuf,
    proxy: SandboxProxy,
    optional_hosts: Vec<HostPattern>,
}

impl AgentSandbox {
    /// Widens `policy`, and says what the bridge inside is to do. `place` is a folder that the launch does not see.
    fn build(
        requirements: &EngineRequirements,
        session: Option<&AgentSession>,
        settings: &Settings,
        policy: &mut SandboxPolicy,
        place: PathBuf,
    ) -> Result<(AgentSandbox, SandboxBridgeConfig)> {
        files::remove(&place)?;
        files::make_folder(&place)?;
        let hosts: Vec<_> = requirements
            .hosts
            .iter()
            .chain(&settings.allow_hosts)
            .filter_map(|host| HostPattern::parse(host))
            .collect();
        let broker = Broker {
            routes: requirements.routes.clone(),
            connection_settings: requirements.connection_settings.clone(),
            allows_web: settings.allow_tools.iter().any(|tool| tool == WEB_SEARCH),
            meter: requirements.meter.clone().map(|meter| meter as _),
        };
        let (proxy, bridge_config) = SandboxProxy::open_with(broker, policy, &place, hosts)?;
        let optional_hosts = requirements
            .optional_hosts
            .iter()
            .filter_map(|host| HostPattern::parse(host))
            .collect();
        let agent_sandbox = AgentSandbox {
            proxy,
            place,
            optional_hosts,
        };
        if let Some(session) = session {
            policy.set(&session.folder, SandboxPathRule::Write(session.folder.clone()));
        }
        for (number, folder) in requirements.folders.iter().enumerate() {
            let private = agent_sandbox.place.join(number.to_string());
            AgentSandbox::fill_private_folder(folder, &private, policy)?;
            if let (Some(session), Some(entry)) = (session, folder.sessions) {
                symlink(&session.folder, private.join(entry))?;
            }
        }
        for (number, (path, text)) in requirements.replaced.iter().enumerate() {
            agent_sandbox.replace_file(path, text, &agent_sandbox.place.join(format!("file-{number}")), policy)?;
        }
        Ok((agent_sandbox, bridge_config))
    }

    /// Fills `private` with what the launch may know of the user's folder, and shows it in that folder's place.
    fn fill_private_folder(folder: &PrivateEngineFolder, private: &Path, policy: &mut SandboxPolicy) -> Result<()> {
        files::make_folder(private)?;
        if !policy.reach(&folder.path, |_| SandboxPathRule::Write(private.into())) {
            policy.set(&folder.path, SandboxPathRule::Write(private.into()));
        }
        let at = folder.path.canonicalize().unwrap_or(folder.path.clone());
        // People keep these files as links into a repository of their settings.
        let real = |name: &String| Some((name.clone(), folder.path.join(name).canonicalize().ok()?));
        for (name, original) in folder.copied.iter().filter_map(real) {
            mirror::copy(&original, &private.join(name))?;
        }
        for (name, original) in folder.read_only.iter().filter_map(real) {
            files::make_folder_for(&private.join(&name))?;
            policy.set(at.join(name), SandboxPathRule::Read(original));
        }
        for (name, text) in &folder.written {
            files::put(&private.join(name), text)?;
        }
        Ok(())
    }

    /// Shows `text` in place of the user's file at `path`.
    /// The text is kept at `spare`, unless a private folder holds `path`.
    fn replace_file(&self, path: &Path, text: &str, spare: &Path, policy: &mut SandboxPolicy) -> Result<()> {
        let Ok(real) = path.canonicalize() else { return Ok(()) };
        for seen in [path, &real] {
            if let Some((at, SandboxPathRule::Write(private))) = policy.at(seen)
                && private.starts_with(&self.place)
                && let Ok(below) = seen.strip_prefix(at)
                && files::stays_below(below)
            {
                return files::put(&private.join(below), text);
            }
        }
        policy.reach(path, |_| SandboxPathRule::Read(spare.into()));
        files::put(spare, text)
    }

    /// Shows a read-only `folder` as if `file` were in it.
    fn add_marker_file(&self, folder: &Path, file: &str, policy: &mut SandboxPolicy) -> Result<()> {
        let real = folder.canonicalize().unwrap_or(folder.into());
        if let Some((at, SandboxPathRule::Read(source))) = policy.at(&real)
            && at == real
            && source.is_dir()
            && !source.join(file).exists()
        {
            let copy = self.place.join("project");
            mirror::copy(source, &copy)?;
            files::replace(&copy.join(file), "")?;
            policy.set(real, SandboxPathRule::Read(copy));
        }
        Ok(())
    }

    /// The hosts that were refused, but for those that the engine always tries and that its report does not name.
    fn denials(&self, report: &str) -> Vec<SandboxDenial> {
        let is_harmless = |name: &String| {
            let is_optional = HostPattern::parse(name)
                .is_none_or(|host| self.optional_hosts.iter().any(|optional| optional.covers(&host)));
            let without_port = name.split(':').next().unwrap_or(name);
            is_optional && !report.contains(without_port)
        };
        let refused = self.proxy.refused().into_iter().filter(|name| !is_harmless(name));
        refused.take(MAX_DENIED_HOSTS).map(SandboxDenial::Host).collect()
    }
}

impl Drop for AgentSandbox {
    fn drop(&mut self) {
        self.proxy.close();
        files::remove(&self.place).ok();
    }
}
