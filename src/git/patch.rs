//! Turns a patch into a revision. No folder is touched.

use anyhow::{Context, Result, ensure};

use super::repository::Repository;
use crate::model::ids::{Revision, TreeId};

impl Repository {
    pub fn patched(&self, base: &Revision, saved: Vec<u8>) -> Result<Revision> {
        ensure!(
            !saved.starts_with(b"\xff\xfe"),
            "it is UTF-16 text. Write it with `git diff --output FILE`"
        );
        // Behind a byte-order mark, Git would pass over the first file's header in silence.
        let patch = saved.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&saved).to_vec();
        ensure!(
            patch.ends_with(b"\n"),
            "it does not end in a newline, so it may be cut short"
        );
        let folder = tempfile::tempdir()?;
        let git = |words| {
            self.git()
                .env("GIT_INDEX_FILE", folder.path().join("index"))
                .command(words)
        };
        let was_converted = patch
            .split(|byte| *byte == b'\n')
            .any(|line| line.starts_with(b"+++ ") && line.ends_with(b"\r"));
        git("read-tree").args([&base.tree.0]).run()?;
        git("apply --cached --whitespace=nowarn")
            .input(patch)
            .run()
            .with_context(|| {
                if was_converted {
                    "it was saved with CRLF line endings, which the files do not have".to_owned()
                } else {
                    format!("it does not apply to {:.12}; --base names another commit", base.commit)
                }
            })?;
        let tree = git("write-tree").text().map(TreeId)?;
        let commit = self.commit(&tree, &[&base.commit], "A patch under review\n")?;
        self.hold(&commit)?;
        Ok(Revision {
            commit,
            tree,
            ..base.clone()
        })
    }
}
