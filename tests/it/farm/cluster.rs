//! A real NATS server, and workers that each have a network namespace of their own and cannot see the project.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use nix::sys::signal::Signal;

use super::*;

pub const URL: &str = "nats://127.0.0.1:4222";

/// A NATS server and its workers. It must be made in a test's own namespaces, whose end also ends its processes.
pub struct Cluster<'a> {
    world: &'a World,
    server: Option<Child>,
    pub server_flags: Vec<String>,
    /// The start of a worker's URL.
    pub scheme: String,
    pub workers: Vec<Child>,
}

fn shell(script: &str) {
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    let output = Command::new("sh")
        .args(["-ec", script])
        .env("PATH", path)
        .output()
        .unwrap();
    Ran::from(output).exits(0);
}

impl<'a> Cluster<'a> {
    /// Returns a cluster in which nothing is started yet.
    pub fn planned(world: &'a World) -> Self {
        assert!(std::env::var_os("IN_PID_NAMESPACE").is_some());
        shell("mount -t tmpfs none /run");
        Cluster {
            world,
            server: None,
            server_flags: vec!["-js".into()],
            scheme: "nats://".into(),
            workers: Vec::new(),
        }
    }

    /// Starts a server and this many workers.
    pub fn of(world: &'a World, workers: usize) -> Self {
        let mut cluster = Cluster::planned(world);
        cluster.start_server();
        for _ in 0..workers {
            cluster.add_worker();
        }
        cluster
    }

    pub fn start_server(&mut self) {
        let program = which::which("nats-server").unwrap_or("/usr/sbin/nats-server".into());
        let mut server = self.world.command(program);
        server
            .arg("-sd")
            .arg(self.world.path("jetstream"))
            .args(&self.server_flags)
            .stderr(Stdio::null());
        self.server = Some(server.spawn().unwrap());
        wait_until("the server", || TcpStream::connect("127.0.0.1:4222").is_ok());
    }

    pub fn kill_server(&mut self) {
        if let Some(server) = self.server.take() {
            kill(server);
        }
    }

    /// Starts one more worker, in a new network namespace that is linked to the server's.
    pub fn add_worker(&mut self) {
        let n = self.workers.len();
        shell(&format!(
            "ip netns add w{n}; ip link add to{n} type veth peer name out netns w{n}
            ip address add 10.9.{n}.1/24 dev to{n}; ip link set to{n} up
            nsenter --net=/run/netns/w{n} sh -c 'ip address add 10.9.{n}.2/24 dev out; ip link set out up'"
        ));
        self.workers.push(self.start_worker(n));
    }

    fn start_worker(&self, n: usize) -> Child {
        let world = self.world;
        let nsenter = which::which("nsenter").unwrap();
        let unshare = which::which("unshare").unwrap();
        let mount = which::which("mount").unwrap();
        let home = world.path(&format!("w{n}"));
        let log = world.path(&format!("w{n}.log"));
        fs::create_dir_all(&home).unwrap();
        let mut worker = world.command(nsenter);
        worker
            .arg(format!("--net=/run/netns/w{n}"))
            .arg(unshare)
            .args(["--mount", "sh", "-ec"]);
        worker
            .arg(r#"for own in project home; do "$0" -t tmpfs none "$WORLD/$own"; done; exec "$@""#)
            .arg(mount);
        worker.args([
            AUTOCODE,
            "farm",
            "worker",
            "--jobs",
            "2",
            "--deadline-seconds",
            "2",
            "--name",
            &format!("w{n}"),
        ]);
        worker
            .args(["--farm", &format!("{}10.9.{n}.1:4222", self.scheme)])
            .args(&world.allowances);
        worker
            .env("HOME", &home)
            .env("WORKER", n.to_string())
            .current_dir(home)
            .stderr(File::create(&log).unwrap());
        let worker = worker.spawn().unwrap();
        wait_until("a worker's first line", || {
            fs::read_to_string(&log).unwrap().contains('\n')
        });
        assert_mentions(&json!(fs::read_to_string(&log).unwrap()), "takes 2 job(s) at once");
        worker
    }

    pub fn kill_worker(&mut self, n: usize) {
        signal(&self.workers[n], Signal::SIGKILL);
        self.workers[n].wait().unwrap();
    }

    pub fn restart_worker(&mut self, n: usize) {
        self.kill_worker(n);
        self.workers[n] = self.start_worker(n);
    }

    /// Sets the network link to worker `n` to `up` or `down`.
    pub fn set_link(&self, n: usize, state: &str) {
        shell(&format!("ip link set to{n} {state}"));
    }

    pub fn status(&self) -> Value {
        self.world
            .autocode(&["farm", "status", "--farm", URL, "--json"])
            .exits(0)
            .json()
    }

    /// Asks the server itself for the state and the configuration of a stream.
    pub fn stream(&self, name: &str) -> Value {
        let mut server = TcpStream::connect("127.0.0.1:4222").unwrap();
        write!(
            server,
            "CONNECT {{\"verbose\":false}}\r\nSUB me 1\r\nPUB $JS.API.STREAM.INFO.{name} me 0\r\n\r\n"
        )
        .unwrap();
        BufReader::new(server)
            .lines()
            .find_map(|line| serde_json::from_str(&line.unwrap()).ok())
            .unwrap()
    }
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        for child in self.workers.drain(..).chain(self.server.take()) {
            kill(child);
        }
    }
}
