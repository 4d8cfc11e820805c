//! The sandbox around a workflow, a generated script or a parser: the files that it is given, and nothing else of the project.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tempfile::TempDir;

use crate::git::repository::state_folder;
use crate::host::fs::files::{self, TailBuffer};
use crate::host::fs::lock::FileLock;
use crate::host::process::cancel::CancelToken;
use crate::host::process::{LaunchEnv, OutputReaderDecision, ProcessLaunch};
use crate::host::sandbox::bubblewrap;
use crate::host::sandbox::machine::HostSandboxPolicy;
use crate::host::sandbox::policy::{NetworkAccess, SandboxPathRule, SandboxPolicy};
use crate::host::secrets::environment::ProcessEnvironment;
use crate::host::ticker;
use crate::model::ids::digest;

const PACKAGES: &str = include_str!("../../../../config/science.txt");
const MAX_DISK_MIB: u64 = 256;
const MAX_MEMORY_KIB: u64 = 2 << 20;
const MAX_PROCESSES: usize = 64;
const MAX_OUTPUT: usize = 16 << 20;
const MAX_FILES: usize = 200;
/// How often a sandbox's folder is measured, since no event tells of a folder that grows.
const DISK_CHECK_PERIOD: Duration = Duration::from_millis(100);

/// What every script sandbox of one job or run shares.
pub struct ScriptSandboxFactory {
    scratch: PathBuf,
    machine: SandboxPolicy,
    /// A Python that has the packages, if a person has named one.
    python: Option<PathBuf>,
}

/// The sandbox of one script. The script sees `/cell/in`, which is read-only, and works in `/cell/own/out`.
pub struct ScriptSandbox {
    folder: TempDir,
    policy: SandboxPolicy,
    pub env: ProcessEnvironment,
    /// Further `ulimit` commands.
    limits: String,
}

impl ScriptSandboxFactory {
    /// `hidden` are the folders that hold a holdout or a record.
    pub fn new(scratch: PathBuf, hidden: &[PathBuf], python: Option<PathBuf>) -> Result<ScriptSandboxFactory> {
        bubblewrap().map_err(|why| anyhow!("An investigation needs bubblewrap, so nothing was run: {why}"))?;
        files::remove(&scratch)?;
        files::make_folder(&scratch)?;
        let mut machine = HostSandboxPolicy::detect(&scratch)?.policy;
        if let Some(python) = &python {
            machine.show_program(python);
        }
        for folder in hidden {
            machine.set(folder, SandboxPathRule::Concealed);
        }
        Ok(ScriptSandboxFactory {
            scratch,
            machine,
            python,
        })
    }

    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// A sandbox for a person's own command, which has their variables less any credentials.
    pub fn for_a_workflow(&self) -> Result<ScriptSandbox> {
        let folder = tempfile::tempdir_in(&self.scratch)?;
        for name in ["in", "own/out", "own/tmp"] {
            files::make_folder(&folder.path().join(name))?;
        }
        let mut policy = self.machine.clone();
        policy.set("/cell/in", SandboxPathRule::Read(folder.path().join("in")));
        policy.set("/cell/own", SandboxPathRule::Write(folder.path().join("own")));
        Ok(ScriptSandbox {
            folder,
            policy,
            limits: String::new(),
            env: ProcessEnvironment::inherited().without_credentials(&[""; 0]),
        })
    }

    /// A sandbox for code or a document that nobody vouches for. All that it can write to counts against its disk.
    pub fn for_untrusted_code(&self) -> Result<ScriptSandbox> {
        let mut sandbox = self.for_a_workflow()?;
        // Shared mappings count only against the address space.
        sandbox.limits = format!("ulimit -v {}; ulimit -n 128;", MAX_MEMORY_KIB * 2);
        for (path, rule) in self.machine.effective() {
            if rule == SandboxPathRule::Empty {
                sandbox.policy.set(path, SandboxPathRule::Concealed);
            }
        }
        sandbox.policy.set(
            "/dev/shm",
            SandboxPathRule::Write(sandbox.folder.path().join("own/tmp")),
        );
        let fixed = "HOME=/cell/own/tmp TMPDIR=/cell/own/tmp LANG=C.UTF-8 PYTHONHASHSEED=0 SOURCE_DATE_EPOCH=0 MPLBACKEND=agg \
                     OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1";
        let search = std::env::join_paths(sandbox.env.search_path())?;
        sandbox.env = fixed
            .split_whitespace()
            .filter_map(|pair| pair.split_once('='))
            .collect();
        sandbox.env.set("PATH", search);
        if let Some(root) = std::env::var_os("PYENV_ROOT") {
            sandbox.env.set("PYENV_ROOT", root);
        }
        Ok(sandbox)
    }

    /// Another sandbox for untrusted code, which sees the inputs of `first`.
    pub fn with_inputs_of(&self, first: &ScriptSandbox) -> Result<ScriptSandbox> {
        let mut sandbox = self.for_untrusted_code()?;
        sandbox
            .policy
            .set("/cell/in", SandboxPathRule::Read(first.folder.path().join("in")));
        Ok(sandbox)
    }

