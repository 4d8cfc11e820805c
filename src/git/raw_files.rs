//! Files as they are on disk. A raw store holds them with no filter or line-ending rule between, and stands in for the
//! user's repository, to which nothing is then written.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{BufWriter, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};

use super::command::{GitCommand, path_of, paths, quoted, records};
use super::keys::is_key;
use super::repository::Repository;
use super::temporary_refs::TemporaryRefs;
use super::tree::NEVER_SOURCE;
use crate::host::fs::files;
use crate::host::fs::lock::FileLock;
use crate::model::ids::Revision;
use crate::model::scope::is_secret;

/// What Git would take for the project's files, whether or not each is still there.
pub struct FileListing {
    /// A submodule or a nested repository is among them as its folder.
    pub paths: Vec<PathBuf>,
    /// The paths that are secret and not committed, which no launch may be given.
    pub private: Vec<PathBuf>,
}

impl Repository {
    pub fn listing(&self) -> Result<FileListing> {
        let list = |query: &str| self.git().command(query).run().map(|output| paths(&output));
        let mut untracked_query = "ls-files -z --others --exclude-standard".to_owned();
        for pattern in NEVER_SOURCE.lines().filter(|line| !line.starts_with('#')) {
            untracked_query += " -x ";
            untracked_query += pattern;
        }
        let (tracked, untracked) = thread::scope(|scope| {
            let untracked = scope.spawn(|| list(&untracked_query));
            let tracked = list("ls-files -z --deduplicate");
            (tracked, untracked.join().expect("listing does not panic"))
        });
        let mut paths = tracked?;
        let untracked = untracked?;
        let is_private = |path: &&PathBuf| is_key(path) || is_secret(&path.to_string_lossy());
        let private = untracked.iter().filter(is_private).cloned().collect();
        // Git still lists what was in a folder that has become a link.
        let links: HashSet<_> = untracked
            .iter()
            .map(PathBuf::as_path)
            .filter(|path| self.root.join(path).is_symlink())
            .collect();
        if !links.is_empty() {
            paths.retain(|path| !path.ancestors().any(|above| links.contains(above)));
        }
        paths.extend(untracked);
        Ok(FileListing { paths, private })
    }

    /// The links that are plain files on disk, as `core.symlinks=false` makes them. Each holds the path of its target.
    pub fn links_kept_as_files(&self) -> Result<HashSet<PathBuf>> {
        let setting = self.git().command("config --type=bool --default=true core.symlinks");
        if setting.text()? == "true" {
            return Ok(HashSet::new());
        }
        let listing = self.git().command("ls-files -z --stage").run()?;
        let links = records(&listing).filter(|record| record.starts_with(b"120000 "));
        let paths = links.filter_map(|record| record.splitn(2, |byte| *byte == b'\t').nth(1));
        Ok(paths.map(path_of).collect())
    }

