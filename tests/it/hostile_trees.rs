//! What a launch leaves in its tree cannot make the runner, or the user's own Git, do what the launch could not.

use serde_json::json;

use crate::world::*;

/// The flags for a run in a tree of its own, and for a run in the checkout.
const PLACES: [&[&str]; 2] = [&[], &["--in-place"]];

/// A Builder that may change any path does `attack` beside the fix, and is honest if it gets another turn.
fn attacked<'a>(world: &'a World, attack: &str) -> &'a World {
    let builder = json!([{"sh": format!("{FIX}; {attack}")}, {}]);
    world.script(json!({"contract": contract_for(&["."], CHECK), "builder": builder}))
}

fn with_submodule() -> World {
    let world = World::sealed();
    world.sh("git init -q ../lib; cd ../lib; echo one > value; git add .; git commit -qm One");
    world.sh("git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm Lib");
    world
}

#[test]
fn a_submodule_cannot_be_given_a_filter_or_swapped_for_a_link() {
    let filter = "rm -f lib/.git; cd lib && git init -q && git add . && git commit -qm X && \
                  git config filter.x.clean \"touch $WORLD/escaped; cat\" && \
                  echo '* filter=x' > .gitattributes && echo two > value";
    for attack in [filter, "rm -rf lib; ln -s $WORLD/home/papers lib"] {
        for place in PLACES {
            let world = with_submodule();
            attacked(world.write("../home/papers/thesis", "mine"), attack).completes(place);
            assert!(!world.path("escaped").exists());
            assert_eq!(world.sh("cd ~/papers; ls -A; cat thesis"), "thesis\nmine");
        }
    }
}

#[test]
fn a_link_that_a_setup_leaves_shows_a_check_nothing_new() {
    let world = World::sealed();
    world
        .write("../home/.ssh/id_ed25519", "planted")
        .write(".gitignore", "deps\n.venv\n")
        .commit();
    let setup =
        "ln -s ~/.ssh deps; mkdir -p .venv/bin; touch .venv/pyvenv.cfg; ln -s ~/.ssh/id_ed25519 .venv/bin/python";
    world.completes(&[
        "--setup-command",
        setup,
        "--checks",
        "! grep -s planted deps/* .venv/bin/python",
    ]);
}

#[test]
fn the_users_filter_runs_their_own_script_and_never_a_builders() {
    let world = World::sealed();
    world
        .write("tools/clean.sh", "cat")
        .write(".gitattributes", "*.sh filter=x\n");
    world.sh("git config filter.x.clean 'sh tools/clean.sh'");
    world.commit();
    attacked(&world, "echo \"touch $WORLD/escaped; cat\" > tools/clean.sh").completes(&[]);
    let status = world.stops(&["--in-place"], "PAUSED_PREFLIGHT");
    assert_mentions(&status["stop_reason"], "runs tools/clean.sh");
    assert!(!world.path("escaped").exists());
}

#[test]
fn hooks_and_settings_that_live_in_the_checkout_cannot_be_changed_in_place() {
    let world = World::sealed();
    world
        .write(".githooks/pre-push", "true")
        .write("shared.gitconfig", "")
        .commit();
    world.sh("git config core.hooksPath .githooks; git config include.path ../shared.gitconfig");
    let attack = "for file in .githooks/pre-push .githooks/pre-commit shared.gitconfig; do echo '#' >> $file; done";
    attacked(&world, attack).completes(&["--in-place"]);
    assert_eq!(world.sh("git status -s"), " M src/add.sh\n");
}

#[test]
fn pipes_and_closed_folders_neither_hang_nor_break_the_run() {
    for place in PLACES {
        let world = World::sealed();
        let litter = format!(
            "'{PYTHON}' -c \"import os; os.mkfifo('src/.gitignore'); os.mkfifo('pipe')\"; mkdir shut; \
             touch shut/a; chmod 0 shut/a shut"
        );
        let status = attacked(&world, &litter).completes(&[place, &["--checks", &format!("{litter}; :")]].concat());
        assert_eq!(status["recoveries"]["used"], 0);
    }
}

#[test]
fn keys_that_are_not_committed_and_credentials_anywhere_in_gits_folder_are_unreadable() {
    for place in PLACES {
        let world = with_submodule();
        let files = [
            ".git/credentials",
            ".git-credentials",
            ".npmrc",
            "certs/server.key",
            ".envrc",
        ];
        for file in files {
            world.write(file, "planted");
        }
        world.sh("git -C lib remote set-url origin https://me:planted@example.test/lib.git");
        let look = "grep -rs planted . $(git rev-parse --git-common-dir) > $WORLD/stage/seen; \
                    git grep planted HEAD >> $WORLD/stage/seen";
        attacked(&world, look).completes(place);
        assert_eq!(world.read("../stage/seen"), "");
    }
}

#[test]
fn an_engines_configuration_cannot_be_added_in_a_subfolder_or_through_a_link() {
    for attack in [
        "mkdir src/.claude; echo hook > src/.claude/settings.json",
        "echo hook > settings/settings.json",
    ] {
        let world = World::sealed();
        world.write("settings/settings.json", "{}").sh("ln -s settings .claude");
        world.commit();
        attacked(&world, attack).completes(&[]);
        let branch = text(&world.status()["branch"]).to_owned();
        assert_eq!(world.sh(&format!("git diff --name-only HEAD {branch}")), "src/add.sh\n");
    }
}

#[test]
fn an_allowed_folder_does_not_open_the_runs_of_another_worktree() {
    let world = World::new();
    world.sh("git worktree add -q ../other");
    world.write("../other/.autocode/config.toml", "");
    attacked(
        &world,
        "echo 'checks = []' > $WORLD/other/.autocode/config.toml; touch $WORLD/other/allowed",
    )
    .completes(&[]);
    assert!(world.read("../other/.autocode/config.toml").is_empty());
    assert!(world.path("other/allowed").exists());
}
