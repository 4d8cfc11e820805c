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

use super::command::{Git, quoted};
use super::dependencies::paths;
use super::repository::Repository;
use super::sandbox_policy::is_key;
use super::tree::NEVER_SOURCE;
use crate::host::fs::files;
use crate::host::fs::lock::Lock;
use crate::model::ids::Revision;
use crate::model::scope::is_secret;

/// What Git would take for the project's files, whether or not each is still there.
pub struct FileListing {
    /// A submodule or a nested repository is among them as its folder.
    pub paths: Vec<PathBuf>,
    /// Those that are secret and not committed, which no launch may be given.
    pub private: Vec<PathBuf>,
}

impl Repository {
    pub fn listing(&self) -> Result<FileListing> {
        let list = |query: &str| self.git().command(query).run().map(|output| paths(&output));
        let never = NEVER_SOURCE.lines().filter(|line| !line.starts_with('#'));
        let others = never.fold("ls-files -z --others --exclude-standard".to_owned(), |all, one| all + " -x " + one);
        let (tracked, untracked) = thread::scope(|scope| {
            let untracked = scope.spawn(|| list(&others));
            (list("ls-files -z --deduplicate"), untracked.join().expect("listing does not panic"))
        });
        let (mut paths, untracked) = (tracked?, untracked?);
        let is_private = |path: &&PathBuf| is_key(path) || is_secret(&path.to_string_lossy());
        let private = untracked.iter().filter(is_private).cloned().collect();
        // Git still lists what was in a folder that has become a link.
        let links: HashSet<_> =
            untracked.iter().map(PathBuf::as_path).filter(|path| self.root.join(path).is_symlink()).collect();
        paths.retain(|path| links.is_empty() || !path.ancestors().any(|above| links.contains(above)));
        paths.extend(untracked);
        Ok(FileListing { paths, private })
    }

    /// For each of `paths`, the attributes among `names` that `.gitattributes` gives it.
    pub fn attributes(&self, paths: &[&Path], names: &[&str]) -> Result<Vec<BTreeMap<String, String>>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let input: Vec<_> = paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        let output = self.git().command("check-attr -z --stdin").args(names).input(input).run()?;
        let words: Vec<_> = output.split(|byte| *byte == 0).map(String::from_utf8_lossy).collect();
        let of_one = |words: &[std::borrow::Cow<str>]| {
            words.chunks_exact(3).map(|triple| (triple[1].to_string(), triple[2].to_string())).collect()
        };
        Ok(words.chunks_exact(3 * names.len()).map(of_one).collect())
    }

    /// The raw store in `folder`, which is made if need be. Its copies appear at this project's path.
    pub fn raw_store(&self, folder: &Path) -> Result<Repository> {
        files::make_folder(folder)?;
        let (_turn, attributes) = (Lock::wait(&folder.with_added_extension("lock"))?, folder.join("info/attributes"));
        if !attributes.exists() {
            Git::at(folder).command("init -q --bare --template=").run()?;
            files::make_folder(&folder.join("info"))?;
            files::replace(&attributes, "* -text -filter -ident -working-tree-encoding\n")?;
        }
        let (git_dir, common_dir, origin) = (folder.into(), folder.into(), Some(Arc::new(self.clone())));
        let holds = Arc::new(super::temporary_refs::TemporaryRefs::new(folder));
        Ok(Repository { git_dir, common_dir, origin, holds, config: Arc::default(), ..self.clone() })
    }

    /// Makes a revision of `under`, with each path holding the content beside it. A mode of zero is a link's.
    pub fn record<'a>(
        &self,
        under: Option<&Revision>,
        files: impl IntoIterator<Item = (&'a Path, std::io::Result<(u32, Vec<u8>)>)>,
    ) -> Result<Revision> {
        let mut script = BufWriter::new(tempfile::tempfile_in(&self.git_dir)?);
        writeln!(script, "commit refs/autocode/draft\nmark :1\ncommitter autocode <> 0 +0000\ndata 0")?;
        under.iter().try_for_each(|under| writeln!(script, "from {}", under.commit))?;
        for (path, file) in files {
            let (mode, content) = file.with_context(|| format!("cannot read {}", path.display()))?;
            let mode = if mode == 0 {
                "120000"
            } else if mode & 0o100 == 0 {
                "100644"
            } else {
                "100755"
            };
            writeln!(script, "M {mode} inline {}\ndata {}", quoted(path.as_os_str().as_bytes()), content.len())?;
            script.write_all(&content)?;
        }
        writeln!(script, "\n\nget-mark :1\nls :1 \"\"\nreset refs/autocode/draft")?;
        let mut script: File = script.into_inner()?;
        script.rewind()?;
        let git =
            ["core.fsync=none", "core.ignoreCase=false", "core.compression=1"].iter().fold(self.git(), Git::setting);
        let said = git.command("fast-import --quiet --depth=0").reading(script).text()?;
        let words: Vec<_> = said.split_whitespace().collect();
        let [commit, _, _, tree] = words[..] else { anyhow::bail!("git fast-import said {said:?}") };
        Ok(Revision { commit: commit.into(), tree: tree.into(), submodules: BTreeMap::new() })
    }

    /// A patch that `git apply` takes.
    pub fn raw_patch(&self, from: &Revision, to: &Revision) -> Result<Vec<u8>> {
        self.patch(&from.tree.0, &to.tree.0).run()
    }
}

/// A patch that writes `path` anew as it is, since `git apply` refuses one that is empty.
pub fn idle_patch(path: &str) -> String {
    let [a, b, plain] = ["a/", "b/", ""].map(|side| quoted(format!("{side}{path}").as_bytes()));
    format!("diff --git {a} {b}\nsimilarity index 100%\nrename from {plain}\nrename to {plain}\n")
}

/// A file or a link, as `record` takes it.
pub fn read(file: &Path) -> std::io::Result<(u32, Vec<u8>)> {
    let found = file.symlink_metadata()?;
    if found.is_symlink() {
        return Ok((0, fs::read_link(file)?.as_os_str().as_bytes().into()));
    }
    Ok((found.mode(), fs::read(file)?))
}

/// The folder for a project's raw store and its scratch copies. Those of its runs hold filtered files, so it is another.
pub fn home_of(repository: &Repository) -> Result<PathBuf> {
    Ok((repository.home()? + "-raw").into())
}