    /// Looks up, for each of `paths`, the attributes among `names` that `.gitattributes` gives it.
    pub fn attributes(&self, paths: &[&Path], names: &[&str]) -> Result<Vec<BTreeMap<String, String>>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let input: Vec<_> = paths
            .iter()
            .flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat())
            .collect();
        let output = self
            .git()
            .command("check-attr -z --stdin")
            .args(names)
            .input(input)
            .run()?;
        let words: Vec<_> = output.split(|byte| *byte == 0).map(String::from_utf8_lossy).collect();
        // Git prints a path, a name and a value for each attribute of each path.
        let attributes_of_path = |words: &[std::borrow::Cow<str>]| {
            words
                .chunks_exact(3)
                .map(|triple| (triple[1].to_string(), triple[2].to_string()))
                .collect()
        };
        Ok(words.chunks_exact(3 * names.len()).map(attributes_of_path).collect())
    }

    /// The raw store in `folder`, which is made if need be. Its copies appear at this project's path.
    pub fn raw_store(&self, folder: &Path) -> Result<Repository> {
        files::make_folder(folder)?;
        let _lock = FileLock::wait(&folder.with_added_extension("lock"))?;
        let attributes = folder.join("info/attributes");
        if !attributes.exists() {
            GitCommand::at(folder).command("init -q --bare --template=").run()?;
            files::make_folder(&folder.join("info"))?;
            files::replace(&attributes, "* -text -filter -ident -working-tree-encoding\n")?;
        }
        Ok(Repository {
            git_dir: folder.into(),
            common_dir: folder.into(),
            origin: Some(Arc::new(self.clone())),
            variants: Arc::default(),
            listings: Arc::default(),
            temporary_refs: Arc::new(TemporaryRefs::new(folder)),
            config: Arc::default(),
            ..self.clone()
        })
    }

    /// Makes a revision of `under`, with each path holding the content beside it. A mode of zero is a link's.
    pub fn record<'a>(
        &self,
        under: Option<&Revision>,
        files: impl IntoIterator<Item = (&'a Path, std::io::Result<(u32, Vec<u8>)>)>,
    ) -> Result<Revision> {
        let mut script = BufWriter::new(tempfile::tempfile_in(&self.git_dir)?);
        writeln!(
            script,
            "commit refs/autocode/draft\nmark :1\ncommitter autocode <> 0 +0000\ndata 0"
        )?;
        if let Some(under) = under {
            writeln!(script, "from {}", under.commit)?;
        }
        for (path, file) in files {
            let (mode, content) = file.with_context(|| format!("cannot read {}", path.display()))?;
            let mode = if mode == 0 {
                "120000"
            } else if mode & 0o100 == 0 {
                "100644"
            } else {
                "100755"
            };
            writeln!(
                script,
                "M {mode} inline {}\ndata {}",
                quoted(path.as_os_str().as_bytes()),
                content.len()
            )?;
            script.write_all(&content)?;
            writeln!(script)?;
        }
        writeln!(script, "\nget-mark :1\nls :1 \"\"\nreset refs/autocode/draft")?;
        let mut script: File = script.into_inner()?;
        script.rewind()?;
        let git = ["core.fsync=none", "core.ignoreCase=false", "core.compression=1"]
            .iter()
            .fold(self.git(), GitCommand::setting);
        let output = git.command("fast-import --quiet --depth=0").reading(script).text()?;
        let words: Vec<_> = output.split_whitespace().collect();
        let [commit, _, _, tree] = words[..] else {
            anyhow::bail!("git fast-import said {output:?}")
        };
        Ok(Revision {
            commit: commit.into(),
            tree: tree.into(),
            submodules: BTreeMap::new(),
        })
    }

    /// A patch that `git apply` takes.
    pub fn raw_patch(&self, from: &Revision, to: &Revision) -> Result<Vec<u8>> {
        self.patch(&from.tree.0, &to.tree.0).run()
    }
}

/// A patch that writes `path` anew as it is, since `git apply` refuses one that is empty.
pub fn no_op_patch(path: &str) -> String {
    let with_prefix = |prefix: &str| quoted(format!("{prefix}{path}").as_bytes());
    let old = with_prefix("a/");
    let new = with_prefix("b/");
    let plain = with_prefix("");
    format!("diff --git {old} {new}\nsimilarity index 100%\nrename from {plain}\nrename to {plain}\n")
}

/// Reads a file or a link, in the form that `record` takes.
pub fn read(file: &Path) -> std::io::Result<(u32, Vec<u8>)> {
    let found = file.symlink_metadata()?;
    if found.is_symlink() {
        return Ok((0, fs::read_link(file)?.as_os_str().as_bytes().into()));
    }
    Ok((found.mode(), fs::read(file)?))
}

/// The folder for a project's raw store and its scratch copies.
/// Those of its runs hold filtered files, so it is another.
pub fn home_of(repository: &Repository) -> Result<PathBuf> {
    Ok((repository.home()? + "-raw").into())
}
