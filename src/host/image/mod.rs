//! An OCI image, named by its digest, checked against that, and unpacked to be a sandbox's root.

mod layers;
mod registry;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::fs::files;
use super::fs::lock::Lock;
use super::sandbox::can_mount;
use super::sandbox::policy::{PathRule, SandboxPolicy};
use super::secrets::environment::Environment;
use registry::Registry;

const MAX_DOCUMENT: u64 = 4 << 20;
const MAX_LAYER: u64 = 16 << 30;
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// `name@sha256:…`
pub struct ImageReference<'a> {
    name: &'a str,
    digest: &'a str,
}

#[derive(Clone)]
pub struct Image {
    root: PathBuf,
    variables: Vec<String>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    size: u64,
    #[serde(rename = "mediaType", default)]
    media_type: String,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Manifest {
    Image { config: Descriptor, layers: Vec<Descriptor> },
    Index { manifests: Vec<Descriptor> },
}

enum Source {
    Layout(PathBuf),
    Registry(Registry),
}

impl<'a> ImageReference<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        match text.rsplit_once('@') {
            Some((name, digest)) if !name.is_empty() && hex_of(digest).is_ok() => Ok(ImageReference { name, digest }),
            _ => bail!(
                "verifier-image: {text:?} is not pinned, and a tag can be moved. Write it as NAME@sha256: and the 64 \
                 digits of its digest."
            ),
        }
    }

    /// Fetches it into `store`, unless it is there. A name that starts with `/` or `.` is an OCI layout, from `base`.
    pub fn unpack(&self, base: &Path, store: &Path) -> Result<Image> {
        ensure!(can_mount(), "an image needs bubblewrap");
        let place = store.join(hex_of(self.digest)?);
        files::make_folder(store)?;
        let (_turn, root, ready) = (Lock::wait(&place.with_extension("lock"))?, place.join("root"), place.join("env"));
        if !ready.exists() {
            files::remove(&place)?;
            files::make_folder(&root)?;
            let mut source = match self.name.starts_with(['/', '.']) {
                true => Source::Layout(base.join(self.name)),
                false => Source::Registry(Registry::of(self.name)),
            };
            let variables = source.unpack(self.digest, &place).inspect_err(|_| drop(files::remove(&place)))?;
            files::replace(&ready, serde_json::to_vec(&variables)?)?;
        }
        Ok(Image { root, variables: serde_json::from_slice(&fs::read(ready)?)? })
    }
}

impl Source {
    /// Returns the image's variables.
    fn unpack(&mut self, digest: &str, place: &Path) -> Result<Vec<String>> {
        let (blob, root) = (place.join("blob"), place.join("root"));
        let mut manifest = self.document("manifests", digest, &blob)?;
        if let Manifest::Index { manifests } = &manifest {
            let own = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
            let fits =
                |one: &&Descriptor| one.platform.as_ref().is_none_or(|it| it.os == "linux" && it.architecture == own);
            let chosen = manifests.iter().find(fits).with_context(|| format!("it has no build for linux/{own}"))?;
            manifest = self.document("manifests", &chosen.digest, &blob)?;
        }
        let Manifest::Image { config, layers } = manifest else { bail!("its index leads to another index") };
        let config: serde_json::Value = self.document("blobs", &config.digest, &blob)?;
        for layer in layers {
            ensure!(layer.size <= MAX_LAYER, "its layer {} is larger than {} GiB", layer.digest, MAX_LAYER >> 30);
            self.fetch("blobs", &layer.digest, layer.size, &blob)?;
            layers::apply(&blob, &layer.media_type, &root).with_context(|| format!("its layer {}", layer.digest))?;
        }
        files::remove(&blob)?;
        let has_a_shell = ["bin/sh", "usr/bin/sh"].iter().any(|shell| root.join(shell).symlink_metadata().is_ok());
        ensure!(has_a_shell, "it has no /bin/sh, which starts every check");
        Ok(serde_json::from_value(config["config"]["Env"].clone()).unwrap_or_default())
    }

    fn document<T: DeserializeOwned>(&mut self, kind: &str, digest: &str, file: &Path) -> Result<T> {
        self.fetch(kind, digest, MAX_DOCUMENT, file)?;
        serde_json::from_slice(&fs::read(file)?).with_context(|| format!("{digest} is no part of an OCI image"))
    }

    /// Nothing of it is read before it has been seen to match its digest.
    fn fetch(&mut self, kind: &str, digest: &str, most: u64, file: &Path) -> Result<()> {
        let wanted = hex_of(digest)?;
        let reader: Box<dyn Read> = match self {
            Source::Registry(registry) => Box::new(registry.get(kind, digest)?),
            Source::Layout(folder) => {
                let blob = folder.join("blobs/sha256").join(wanted);
                Box::new(File::open(&blob).with_context(|| format!("cannot read {}", blob.display()))?)
            }
        };
        io::copy(&mut reader.take(most + 1), &mut File::create(file)?)?;
        ensure!(files::sha256(file)? == wanted, "the content of {digest} does not match that digest");
        Ok(())
    }
}

fn hex_of(digest: &str) -> Result<&str> {
    let is_hex = |hex: &&str| hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    digest.strip_prefix("sha256:").filter(is_hex).with_context(|| format!("{digest:?} is not a SHA-256 digest"))
}

impl Image {
    /// Its own variables, and none of the user's.
    pub fn environment(&self) -> Environment {
        let own = self.variables.iter().filter_map(|variable| variable.split_once('='));
        [("PATH", USUAL_PATH)].into_iter().chain(own).chain([("HOME", "/tmp")]).collect()
    }

    /// Shows it read-only, with room left for something to be mounted at or below each of `holes`.
    pub fn policy(&self, holes: &[&Path]) -> Result<SandboxPolicy> {
        let (mut policy, mut unvisited) = (SandboxPolicy::default(), vec![PathBuf::from("/")]);
        let fixed = ["/proc", "/dev", "/run", "/tmp", "/var/tmp"].map(Path::new);
        let own = std::env::current_exe()?;
        let holes = [holes, &fixed, &[&own]].concat();
        while let Some(folder) = unvisited.pop() {
            for entry in fs::read_dir(self.root.join(folder.strip_prefix("/")?))? {
                let entry = entry?;
                let (at, kind) = (folder.join(entry.file_name()), entry.file_type()?);
                match holes.iter().find(|hole| hole.starts_with(&at)) {
                    Some(_) if kind.is_dir() && !holes.contains(&at.as_path()) => unvisited.push(at),
                    Some(_) => {}
                    None if kind.is_symlink() => policy.set(at, PathRule::Link(fs::read_link(entry.path())?)),
                    None => policy.set(at, PathRule::Read(entry.path())),
                }
            }
        }
        ["/tmp", "/var/tmp"].into_iter().for_each(|folder| policy.set(folder, PathRule::Empty));
        Ok(policy)
    }
}
