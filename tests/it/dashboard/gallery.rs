//! Every page in every state, in both themes and at both widths.

use std::collections::BTreeMap;

use super::*;

pub const TASK: &str = "Make titleize() and slugify() work on letters outside ASCII";
const SUITE: &str = "python3 -m unittest";

/// Returns the files of one part of `showcase.toml`, by their paths. A part is `base` or the id of a milestone.
fn files(part: &str) -> BTreeMap<String, String> {
    let mut all: BTreeMap<String, _> = toml::from_str(include_str!("../../fixtures/showcase.toml")).unwrap();
    all.remove(part).unwrap()
}

/// Returns a world that holds the showcase project, committed.
pub fn project() -> World {
    let mut world = World::named("textkit");
    world.env.push((
        "PATH".into(),
        format!("{}:{CHECKOUT}/target/tools/venv/bin", world.path("bin").display()),
    ));
    for (path, text) in files("base") {
        world.write(&path, text);
    }
    world.commit();
    world
}

/// Returns a script that builds two milestones at once, and then one that a person reviews. `pace` stretches each
/// attempt, in seconds.
pub fn script(pace: f64) -> Value {
    let step = |length: f64, usd| json!({"sh": format!("sleep {}", length * pace), "events": [usage_event(usd)]});
    let builder = |id, length: f64, thought, summary| {
        let mut edit = format!("sleep {}", length * pace);
        for (path, text) in files(id) {
            edit += &format!("\nprintf %s {} > {path}", shlex::try_quote(&text).unwrap());
        }
        json!([{
            "first": [text_event(thought)],
            "sh": edit,
            "run": [SUITE],
            "events": [usage_event(0.31)],
            "report": {"summary": summary},
        }])
    };
    let part = |id, outcome, criterion, after: &[&str]| {
        let paths = files(id);
        let paths: Vec<_> = paths.keys().map(String::as_str).collect();
        with(
            milestone(id, &[criterion], after, &paths, SUITE),
            json!({"/outcome": outcome}),
        )
    };
    let finding = json!({
        "severity": "low",
        "blocking": false,
        "finding": "No test covers a slug that is cut at its limit.",
        "evidence": "slugs.py:10 is new, and the suite passes without it.",
    });
    json!({
        "contract": {
            "outcome": "Titles and slugs treat accented letters as letters, and the README says so.",
            "constraints": ["No new dependency"],
            "acceptance_criteria": [
                {
                    "id": "C1",
                    "criterion": "titleize(\"élan vital\") gives \"Élan Vital\"",
                    "tests": ["test_capitalizes_accents"],
                    "guards": ["test_ascii"],
                },
                {
                    "id": "C2",
                    "criterion": "slugify(\"Crème brûlée\") gives \"creme-brulee\"",
                    "tests": ["test_keeps_base_letters"],
                },
                {
                    "id": "C3",
                    "criterion": "The README explains both in a sentence",
                    "verification_method": "Reading it",
                    "human_review": true,
                },
            ],
            "milestones": [
                part("M1", "Capitalize any letter", "C1", &[]),
                part("M2", "Fold accents in slugs", "C2", &[]),
                part("M3", "Document both", "C3", &["M1", "M2"]),
            ],
        },
        "planner": [step(2., 0.18)],
        "plan_reviewer": [step(1., 0.07)],
        "builder M1": builder(
            "M1",
            3.,
            "The pattern matches only a to z. I will widen it, and add a test.",
            "The pattern now takes any letter.",
        ),
        "builder M2": builder(
            "M2",
            5.,
            "Accents turn into dashes, so I will decompose them first.",
            "Accents are folded before the slug is made.",
        ),
        "builder M3": builder(
            "M3",
            2.,
            "Adding one sentence with an example of each.",
            "The README has an example of each.",
        ),
        "tester": [with(step(2., 0.12), json!({"/run": [SUITE], "/report": {"findings": [finding]}}))],
        "completion_reviewer": [step(1., 0.06)],
    })
}

#[test]
#[ignore = "slow"]
fn no_page_scrolls_sideways_or_fails_the_accessibility_audit() {
    in_pid_namespace(|| {
        let world = project();
        let dashboard = Dashboard::of(&world);
        dashboard.browse(
            &world,
            "gallery",
            &["empty=/", "error-token=/", "error-missing=/runs/x"],
        );

        let start = |task, script, flags: &[&str]| text(&start_run(&world, task, script, flags)["run_id"]).to_owned();
        let done = start(TASK, script(0.), &["-y"]);
        let review = json!({"action": "review", "token": dashboard.stopped(&done)["needs"]["token"], "accept": ["C3"]});
        dashboard.act(&done, review).is(200);
        let file = format!("file://{}/evidence.html", text(&dashboard.stopped(&done)["run_dir"]));
        let review = start("Keep accents in headings and links", script(1.), &["-y"]);
        let limit = start(
            "Add a command that renames files to their slugs",
            script(0.),
            &["-y", "--max-cost-usd=0.5"],
        );
        let resolver = start(
            "Drop Python 3.8",
            script_that_asks_a_person("The request drops Python 3.8, and tox.ini still names it. Which is right?"),
            &["-y"],
        );
        let plan = start("Let titleize() leave small words alone", script(0.), &[]);
        let question =
            json!({"planner": [question_step("Should a slug be cut at a word, or at exactly 60 characters?")]});
        let question = start("Limit the length of slugs", question, &[]);
        let working = with(
            script(1.),
            json!({"/builder M3/0/run": [], "/builder M3/0/sh": hold("building")}),
        );
        let running = start(TASK, working, &["-y", "--detach", "--max-cost-usd=5"]);
        world.wait_for("building");

        let pages = [
            ("complete", done.clone()),
            ("evidence", format!("{done}/evidence")),
            ("transcript", format!("{done}/attempts/001/builder-M2-01")),
            ("running", running),
            ("waits-for-review", review.clone()),
            ("review", format!("{review}/evidence")),
            ("limit", limit),
            ("resolver", resolver),
            ("plan", plan),
            ("no-evidence", format!("{question}/evidence")),
            ("question", question),
        ];
        let pages = pages.map(|(name, path)| format!("{name}=/runs/{path}"));
        let others = ["list=/".to_owned(), format!("file={file}")];
        dashboard.browse(
            &world,
            "gallery",
            &Vec::from_iter(pages.iter().chain(&others).map(String::as_str)),
        );
    });
}
