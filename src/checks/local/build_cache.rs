//! A tree's build cache, and how a launch's tools are led to it.
//!
//! Each part is a cache that only its own tool reads. None is a build that a command could run without making it.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::unistd::getuid;

use crate::host::fs::files;
use crate::host::process::LaunchEnv;
use crate::host::sandbox::policy::{SandboxPathRule, SandboxPolicy};

/// A build records the path of its cache, so every cache is mounted at this one path.
const MOUNT: &str = "/run/autocode/cache";
/// Each part that a variable names, with that variable. The hooks read the last, and put their tools' caches in it.
const NAMED_PARTS: [(&str, &str); 3] = [
    ("cargo", "CARGO_BUILD_BUILD_DIR"),
    ("go", "GOCACHE"),
    ("hooks", "AUTOCODE_CACHE"),
];

/// A line for the scripts of ours that call Cargo. Cargo before 1.91 has no build folder apart from its target folder.
pub const CARGO_TARGET_INTO_CACHE: &str = "export CARGO_TARGET_DIR=\"$CARGO_BUILD_BUILD_DIR\"\n";

/// A tree's own copy of the warm build.
#[derive(Clone)]
pub struct BuildCacheFolder(pub(super) PathBuf);

impl BuildCacheFolder {
    /// Lets a launch write to the cache, and returns the variables that lead its tools there.
    ///
    /// Each part is shown by itself. A launch that could write to their folder could put a link in the place of one.
    pub fn show(&self, launch_env: &mut LaunchEnv) -> Result<Vec<(&'static str, PathBuf)>> {
        let is_mounted = launch_env.has_namespaces();
        let top = if is_mounted { Path::new(MOUNT) } else { &self.0 };
        let mut places = Vec::from(NAMED_PARTS.map(|(part, _)| (part, top.join(part))));
        if is_mounted {
            places.push((
                "jest",
                env::temp_dir().join(format!("jest_{}", base_36(getuid().as_raw()))),
            ));
            let cargo_home = env::var_os("CARGO_HOME")
                .map(PathBuf::from)
                .or(env::home_dir().map(|home| home.join(".cargo")));
            places.extend(
                cargo_home
                    .filter(|home| home.is_absolute())
                    .map(|home| ("crates", home.join("registry/src"))),
            );
        }
        for (part, place) in places {
            files::make_folder(&self.0.join(part))?;
            if let Some(policy) = &mut launch_env.sandbox
                && !(is_mounted && is_the_persons_own(policy, &place))
            {
                policy.set(place, SandboxPathRule::Write(self.0.join(part)));
            }
        }
        Ok(NAMED_PARTS.map(|(part, variable)| (variable, top.join(part))).into())
    }
}

/// Whether a person has let the launch write to the real `place`, which its tool then uses as it does outside.
fn is_the_persons_own(policy: &SandboxPolicy, place: &Path) -> bool {
    matches!(policy.at(place), Some((above, SandboxPathRule::Write(source))) if above == source)
}

/// Jest names its cache after the user's id, written in this way.
fn base_36(number: u32) -> String {
    let higher = if number < 36 {
        String::new()
    } else {
        base_36(number / 36)
    };
    format!("{higher}{}", char::from_digit(number % 36, 36).unwrap_or('0'))
}
