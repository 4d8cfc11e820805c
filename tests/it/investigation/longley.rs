//! NIST's Longley data, whose coefficients are certified.

use super::*;

/// The coefficients that NIST's Statistical Reference Datasets certify.
const CERTIFIED: [f64; 7] = [
    -3482258.63459582,
    15.0618722713733,
    -0.035819179292591,
    -2.02022980381683,
    -1.03322686717359,
    -0.0511041056535807,
    1829.15146461355,
];
const FIT: &str = "import numpy as np, pandas as pd, scipy.linalg
table = pd.read_csv(INPUTS / 'workflow/longley.csv')
x, y = table.iloc[:, 2:].to_numpy(float), table['TOTEMP'].to_numpy(float)
slopes = scipy.linalg.lstsq((x - x.mean(0)) / x.std(0), y - y.mean())[0] / x.std(0)
result = {'coefficients': np.r_[y.mean() - x.mean(0) @ slopes, slopes]}";

/// Returns a shell command that makes the workflow.
pub fn check_out() -> String {
    format!(
        "cp -r '{CHECKOUT}/tests/fixtures/longley' . && cp '{CHECKOUT}/target/tools/longley.csv' longley \
         && mkdir -p .autocode && echo \"python = '{SCIENCE}'\" > .autocode/investigation.toml"
    )
}

/// Returns the calls of the engine's two turns. The first turn analyses the data, and the second challenges the run.
pub fn turns() -> [Vec<Value>; 2] {
    let said = json!({"source": "outputs/report.json", "quote": "to full precision"});
    let evidence = json!([
        said,
        analysis_evidence("A1", "/coefficients/0"),
        analysis_evidence("A2", "/report/intercept")
    ]);
    [
        vec![
            call(
                "investigate_plan",
                json!({"steps": ["Fit it stably", "Run the solver exactly"]}),
            ),
            call("science_python", json!({"name": "Centred least squares", "code": FIT})),
            call(
                "science_child_run",
                json!({"name": "Exact arithmetic", "parameters": {"exact": true}}),
            ),
            call(
                "science_plot",
                json!({"path": "workflow/longley.csv", "x": "YEAR", "y": ["TOTEMP"], "lines": true}),
            ),
            call("science_export", json!({"analysis": "A1", "pointer": ""})),
        ],
        vec![
            assess(
                "challenges",
                "Its intercept is not right {{1}}. A stable fit gives {{2}}, and the exact solver {{3}}.",
                evidence,
            ),
            call(
                "investigate_finish",
                json!({"summary": "The intercept is {{C1.2}}, and the run lost it to rounding."}),
            ),
        ],
    ]
}

/// Asserts that a job which took `turns` has found the certified coefficients, and has challenged the run.
pub fn assert_certified(job: &Value) {
    assert_eq!(job["status"], "complete");
    assert_eq!(job["errors"], json!([]));
    let agrees = |found: &Value, certified: f64| (found.as_f64().unwrap() / certified - 1.).abs() < 1e-9;
    let found = items(&job["analyses"][0]["result"]["coefficients"]);
    assert_eq!(found.len(), 7, "{found:?}");
    for (coefficient, certified) in found.iter().zip(CERTIFIED) {
        assert!(agrees(coefficient, certified), "{found:?}");
    }
    let child = &job["analyses"][1];
    assert!(agrees(&child["result"]["report"]["intercept"], CERTIFIED[0]));
    assert_eq!(child["parent"], job["run_id"]);
    assert_eq!(job["claims"][0]["verdict"], "challenges");
    assert_eq!(job["claims"][0]["labels"], json!(["model_judgement"]));
    assert_mentions(&job["presentation"], "-3482258.6345");
}

#[test]
fn generated_code_reproduces_nine_digits_and_the_report_challenges_the_run() {
    let world = with_tools(&[]);
    world.sh(&check_out());
    permit_everything(&world, "longley");
    let turns = turns().map(|calls| turn(&calls));
    let output = run_command(&world, "longley", turns.into()).output().unwrap();
    let job = assert_job_status(output.into(), "complete");
    assert_certified(&job);
    let artifact = |path| {
        world
            .autocode(&["investigate", "artifact", text(&job["id"]), path])
            .exits(0)
    };
    let reported_intercept = artifact("outputs/report.json").json()["intercept"].as_f64().unwrap();
    assert!((reported_intercept / CERTIFIED[0] - 1.).abs() > 0.01);
    artifact("exports/A1-5.csv").says("\"coefficients\" -3482258.6345");

    let out = std::env::var("KEEP_REPORT").unwrap_or("../report".into());
    let exported = investigate(&world, &["export", "--out", &out]).exits(0).json();
    for name in ["report.html", "report.md", "report.json"] {
        assert!(world.read(&format!("{out}/{name}")).contains("-3482258.6345"), "{name}");
    }
    assert!(world.read(&format!("{out}/report.html")).contains("base64,iVBOR"));
    let verify = |archive| investigate(&world, &["export", "--verify", archive]);
    assert_eq!(
        verify(text(&exported["archive"])).exits(0).json()["manifest_sha256"],
        exported["manifest_sha256"]
    );
    world.sh(&format!(
        "sed s/challenges/challenged/ {out}/archive.tar > ../edited.tar; head -c 9000 {out}/archive.tar > ../cut.tar"
    ));
    verify("../edited.tar").exits(2);
    verify("../cut.tar").exits(2);
    world.sh(&format!("sed s/TOTEMP/TOTEMQ/ {out}/archive.tar > ../edited.tar"));
    verify("../edited.tar").exits(2).says("has been changed");
}
