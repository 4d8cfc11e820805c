//! Checks and agents start from a build of the base, which is never stale for them and which no candidate adds to.

use super::*;

/// Returns the Cargo project with a second crate, `aside`, that no change touches.
fn with_a_second_crate() -> (Project, World) {
    let project = Project::named("cargo");
    let world = project.world();
    world.write(
        "Cargo.toml",
        "workspace = { members = ['core', 'aside'], resolver = '2' }",
    );
    world.write(
        "aside/Cargo.toml",
        "[package]\nname = 'aside'\nversion = '1.0.0'\nedition = '2021'\n",
    );
    world.write("aside/src/lib.rs", "#[test]\nfn aside() {}\n");
    world.commit();
    (project, world)
}

#[test]
fn a_proof_builds_only_what_differs_from_the_base_and_leaves_nothing_for_the_next() {
    let (project, world) = with_a_second_crate();
    world.sh(&project.script("fix; check; echo 'pub static MARK: &str = \"of the candidate\";' >> $lib"));
    let report = verify(&world, &["--no-mutation"]);
    assert_eq!(report["verdict"], "PASS");
    let builds = world.sh(&format!(
        "cd '{}'; grep -l 'Compiling aside' proof/*",
        text(&report["log_dir"])
    ));
    assert_eq!(builds.lines().count(), 1, "{builds}");
    let warm = "$HOME/.local/state/autocode/*/warm";
    world.sh(&format!(
        "ls {warm}/cache/cargo/debug/deps/aside-* && ! grep -rl 'of the candidate' {warm}"
    ));

    // This change is older than the warm build of its base will be, and must be built all the same.
    world.commit();
    world.sh(&project.script("spoil; touch -d 2001-01-01 $lib"));
    assert_eq!(verify(&world, &["--preserve"])["verdict"], "FAIL");
}

#[test]
fn a_runs_agents_and_checks_find_the_base_built_and_no_program_of_it_to_run() {
    let (project, world) = with_a_second_crate();
    let is_warm = "! ls target && cargo test > /tmp/said 2>&1 && ! grep 'Compiling aside' /tmp/said";
    let builder = project.script(&format!("fix; check; {is_warm} || rm $lib"));
    let script = json!({"contract": contract_for(&["."], is_warm), "builder": [{"sh": builder}], "tester": [{"run": [is_warm]}]});
    world
        .script(script)
        .completes(&["--max-iterations", "1", "--no-mutation"]);
}
