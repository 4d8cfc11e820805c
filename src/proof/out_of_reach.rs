//! Finds what a test lacked in our copy or our sandbox, and would have had in its user's own run.
//!
//! The kernel tells nobody of a file that is not there. So this goes by what the test said and by the strings in its
//! source, and keeps only what this machine bears out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::change::ChangeSide;
use super::inconclusive::{InconclusiveKind, InconclusiveTest, strings_in};
use super::suite_runner::SuiteRunner;
use super::syntax::Language;
use super::{linked_modules, output, setup};
use crate::checks::CheckRunner;
use crate::git::dependencies::{self, DependencyPaths};
use crate::host::fs::files;
use crate::host::process::LaunchEnv;
use crate::host::sandbox::hosts;
use crate::host::secrets::environment::{self, ProcessEnvironment};
use crate::model::fault::Fault;
use crate::model::flag::CommandLineFlag;
use crate::model::missing_service;
use crate::model::sandbox::SandboxDenial;
use crate::model::scope::{is_among, is_secret, split};
use crate::model::service::ServerKind;

/// The values of these variables are folders that say nothing of one test.
const COMMON_VARIABLES: &str = "HOME PWD OLDPWD SHELL TMP* TEMP XDG_*";
/// How programs say that they could not reach the network.
const NO_ROUTE: [&str; 9] = [
    "failure in name resolution",
    "Name or service not known",
    "Could not resolve host",
    "etwork is unreachable",
    "dial tcp: lookup",
    "failed to lookup address",
    "EAI_AGAIN",
    "ENOTFOUND",
    "ENETUNREACH",
];

/// Something that a test needed and that our copy or our sandbox kept from it.
#[derive(Clone, PartialEq)]
pub struct MissingAccess {
    /// What is missing, such as "data/prices.csv, which Git ignores".
    pub what: String,
    /// The flag that provides it, or else accepts that the test says nothing.
    pub flag: CommandLineFlag,
    /// This is set if that flag widens the sandbox.
    pub denial: Option<SandboxDenial>,
}

impl MissingAccess {
    /// The message for a person. `names` are the tests that lacked this.
    pub fn message_for(&self, names: &str) -> String {
        let way = if self.flag.name == "allow-test-change" {
            "To do without that test"
        } else {
            "To provide it"
        };
        format!(
            "{names} cannot run here without {}. {way}: {}",
            self.what,
            self.flag.typed()
        )
    }
}

/// What each suspect lacked, if anything. The suspects are those of `side`.
pub fn find(
    suite_runner: &mut SuiteRunner,
    side: &ChangeSide,
    left_out: &[PathBuf],
    suspects: &[InconclusiveTest],
) -> Result<Vec<Option<MissingAccess>>, Fault> {
    if suspects.is_empty() {
        return Ok(Vec::new());
    }
    let slot = suite_runner.clean_copy(&side.revision)?;
    let check_runner = suite_runner.check_runner;
    let finder = MissingAccessFinder {
        check_runner,
        launch_env: check_runner.launch_env_of_a_check(&slot.tree, &suite_runner.dependencies)?,
        side,
        dependencies: &suite_runner.dependencies,
        left_out,
        withheld_variables: ProcessEnvironment::inherited().credential_names(&check_runner.settings.pass_env),
    };
    Ok(suspects.iter().map(|suspect| finder.out_of_reach(suspect)).collect())
}

/// Holds a suspect's complaints against what this machine has and a check did not get.
struct MissingAccessFinder<'a> {
    check_runner: &'a CheckRunner,
    launch_env: LaunchEnv,
    side: &'a ChangeSide<'a>,
    dependencies: &'a DependencyPaths,
    left_out: &'a [PathBuf],
    withheld_variables: Vec<String>,
}

