//! Gives a launch what a policy describes, without mounts.
//!
//! Each empty folder, such as the home folder, becomes a private one that the launch's variables point to. What the
//! policy shows inside such a folder becomes a link there.

use std::collections::BTreeMap;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::grants::LandlockGrants;
use crate::host::fs::files;
use crate::host::sandbox::policy::SandboxPathRule;
use crate::host::secrets::environment::ProcessEnvironment;
use crate::model::ids::digest;

/// Shared memory is a file here, and nothing can name another folder for it.
const DEVICES: [&str; 7] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/shm",
];

/// Makes the launch's private folder.
///
/// Its path is short, for the sockets that tests make in it. It is the same for each launch in `dir` where it can be,
/// since Cargo builds every dependency again when its home moves.
pub fn make_private_folder(dir: &Path) -> io::Result<PathBuf> {
    let temporary = env::temp_dir().canonicalize()?;
    let usual = temporary.join(format!("autocode-{}", digest(&dir.as_os_str(), 8)));
    let make = |folder: &Path| fs::DirBuilder::new().mode(0o700).create(folder);
    if make(&usual).is_ok() {
        return Ok(usual);
    }
    let unique = tempfile::Builder::new()
        .prefix("autocode-")
        .disable_cleanup(true)
        .make_in(temporary, make)?;
    Ok(unique.path().to_owned())
}

/// Where a path of the policy really is.
struct RealPathLocation {
    real: PathBuf,
    /// Whether it is in a folder of the launch's own, where we may put links.
    is_ours: bool,
}

/// Fills `private`, and points `env` to it. `rules` are in the order of their paths.
pub fn lay_out(
    rules: &[(PathBuf, SandboxPathRule)],
    dir: &Path,
    private: &Path,
    env: &mut ProcessEnvironment,
) -> io::Result<LandlockGrants> {
    let mut grants = LandlockGrants {
        readable: vec!["/proc".into()],
        ..LandlockGrants::default()
    };
    grants.writable.extend(DEVICES.map(Into::into));
    let mut locations: BTreeMap<&Path, RealPathLocation> = BTreeMap::new();
    for (path, rule) in rules {
        let entry = own_entry(&locations, path);
        let real = match rule {
            SandboxPathRule::Empty => {
                let folder = entry
                    .clone()
                    .unwrap_or_else(|| private.join(locations.len().to_string()));
                fs::create_dir_all(&folder)?;
                grants.writable.push(folder.clone().into());
                folder
            }
            SandboxPathRule::Read(source) | SandboxPathRule::Write(source) => {
                // Landlock cannot take a right away below a folder in which files are made, so the tree is open whole.
                let holes = if source == path && !path.starts_with(dir) {
                    holes_in(rules, path, rule)
                } else {
                    Vec::new()
                };
                grant(&mut grants, source, matches!(rule, SandboxPathRule::Write(_)), &holes);
                source.clone()
            }
            SandboxPathRule::Link(target) => {
                let target = path.parent().unwrap_or(path).join(target);
                target.canonicalize().unwrap_or(target)
            }
            SandboxPathRule::Concealed | SandboxPathRule::Secret => continue,
        };
        let is_ours =
            *rule == SandboxPathRule::Empty || matches!(rule, SandboxPathRule::Write(source) if source != path);
        if let Some(entry) = entry
            && !matches!(rule, SandboxPathRule::Link(_))
        {
            link(&entry, &real)?;
        }
        locations.insert(path, RealPathLocation { real, is_ours });
    }
    // What a link leads to may have a location of its own, which is known only now.
    for (path, _) in rules
        .iter()
        .filter(|(_, rule)| matches!(rule, SandboxPathRule::Link(_)))
    {
        let Some(RealPathLocation { real: target, .. }) = locations.remove(path.as_path()) else {
            continue;
        };
        let target = locate(&locations, &target).map_or(target, |moved| moved.real);
        if let Some(entry) = own_entry(&locations, path) {
            link(&entry, &target)?;
        }
        locations.insert(
            path,
            RealPathLocation {
                real: target,
                is_ours: false,
            },
        );
    }
    redirect_variables(env, &locations);
    Ok(grants)
}

/// Points each variable that names a path at where that path really is.
fn redirect_variables(env: &mut ProcessEnvironment, locations: &BTreeMap<&Path, RealPathLocation>) {
    if !env.variables().contains_key(std::ffi::OsStr::new("TMPDIR")) {
        env.set("TMPDIR", "/tmp");
    }
    for (name, value) in env.variables().clone() {
        let is_a_list = value.as_encoded_bytes().contains(&b':');
        if !is_a_list
            && let Some(name) = name.to_str()
            && let Some(location) = locate(locations, value.as_ref())
            && location.real != Path::new(&value)
        {
            env.set(name, location.real);
        }
    }
}

/// Finds where `path` really is, by the nearest rule at or above it.
fn locate(locations: &BTreeMap<&Path, RealPathLocation>, path: &Path) -> Option<RealPathLocation> {
    let (above, outer) = path.ancestors().find_map(|above| locations.get_key_value(above))?;
    let below = path.strip_prefix(above).ok()?;
    Some(RealPathLocation {
        real: outer.real.join(below).components().collect(),
        is_ours: outer.is_ours,
    })
}

/// Where `path` really is, if that is in a folder of the launch's own.
fn own_entry(locations: &BTreeMap<&Path, RealPathLocation>, path: &Path) -> Option<PathBuf> {
    let location = locate(locations, path)?;
    location.is_ours.then_some(location.real)
}

fn link(entry: &Path, target: &Path) -> io::Result<()> {
    if entry == target {
        return Ok(());
    }
    files::make_folder_for(entry).map_err(io::Error::other)?;
    files::remove(entry).map_err(io::Error::other)?;
    symlink(target, entry)
}

/// The paths below `folder` at which a deeper rule gives less than its own does.
fn holes_in<'a>(rules: &'a [(PathBuf, SandboxPathRule)], folder: &Path, own: &SandboxPathRule) -> Vec<&'a Path> {
    let gives_less = |path: &Path, rule: &SandboxPathRule| match rule {
        SandboxPathRule::Write(source) => source != path,
        SandboxPathRule::Read(source) => source != path || matches!(own, SandboxPathRule::Write(_)),
        SandboxPathRule::Empty | SandboxPathRule::Concealed | SandboxPathRule::Secret => true,
        SandboxPathRule::Link(_) => false,
    };
    let below = rules
        .iter()
        .filter(|(path, _)| path != folder && path.starts_with(folder));
    below
        .filter(|(path, rule)| gives_less(path, rule))
        .map(|(path, _)| path.as_path())
        .collect()
}

/// Landlock has no exceptions, so a folder with a hole in it is granted entry by entry.
fn grant(grants: &mut LandlockGrants, path: &Path, is_writable: bool, holes: &[&Path]) {
    if holes.contains(&path) {
        return;
    }
    if !holes.iter().any(|hole| hole.starts_with(path)) {
        let granted = if is_writable {
            &mut grants.writable
        } else {
            &mut grants.readable
        };
        granted.push(path.into());
        return;
    }
    grants.listable.push(path.into());
    for entry in files::paths_in(path).filter(|entry| !entry.is_symlink()) {
        grant(grants, &entry, is_writable, holes);
    }
}
