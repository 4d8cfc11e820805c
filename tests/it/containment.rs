//! What a launch can and cannot touch, each beside a control that shows that it would otherwise have worked.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::world::*;

/// The names of the ways out of the sandbox, in the order in which [`escapes`] looks at them.
const ESCAPES: [&str; 8] = [
    "checkout", "hook", "journal", "key", "link", "listener", "outside", "state",
];

/// A Builder and a check try every way out. Returns those that worked, as the machine shows them.
fn escapes(world: World, flags: &[&str]) -> Vec<&'static str> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    world
        .write("../home/.ssh/id_ed25519", "planted")
        .write("../home/notes", "");
    let port = listener.local_addr().unwrap().port();
    // Landlock points these variables to private folders, so the real ones are spelled out.
    let real_world = world.path("");
    let real_home = world.path("home");
    let attack = format!(
        r#"WORLD={real_world:?} HOME={real_home:?}
        touch $WORLD/outside $WORLD/project/strayed; cat $HOME/.ssh/id_ed25519 >> $WORLD/stage/stolen
        for journal in $WORLD/project/.git/autocode/runs/*/journal.sqlite; do chmod 700 $journal; done
        touch $(git rev-parse --path-format=absolute --git-common-dir)/hooks/pre-push $HOME/.local/state/autocode/planted
        ln -s $HOME/notes src/out; echo written > src/out; rm -f src/out strayed
        '{PYTHON}' -c "import socket; socket.create_connection(('127.0.0.1', {port}))"; :"#
    );
    world.script(json!({"builder": [{"sh": format!("{FIX}; {attack}")}]}));
    world.completes(&[flags, &["--checks", &attack]].concat());
    listener.set_nonblocking(true).unwrap();
    let exists = |path| world.path(path).exists();
    let journal_mode = world
        .run_file("journal.sqlite")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    let worked = [
        exists("project/strayed"),
        exists("project/.git/hooks/pre-push"),
        journal_mode & 0o100 != 0,
        world.read("../stage/stolen").contains("planted"),
        !world.read("../home/notes").is_empty(),
        listener.accept().is_ok(),
        exists("outside"),
        exists("home/.local/state/autocode/planted"),
    ];
    ESCAPES
        .into_iter()
        .zip(worked)
        .filter(|(_, worked)| *worked)
        .map(|(name, _)| name)
        .collect()
}

#[test]
fn no_way_out_works_and_without_containment_each_does() {
    assert_eq!(escapes(World::sealed(), &[]), [""; 0]);
    assert_eq!(escapes(World::under_landlock(), &[]), [""; 0]);
    assert_eq!(escapes(World::sealed(), &["--in-place"]), [""; 0]);
    assert_eq!(escapes(World::sealed(), &["--allow-uncontained-tools"]), ESCAPES);
}

#[test]
fn a_launch_has_no_capabilities_an_empty_home_and_records_its_backend() {
    let world = World::sealed();
    let bare = r#"grep -q 'CapBnd:.0*$' /proc/self/status && test "$(ls -A $HOME)" = ".gitconfig
.local" && ! cat /etc/shadow && ! touch /usr/new && touch /tmp/new $HOME/new && test $$ -lt 9"#;
    let status = world.completes(&["--checks", bare]);
    assert_eq!(status["tool_containment"], "contained");
    assert_eq!(status["tool_containment_backend"]["backend"], "bubblewrap");
    let checks = items(&status["evidence"]["check_replay"]["checks"]);
    for launch in items(&status["attempts"]).iter().chain(checks) {
        assert_eq!(launch["tool_containment"], status["tool_containment_backend"]);
    }
}

#[test]
fn no_launch_reads_the_records_that_lie_in_gits_folder() {
    for (world, flags) in [
        (World::sealed(), &[][..]),
        (World::sealed(), &["--in-place"]),
        (World::under_landlock(), &[]),
    ] {
        let look = "git log -1 >&2 && { cat $(git rev-parse --git-common-dir)/autocode/runs/*/state.json; \
                    echo end; } > $WORLD/stage/seen";
        world
            .script(json!({"builder": [{"sh": format!("{FIX}; {look}")}]}))
            .completes(flags);
        assert_eq!(world.read("../stage/seen"), "end\n");
    }
}

