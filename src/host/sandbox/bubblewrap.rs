//! Finds out whether bubblewrap works here, and turns a policy into its command.
//! It uses no option that release 0.6 lacks.

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

use super::command::BWRAP;
use super::policy::{NetworkAccess, SandboxPathRule, SandboxPolicy};
use crate::host::process::probe::ask;
use crate::host::process::trusted_tool::TrustedTool;
use crate::model::sandbox::SandboxBackend;

const ISOLATION: &str = "--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --cap-drop ALL \
                         --die-with-parent --proc /proc --dev /dev";

/// These hold only within the sandbox's own user namespace.
const RESIDENTS_CAPABILITIES: &str = "--cap-add CAP_SYS_ADMIN --cap-add CAP_NET_ADMIN --cap-add CAP_SETFCAP";

/// The bubblewrap back end, or why it cannot be used and how to mend that.
pub fn bubblewrap() -> Result<SandboxBackend, String> {
    static FOUND: OnceLock<Result<SandboxBackend, String>> = OnceLock::new();
    if cfg!(not(target_os = "linux")) {
        return Err(
            "There is no sandbox on macOS, where autocode is compiled and has never been tested. Commands run \
                    there only with --allow-uncontained-tools, a process that leaves its group is not ended, and \
                    `investigate` and `farm worker` do not run at all.\nUse a Linux machine or virtual machine."
                .to_owned(),
        );
    }
    FOUND.get_or_init(probe).clone()
}

/// Whether a folder can be shown at another path than its own. Landlock cannot do that.
pub fn can_mount() -> bool {
    bubblewrap().is_ok()
}

/// The command line that makes the sandbox. The caller adds the program to run.
pub fn argv(policy: &SandboxPolicy, dir: &Path, user: Option<u32>) -> Vec<OsString> {
    let mut words = vec![OsString::from(BWRAP)];
    words.extend(ISOLATION.split(' ').map(OsString::from));
    if let Some(user) = user.map(|user| user.to_string()) {
        words.extend(["--uid", &user, "--gid", &user].map(OsString::from));
    }
    if policy.is_for_a_resident {
        words.extend(RESIDENTS_CAPABILITIES.split(' ').map(OsString::from));
    }
    if policy.network != NetworkAccess::Open {
        words.push("--unshare-net".into());
    }
    let rules = policy.effective();
    for (path, rule) in &rules {
        let (option, source) = match rule {
            SandboxPathRule::Read(source) => ("--ro-bind", Some(source.as_path())),
            SandboxPathRule::Write(source) => ("--bind", Some(source.as_path())),
            SandboxPathRule::Empty | SandboxPathRule::Concealed => ("--tmpfs", None),
            // A plain bind allows no devices, so this one cannot be opened.
            SandboxPathRule::Secret => ("--ro-bind", Some(Path::new("/dev/null"))),
            SandboxPathRule::Link(target) => ("--symlink", Some(target.as_path())),
        };
        words.push(option.into());
        if let Some(source) = source {
            words.push(source.into());
        }
        words.push(path.into());
    }
    for (path, rule) in &rules {
        if *rule == SandboxPathRule::Concealed {
            words.extend(["--remount-ro".into(), path.into()]);
        }
    }
    words.extend(["--remount-ro".into(), "/".into()]);
    words.extend(["--chdir".into(), dir.into(), "--".into()]);
    words
}

/// Makes a sandbox for real, since an installed bubblewrap may still be denied its namespaces.
fn probe() -> Result<SandboxBackend, String> {
    let missing = "bubblewrap is not installed.\nInstall it: sudo apt install bubblewrap";
    let version = TrustedTool::new(BWRAP)
        .args(["--version"])
        .output()
        .map_err(|_| missing)?;
    // A bubblewrap that is killed as it starts leaves a child that waits for it for ever.
    let command = format!("{BWRAP} --ro-bind / / --unshare-net {ISOLATION} -- /bin/sh -c :");
    if let Err(stderr) = ask(command.split(' ')) {
        let setting = |name| {
            Some(
                std::fs::read_to_string(Path::new("/proc/sys").join(name))
                    .ok()?
                    .trim()
                    .to_owned(),
            )
        };
        return Err(format!(
            "bubblewrap cannot make its namespaces ({stderr}).\n{}",
            remedy(setting)
        ));
    }
    let version = String::from_utf8_lossy(&version.stdout)
        .split_whitespace()
        .last()
        .unwrap_or("unknown")
        .to_owned();
    Ok(SandboxBackend {
        backend: "bubblewrap".to_owned(),
        backend_version: version,
    })
}

fn remedy(setting: impl Fn(&'static str) -> Option<String>) -> &'static str {
    let is = |name, value| setting(name).is_some_and(|found| found == value);
    if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor denies user namespaces. Allow them to bubblewrap alone: echo 'profile bwrap /usr/bin/bwrap \
         flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "User namespaces are turned off. Turn them on: sudo sysctl kernel.unprivileged_userns_clone=1"
    } else if is("user/max_user_namespaces", "0") {
        "User namespaces are turned off. Turn them on: sudo sysctl user.max_user_namespaces=15000"
    } else {
        "Allow unprivileged user namespaces. Docker needs --security-opt for each of seccomp=unconfined, \
         apparmor=unconfined and systempaths=unconfined."
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ubuntus_restriction_gets_a_fix_for_bubblewrap_alone() {
        let ubuntu = |name: &str| Some(if name.contains("apparmor") { "1" } else { "15000" }.to_owned());
        assert!(super::remedy(ubuntu).contains("apparmor_parser"));
    }
}
