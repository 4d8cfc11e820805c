//! The runner's side of Landlock: finds out whether it works here, and prepares a launch's sandbox.

use std::io;
use std::os::unix::fs::lchown;
use std::path::Path;

use walkdir::WalkDir;

use super::grants::LandlockGrants;
use super::restrict::SUBCOMMAND;
use super::view;
use crate::host::process::probe::ask;
use crate::host::process::self_exec;
use crate::host::sandbox::command::SandboxCommand;
use crate::host::sandbox::policy::{NetworkAccess, SandboxPolicy};
use crate::host::secrets::environment::ProcessEnvironment;
use crate::model::sandbox::SandboxBackend;

/// Makes a sandbox for real, since a container's own seccomp profile may refuse what its kernel could do.
pub fn probe() -> Result<SandboxBackend, String> {
    let grants = LandlockGrants {
        readable: vec!["/".into()],
        ..LandlockGrants::default()
    };
    let file = tempfile::NamedTempFile::new().map_err(|error| error.to_string())?;
    serde_json::to_writer(&file, &grants).map_err(|error| error.to_string())?;
    let argv = [
        self_exec::program().as_ref(),
        SUBCOMMAND.as_ref(),
        file.path().as_os_str(),
    ];
    ask(argv.into_iter().chain(["/bin/sh", "-c", ":"].map(AsRef::as_ref)))?;
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    Ok(SandboxBackend {
        backend: "landlock".to_owned(),
        backend_version: kernel,
    })
}

/// Lays out the launch's private folder, points `env` to it, and returns the command that applies the grants.
pub fn sandbox_command(
    policy: &SandboxPolicy,
    dir: &Path,
    user: Option<u32>,
    env: &mut ProcessEnvironment,
) -> io::Result<SandboxCommand> {
    let folder = view::make_private_folder(dir)?;
    // This is made first, so that the folder is removed if a later step fails.
    let mut command = SandboxCommand {
        argv: Vec::new(),
        private_folder: Some(folder.clone()),
    };
    let rules = policy.effective();
    let mut grants = view::lay_out(&rules, dir, &folder, env)?;
    if let NetworkAccess::Proxy(socket) = &policy.network {
        grants.proxy = Some(socket.into());
    }
    grants.servers.clone_from(&policy.servers);
    // The grants go in a file, since there may be more than one argument can hold.
    let file = folder.join("grants.json");
    std::fs::write(&file, serde_json::to_vec(&grants)?)?;
    if user.is_some() {
        // The folder comes last, so that no other process of that user can put a link in the way.
        for entry in WalkDir::new(&folder).contents_first(true) {
            lchown(entry?.path(), user, user)?;
        }
    }
    command.argv = vec![self_exec::program().into(), SUBCOMMAND.into(), file.into()];
    Ok(command)
}