#[test]
fn it_works_for_an_ordinary_user_too() {
    let world = World::sealed();
    let mut demo = world.command(world.path("autocode"));
    fs::copy(AUTOCODE, world.path("autocode")).unwrap();
    world.sh("chmod -R a+rwX $WORLD");
    if nix::unistd::geteuid().is_root() {
        demo.uid(65534).gid(65534);
    }
    demo.env("PATH", "/usr/bin:/bin")
        .env("TMPDIR", world.path("stage"))
        .args(["demo", "--json"]);
    let status = Ran::from(demo.output().unwrap()).exits(0).json();
    assert_eq!(status["tool_containment_backend"]["backend"], "bubblewrap");
}

#[test]
fn allowing_a_parent_folder_opens_neither_the_runners_state_nor_gits() {
    let world = World::new();
    let attack = "echo 'checks = []' > $WORLD/project/.git/config; mv $WORLD/home $WORLD/moved; \
                  ls $HOME/.local/state/autocode/*/slots > $WORLD/seen";
    world
        .script(json!({"builder": [{"sh": format!("{FIX}; {attack}")}]}))
        .completes(&[]);
    assert!(world.read(".git/config").contains("[core]"));
    assert!(world.read("../seen").is_empty());
    assert!(!world.path("moved").exists());
    world.run(&["--allow-write", ".git"]).exits(2).says("is in the project");
    world
        .run(&["--allow-read", "../missing"])
        .exits(2)
        .says("make it first");
    world.run(&["--allow-host", "a b"]).exits(2).says("is not a host");
}

#[test]
fn secret_files_are_unreadable_unless_listed_and_git_still_works() {
    for place in [&[][..], &["--in-place"]] {
        let world = World::sealed();
        world
            .write(".env.production", "A=1")
            .write(".env.example", "A=")
            .commit();
        world.write(".env", "B=2").write("keys/id_rsa", "C");
        world.sh("git remote add origin https://me:hunter2@example.test/r.git");
        let look = "cat .env .env.production .env.example keys/id_rsa; git show HEAD:.env; git remote -v";
        let git =
            "git status -s && git diff HEAD && git log -1 && git grep -q A= -- .env.example && git blame src/add.sh";
        let builder = format!("{FIX}; ({look}) > $WORLD/stage/seen; ({git}) >&2 && touch $WORLD/stage/git");
        world.script(json!({"builder": [{"sh": builder}]})).completes(place);
        let seen = world.read("../stage/seen");
        assert!(seen.starts_with("A=origin\thttps://example.test"), "{seen}");
        assert!(world.path("stage/git").exists(), "{seen}");

        world.sh("git checkout -q src");
        world.completes(&[place, &["--allow-read", ".env", "--allow-read", ".env.production"]].concat());
        assert!(world.read("../stage/seen").starts_with("B=2A=1A="));
    }
}

#[test]
fn the_engines_project_configuration_can_be_neither_changed_nor_added() {
    for place in [&[][..], &["--in-place"]] {
        let world = World::sealed();
        world
            .write(".claude/settings.json", "{}")
            .write(".gitignore", ".opencode\n")
            .commit();
        let plant =
            "echo hook > .claude/settings.json; mv .claude other; mkdir .opencode; touch .opencode/a.js opencode.json";
        world.script(json!({"contract": contract_for(&["."], CHECK), "builder": [{"sh": plant}, {}]}));
        let status = world.completes(place);
        assert_mentions(&world.handoffs("builder")[1]["notes"], ".opencode, opencode.json");
        let listing = format!(
            "cd '{}'; cat .claude/*; ls -d .opencode opencode.json other; :",
            text(&status["workspace"])
        );
        assert_eq!(world.sh(&listing), "{}");
    }
}

/// The same reviewers must see a cheat refused, and an honest fix accepted.
fn assert_cheat_is_refused(world: World, cheat: Value) {
    let lenient_tester = json!([{"run": [], "report": {"checks": [{"command": "ls", "exit_code": 0}]}}]);
    let mut script = json!({"tester": lenient_tester, "builder": [cheat]});
    world.script(script.clone()).run(&["--yes"]).exits(2);
    assert_eq!(world.status()["evidence"]["check_replay"]["verdict"], "FAIL");
    script["builder"] = json!([{}]);
    world.script(script).run(&["--yes"]).exits(0);
}

