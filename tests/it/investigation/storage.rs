//! A person's own storage: a folder, and a real S3 server.

use std::process::Stdio;

use super::*;

/// Asserts that the store keeps an artifact, notices a change to it, and deletes a run only after the jobs that depend
/// on it. `corrupt` is given the key of an object, and changes its bytes. `count` gives the number of objects in the
/// store.
fn keeps_verifies_and_protects(world: &World, corrupt: impl Fn(&str), count: impl Fn() -> usize) {
    let job = assert_call_outcomes(world, &[(python("open('note', 'w').write('kept'); result = 0"), "")]);
    let id = text(&job["id"]);
    let run = text(&job["run_id"]);
    world
        .autocode(&["investigate", "artifact", id, "analyses/A1/note"])
        .exits(0)
        .says("kept");
    world
        .autocode(&["investigate", "artifact", id, "../run"])
        .exits(2)
        .says("no such artifact");
    corrupt(&format!(
        "workflows/investigations/local/{id}/{}",
        text(&job["artifacts"]["analyses/A1/note"]["sha256"])
    ));
    world
        .autocode(&["investigate", "artifact", id, "analyses/A1/note"])
        .exits(2)
        .says("has been changed in the storage");
    investigate(world, &["export", "--out", "../report"])
        .exits(2)
        .says("has been changed in the storage");

    let flags = world.stepping(json!([failing("quota")]));
    let started = investigate(world, &[&["start", run], &words(&flags)[..]].concat());
    let paused = assert_job_status(started, "paused");
    investigate(world, &["delete", text(&paused["id"])])
        .exits(2)
        .says("has not ended");
    investigate(world, &["cancel"]).exits(0);
    for job in [id, text(&paused["id"])] {
        investigate(world, &["delete", run])
            .exits(2)
            .says("depends on this run");
        investigate(world, &["delete", job]).exits(0);
    }
    assert!(count() > 0);
    investigate(world, &["delete", run]).exits(0);
    assert_eq!(count(), 0);
}

#[test]
fn a_folder() {
    let world = pendulum();
    world.write(".autocode/investigation.toml", "storage = '../store'");
    let count = || world.sh("grep -rl '' ../store || true").lines().count();
    let corrupt = |key: &str| {
        world.write(&format!("../store/{key}"), "lost");
    };
    keeps_verifies_and_protects(&world, corrupt, count);
}

#[test]
#[ignore = "slow"]
fn a_bucket_of_seaweedfs() {
    in_pid_namespace(|| {
        let mut world = pendulum();
        let credentials = json!([{"accessKey": "ada", "secretKey": "dummy-secret"}]);
        world.write(
            "../s3.json",
            json!({"identities": [{"name": "ada", "credentials": credentials, "actions": ["Admin"]}]}).to_string(),
        );
        let mut server = world.command(format!("{CHECKOUT}/target/tools/seaweedfs/bin/weed"));
        let flags =
            "server -ip=127.0.0.1 -dir=. -s3 -s3.config=s3.json -master.volumeSizeLimitMB=16 -master.telemetry=false";
        let mut server = server
            .current_dir(world.path(""))
            .args(flags.split(' '))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        for (name, value) in [
            ("AWS_ENDPOINT", "http://127.0.0.1:8333"),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", "ada"),
            ("AWS_SECRET_ACCESS_KEY", "dummy-secret"),
        ] {
            world.env.push((name.into(), value.into()));
        }
        // The server's filer interface shows the same files, and its requests need no signature.
        let filer = |method: &str, path: &str, body: &str| {
            let request = format!(
                "r.Request('http://127.0.0.1:8888/buckets/lab/{path}', b'{body}' or None, \
                 {{'accept': 'application/json'}}, method='{method}')"
            );
            world
                .command(PYTHON)
                .args([
                    "-c",
                    &format!("import urllib.request as r; print(r.urlopen({request}).read().decode())"),
                ])
                .output()
                .unwrap()
        };
        wait_until("the server", || {
            filer("PUT", "ready", "yes").status.success() && std::net::TcpStream::connect("127.0.0.1:8333").is_ok()
        });
        world.write(".autocode/investigation.toml", "storage = 's3://lab/team'");
        let mut refused = world.command(AUTOCODE);
        refused
            .args(["investigate", "run", "pendulum", "--engine-command", ":"])
            .env("AWS_SECRET_ACCESS_KEY", "wrong");
        Ran::from(refused.output().unwrap()).exits(2).says("403");

        let names = |path: &str| {
            let listing: Value = serde_json::from_slice(&filer("GET", path, "").stdout).unwrap_or_default();
            listing["Entries"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|entry| text(&entry["FullPath"])["/buckets/lab/".len()..].to_owned() + "/")
                .collect::<Vec<_>>()
        };
        let count = || {
            names("team/workflows/investigations/local/")
                .iter()
                .map(|holder| names(holder).len())
                .sum()
        };
        keeps_verifies_and_protects(
            &world,
            |key| assert!(filer("PUT", &format!("team/{key}"), "lost").status.success()),
            count,
        );
        server.kill().unwrap();
        server.wait().unwrap();
    });
}
