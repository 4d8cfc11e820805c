//! A sealed place to run the real agent programs: no variables, a fresh home, and no network but the mock model.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// The path of a lab as its programs see it. Codex wants its home outside /tmp, and recorded streams need a fixed path.
pub const INSIDE: &str = "/run/lab";
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
pub const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools");
const AUTOCODE: &str = env!("CARGO_BIN_EXE_autocode");
pub const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/venv/bin/python");

/// Each lab has its own loopback, so the port is always free.
pub const MODEL_URL: &str = "http://127.0.0.1:8321";
pub const KEY: &str = "dummy-key";

/// The host names that the mock's certificate is valid for.
const VENDORS: &str = "*.anthropic.com *.claude.com chatgpt.com *.chatgpt.com *.openai.com *.googleapis.com *.x.ai \
                       *.eu-west-1.amazonaws.com *.corp.ghe.com";

/// PATH holds these and the agents that a test asks for, so an agent installed on the machine is never found.
const SYSTEM_PROGRAMS: &[&str] = &[
    "bash", "bwrap", "cat", "cp", "env", "git", "grep", "ls", "mktemp", "node", "sed", "sh", "tail", "timeout", "true",
];

/// A temporary folder with a home, a project and a PATH of its own, in which agent programs run against the mock model.
pub struct Lab {
    folder: TempDir,
    env: Vec<(&'static str, String)>,
}

impl Lab {
    /// Creates a lab in which the agents are installed and point at the mock, but are not signed in.
    pub fn with(agents: &[&str]) -> Self {
        let mut lab = Self {
            folder: TempDir::new().unwrap(),
            env: Vec::new(),
        };
        for folder in ["bin", "home", "project"] {
            fs::create_dir(lab.path(folder)).unwrap();
        }
        for name in SYSTEM_PROGRAMS {
            let program = which::which(name).unwrap_or_else(|_| panic!("the tests need {name} on PATH"));
            symlink(program, lab.path("bin").join(name)).unwrap();
        }
        for name in agents {
            let program = Path::new(TOOLS).join("node_modules/.bin").join(name);
            assert!(program.exists(), "{name} is missing: run tests/tools/install");
            symlink(program, lab.path("bin").join(name)).unwrap();
        }
        symlink(AUTOCODE, lab.path("bin/autocode")).unwrap();
        lab.set("PATH", &format!("{INSIDE}/bin"));
        lab.set("HOME", &format!("{INSIDE}/home"));
        lab.set("SHELL", "/bin/bash");
        lab.set("ANTHROPIC_BASE_URL", MODEL_URL);
        // With analytics on, Codex spends five seconds on its way out trying to send them.
        let codex = format!("openai_base_url = \"{MODEL_URL}/v1\"\nanalytics.enabled = false\n");
        lab.write("home/.codex/config.toml", &codex);
        lab.set("GOOGLE_GEMINI_BASE_URL", MODEL_URL);
        lab.write(
            "home/.gemini/settings.json",
            r#"{"privacy": {"usageStatisticsEnabled": false}}"#,
        );
        lab.write(
            "home/.gitconfig",
            "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n",
        );
        lab.script(&json!([]));
        lab
    }

    /// Creates a lab in which the agents point at their vendors' own hosts. The mock plays those hosts for any program
    /// that takes it as a proxy.
    pub fn online(agents: &[&str]) -> Self {
        let mut lab = Self::with(agents);
        lab.env.retain(|(name, _)| !name.ends_with("_BASE_URL"));
        // A subscription's requests are compressed, and the mock reads plain ones.
        lab.write(
            "home/.codex/config.toml",
            "analytics.enabled = false\nfeatures.enable_request_compression = false\n",
        );
        symlink(which::which("openssl").unwrap(), lab.path("bin/openssl")).unwrap();
        fs::create_dir(lab.path("tls")).unwrap();
        let names = VENDORS
            .split_whitespace()
            .map(|name| format!("DNS:{name}"))
            .collect::<Vec<_>>()
            .join(",");
        let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        lab.shell(&format!(
            "cd ../tls
             {make} -subj /CN=authority -keyout ca.key -out ca.pem
             {make} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
                 -addext basicConstraints=CA:FALSE -addext 'subjectAltName={names}'"
        ));
        lab
    }

    /// Takes `bwrap` off the PATH, so that the product falls back to Landlock.
    pub fn remove_bubblewrap(&self) {
        fs::remove_file(self.path("bin/bwrap")).unwrap();
    }

    /// Makes the mock the HTTPS proxy, and has the agents trust its certificate.
    pub fn use_the_proxy(&mut self) {
        self.set("HTTPS_PROXY", MODEL_URL);
        for name in ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"] {
            self.set(name, &format!("{INSIDE}/tls/ca.pem"));
        }
    }