    /// The Python for the sandbox. The one with the packages is set up on its first use, and then shared by every project.
    pub fn python(
        &self,
        sandbox: &mut ScriptSandbox,
        needs_packages: bool,
        cancel_token: &CancelToken,
    ) -> Result<String> {
        let python = match &self.python {
            Some(named) => named.clone(),
            None if !needs_packages => return Ok("python3".to_owned()),
            None => self
                .install(cancel_token)
                .context("cannot set up NumPy, SciPy, pandas, Matplotlib and PDFium")?,
        };
        sandbox.policy.show_program(&python);
        Ok(shlex::try_quote(&python.to_string_lossy())?.into_owned())
    }

    fn install(&self, cancel_token: &CancelToken) -> Result<PathBuf> {
        let place = state_folder()?.join("science").join(digest(&PACKAGES, 12));
        files::make_folder(&place)?;
        let lock_file = place.with_extension("lock");
        let place = place.canonicalize()?;
        let _lock = FileLock::wait(&lock_file)?;
        if !place.join("ready").exists() {
            let mut sandbox = self.for_a_workflow()?;
            sandbox.policy.set(&place, SandboxPathRule::Write(place.clone()));
            sandbox.policy.network = NetworkAccess::Open;
            sandbox.env.set("VENV", place.join("venv"));
            sandbox.add_input("science.txt", PACKAGES.as_bytes())?;
            let script = r#"python3 -m venv --clear "$VENV" && "$VENV/bin/pip" install -q --only-binary :all: -r /cell/in/science.txt"#;
            sandbox.run(script, Duration::from_secs(900), cancel_token)?;
            files::replace(&place.join("ready"), "")?;
        }
        Ok(place.join("venv/bin/python"))
    }
}

impl ScriptSandbox {
    /// Adds a file that the script can only read.
    pub fn add_input(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.write("in", path, bytes)
    }

    /// Adds a file to the working folder, as a copy that the script may change.
    pub fn add_working_file(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.write("own/out", path, bytes)
    }

    fn write(&self, below: &str, path: &str, bytes: &[u8]) -> Result<()> {
        ensure!(files::stays_below(path.as_ref()), "{path:?} climbs out");
        let file = self.folder.path().join(below).join(path);
        files::make_folder_for(&file)?;
        fs::write(&file, bytes)?;
        // No mode is kept with an artifact, and a solver may be a program.
        fs::set_permissions(file, fs::Permissions::from_mode(0o755))?;
        Ok(())
    }

    /// Runs a shell script. The error says how it failed, and holds the end of its output.
    pub fn run(&self, script: &str, limit: Duration, cancel_token: &CancelToken) -> Result<()> {
        let launch_env = LaunchEnv {
            dir: "/cell/own/out".into(),
            sandbox: Some(self.policy.clone()),
            ..LaunchEnv::uncontained(PathBuf::new())
        };
        let script = format!(
            "ulimit -d {MAX_MEMORY_KIB}; ulimit -f {}; {} {script}",
            MAX_DISK_MIB << 11,
            self.limits
        );
        let own = self.folder.path().join("own");
        let cancel_token = &cancel_token.child();
        let mut output = TailBuffer::new(16 << 10);
        let mut output_size = 0;
        let launch = ProcessLaunch {
            limit: Some(limit),
            max_processes: Some(MAX_PROCESSES),
            ..ProcessLaunch::of(["/bin/sh", "-c", &script], &launch_env, self.env.clone(), cancel_token)
        };
        let fits = || files::fits(&own, MAX_DISK_MIB << 20);
        let check_disk = || {
            if !fits() {
                cancel_token.cancel();
            }
        };
        let exit = ticker::every(DISK_CHECK_PERIOD, check_disk, || {
            launch.run(|_, chunk| {
                output.push(chunk);
                output_size += chunk.len();
                Ok(if output_size > MAX_OUTPUT {
                    OutputReaderDecision::EndWithin(Duration::ZERO)
                } else {
                    OutputReaderDecision::Continue
                })
            })
        })?;
        let how = match exit.code {
            _ if !fits() => format!("it wrote more than {MAX_DISK_MIB} MiB"),
            Some(0) => return Ok(()),
            Some(code) => format!("it failed (exit {code})"),
            None if exit.timed_out => format!("it took more than {} s", limit.as_secs()),
            None => exit
                .excess
                .map_or("it was stopped".to_owned(), |excess| excess.to_string()),
        };
        bail!(
            "{}",
            format!("{how}:\n{}", output.excerpt()).trim_end_matches([':', '\n'])
        )
    }

    /// Reads a regular file below `/cell/own`, which no link may lead to.
    pub fn read_output(&self, path: &str) -> Result<Vec<u8>> {
        let file = self.folder.path().canonicalize()?.join("own").join(path);
        ensure!(
            file.canonicalize().is_ok_and(|real| real == file) && file.is_file(),
            "it left no regular file {}",
            path.trim_start_matches("out/")
        );
        Ok(fs::read(file)?)
    }

    /// The regular files in its working folder.
    pub fn output_files(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        let out = self.folder.path().join("own/out");
        ensure!(!out.is_symlink(), "it replaced its folder with a link");
        let mut found = BTreeMap::new();
        for entry in files::walk(&out, |entry| entry.file_type().is_dir() || entry.file_type().is_file()) {
            let (path, entry) = entry?;
            found.insert(
                path.to_str().context("a file's name is not UTF-8")?.to_owned(),
                fs::read(entry.path())?,
            );
            ensure!(found.len() <= MAX_FILES, "it wrote more than {MAX_FILES} files");
        }
        Ok(found)
    }
}

impl Drop for ScriptSandboxFactory {
    fn drop(&mut self) {
        files::remove(&self.scratch).ok();
    }
}
