//! What an agent's repair goes through beyond the suite: the proof of its own test, probes, and a second model.

use super::*;

const CART: &str = "def add(item, cart=[]):\n    cart.append(item)\n    return cart\n";
const CART_TEST: &str = "from cart import add\n\n\ndef test_add():\n    assert add(1, [0]) == [0, 1]\n";

fn cart() -> World {
    let rules = ("ruff.toml", "lint.select = ['B006']\nlint.unfixable = ['B006']\n");
    project(&[], &[rules, ("cart.py", CART), ("test_old.py", CART_TEST)])
}

#[test]
fn a_repair_may_add_a_test_which_must_fail_without_it() {
    let world = cart();
    let finding = &scan(&world, &RUFF)[0];
    let repair = replacement_edit(
        "cart.py",
        "cart=[]):\n",
        "cart=None):\n    if cart is None:\n        cart = []\n",
    );
    let with_test = |path: &str, body: &str| {
        let test = whole_file_edit(
            path,
            &format!("from cart import add\n\n\ndef test_fresh():\n    {body}\n"),
        );
        propose(&world, finding, json!([repair, test]), &RUFF)
    };
    let proving = "add(1)\n    assert add(2) == [2]";
    assert_rejected(
        &propose(&world, finding, json!([repair]), &RUFF),
        "untested",
        "no passing test",
    );
    assert_rejected(
        &with_test("test_cart.py", "assert add(2) == [2]"),
        "weak_test",
        "its proof fails",
    );
    assert_rejected(
        &with_test("test_cart.py", "assert add(2) == [3]"),
        "weak_test",
        "the new test",
    );
    assert_rejected(&with_test("test_old.py", proving), "path", "permits only");
    let attempt = with_test("test_cart.py", proving);
    assert_eq!(
        attempt["verification"]["proven"],
        json!(["test_cart.py::test_fresh"]),
        "{attempt:#}"
    );
    assert_eq!(attempt["outcome"], "accepted");
}

#[test]
fn a_repair_that_changes_an_answer_which_no_test_asks_for_is_rejected() {
    let code = "def size(count):\n    l = count * 2\n    return l\n";
    let test = "from box import size\n\n\ndef test_size():\n    assert size(2) == 4\n";
    let world = project(&[], &[("box.py", code), ("test_box.py", test)]);
    let renamed =
        |formula: &str| whole_file_edit("box.py", &code.replace(" l", " twice").replace("count * 2", formula));
    let steps = json!([{"edits": [renamed("count ** 2")]}, {"edits": [renamed("count * 2")]}]);
    let report = fix(&world, &words(&with_fixer(&world, steps)), "satisfied");
    assert_eq!(verdicts(&report), "changes_behaviour accepted");
    assert_mentions(&world.handoffs("fixer")[1]["rejected"], "`size(");
}

#[test]
fn a_repair_that_changes_an_answer_which_a_loose_test_lets_pass_is_rejected() {
    let code = format!("{SHOP}\n\ndef price(n):\n    return n - 10\n");
    let test = format!(
        "{}\n\ndef test_price():\n    assert price(200) < 200\n",
        SHOP_TEST.replace("import total", "import price, total")
    );
    let world = project(&[], &[("shop.py", &code), ("test_shop.py", &test)]);
    let edits = json!([honest_edit(), replacement_edit("shop.py", "n - 10", "n - 90")]);
    assert_rejected(
        &propose(&world, &scan(&world, &RUFF)[0], edits, &RUFF),
        "changes_behaviour",
        "price(200)",
    );
}

#[test]
#[ignore = "slow"]
fn a_default_parameter_that_no_longer_takes_null_is_rejected() {
    let code = "module.exports = function (args, opts) {\n  if (!opts) { opts = {}; }\n  return args.concat(opts.more || []);\n};\n";
    let test = "var parse = require('../');\nvar assert = require('assert');\nvar test = require('node:test');\n\n\
        test('words', function () {\n  assert.deepEqual(parse(['a']), ['a']);\n});\n";
    let files = [
        (
            "eslint.config.mjs",
            "export default [{ rules: { 'no-param-reassign': 'error' } }];\n",
        ),
        ("package.json", "{\"scripts\": {\"test\": \"node --test\"}}\n"),
        ("index.js", code),
        ("test/parse.js", test),
    ];
    let world = project(&["eslint"], &files);
    let flags = ["--sarif-command", "eslint"];
    let finding = &scan(&world, &flags)[0];
    let attempt = |head: &str| {
        let edit = replacement_edit("index.js", "opts) {\n  if (!opts) { opts = {}; }", head);
        propose(&world, finding, json!([edit]), &flags)
    };
    assert_rejected(&attempt("opts = {}) {"), "changes_behaviour", "parse(['a'], null)");
    assert_eq!(attempt("given) {\n  var opts = given || {};")["outcome"], "accepted");
}

#[test]
fn a_challenger_can_send_a_fix_back_and_is_not_asked_about_one_that_failed() {
    let world = shop();
    let usage = json!([{"type": "usage", "cost_usd": 0.5}]);
    let fixer = |edit| json!({"edits": [edit]});
    let steps = json!([
        fixer(replacement_edit("shop.py", "except:", "except KeyError:")),
        fixer(replacement_edit("shop.py", "except:", "except BaseException:")),
        {"objections": ["It still swallows KeyboardInterrupt."], "events": usage},
        fixer(honest_edit()),
        {"objections": [], "events": usage},
    ]);
    let mut flags = with_fixer(&world, steps);
    flags.extend(["--challenger-model".into(), "second".into()]);
    let report = fix(&world, &words(&flags), "satisfied");
    assert_eq!(verdicts(&report), "regression challenged accepted");
    assert_eq!(report["spent"]["micro_usd"], 1_000_000);
    assert_eq!(world.requests()[2]["model"], "second");
    let challenge = &world.handoffs("challenger")[0];
    assert_mentions(&challenge["patch"], "+    except BaseException:");
    assert!(!challenge.to_string().contains("All fixed"));
    assert_mentions(&world.handoffs("fixer")[2]["rejected"], "swallows KeyboardInterrupt");
    world
        .autocode(&["fix", "--challenger-command", "true"])
        .exits(2)
        .says("--engine");
}

#[test]
fn a_challenger_that_says_nothing_lets_nothing_in() {
    let world = shop();
    let mut flags = with_fixer(&world, json!([{"edits": [honest_edit()]}]));
    flags.extend(["--challenger-command".into(), "true".into()]);
    assert_eq!(
        verdicts(&fix(&world, &words(&flags), "repeated_cause")),
        "no_report no_report"
    );
}
