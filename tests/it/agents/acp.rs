//! `--acp-command`: real agents that the runner knows nothing of, and a scripted one for what they never do.

use std::fs;

use serde_json::{Value, json};

use super::lab::{CHECKOUT, INSIDE, PYTHON};
use crate::world::{World, assert_mentions, attempts, in_pid_namespace, other_processes, text, wait_until};

/// Returns the command of the scripted agent, which asks for things that the runner does not offer.
fn scripted_agent_command(world: &World) -> String {
    format!(
        "exec '{PYTHON}' -IS '{CHECKOUT}/tests/fixtures/acp_agent.py' '{}'",
        world.path("").display()
    )
}

/// Starts a run whose agent is `command`.
fn run(world: &World, command: &str, flags: &[&str]) -> crate::world::Ran {
    let open = format!("--allow-write={}", world.path("").display());
    world.autocode(&[&["run", "Make add.sh add", "--acp-command", command, &open], flags].concat())
}

/// Returns the messages that the scripted agent has received, in order.
fn messages_to_agent(world: &World) -> Vec<Value> {
    let log = fs::read_to_string(world.path("heard.jsonl")).unwrap_or_default();
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Counts the prompts that the scripted agent has received.
fn prompt_count(world: &World) -> usize {
    messages_to_agent(world)
        .iter()
        .filter(|message| message["method"] == "session/prompt")
        .count()
}

#[test]
fn an_agent_gets_leave_for_once_and_neither_files_nor_a_terminal() {
    let world = World::new();
    run(&world, &scripted_agent_command(&world), &[])
        .exits(2)
        .says("Which?");
    assert_eq!(attempts(&world.is("WAITING_FOR_USER"), "engine"), "acp");

    let [greeting, _, _, file, terminal, permission] = &messages_to_agent(&world)[..] else {
        panic!("{:#?}", messages_to_agent(&world))
    };
    let offered = &greeting["params"]["clientCapabilities"];
    assert!(offered.is_object(), "{offered}");
    assert!(!offered.to_string().contains("true"), "{offered}");
    assert_eq!(file["error"]["code"], -32601);
    assert_eq!(terminal["error"]["code"], -32601);
    assert_eq!(permission["result"]["outcome"]["optionId"], "allow_once");
    let transcript = fs::read_to_string(world.run_file("attempts/001/planner-01/transcript.jsonl")).unwrap();
    assert!(transcript.contains(r#""text":"make""#), "{transcript}");
    assert!(transcript.contains(r#""exit_code":3"#), "{transcript}");
}

#[test]
fn a_choice_that_the_agent_does_not_offer_stops_before_the_prompt_and_can_be_taken_back() {
    let world = World::new();
    run(
        &world,
        &scripted_agent_command(&world),
        &["--model", "big", "--effort", "high"],
    )
    .exits(2)
    .says("no choice of model");
    world
        .autocode(&["resume", "--model", ""])
        .exits(2)
        .says("no choice of effort");
    assert_eq!(prompt_count(&world), 0);
    world.autocode(&["resume", "--effort", ""]).exits(2).says("Which?");
}

#[test]
fn a_program_that_is_no_agent_stops_the_run_with_its_own_words() {
    for (command, phrases) in [
        (
            "echo 'unknown flag --acp' >&2; exit 7",
            ["code 7", "unknown flag --acp"],
        ),
        (
            "echo Hello",
            ["gave no report", "did not finish a turn of the Agent Client Protocol"],
        ),
    ] {
        let world = World::new();
        run(&world, command, &[]).exits(2);
        for phrase in phrases {
            assert_mentions(&world.status()["stop_reason"], phrase);
        }
    }
}

/// The real program would send what it next reads to Google, so only its words are played here.
#[test]
fn geminis_request_for_a_code_from_the_browser_asks_for_a_sign_in_at_once() {
    let world = World::new();
    let asks = r"printf '\033[2JPlease visit the following URL to authorize the application:\n'; cat > /dev/null";
    run(&world, asks, &[]).exits(2);
    world.is("PAUSED_AUTH");
}

#[test]
fn the_command_is_a_setting_that_doctor_checks_and_that_stands_alone() {
    let world = World::new();
    world.write(".autocode/config.toml", "acp-command = 'mine --acp'");
    world
        .autocode(&["doctor"])
        .exits(2)
        .says("mine is not on the PATH")
        .says("Mend acp-command.");
    world.write(".autocode/config.toml", "acp-command = 'mine'\nengine = 'codex'");
    world
        .autocode(&["run", "Add"])
        .exits(2)
        .says("Give acp-command without engine");
    world.write(".autocode/config.toml", "acp-command = ' '");
    world
        .autocode(&["run", "Add"])
        .exits(2)
        .says("The acp-command is empty.");
}

#[test]
#[ignore = "slow"]
fn a_finished_turn_survives_the_runners_death_at_any_commit() {
    in_pid_namespace(|| {
        let mut recovered = 0;
        for point in 1.. {
            let mut world = World::new().with_fault(&format!("commit kill {point} {point}"));
            if run(&world, &scripted_agent_command(&world), &[]).code != -1 {
                break;
            }
            world.env.clear();
            wait_until("the killed run's processes to end", || other_processes().is_empty());
            if prompt_count(&world) == 1 && world.status()["status"] == "INTERRUPTED" {
                world.autocode(&["resume"]).exits(2).says("Which?");
                assert_eq!(prompt_count(&world), 1, "point {point}");
                recovered += 1;
            }
        }
        assert!(recovered > 0);
    });
}

#[test]
#[ignore = "slow"]
fn opencode_fixes_a_real_bug_through_the_protocol_with_a_chosen_model_and_effort() {
    let mut lab = super::ready_to_fix(&["opencode"]);
    // Nothing is known of the program, so it is told here what its own adapter would tell it.
    lab.set(
        "OPENCODE_CONFIG",
        &format!("{INSIDE}/home/.config/opencode/opencode.json"),
    );
    lab.set("OPENCODE_DISABLE_MODELS_FETCH", "1");
    lab.set("npm_config_offline", "true");
    let settings = format!("--allow-read={INSIDE}/home/.config/opencode/opencode.json");
    let flags = [
        "--acp-command",
        "opencode acp",
        "--model=anthropic/claude-opus-4-6",
        "--effort=max",
        &settings,
    ];
    let status = super::fix_and_merge(&lab, &flags);

    let mut requests = lab.requests();
    requests.retain(|request| request["tools"] != json!([]));
    for request in &requests {
        assert_eq!(request["model"], "claude-opus-4-6");
        assert_eq!(request["effort"], "max");
    }
    assert_eq!(text(&status["attempts"][0]["model_used"]), "anthropic/claude-opus-4-6");
    assert_eq!(status["cost"]["unpriced_stages"], 0);
}

#[test]
#[ignore = "slow"]
fn gemini_as_a_command_takes_its_model_through_the_older_method() {
    let lab = super::faults::lab_with_turns("gemini", json!([super::faults::asks()]));
    let settings = format!("--allow-read={INSIDE}/home/.gemini/settings.json");
    lab.autocode(
        &[
            "run",
            "Greet",
            "--acp-command",
            "gemini --acp",
            "--model",
            "gemini-2.5-pro",
            &settings,
        ],
        2,
    );
    let status = lab.status();
    assert_eq!(status["needs"]["kind"], "answer");
    assert_eq!(status["attempts"][0]["model_used"], "gemini-2.5-pro");
    let requests = lab.requests();
    assert_eq!(requests.len(), 1);
    assert_eq!(requests[0]["model"], "gemini-2.5-pro");
    assert_eq!(status["cost"]["output_tokens"], 50);
}
