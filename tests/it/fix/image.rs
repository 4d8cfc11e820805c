//! `verifier-image`, with an image that each test builds, from a folder and from a real registry.

use std::net::TcpStream;
use std::process::Stdio;

use super::*;

/// A test command that passes only in the image.
const SUITE: &str = r#"test "$(cat /etc/whose)$FROM_IMAGE$WORLD" = "the image'syes" && ! test -e /etc/old -o -e /usr/bin/git \
    && ! (: > /etc/new) && test "$(cat golden; echo .)" = x."#;

/// Builds the image in `../image`, pushes it to `registry` unless that is empty, and returns its digest.
fn build(world: &World, registry: &str) -> String {
    world
        .sh(&format!(
            "python '{CHECKOUT}/tests/fixtures/image.py' ../image {registry}"
        ))
        .trim()
        .to_owned()
}

fn assert_verifies_in(world: &World, image: &str) {
    world.write(".autocode/config.toml", format!("verifier-image = '{image}'\n"));
    let report = fix(world, &["--test-command", SUITE], "no_improvement");
    assert_eq!(verdicts(&report), "regression accepted regression");
    assert_mentions(&report["attempts"][1]["verification"]["toolchain"], image);
}

#[test]
fn the_suite_runs_in_the_image_and_a_tag_or_a_changed_layer_is_refused() {
    let world = project(&[], &[("a", "x"), ("golden", "x")]);
    let image = format!("../image@{}", build(&world, ""));
    for unpinned in ["python:3.13", "python@sha256:abc"] {
        world
            .autocode(&["fix", "--out", "../out", "--verifier-image", unpinned])
            .exits(2)
            .says("is not pinned");
    }
    assert_verifies_in(&world, &image);

    world.sh("rm -r ../out; autocode clean; cd ../image/blobs/sha256; echo >> $(ls -S | head -1)");
    assert_mentions(
        &fix(&world, &["--test-command", SUITE], "unsafe_verifier")["stop_detail"],
        "does not match that digest",
    );
}

#[test]
fn an_image_is_pulled_from_a_registry_once() {
    in_pid_namespace(|| {
        let world = project(&[], &[("a", "x"), ("golden", "x")]);
        let storage = json!({"filesystem": {"rootdirectory": world.path("registry")}});
        world.write(
            "../registry.yml",
            json!({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:5000"}}).to_string(),
        );
        let mut server = world.command(format!("{CHECKOUT}/target/tools/registry/usr/bin/docker-registry"));
        let mut server = server
            .args(["serve", "../registry.yml"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("the registry", || TcpStream::connect("127.0.0.1:5000").is_ok());
        let digest = build(&world, "http://127.0.0.1:5000");
        let absent = ["--verifier-image", &format!("127.0.0.1:5000/other@{digest}")];
        assert_mentions(&fix(&world, &absent, "unsafe_verifier")["stop_detail"], "answered 404");

        let image = format!("127.0.0.1:5000/verifier:v1@{digest}");
        for _ in 0..2 {
            world.sh("rm -r ../out");
            assert_verifies_in(&world, &image);
            server.kill().unwrap();
            server.wait().unwrap();
        }
    });
}