impl MissingAccessFinder<'_> {
    fn out_of_reach(&self, suspect: &InconclusiveTest) -> Option<MissingAccess> {
        if suspect.kind == InconclusiveKind::Listing {
            // A build that such a file lists is one that the command makes.
            return self.ignored_file(suspect).filter(|missing| missing.denial.is_some());
        }
        self.service(suspect)
            .or_else(|| self.ignored_file(suspect))
            .or_else(|| self.hidden_file(suspect))
            .or_else(|| self.package(suspect))
            .or_else(|| self.host(suspect))
            .or_else(|| self.variable(suspect))
            .or_else(|| missing_branch(suspect))
    }

    fn root(&self) -> &Path {
        &self.check_runner.repository.root
    }

    /// A file or a build that the checkout has, and that a copy lacks because Git ignores it.
    fn ignored_file(&self, suspect: &InconclusiveTest) -> Option<MissingAccess> {
        let words = suspect.complaints().flat_map(|line| {
            let paths = line.split(|c: char| c.is_whitespace() || "'\"`:,;()=".contains(c));
            paths
                .filter(|word| suspect.may_skip_for_a_file() || word.contains(['/', '.']))
                .chain(strings_in(line))
        });
        let names: Vec<_> = words.chain(suspect.strings()).collect();
        // A bundler does not say which file it looked for in a package of the workspace.
        let lacks_an_entry = suspect.output.contains("Failed to resolve entry for package");
        let entry = self.left_out.iter().find(|entry| {
            names.iter().any(|name| self.leads_into(name, entry))
                || lacks_an_entry && dependencies::is_a_build(self.root(), entry)
                || self.sets_a_wanted_variable(entry, suspect)
                || self.holds_a_wanted_program(entry, suspect)
        })?;
        if dependencies::is_a_build(self.root(), entry) {
            let what = format!(
                "{}, a build that Git ignores and that would be out of date",
                entry.display()
            );
            return Some(MissingAccess {
                what,
                flag: CommandLineFlag::with("setup-command", setup::build_command(self.root())),
                denial: None,
            });
        }
        let denial = SandboxDenial::Read(self.root().join(entry).to_string_lossy().into_owned());
        Some(MissingAccess {
            what: format!("{}, which Git ignores", entry.display()),
            flag: denial.allowance(),
            denial: Some(denial),
        })
    }

    /// Whether a path or a module's name means `entry`, or something that is in it.
    fn leads_into(&self, name: &str, entry: &Path) -> bool {
        let name = name.trim_start_matches("file://").trim_end_matches('.');
        let is_elsewhere = name.starts_with('/')
            && !Path::new(name).starts_with(self.root())
            && !Path::new(name).starts_with(&self.launch_env.dir);
        if is_elsewhere {
            return false;
        }
        let name = Path::new(name)
            .strip_prefix(&self.launch_env.dir)
            .map_or(name, |below| below.to_str().unwrap_or(name));
        let is_it = |part: &&str| entry.file_name() == Some(part.as_ref());
        let is_its_module =
            |part: &&str| Language::of(&entry.to_string_lossy()).is_some() && entry.file_stem() == Some(part.as_ref());
        let leads_there = |separators: &[char]| {
            let parts: Vec<_> = name.split(separators).collect();
            let Some(at) = parts.iter().position(|part| is_it(part) || is_its_module(part)) else {
                return false;
            };
            let Some(next) = parts.get(at + 1).filter(|next| !next.is_empty()) else {
                return true;
            };
            // What the user's own folder lacks too is no fault of the copy. An import may leave out the ending.
            let start = next.split(['*', '{', '$', '%']).next().unwrap_or_default();
            files::entries(&self.root().join(entry)).any(|found| found.file_name().to_string_lossy().starts_with(start))
        };
        // The name may be a path, or a module with dots between its parts.
        leads_there(&['/']) || leads_there(&['/', '.'])
    }

    /// A library may load `.env` by itself, and then the failure names only a variable.
    fn sets_a_wanted_variable(&self, entry: &Path, suspect: &InconclusiveTest) -> bool {
        let path = entry.to_string_lossy();
        let holds_variables = split(&path).1.starts_with(".env") && is_secret(&path);
        if !holds_variables {
            return false;
        }
        let text = files::text_or_empty(&self.root().join(entry));
        environment::assignments(&text).any(|(name, _)| suspect.mentions(name))
    }

    /// A command may put an ignored folder on its `PATH`, and then the failure names only a program.
    fn holds_a_wanted_program(&self, entry: &Path, suspect: &InconclusiveTest) -> bool {
        let not_on_the_path = output::programs_not_found(&suspect.output);
        let not_spawned = output::names_before(&suspect.output, ": No such file or directory");
        let mut programs = not_on_the_path.chain(not_spawned).filter(|name| !name.contains('/'));
        programs.any(|name| {
            ["", "bin"]
                .iter()
                .any(|dir| self.root().join(entry).join(dir).join(name).is_file())
        })
    }

    /// The paths outside the copy that the suspect may have tried to open.
    fn wanted_paths(&self, suspect: &InconclusiveTest) -> Vec<PathBuf> {
        let strings = suspect.strings();
        let mut paths: Vec<PathBuf> = strings
            .iter()
            .filter(|text| text.starts_with(['/', '~']) && text.matches('/').count() > 1)
            .map(PathBuf::from)
            .collect();
        let words = suspect
            .complaints()
            .flat_map(|line| line.split([' ', '\'', '"', '`', ':']));
        for word in words.chain(strings.iter().copied()) {
            if word.starts_with("../") {
                paths.push(self.root().join(&suspect.dir).join(word));
            }
        }
        let mentions_home = ["home", "Home", "HOME", "expanduser"]
            .iter()
            .any(|word| suspect.source.contains(word));
        if mentions_home && let Some(home) = std::env::home_dir() {
            paths.extend((0..strings.len()).filter_map(|at| deepest_below(&home, &strings[at..])));
        }
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy();
            if Path::new(&value).is_absolute() && !is_among(COMMON_VARIABLES, &name) && suspect.mentions(&name) {
                paths.push(value.into());
            }
        }
        for module in suspect.complaints().flat_map(strings_in) {
            paths.extend(linked_modules::folders_of(module, &suspect.dir, self.dependencies));
        }
        paths
    }

    /// A path outside the copy that the sandbox hides.
    fn hidden_file(&self, suspect: &InconclusiveTest) -> Option<MissingAccess> {
        // The sandbox finds its denials in a program's output, so each path is worded as a complaint.
        let mut complaints = suspect.output.clone();
        for path in self.wanted_paths(suspect) {
            complaints += &format!("\ncannot open '{}'", path.display());
        }
        let denial = self
            .check_runner
            .denials(&self.launch_env, &complaints)
            .into_iter()
            .next()?;
        // One file of another project is of no use without the rest.
        let denial = match denial {
            SandboxDenial::Read(path) if is_among("go.mod Cargo.toml package.json pyproject.toml", split(&path).1) => {
                SandboxDenial::Read(split(&path).0.to_owned())
            }
            other => other,
        };
        Some(denied(denial))
    }

    /// A package that the project declares, and that its checkout has not installed.
    fn package(&self, suspect: &InconclusiveTest) -> Option<MissingAccess> {
        let command = setup::that_would_provide(self.check_runner, self.dependencies, &suspect.dir, &suspect.output)?;
        if self.check_runner.settings.setup_command.is_some() {
            return None;
        }
        let what = "the project's dependencies, which are not installed in this checkout".to_owned();
        Some(MissingAccess {
            what,
            flag: CommandLineFlag::with("setup-command", command),
            denial: None,
        })
    }

    /// A server, or a user or a database in it, that `--service` would provide.
    fn service(&self, suspect: &InconclusiveTest) -> Option<MissingAccess> {
        let given = &self.check_runner.settings.services;
        if let Some(wanted) = missing_service::lacking_a_name(&suspect.output, given) {
            return Some(denied(SandboxDenial::Service(wanted.to_string())));
        }
        let kind = missing_service::not_running(&suspect.output, given)?;
        let is_shared = self.check_runner.shared_ports().contains(&kind.usual_port());
        (!is_shared).then(|| missing_server(kind))
    }

    /// A server that the sandbox keeps a check from reaching.
    fn host(&self, suspect: &InconclusiveTest) -> Option<MissingAccess> {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            let pattern =
                r#"(?:://|host=['"]|lookup |host: |EAI_AGAIN |ENOTFOUND |\(['"])([a-z0-9-]+(?:\.[a-z0-9-]+)+)"#;
            Regex::new(pattern).expect("the pattern is valid")
        });
        // With no sandbox, no connection is kept from a test.
        self.launch_env.sandbox.as_ref()?;
        let everything = format!("{}\n{}", suspect.output, suspect.source);
        let was_refused =
            suspect.output.to_lowercase().contains("connection refused") || suspect.output.contains("ECONNREFUSED");
        // A test that finds no server may just skip itself.
        let has_looked = suspect.kind == InconclusiveKind::Skipped
            && ["connect", "Dial"].iter().any(|word| everything.contains(word))
            && ["localhost", "127.0.0.1"].iter().any(|word| everything.contains(word));
        if was_refused || has_looked {
            let port = self.port(suspect, &everything)?;
            return Some(
                match ServerKind::ALL.into_iter().find(|kind| kind.usual_port() == port) {
                    Some(kind) => missing_server(kind),
                    None => denied(SandboxDenial::CheckHost(format!("localhost:{port}"))),
                },
            );
        }
        if !NO_ROUTE.iter().any(|sign| suspect.output.contains(sign)) {
            return None;
        }
        let host = NAME
            .captures(&everything)
            .map_or("HOST".to_owned(), |found| found[1].to_owned());
        // These names lead nowhere on any machine.
        if is_among("*.invalid *.example *.test", &host) {
            return None;
        }
        Some(denied(SandboxDenial::CheckHost(host)))
    }

    /// The port of a server on this machine that the suspect may have wanted. `text` is all that is known of it.
    fn port(&self, suspect: &InconclusiveTest, text: &str) -> Option<u16> {
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(127\.0\.0\.1|localhost|::1)\W{1,4}(port.)?\d{4}").expect("the pattern is valid")
        });
        let allowed = self.check_runner.shared_ports();
        let mut ports = hosts::listening_ports();
        ports.retain(|port| *port >= 1024 && !allowed.contains(port) && !self.check_runner.has_a_service_at(*port));
        let named_in = |text: &str| {
            let numbers: BTreeSet<u16> = text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
            ports.iter().copied().find(|port| numbers.contains(port))
        };
        // A test that passes may well have dialled a server of its own, so its port is not guessed.
        if named_in(text).is_some() || suspect.has_passed || ADDRESS.is_match(&suspect.output) {
            return named_in(text);
        }
        // The failure does not say where it went, so the address came from a variable or from the project's settings.
        let mut values = std::env::vars_os().filter(|(name, _)| suspect.mentions(&name.to_string_lossy()));
        let is_in_a_file = |port: &u16| {
            self.check_runner
                .repository
                .mentions(&self.side.revision.tree, &port.to_string())
        };
        values
            .find_map(|(_, value)| named_in(&value.to_string_lossy()))
            .or_else(|| ports.iter().copied().find(is_in_a_file))
    }

    /// A variable that is withheld from checks because it looks like a credential.
    fn variable(&self, suspect: &InconclusiveTest) -> Option<MissingAccess> {
        let name = self.withheld_variables.iter().find(|name| suspect.mentions(name))?;
        let what = format!("the variable {name}, which looks like a credential");
        Some(MissingAccess {
            what,
            flag: CommandLineFlag::with("pass-env", name),
            denial: None,
        })
    }
}

