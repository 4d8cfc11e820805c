//! A policy as a bubblewrap command. It uses no option that release 0.6 lacks.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::policy::{Network, PathRule, SandboxPolicy};
use crate::host::process::ask;
use crate::host::process::trusted_tool::TrustedTool;
use crate::model::sandbox::SandboxBackend;

pub const BWRAP: &str = "bwrap";
const ISOLATION: &str = "--unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-cgroup-try --cap-drop ALL \
                         --die-with-parent --proc /proc --dev /dev";

pub fn argv(policy: &SandboxPolicy, dir: &Path) -> Vec<OsString> {
    let mut words: Vec<OsString> = [BWRAP].into_iter().chain(ISOLATION.split(' ')).map(Into::into).collect();
    words.extend((policy.network != Network::Open).then(|| "--unshare-net".into()));
    let rules = policy.effective();
    for (path, rule) in &rules {
        let (option, source) = match rule {
            PathRule::Read(source) => ("--ro-bind", Some(source.as_path())),
            PathRule::Write(source) => ("--bind", Some(source.as_path())),
            PathRule::Empty | PathRule::Concealed => ("--tmpfs", None),
            // A plain bind allows no devices, so this one cannot be opened.
            PathRule::Secret => ("--ro-bind", Some(Path::new("/dev/null"))),
            PathRule::Link(target) => ("--symlink", Some(target.as_path())),
        };
        words.extend(
            [OsStr::new(option)]
                .into_iter()
                .chain(source.map(Path::as_os_str))
                .chain([path.as_os_str()])
                .map(Into::into),
        );
    }
    let sealed = rules.iter().filter(|(_, rule)| *rule == PathRule::Concealed).map(|(path, _)| path.as_path());
    words.extend(sealed.chain([Path::new("/")]).flat_map(|path| ["--remount-ro".into(), path.into()]));
    words.extend(["--chdir".into(), dir.into(), "--".into()]);
    words
}

pub fn backend() -> Result<SandboxBackend, String> {
    let missing = "bubblewrap is not installed.\nInstall it: sudo apt install bubblewrap";
    let version = TrustedTool::new(BWRAP).args(["--version"]).output().map_err(|_| missing)?;
    // A bubblewrap that is killed as it starts leaves a child that waits for it for ever.
    let trial = format!("{BWRAP} --ro-bind / / --unshare-net {ISOLATION} -- /bin/sh -c :");
    if let Err(said) = ask(trial.split(' ')) {
        let setting = |name| Some(std::fs::read_to_string(Path::new("/proc/sys").join(name)).ok()?.trim().to_owned());
        return Err(format!("bubblewrap cannot make its namespaces ({said}).\n{}", remedy(setting)));
    }
    let version = String::from_utf8_lossy(&version.stdout).split_whitespace().last().unwrap_or("unknown").to_owned();
    Ok(SandboxBackend { backend: "bubblewrap".to_owned(), backend_version: version })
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