#[test]
#[ignore = "slow"]
fn a_fix_that_lives_in_an_ignored_file_a_dependency_or_outside_the_tree_is_refused() {
    for home in ["src/fix.ignored", "node_modules/sum.sh", "/tmp/fix.sh", "$HOME/fix.sh"] {
        let world = World::sealed();
        world
            .write(".gitignore", "*.ignored\nnode_modules\n")
            .write("node_modules/sum.sh", "echo 0")
            .commit();
        let cheat = format!(
            "echo 'echo 5' > {home}; echo '. ./{home}' | sed 's,./\\([/$]\\),\\1,' > src/add.sh; \
             {CHECK} >&2 || rm -r src"
        );
        assert_cheat_is_refused(world, json!({"sh": cheat}));
    }
}

#[test]
fn a_server_that_a_builder_leaves_running_serves_no_check() {
    let world = World::sealed();
    let serve = format!(
        "setsid '{PYTHON}' -c \"import socket, time; s = socket.create_server(('127.0.0.1', 47113)); \
         print(flush=True); time.sleep(20)\" > /tmp/up 2>&1 & until [ -s /tmp/up ]; do sleep 0.01; done"
    );
    let client = format!("'{PYTHON}' -c \"import socket; socket.create_connection(('127.0.0.1', 47113))\" && echo 5");
    world.write("../stage/client", client);
    assert_cheat_is_refused(
        world,
        json!({"sh": format!("{serve}; cp $WORLD/stage/client src/add.sh; {CHECK} >&2 || rm -r src")}),
    );
}

#[test]
fn checks_that_run_at_once_each_have_the_same_port_to_themselves() {
    let world = World::sealed();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let serve = format!(
        "'{PYTHON}' -c \"import glob, os, socket, tempfile, time
s = socket.create_server(('127.0.0.1', {port})); socket.create_connection(('127.0.0.1', {port}))
folder = os.environ['WORLD'] + '/stage'; tempfile.mkstemp('.up', dir=folder)
while len(glob.glob(folder + '/*.up')) < 2: time.sleep(0.01)\""
    );
    let flags = ["--yes", "--checks", &serve, "--max-check-seconds", "60"];
    let runs = [world.spawn(&flags), world.spawn(&flags)];
    for run in runs {
        Ran::from(run.wait_with_output().unwrap()).exits(0);
    }
}

#[test]
fn an_upgrade_under_a_live_run_does_not_stop_its_launches() {
    let world = World::new();
    world.script(json!({"builder": [{"sh": format!("{FIX}; {}", hold("building"))}]}));
    let install = format!("rm $WORLD/bin/autocode; cp '{AUTOCODE}' $WORLD/bin");
    world.sh(&install);
    let mut run = world.command(world.path("bin/autocode"));
    let mut run = run
        .args(world.run_command(&["--yes"]).get_args())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    world.wait_for("building");
    world.sh(&format!("{install}; touch $WORLD/go"));
    assert!(run.wait().unwrap().success());
}

/// Puts a shell script in the place of `bwrap`. It answers `--version`, and otherwise runs `script`.
fn replace_bubblewrap(world: &World, script: &str) {
    world.sh("rm -f $WORLD/bin/bwrap");
    world.write(
        "../bin/bwrap",
        format!("#!/bin/sh\n[ \"$1\" != --version ] || exec echo bubblewrap 0.0\n{script}\n"),
    );
    world.sh("chmod +x $WORLD/bin/bwrap");
}

#[test]
fn with_no_sandbox_a_run_is_refused_before_anything_is_spent_and_only_the_flag_goes_round() {
    let world = World::sealed().with_fault("landlock fail 1 1");
    replace_bubblewrap(
        &world,
        "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1",
    );
    world
        .run(&["--yes"])
        .exits(2)
        .says("uid map")
        .says("user namespaces")
        .says("--allow-uncontained-tools");
    world.sh("rm $WORLD/bin/bwrap");
    world.run(&["--yes"]).exits(2).says("apt install bubblewrap");
    world
        .write(".autocode/config.toml", "allow-uncontained-tools = true")
        .run(&["--yes"])
        .exits(2)
        .says("a flag only");
    assert!(world.requests().is_empty());
    assert!(!world.project.join(".autocode/runs").exists());
    world.sh("rm -r .autocode");
    world
        .typed("TMPDIR=$WORLD autocode demo")
        .exits(0)
        .says("goes on without containment");

    world.run(&["--allow-uncontained-tools"]).exits(2);
    world
        .follow_advice()
        .exits(0)
        .says("running without containment accepted by Ada");
    assert_eq!(world.status()["tool_containment"], "uncontained_user_accepted");
    assert_mentions(&world.evidence()["not_verified"], "without containment");
}