/// A copy is on no branch, and its commit is one of our own.
fn missing_branch(suspect: &InconclusiveTest) -> Option<MissingAccess> {
    let questions = [
        "--abbrev-ref",
        "--show-current",
        "symbolic-ref",
        "git describe",
        "\"describe\"",
        "'describe'",
    ];
    let asks = suspect.source.contains("git") && questions.iter().any(|question| suspect.source.contains(question));
    if !asks || suspect.kind != InconclusiveKind::Failed {
        return None;
    }
    let flag = CommandLineFlag::with("allow-test-change", &suspect.name);
    Some(MissingAccess {
        what: "your own Git branch".to_owned(),
        flag,
        denial: None,
    })
}

fn missing_server(kind: ServerKind) -> MissingAccess {
    let (name, port) = (kind.name(), kind.usual_port());
    let mut what = format!("a {name} server");
    if hosts::listening_ports().contains(&port) {
        what += &format!(" (--allow-check-host localhost:{port} would share this machine's, with its data)");
    }
    MissingAccess {
        what,
        ..denied(SandboxDenial::Service(name.to_owned()))
    }
}

fn denied(denial: SandboxDenial) -> MissingAccess {
    let what = match &denial {
        SandboxDenial::Read(path) => format!("{path}, which the sandbox hides"),
        SandboxDenial::Write(path) => format!("leave to write to {path}"),
        SandboxDenial::Host(host) | SandboxDenial::CheckHost(host) => format!("a connection to {host}"),
        SandboxDenial::Service(name) => format!("a server at {name}"),
    };
    MissingAccess {
        what,
        flag: denial.allowance(),
        denial: Some(denial),
    }
}

/// The path that some strings in a row make below `home`, as in `home / ".cache" / "shop"`. It must be more than one
/// of the home folder's own folders.
fn deepest_below(home: &Path, strings: &[&str]) -> Option<PathBuf> {
    let mut path = home.to_owned();
    for part in strings.iter().map(|part| part.trim_start_matches(['~', '/'])) {
        if part.is_empty() || part.contains("..") || !path.join(part).exists() {
            break;
        }
        path.push(part);
    }
    (path.is_file() || path.strip_prefix(home).ok()?.components().count() > 1).then_some(path)
}
