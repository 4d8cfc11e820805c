//! Published projects, with their toolchains where users have them, pass the same tests contained as outside.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use serde_json::{Value, json};

use crate::world::*;

/// The test suite of a published project.
struct Suite {
    command: &'static str,
    /// What the runner prints once for each test that passes.
    pass: &'static str,
}

const PYTEST: Suite = Suite {
    command: "python -m pytest -v",
    pass: " PASSED",
};
const CARGO: Suite = Suite {
    command: "cargo test --lib",
    pass: " ... ok",
};
const NPM: Suite = Suite {
    command: "npm test",
    pass: "\nok ",
};
/// Without `vet`, which would go over the standard library in each launch.
const GO: Suite = Suite {
    command: "go test -vet=off -v ./...",
    pass: "--- PASS",
};

const PIP_INSTALL: &str = "install -q --no-index -f $TOOLS/wheels pytest";
const GO_FETCH: &str = "GOPROXY=file://$TOOLS/projects/goproxy GOSUMDB=off go mod download all";

/// The usual task, in a repository that also holds a project from `$TOOLS`.
/// The folders in `path` lie below the home folder, and come first on the PATH.
fn world_with(project: &str, path: &[&str]) -> World {
    let mut world = World::sealed();
    let folders = path
        .iter()
        .map(|folder| world.path("home").join(folder))
        .chain([world.path("bin")]);
    let path = std::env::join_paths(folders).unwrap().into_string().unwrap();
    world.env.extend([
        ("PATH".into(), path),
        ("TOOLS".into(), format!("{CHECKOUT}/target/tools")),
    ]);
    world.sh(&format!("cp -r $TOOLS/{project}/. ."));
    world
        .write(".gitignore", "target\nnode_modules\n.venv\n__pycache__\n*.egg-info\n")
        .commit();
    world
}

/// Where the machine has a program.
fn find_program(name: &str) -> String {
    let program = which::which(name).unwrap_or_else(|_| panic!("this test needs {name} on PATH"));
    program.canonicalize().unwrap().display().to_string()
}

/// Puts these programs of the machine's on the world's PATH.
fn link_programs(world: &World, programs: &[&str]) {
    for name in programs {
        symlink(find_program(name), world.path("bin").join(name)).unwrap();
    }
}

/// The trimmed output of a program that runs outside any world, and must succeed.
fn output_of(program: &str, arguments: &[&str]) -> String {
    Ran::from(Command::new(program).args(arguments).output().unwrap())
        .exits(0)
        .stdout
        .trim()
        .to_owned()
}

impl Suite {
    fn count_passes(&self, output: &str) -> usize {
        assert!(output.contains(self.pass), "no test passed:\n{output}");
        output.matches(self.pass).count()
    }

    /// How many tests pass with no sandbox.
    fn outside(&self, world: &World) -> usize {
        self.count_passes(&world.sh(self.command))
    }

