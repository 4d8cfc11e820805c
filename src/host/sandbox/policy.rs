//! What a launch may see, write and reach, as data. Whatever no rule names does not exist for it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// What is at a path, and below it as far as no other rule says otherwise.
#[derive(Clone, Debug, PartialEq)]
pub enum SandboxPathRule {
    /// This file or folder of the machine's, which can only be read.
    Read(PathBuf),
    /// This file or folder of the machine's, which can be written to.
    Write(PathBuf),
    /// An empty folder of the launch's own.
    Empty,
    /// Nothing, even if a rule above it would show something.
    Concealed,
    /// A file that is there and cannot be opened.
    Secret,
    /// A symbolic link with this target.
    Link(PathBuf),
}

/// What a launch can reach over the network.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum NetworkAccess {
    /// Only a loopback of its own.
    #[default]
    Loopback,
    /// Its own loopback, and the proxy behind this Unix socket.
    Proxy(PathBuf),
    /// A proxy to the package registries, which is opened as the launch starts.
    Registries,
    /// The machine's whole network. This is only for a command of the runner's own.
    Open,
}

/// What one launch may see, write and reach.
#[derive(Clone, Debug, Default)]
pub struct SandboxPolicy {
    /// The rules are in the order of their paths, which puts a folder before all that is in it.
    rules: BTreeMap<PathBuf, SandboxPathRule>,
    pub network: NetworkAccess,
    /// The ports that Landlock leads to the sockets of the launch's own servers.
    pub servers: BTreeMap<u16, PathBuf>,
    /// Whether the program is ours, and may make further namespaces within the sandbox for what it runs.
    pub is_for_a_resident: bool,
}

impl SandboxPolicy {
    /// Replaces any rule for the same path.
    pub fn set(&mut self, path: impl Into<PathBuf>, rule: SandboxPathRule) {
        self.rules.insert(path.into(), rule);
    }

    /// Drops the rules for `path` and for everything below it.
    pub fn clear(&mut self, path: &Path) {
        self.rules.retain(|other, _| !other.starts_with(path));
    }

    /// Applies `rule` where `path` really is, and shows each link on the way there. Returns false if it does not exist.
    pub fn reach(&mut self, path: &Path, rule: impl FnOnce(PathBuf) -> SandboxPathRule) -> bool {
        let Some((links, real)) = trace(path) else { return false };
        for (link, target) in links {
            self.rules.entry(link).or_insert(SandboxPathRule::Link(target));
        }
        self.set(real.clone(), rule(real));
        true
    }

    /// The rule that decides about `path`, and where it applies from.
    pub fn at<'a>(&'a self, path: &'a Path) -> Option<(&'a Path, &'a SandboxPathRule)> {
        path.ancestors().find_map(|above| Some((above, self.rules.get(above)?)))
    }

    pub fn rules(&self) -> impl Iterator<Item = (&PathBuf, &SandboxPathRule)> {
        self.rules.iter()
    }

    /// The rules that change anything, in the order in which they apply.
    pub fn effective(&self) -> Vec<(PathBuf, SandboxPathRule)> {
        let mut kept: BTreeMap<PathBuf, SandboxPathRule> = BTreeMap::new();
        for (path, rule) in &self.rules {
            let outer = path.ancestors().find_map(|above| kept.get_key_value(above));
            let outer = outer.map(|(above, rule)| (above.clone(), rule.clone()));
            let changes_nothing = match (rule, &outer) {
                (_, Some((_, SandboxPathRule::Link(_) | SandboxPathRule::Secret))) => true,
                (
                    SandboxPathRule::Concealed | SandboxPathRule::Secret,
                    None | Some((_, SandboxPathRule::Empty | SandboxPathRule::Concealed)),
                ) => true,
                (SandboxPathRule::Link(_), Some((_, SandboxPathRule::Read(_) | SandboxPathRule::Write(_)))) => true,
                (SandboxPathRule::Read(own), Some((above, SandboxPathRule::Read(source)))) => {
                    own == path && source == above
                }
                (SandboxPathRule::Empty, Some((_, SandboxPathRule::Read(_)))) => !path.exists(),
                _ => false,
            };
            if changes_nothing {
                continue;
            }
            // A folder on the way could be renamed, and another made in its place. A mount point cannot.
            if let Some((above, SandboxPathRule::Write(source))) = outer {
                for folder in path.ancestors().skip(1) {
                    if folder != above
                        && let Ok(below) = folder.strip_prefix(&above)
                    {
                        kept.insert(folder.into(), SandboxPathRule::Write(source.join(below)));
                    }
                }
            }
            kept.insert(path.clone(), rule.clone());
        }
        kept.into_iter().collect()
    }
}

/// Each link that is followed on the way to `path`, with its target, and where the way ends.
pub(super) fn trace(path: &Path) -> Option<(Vec<(PathBuf, PathBuf)>, PathBuf)> {
    if fs::metadata(path).is_err() || !path.is_absolute() || path.starts_with("/proc") {
        return None;
    }
    let mut links = Vec::new();
    let mut real = PathBuf::from("/");
    let mut rest = path.to_owned();
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else {
            return Some((links, real));
        };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::ParentDir => {
                real.pop();
            }
            Component::CurDir => {}
            _ => real.push(part),
        }
        if let Ok(target) = fs::read_link(&real) {
            after = target.join(after);
            links.push((real.clone(), target));
            real.pop();
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effective(rules: &[(&str, SandboxPathRule)]) -> Vec<(String, SandboxPathRule)> {
        let mut policy = SandboxPolicy::default();
        for (path, rule) in rules {
            policy.set(path, rule.clone());
        }
        policy
            .effective()
            .into_iter()
            .map(|(path, rule)| (path.display().to_string(), rule))
            .collect()
    }

    #[test]
    fn a_rule_that_changes_nothing_is_dropped() {
        let read = |path: &str| SandboxPathRule::Read(path.into());
        let rules = [
            ("/a/b", read("/a/b")),
            ("/a/c", SandboxPathRule::Link("b".into())),
            ("/a", read("/a")),
            ("/z", SandboxPathRule::Concealed),
        ];
        assert_eq!(effective(&rules), [("/a".into(), read("/a"))]);
    }

    #[test]
    fn the_way_to_a_protected_path_in_a_writable_folder_cannot_be_renamed() {
        let write = |path: &str| SandboxPathRule::Write(path.into());
        let expected = [
            ("/w".into(), write("/src")),
            ("/w/a".into(), write("/src/a")),
            ("/w/a/state".into(), SandboxPathRule::Concealed),
        ];
        assert_eq!(
            effective(&[("/w/a/state", SandboxPathRule::Concealed), ("/w", write("/src"))]),
            expected
        );
    }
}
