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
use super::fs::lock::FileLock;
use super::sandbox::can_mount;
use super::sandbox::policy::{SandboxPathRule, SandboxPolicy};
use super::secrets::environment::ProcessEnvironment;
use registry::OciRegistryClient;

const MAX_DOCUMENT: u64 = 4 << 20;
const MAX_LAYER: u64 = 16 << 30;
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The name of an image that is pinned by its digest, written `name@sha256:…`.
pub struct ImageReference<'a> {
    name: &'a str,
    digest: &'a str,
}

/// An unpacked image: its root folder, and the variables that it sets.
#[derive(Clone)]
pub struct UnpackedImage {
    root: PathBuf,
    variables: Vec<String>,
}

#[derive(Deserialize)]
struct OciDescriptor {
    digest: String,
    size: u64,
    #[serde(rename = "mediaType", default)]
    media_type: String,
    platform: Option<OciPlatform>,
}

#[derive(Deserialize)]
struct OciPlatform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OciManifest {
    Image {
        config: OciDescriptor,
        layers: Vec<OciDescriptor>,
    },
    Index {
        manifests: Vec<OciDescriptor>,
    },
}

/// Where an image is fetched from: an OCI layout on disk, or a registry.
enum ImageSource {
    Layout(PathBuf),
    Registry(OciRegistryClient),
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

    /// Fetches the image into `store`, unless it is there.
    /// A name that starts with `/` or `.` is an OCI layout, from `base`.
    pub fn unpack(&self, base: &Path, store: &Path) -> Result<UnpackedImage> {
        ensure!(can_mount(), "an image needs bubblewrap");
        let place = store.join(hex_of(self.digest)?);
        files::make_folder(store)?;
        let _lock = FileLock::wait(&place.with_extension("lock"))?;
        let root = place.join("root");
        // This file is written last, so it also marks the image as whole.
        let ready = place.join("env");
        if !ready.exists() {
            files::remove(&place)?;
            files::make_folder(&root)?;
            let mut source = if self.name.starts_with(['/', '.']) {
                ImageSource::Layout(base.join(self.name))
            } else {
                ImageSource::Registry(OciRegistryClient::of(self.name))
            };
            let variables = match source.unpack(self.digest, &place) {
                Ok(variables) => variables,
                Err(error) => {
                    files::remove(&place).ok();
                    return Err(error);
                }
            };
            files::replace(&ready, serde_json::to_vec(&variables)?)?;
        }
        Ok(UnpackedImage {
            root,
            variables: serde_json::from_slice(&fs::read(ready)?)?,
        })
    }
}

impl ImageSource {
    /// Unpacks the image into `place`, and returns its variables.
    fn unpack(&mut self, digest: &str, place: &Path) -> Result<Vec<String>> {
        let blob = place.join("blob");
        let root = place.join("root");
        let mut manifest = self.document("manifests", digest, &blob)?;
        if let OciManifest::Index { manifests } = &manifest {
            let own = std::env::consts::ARCH
                .replace("x86_64", "amd64")
                .replace("aarch64", "arm64");
            let fits = |build: &&OciDescriptor| match &build.platform {
                Some(platform) => platform.os == "linux" && platform.architecture == own,
                None => true,
            };
            let chosen = manifests
                .iter()
                .find(fits)
                .with_context(|| format!("it has no build for linux/{own}"))?;
            manifest = self.document("manifests", &chosen.digest, &blob)?;
        }
        let OciManifest::Image { config, layers } = manifest else {
            bail!("its index leads to another index")
        };
        let config: serde_json::Value = self.document("blobs", &config.digest, &blob)?;
        for layer in layers {
            ensure!(
                layer.size <= MAX_LAYER,
                "its layer {} is larger than {} GiB",
                layer.digest,
                MAX_LAYER >> 30
            );
            self.fetch("blobs", &layer.digest, layer.size, &blob)?;
            layers::apply(&blob, &layer.media_type, &root).with_context(|| format!("its layer {}", layer.digest))?;
        }
        files::remove(&blob)?;
        let has_a_shell = ["bin/sh", "usr/bin/sh"]
            .iter()
            .any(|shell| root.join(shell).symlink_metadata().is_ok());
        ensure!(has_a_shell, "it has no /bin/sh, which starts every check");
        Ok(serde_json::from_value(config["config"]["Env"].clone()).unwrap_or_default())
    }

    fn document<T: DeserializeOwned>(&mut self, kind: &str, digest: &str, file: &Path) -> Result<T> {
        self.fetch(kind, digest, MAX_DOCUMENT, file)?;
        serde_json::from_slice(&fs::read(file)?).with_context(|| format!("{digest} is no part of an OCI image"))
    }

    /// Downloads a manifest or a blob to `file`. Nothing of it is used before it has been seen to match its digest.
    fn fetch(&mut self, kind: &str, digest: &str, most: u64, file: &Path) -> Result<()> {
        let wanted = hex_of(digest)?;
        let reader: Box<dyn Read> = match self {
            ImageSource::Registry(registry) => Box::new(registry.get(kind, digest)?),
            ImageSource::Layout(folder) => {
                let blob = folder.join("blobs/sha256").join(wanted);
                Box::new(File::open(&blob).with_context(|| format!("cannot read {}", blob.display()))?)
            }
        };
        io::copy(&mut reader.take(most + 1), &mut File::create(file)?)?;
        ensure!(
            files::sha256(file)? == wanted,
            "the content of {digest} does not match that digest"
        );
        Ok(())
    }
}

fn hex_of(digest: &str) -> Result<&str> {
    let is_hex = |hex: &&str| hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    digest
        .strip_prefix("sha256:")
        .filter(is_hex)
        .with_context(|| format!("{digest:?} is not a SHA-256 digest"))
}

impl UnpackedImage {
    /// The image's own variables, with none of the user's.
    pub fn environment(&self) -> ProcessEnvironment {
        let own = self.variables.iter().filter_map(|variable| variable.split_once('='));
        [("PATH", USUAL_PATH)]
            .into_iter()
            .chain(own)
            .chain([("HOME", "/tmp")])
            .collect()
    }

    /// Shows the image read-only, with room left for something to be mounted at or below each of `holes`.
    pub fn policy(&self, holes: &[&Path]) -> Result<SandboxPolicy> {
        let mut policy = SandboxPolicy::default();
        let mut unvisited = vec![PathBuf::from("/")];
        let fixed = ["/proc", "/dev", "/run", "/tmp", "/var/tmp"].map(Path::new);
        let own = std::env::current_exe()?;
        let holes = [holes, &fixed, &[&own]].concat();
        while let Some(folder) = unvisited.pop() {
            for entry in fs::read_dir(self.root.join(folder.strip_prefix("/")?))? {
                let entry = entry?;
                let inside = folder.join(entry.file_name());
                let kind = entry.file_type()?;
                if holes.iter().any(|hole| hole.starts_with(&inside)) {
                    // A folder above a hole is shown entry by entry.
                    if kind.is_dir() && !holes.contains(&inside.as_path()) {
                        unvisited.push(inside);
                    }
                } else if kind.is_symlink() {
                    policy.set(inside, SandboxPathRule::Link(fs::read_link(entry.path())?));
                } else {
                    policy.set(inside, SandboxPathRule::Read(entry.path()));
                }
            }
        }
        policy.set("/tmp", SandboxPathRule::Empty);
        policy.set("/var/tmp", SandboxPathRule::Empty);
        Ok(policy)
    }
}