    /// Gives each program the key in the way that it expects: in a file, a variable or its configuration.
    pub fn sign_in(&mut self, key: &str) {
        self.write("home/.codex/auth.json", &json!({"OPENAI_API_KEY": key}).to_string());
        self.set("ANTHROPIC_API_KEY", key);
        self.set("GEMINI_API_KEY", key);
        let options = json!({"baseURL": format!("{MODEL_URL}/v1"), "apiKey": key});
        let opencode = json!({
            "model": "openai/gpt-5.6-terra",
            "provider": {"openai": {"options": options}, "anthropic": {"options": options, "models": {"unpriced": {}}}},
        });
        self.write("home/.config/opencode/opencode.json", &opencode.to_string());
    }

    /// Sets an environment variable for every later command.
    pub fn set(&mut self, name: &'static str, value: &str) {
        self.env.push((name, value.to_owned()));
    }

    /// Sets what the mock model answers. `tests/mock_model/script.py` gives the format.
    pub fn script(&self, conversations: &Value) {
        self.write("script.json", &conversations.to_string());
    }

    /// Returns the path of a file of the lab, as the test sees it from outside.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn write(&self, relative: &str, text: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn append(&self, relative: &str, text: &str) {
        self.write(relative, &(fs::read_to_string(self.path(relative)).unwrap() + text));
    }

    /// Returns each HTTP request to the mock whose target contains `part`, with its headers.
    pub fn visits(&self, part: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.path("visits.jsonl")).unwrap();
        let all = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        all.filter(|visit| visit["target"].as_str().unwrap().contains(part))
            .collect()
    }

    /// Returns the mock's log, which has an entry for each request that it read and one for each refusal.
    pub fn requests(&self) -> Vec<Value> {
        let log = fs::read_to_string(self.path("requests.jsonl")).unwrap();
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Makes the smallest project that a run can start in.
    pub fn commit_a_file(&self) {
        self.shell("git init -q && echo Hello > README && git add . && git commit -qm Start");
    }

    /// Runs `autocode`, asserts its exit code, and returns all that it printed.
    #[track_caller]
    pub fn autocode(&self, arguments: &[&str], exit_code: i32) -> String {
        let output = self.command(AUTOCODE).args(arguments).output().unwrap();
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(exit_code), "autocode {arguments:?}:\n{said}");
        said
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.autocode(&["status", "--json"], 0)).unwrap()
    }

    /// Runs a script that must succeed, and returns its standard output.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(
            output.status.success(),
            "{script}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    /// Returns a command that runs in the lab's project, with the mock model serving. Nothing that it starts outlives
    /// it.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(which::which("unshare").unwrap());
        command.env_clear().envs(self.env.iter().cloned()).stdin(Stdio::null());
        // bubblewrap covers parts of a /proc that it mounts, and the kernel then refuses the product one of its own.
        command.args(["--map-current-user", "--pid", "--fork", "--mount-proc", "--kill-child"]);
        command.arg(which::which("bwrap").unwrap()).args([
            "--dev-bind",
            "/",
            "/",
            "--unshare-net",
            "--die-with-parent",
        ]);
        command.args(["--tmpfs", "/tmp", "--tmpfs", "/run"]);
        if self.path("etc").exists() {
            // No name can be added to the machine's own /etc, so the lab's is put together entry by entry.
            command.args(["--tmpfs", "/etc"]);
            let folders = [PathBuf::from("/etc"), self.path("etc")];
            let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
            for entry in entries {
                command
                    .arg("--ro-bind-try")
                    .arg(entry.path())
                    .arg(Path::new("/etc").join(entry.file_name()));
            }
        }
        // Either of these may lie under /tmp.
        for kept in [CHECKOUT, AUTOCODE] {
            command.args(["--ro-bind", kept, kept]);
        }
        command
            .arg("--bind")
            .arg(self.folder.path())
            .args([INSIDE, "--chdir", &format!("{INSIDE}/project")]);
        command.args([PYTHON, "-B", &format!("{CHECKOUT}/tests/mock_model"), "--key", KEY]);
        command.args(["--port", MODEL_URL.rsplit(':').next().unwrap()]);
        command.args([
            "--script",
            &format!("{INSIDE}/script.json"),
            "--log",
            &format!("{INSIDE}/requests.jsonl"),
        ]);
        command.args([
            "--visits",
            &format!("{INSIDE}/visits.jsonl"),
            "--certificates",
            &format!("{INSIDE}/tls"),
        ]);
        command.args(["--", "timeout", "240"]).arg(program);
        command
    }
}
