//! A whole night of fifty tasks, with everything that can go wrong in one and nobody there.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::*;

const CAP_USD: f64 = 75.;
/// The queue is killed when the engine has had so many calls. The first 100 are those of the planning.
const KILLS: [usize; 5] = [108, 141, 177, 206, 238];

/// Chains, forks and joins of modules, and two tasks for each kind of conflict.
fn fill_with_fifty(world: &World) -> Vec<String> {
    let mut tasks = Vec::new();
    for number in 1..=46_usize {
        let parents = match number % 5 {
            2 | 3 => vec![number - 1],
            0 => vec![number - 2, number - 1],
            _ => Vec::new(),
        };
        let name = format!("part{number}");
        let names: Vec<_> = parents.iter().map(|parent| format!("part{parent}")).collect();
        let script = module(&name, &words(&names));
        let script = match number {
            9 => beginning_with(script, "builder", &[limited("quota", 5. * 3600.)]),
            24 => beginning_with(script, "builder", &vec![failing("capacity"); 6]),
            // The Tester has run a command by then, and has given no usage.
            36 => beginning_with(script, "tester", &[limited("rate_limit", 2. * 3600.)]),
            _ => script,
        };
        let after: Vec<_> = parents.iter().map(|parent| format!("T{parent}")).collect();
        tasks.push((name, after, script));
    }
    // A task that begins after its rival has landed would have nothing to conflict with, so each waits for the other.
    for (name, rival, script) in [
        ("ann", "bob", appended("ann")),
        ("bob", "ann", appended("bob")),
        ("rate", "price", tasks::rate()),
        ("price", "rate", tasks::price()),
    ] {
        let meets = format!("touch $WORLD/stage/{name}; until [ -e $WORLD/stage/{rival} ]; do sleep 0.05; done");
        tasks.push((
            name.to_owned(),
            Vec::new(),
            with(script, json!({"/tester/0/sh": meets})),
        ));
    }
    let parents: Vec<_> = tasks.iter().map(|(_, after, _)| words(after)).collect();
    let rows = tasks
        .iter()
        .zip(&parents)
        .map(|((name, _, script), after)| (&**name, &**after, script.clone()));
    fill(world, &rows.collect::<Vec<_>>());
    tasks.iter().map(|(name, ..)| name.clone()).collect()
}

#[test]
#[ignore = "slow"]
fn fifty_tasks_land_through_two_limits_an_outage_conflicts_and_five_kills() {
    in_pid_namespace(|| {
        let world = tasks::project().with_a_clock();
        let start = world.sh("git rev-parse HEAD");
        let names = fill_with_fifty(&world);
        run_queue(&world, &["--jobs=3", &format!("--max-cost-usd={CAP_USD}")]).exits(2);
        approve_all(&world);

        // From here on, the command is only started again, as a service manager would.
        let begin = || {
            let mut command = world.command(AUTOCODE);
            command
                .args(["queue", "run", "--merge"])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        };
        let mut queue = begin();
        let mut kills = KILLS.to_vec();
        let mut seconds_ahead = 0;
        let deadline = Instant::now() + Duration::from_mins(30);
        while queue.try_wait().unwrap().is_none() {
            let seen = overview(&world);
            assert!(Instant::now() < deadline, "{seen:#}");
            assert!(seen["cost"]["usd"].as_f64().unwrap() <= CAP_USD);
            let ends = items(&seen["tasks"])
                .iter()
                .filter_map(|task| task["waits_until"].as_str());
            if let Some(end) = ends.map(|end| end.parse::<Timestamp>().unwrap()).min() {
                seconds_ahead = seconds_ahead.max(end.duration_since(Timestamp::now()).as_secs() + 1);
                world.set_clock(seconds_ahead.unsigned_abs());
            }
            if kills.first().is_some_and(|calls| world.requests().len() >= *calls) {
                kills.remove(0);
                signal(&queue, Signal::SIGKILL);
                queue.wait().unwrap();
                queue = begin();
            }
            std::thread::sleep(Duration::from_millis(500));
        }

        let morning = overview(&world);
        assert_eq!(queue.wait().unwrap().code(), Some(0), "{morning:#}");
        assert!(
            kills.is_empty() && seconds_ahead > 7 * 3600 - 60,
            "{kills:?} {seconds_ahead}"
        );
        assert!(morning["cost"]["usd"].as_f64().unwrap() <= CAP_USD);
        assert_eq!(assert_green_since(&world, &start), 50);
        assert_eq!(world.sh("ls tests | grep -c ^test_"), "51\n");

        // A kill can come between an answer and the note of it, so a role may be missing. None may be there twice.
        let mut mended = Vec::new();
        for name in &names {
            let roles = answered(&world, name);
            let is_within = |whole: &str| {
                let mut allowed = whole.split(' ');
                roles.split(' ').all(|role| allowed.any(|next| next == role))
            };
            if !is_within(EACH_ROLE_ONCE) {
                assert!(
                    is_within(&format!("{EACH_ROLE_ONCE} builder tester completion_reviewer")),
                    "{name}: {roles}"
                );
                mended.push(name.as_str());
            }
        }
        assert!(matches!(mended[..], ["ann" | "bob", "rate" | "price"]), "{mended:?}");
        wait_until("every process to end", || other_processes().is_empty());
    });
}
