//! `pr` for the branch of a fix.

use super::*;

#[test]
fn a_fix_is_published_with_its_own_commits_and_without_uncommitted_work() {
    with_github(|world| {
        world.write("fixes #1 @bob.txt", "no end").commit();
        world.sh("git push -q origin main");
        world.write("notes.md", "my own draft\n");
        world
            .autocode(&["fix", "--test-command", "true"])
            .exits(0)
            .says("autocode pr --run-dir");
        world.autocode(&["pr", "--follow"]).exits(2).says("needs a Builder");
        assert_eq!(pr(world, &[])["outcome"], "opened");
        assert_eq!(remote(world, "log --format=%s main..$B"), "Fix final-newline\n");
        assert_eq!(remote(world, "diff --name-only main $B"), "fixes #1 @bob.txt\n");
        assert!(!remote(world, "log -1 $B").contains("@bob"));
        let pull = the_pull(world);
        assert_eq!(pull["title"], "Fix 1 finding");
        assert_mentions(&pull["body"], "| final-newline | 0 | 1 |");
        assert_mentions(&pull["body"], "This exact tree was not checked");
        assert_eq!(pr(world, &[])["outcome"], "unchanged");
    });
}
