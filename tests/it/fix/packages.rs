//! Published packages, with their real ruff findings and planted faults of our own.

use super::*;

/// Runs pytest, and returns its line for each test that passed.
fn passing_tests(world: &World) -> Vec<String> {
    let said = world.typed("python -B -m pytest -q -rp -p no:cacheprovider").stdout;
    said.lines()
        .filter(|line| line.starts_with("PASSED"))
        .map(str::to_owned)
        .collect()
}

/// Fixes a published package, and asserts that the same tests pass afterwards. `plain` names two of its files: the
/// first loses its final newline, and the second becomes writable by everyone.
fn fix_package(name: &str, plain: [&str; 2]) {
    let world = project(&["tar", "gzip"], &[]);
    world.sh(&format!(
        "tar -xf '{CHECKOUT}'/target/tools/scanned/{name}-* --strip-components 1 --no-same-owner && chmod -R go-w ."
    ));
    world.write(
        "ruff.toml",
        "lint.select = ['E4', 'E7', 'W', 'F', 'B', 'C4', 'SIM', 'UP', 'RET', 'PIE']\n",
    );
    world
        .write("pytest.ini", "[pytest]\npythonpath = . src\n")
        .write(plain[0], world.read(plain[0]).trim_end())
        .commit();
    world.sh(&format!("chmod 666 {}", plain[1]));
    let found = scan(&world, &RUFF);
    let passed = passing_tests(&world);

    let report = Ran::from(fix_command(&world, &RUFF).output().unwrap()).exits(1).json();
    let before = items(&found).len();
    let left = items(&report["unresolved"]);
    println!(
        "{name}: {before} findings, {} left; {} tests; {}; {}",
        left.len(),
        passed.len(),
        report["spent"],
        verdicts(&report)
    );
    assert!(left.len() < before - 2, "{report:#}");
    assert!(passed.len() > 100, "{report:#}");
    for finding in left {
        let reasons = [
            "was rejected: ",
            "only suggested: ",
            "comes with no fix",
            "needs --allow-r3",
            "--authorize",
        ];
        assert!(
            reasons.iter().any(|reason| text(&finding["reason"]).contains(reason)),
            "{finding:#}"
        );
    }
    world.sh(&format!(
        "git apply {} && sh {}",
        report["patch"], report["modes_script"]
    ));
    assert_eq!(passing_tests(&world), passed);
    let mut now = titles(&scan(&world, &RUFF));
    now.retain(|title| !title.starts_with("ruff/") && plain.iter().any(|path| title.contains(path)));
    assert!(now.is_empty(), "{now:?}");
    assert_eq!(items(&scan(&world, &RUFF)).len(), left.len());
}

#[test]
#[ignore = "slow"]
fn cachetools() {
    fix_package("cachetools", ["src/cachetools/keys.py", "README.rst"]);
}

#[test]
#[ignore = "slow"]
fn toolz() {
    fix_package("toolz", ["toolz/utils.py", "README.rst"]);
}

#[test]
#[ignore = "slow"]
fn six() {
    fix_package("six", ["README.rst", "six.py"]);
}