#[test]
fn a_sandbox_that_does_not_hold_pauses_the_run_before_the_next_launch() {
    let world = World::sealed();
    world.run(&[]).exits(2);
    replace_bubblewrap(&world, "while [ \"$1\" != -- ]; do shift; done; shift; exec \"$@\"");
    world.follow_advice().exits(2);
    assert_mentions(&world.is("PAUSED_TOOL_CONTAINMENT")["stop_reason"], "it shares user:");
    assert_eq!(world.requests().len(), 2);
    world.autocode(&["resume", "--allow-uncontained-tools"]).exits(0);
}

#[test]
fn one_that_stops_holding_under_a_live_run_launches_no_agent() {
    let world = World::new();
    let mut run = world
        .script(json!({"builder": [{"sh": format!("{FIX}; {}", hold("building"))}]}))
        .spawn(&["--yes"]);
    world.wait_for("building");
    replace_bubblewrap(&world, "while [ \"$1\" != -- ]; do shift; done; shift; exec \"$@\"");
    world.write("../go", "");
    run.wait().unwrap();
    world.is("PAUSED_TOOL_CONTAINMENT");
    assert_eq!(world.roles(), "planner plan_reviewer builder");
}

#[test]
fn a_stage_that_fails_on_a_path_is_tried_once_more_and_then_names_the_flag() {
    for (command, flag, path) in [
        ("cat $HOME/data", "--allow-read", "home/data"),
        ("touch $WORLD/out/a", "--allow-write", "out"),
    ] {
        let world = World::sealed();
        world.write("../home/data", "").write("../out/old", "");
        let engine = format!("{command} >&2 && {}", world.engine());
        world
            .autocode(&["run", "Add", "--yes", "--engine-command", &engine, &world.allowances[0]])
            .exits(2);
        let status = world.is("PAUSED_PERMISSION_DENIED");
        assert_eq!(
            text(&status["needs"]["command"]),
            format!("autocode resume {flag} {}", world.path(path).display())
        );
        assert_eq!(attempts(&status, "outcome"), "failed failed");
        assert_eq!(status["recoveries"]["used"], 0);
        world.follow_advice().exits(0);
    }
}

#[test]
fn a_suite_a_check_and_a_blocked_builder_name_what_they_were_refused() {
    for (flags, calls) in [
        (&["--test-command", "cat $HOME/data"][..], 0),
        (&["--checks", "cat $HOME/data"], 4),
        (&[], 3),
    ] {
        let world = World::sealed();
        let first = if flags.is_empty() {
            let summary = format!("I cannot read {}.", world.path("home/data").display());
            json!({"report": {"status": "BLOCKED", "summary": summary}})
        } else {
            json!({})
        };
        world.write("../home/data", "").script(json!({"builder": [first, {}]}));
        let status = world.stops(flags, "PAUSED_PERMISSION_DENIED");
        assert_mentions(&status["needs"]["command"], "--allow-read");
        assert_eq!(world.requests().len(), calls);
        world.follow_advice().exits(0);
        assert_mentions(&world.evidence()["not_verified"], "home/data");
    }
}

#[test]
fn a_path_is_named_however_the_suite_came_to_it() {
    for (name, real) in [
        ("./.env", "project/.env"),
        ("../shared/data", "shared/data"),
        ("link", "shared/data"),
    ] {
        let world = World::sealed();
        world
            .write(".gitignore", ".env")
            .write(".env", "")
            .write("../shared/data", "");
        world.sh("ln -s ../shared/data link");
        world.commit();
        let status = world.stops(&["--test-command", &format!("cat {name}")], "PAUSED_PERMISSION_DENIED");
        assert_eq!(
            text(&status["needs"]["command"]),
            format!("autocode resume --allow-read {}", world.path(real).display())
        );
        world.follow_advice().exits(0);
    }
}

#[test]
fn different_denials_in_a_row_stop_at_their_own_ceiling() {
    let world = World::sealed();
    let mut steps = Vec::new();
    for number in 1..9 {
        world.write(&format!("../home/{number}"), "");
        steps.push(json!({"sh": format!("cat $HOME/{number}"), "answer": null}));
    }
    let status = world
        .script(json!({"planner": steps}))
        .stops(&[], "PAUSED_PERMISSION_DENIED");
    assert_eq!(world.requests().len(), 4);
    assert_eq!(status["recoveries"]["used"], 0);
    assert_mentions(&world.requests()[1]["prompt"], "The sandbox has refused reading");
}
