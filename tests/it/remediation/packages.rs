//! Published packages, with their real ruff findings and planted faults of our own.

use super::*;

/// `plain` are two of its files, which get the planted faults.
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
    let passing = || {
        let said = world.typed("python -B -m pytest -q -rp -p no:cacheprovider").stdout;
        said.lines()
            .filter(|line| line.starts_with("PASSED"))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let (found, passed) = (scan(&world, &RUFF), passing());

    let report = Ran::from(fix_command(&world, &RUFF).output().unwrap()).exits(1).json();
    let (before, left) = (items(&found).len(), items(&report["unresolved"]));
    println!(
        "{name}: {before} findings, {} left; {} tests; {}; {}",
        left.len(),
        passed.len(),
        report["spent"],
        verdicts(&report)
    );
    assert!(left.len() < before - 2 && passed.len() > 100, "{report:#}");
    for finding in left {
        let reasons = ["was rejected: ", "comes with no fix", "needs --allow-r3", "--authorize"];
        assert!(
            reasons.iter().any(|reason| text(&finding["reason"]).contains(reason)),
            "{finding:#}"
        );
    }
    world.sh(&format!(
        "git apply {} && sh {}",
        report["patch"], report["modes_script"]
    ));
    assert_eq!(passing(), passed);
    let mut now = titles(&scan(&world, &RUFF));
    now.retain(|title| !title.starts_with("ruff/") && plain.iter().any(|path| title.contains(path)));
    assert_eq!((now, items(&scan(&world, &RUFF)).len()), (Vec::new(), left.len()));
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