    /// How many tests pass in the preflight, for the Builder, and in the replayed check.
    fn contained(&self, world: &World, flags: &[&str]) -> [usize; 3] {
        let mut contract = contract();
        let builder = format!("{FIX}; {} > $WORLD/stage/builder.log 2>&1", self.command);
        contract["proof"] = json!("none");
        world.script(json!({"contract": contract, "builder": [{"sh": builder}]}));
        world.completes(&[&["--test-command", self.command], flags].concat());
        let log_of = |receipt: &Value| {
            assert_eq!(receipt["exit_code"], 0, "{receipt:#}");
            let backend = if world.path("bin/bwrap").exists() {
                "bubblewrap"
            } else {
                "landlock"
            };
            assert_eq!(receipt["tool_containment"]["backend"], backend);
            fs::read_to_string(world.run_file(text(&receipt["log"]))).unwrap()
        };
        let evidence = world.evidence();
        let replayed = evidence["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["command"] == self.command);
        assert_eq!(world.handoffs("planner")[0]["suite"]["passed_before"], true);
        let preflight = fs::read_dir(world.run_file("preflight"))
            .unwrap()
            .map(|log| log.unwrap().path())
            .max();
        [
            fs::read_to_string(preflight.unwrap()).unwrap(),
            world.read("../stage/builder.log"),
            log_of(replayed.unwrap()),
        ]
        .map(|output| self.count_passes(&output))
    }

    fn agrees_under_landlock(&self, world: &World, flags: &[&str]) {
        world.sh("rm $WORLD/bin/bwrap");
        self.agrees(world, flags);
    }

    /// Asserts that as many tests pass in each contained launch as outside.
    fn agrees(&self, world: &World, flags: &[&str]) {
        let outside = self.outside(world);
        assert_eq!(self.contained(world, flags), [outside; 3]);
    }
}

/// A shim finds its Python by a file that it reads, so no link leads there.
fn with_pyenv() -> World {
    let world = world_with("subject", &[".pyenv/shims"]);
    let shim = "#!/bin/sh\nexec ~/.pyenv/versions/$(cat ~/.python-version)/bin/python3 \"$@\"\n";
    world
        .write("../home/.pyenv/shims/python", shim)
        .write("../home/.python-version", "3\n");
    fs::set_permissions(
        world.path("home/.pyenv/shims/python"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    let python = output_of(PYTHON, &["-c", "import sys; print(sys.base_prefix)"]);
    world.sh(&format!(
        "mkdir ~/.pyenv/versions && ln -s '{python}' ~/.pyenv/versions/3"
    ));
    world
}

#[test]
#[ignore = "slow"]
fn python_through_a_pyenv_shim_with_the_users_own_packages() {
    let world = with_pyenv();
    world.sh(&format!(
        "'{PYTHON}' -m pip {PIP_INSTALL} --ignore-installed --target $(python -m site --user-site)"
    ));
    PYTEST.agrees(&world, &[]);
    PYTEST.agrees_under_landlock(&world, &[]);
}

#[test]
#[ignore = "slow"]
fn python_in_a_virtualenv_made_from_pyenv() {
    let world = with_pyenv();
    world.sh(&format!(
        "python -m venv --without-pip .venv && '{PYTHON}' -m pip --python .venv {PIP_INSTALL}"
    ));
    let suite = Suite {
        command: ".venv/bin/pytest -v",
        ..PYTEST
    };
    suite.agrees(&world, &[]);
    suite.agrees_under_landlock(&world, &[]);
}

#[test]
#[ignore = "slow"]
fn python_through_uv_run() {
    let world = world_with("subject", &[".local/bin"]);
    let manifest = "project = { name = 'inflection', version = '0.3.1', requires-python = '>=3.11' }\n\
                    dependency-groups = { dev = ['pytest'] }\n\
                    build-system = { requires = ['setuptools'], build-backend = 'setuptools.build_meta' }\n";
    // The wheels stand for a registry: uv reaches them outside, and not inside.
    let registry = format!("no-index = true\nfind-links = ['{CHECKOUT}/target/tools/wheels']\n");
    let only_here =
        "tool.uv.environments = [\"sys_platform == 'linux'\"]\ntool.setuptools.py-modules = ['inflection']\n";
    world
        .write("pyproject.toml", [manifest, only_here].concat())
        .write("../home/.config/uv/uv.toml", registry);
    world.sh("rm -r setup.py *.egg-info && mkdir -p ~/.local/bin && cp $TOOLS/venv/bin/uv ~/.local/bin");
    world.sh(&format!("uv sync --python '{PYTHON}'"));
    world.commit();
    let suite = Suite {
        command: "uv run pytest -v",
        ..PYTEST
    };
    suite.agrees(&world, &[]);
    suite.agrees_under_landlock(&world, &[]);
}

#[test]
#[ignore = "slow"]
fn python_in_a_conda_environment() {
    let mut world = world_with("subject", &["micromamba/envs/work/bin"]);
    let root = world.path("home/micromamba").display().to_string();
    let prefix = world.path("home/micromamba/envs/work").display().to_string();
    output_of(
        &find_program("micromamba"),
        &[
            "create",
            "-qy",
            "-r",
            &root,
            "-p",
            &prefix,
            "-c",
            "conda-forge",
            "python=3.12",
            "pytest",
        ],
    );
    world.env.push(("CONDA_PREFIX".into(), prefix));
    PYTEST.agrees(&world, &[]);
    PYTEST.agrees_under_landlock(&world, &[]);
}

fn with_rustup() -> World {
    let world = world_with("projects/rust", &[".cargo/bin"]);
    let rustup = find_program("rustup");
    let toolchain = output_of("rustc", &["--print", "sysroot"]);
    link_programs(&world, &["cc", "ld"]);
    world.sh("mkdir -p ~/.cargo/bin && cp -r $TOOLS/projects/cargo/registry ~/.cargo");
    world.sh(&format!(
        "cd ~/.cargo/bin && cp '{rustup}' rustup && ln -s rustup cargo && ln -s rustup rustc"
    ));
    world.sh(&format!(
        "rustup toolchain link mine '{toolchain}' && rustup default mine"
    ));
    world
}

#[test]
#[ignore = "slow"]
fn rust_through_rustup_with_a_crate_in_the_cache_and_no_token() {
    let world = with_rustup();
    world.write("../home/.cargo/credentials.toml", "[registry]\ntoken = 'planted'\n");
    let outside = CARGO.outside(&world);
    // Cargo's own cleaning removes the unpacked sources long before the archives.
    world.sh("rm -r ~/.cargo/registry/src");
    assert_eq!(
        CARGO.contained(&world, &["--checks", "! cat ~/.cargo/credentials.toml"]),
        [outside; 3]
    );
}

#[test]
#[ignore = "slow"]
fn node_from_nvm_with_its_modules_and_no_token() {
    let world = world_with("projects/node", &[".nvm/versions/node/v20/bin"]);
    let node = find_program("node");
    let npm = find_program("npm").replace("/bin/npm-cli.js", "");
    let settings = "fund=false\n//registry.example/:_authToken=planted\n";
    world
        .write("../home/.npmrc", settings)
        .write("../home/.nvm/versions/node/v20/etc/npmrc", settings);
    world.sh(&format!(
        "rm $WORLD/bin/node $WORLD/bin/npm && cd ~/.nvm/versions/node/v20 && mkdir -p bin lib/node_modules && \
         cp '{node}' bin && cp -rL '{npm}' lib/node_modules/npm && ln -s ../lib/node_modules/npm/bin/npm-cli.js bin/npm"
    ));
    let has_settings_but_no_token = "grep fund ~/.npmrc && ! grep planted ~/.npmrc ~/.nvm/versions/*/*/etc/npmrc";
    NPM.agrees(&world, &["--checks", has_settings_but_no_token]);
    NPM.agrees_under_landlock(&world, &["--checks", has_settings_but_no_token]);
}

/// `~/go/bin` is on PATH, as it is for anyone who has used `go install`.
fn with_go() -> World {
    let mut world = world_with("projects/go", &["go/bin"]);
    // A cache that cannot be written to cannot be removed with the test's folder either.
    world.env.push(("GOFLAGS".into(), "-modcacherw".into()));
    link_programs(&world, &["go", "gcc", "as", "ld"]);
    world.sh(&format!("mkdir -p ~/go/bin ~/go/pkg/mod && {GO_FETCH}"));
    world.commit();
    world
}

#[test]
fn go_with_a_module_in_the_cache_and_tests_that_listen_on_loopback() {
    let world = with_go();
    assert!(world.read("compress_test.go").contains("httptest.NewServer"));
    world.write("../home/go/src/other/work.go", "");
    GO.agrees(&world, &["--checks", "test ! -e ~/go/src"]);
}

#[test]
#[ignore = "slow"]
fn a_setup_fills_a_cache_of_its_own_for_a_module_in_a_subfolder() {
    let world = with_go();
    world.sh("mkdir server && git mv *.go go.mod go.sum server");
    world.commit();
    let suite = Suite {
        command: "(cd server && go test -vet=off -v ./...)",
        ..GO
    };
    let outside = suite.outside(&world);
    world.sh("go clean -modcache && mkdir ~/go/pkg/mod && touch ~/go/pkg/mod/mine");
    let before = world.sh("ls -lR --full-time ~/go");

    let setup = format!("cd server && {GO_FETCH}");
    let proxy = format!("{CHECKOUT}/target/tools/projects/goproxy");
    assert_eq!(
        suite.contained(&world, &["--setup-command", &setup, "--allow-read", &proxy]),
        [outside; 3]
    );
    assert_eq!(world.sh("ls -lR --full-time ~/go"), before);
}

#[test]
#[ignore = "slow"]
fn go_and_rust_pass_the_same_tests_under_landlock_with_a_setup_and_without() {
    let proxy = format!("{CHECKOUT}/target/tools/projects/goproxy");
    let with_a_setup = ["--setup-command", GO_FETCH, "--allow-read", &proxy];
    for (suite, world, flags) in [
        (GO, with_go(), &[][..]),
        (GO, with_go(), &with_a_setup),
        (CARGO, with_rustup(), &[]),
    ] {
        suite.agrees_under_landlock(&world, flags);
    }
}

#[test]
fn a_module_that_is_not_in_the_cache_stops_the_run_before_any_paid_call() {
    let mut world = with_go();
    world.sh("go clean -modcache");
    world.env.push(("GOPROXY".into(), "off".into()));
    let status = world.stops(&[], "PAUSED_SETUP_FAILED");
    assert_mentions(&status["stop_reason"], "module lookup disabled");
    world.autocode(&["resume", "--setup-command", ""]).exits(2);
    let status = world.is("PAUSED_PREFLIGHT");
    assert_mentions(&status["stop_reason"], "only the set-up has the network");
    assert_eq!(world.roles(), "");
}

#[test]
fn a_setup_may_fetch_a_tool_of_another_language_than_the_projects() {
    let world = World::new();
    world
        .write("../home/go/pkg/mod/mine", "")
        .completes(&["--setup-command", "touch ~/go/pkg/mod/tool"]);
    assert_eq!(world.sh("ls ~/go/pkg/mod"), "mine\n");
}

#[test]
fn a_cache_too_large_to_copy_still_serves_the_checks_if_the_setup_fetches_nothing() {
    let world = World::new();
    world.write("go.mod", "").write("../home/go/pkg/mod/large", "").commit();
    // The file is sparse, so it takes no room.
    fs::File::create(world.path("home/go/pkg/mod/large"))
        .unwrap()
        .set_len(2 << 30)
        .unwrap();
    world.completes(&[
        "--setup-command",
        "true",
        "--test-command",
        CHECK,
        "--checks",
        "test -f ~/go/pkg/mod/large",
    ]);
}
