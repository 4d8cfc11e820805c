//! A policy as a Seatbelt profile, for macOS. It is tested as text, and has never been run there.
//!
//! Seatbelt mounts nothing, so each rule applies to the file that it would have shown, and the launch works at its
//! tree's own path.

use std::ffi::OsString;
use std::path::Path;

use super::policy::{Network, Policy, Rule};
use crate::host::tool::Tool;
use crate::run::containment::Backend;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";
const OPENING: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write-data (literal "/dev/null") (subpath "/dev/fd"))
"#;

pub fn argv(policy: &Policy) -> Vec<OsString> {
    vec![SANDBOX_EXEC.into(), "-p".into(), profile(policy).into()]
}

pub fn backend() -> Result<Backend, String> {
    let trial =
        Tool::new(SANDBOX_EXEC).args(["-p", "(version 1)(allow default)", "/usr/bin/sw_vers", "-productVersion"]);
    let said = trial.output().ok().filter(|output| output.status.success());
    let said = said.ok_or("sandbox-exec cannot start.\nRun autocode outside any other sandbox.")?;
    Ok(Backend { backend: "seatbelt".to_owned(), backend_version: String::from_utf8_lossy(&said.stdout).trim().into() })
}

/// In a profile the last rule that matches wins, so they go from the outermost path inwards.
fn profile(policy: &Policy) -> String {
    let mut rules: Vec<_> = (policy.effective().into_iter())
        .filter_map(|(path, rule)| match rule {
            Rule::Read(source) => Some((source, "(allow file-read* {0})\n(deny file-write* {0})\n")),
            Rule::Write(source) => Some((source, "(allow file-read* file-write* {0})\n")),
            Rule::Empty | Rule::Concealed | Rule::Secret => Some((path, "(deny file-read-data file-write* {0})\n")),
            Rule::Link(_) => None,
        })
        .collect();
    rules.sort_by(|one, other| one.0.cmp(&other.0));
    let files = rules.iter().map(|(path, form)| form.replace("{0}", &format!("(subpath {})", quoted(path))));
    let network = match &policy.network {
        // Seatbelt's `localhost` is every address of the machine, so there is no loopback to give.
        Network::Loopback => String::new(),
        Network::Proxy(socket) => {
            format!("(allow network-outbound (remote unix-socket (path-literal {})))\n", quoted(socket))
        }
        Network::Open => "(allow network* system-socket)\n".to_owned(),
    };
    format!("{OPENING}{}{network}", files.collect::<String>())
}

fn quoted(path: &Path) -> String {
    let escaped = path.as_os_str().as_encoded_bytes().iter().map(|byte| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_builders_policy_becomes_this_profile() {
        let mut policy = Policy::default();
        policy.set("/usr", Rule::Read("/usr".into()));
        policy.set("/me", Rule::Empty);
        policy.set("/me/tree", Rule::Write("/me/tree".into()));
        policy.set("/me/tree/.git", Rule::Read("/me/tree/.git".into()));
        policy.set("/me/tree/.env", Rule::Secret);
        policy.network = Network::Proxy("/me/proxy".into());
        let expected = r#"(deny file-read-data file-write* (subpath "/me"))
(allow file-read* file-write* (subpath "/me/tree"))
(deny file-read-data file-write* (subpath "/me/tree/.env"))
(allow file-read* (subpath "/me/tree/.git"))
(deny file-write* (subpath "/me/tree/.git"))
(allow file-read* (subpath "/usr"))
(deny file-write* (subpath "/usr"))
(allow network-outbound (remote unix-socket (path-literal "/me/proxy")))
"#;
        assert_eq!(profile(&policy), format!("{OPENING}{expected}"));
    }

    #[test]
    fn a_check_has_no_network_and_a_path_stays_text() {
        assert!(!profile(&Policy::default()).contains("network"));
        assert_eq!(quoted(Path::new("/a\")(allow default)\\\n")), r#""/a\")(allow default)\\\x0a""#);
    }
}
