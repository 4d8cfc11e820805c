//! The formatter's turn at the lines that a fix has written.

use super::*;

const RULES: &str =
    "line-length = 46\nlint.select = ['E501', 'E711', 'E722', 'F']\nlint.extend-safe-fixes = ['E711']\n";
/// Its first statement is not as a formatter would have it, and no fix is about that.
const CODE: &str = "A = { 'a':1 }\nB = f'b'\n\n\ndef f(first):\n    return max(first, 'second', first != None)\n";
const WRAPPED: &str = "max(\n        first, 'second', first is not None\n    )";

fn fixed_under(rules: &str, flags: &[&str], reason: &str) -> String {
    let world = plain_project(&[], &[("ruff.toml", rules), ("a.py", CODE)]);
    read_fixed_file(&fix(&world, flags, reason), "a.py")
}

#[test]
fn the_projects_formatter_lays_out_what_a_fix_wrote_and_nothing_else() {
    let rules = format!("{RULES}[format]\nquote-style = 'double'\n");
    let expected = CODE
        .replace("f'b'", "\"b\"")
        .replace("max(first, 'second', first != None)", &WRAPPED.replace('\'', "\""));
    assert_eq!(fixed_under(&rules, &[], "satisfied"), expected);
}

#[test]
fn with_no_formatter_only_a_line_that_a_fix_made_too_long_is_laid_out() {
    let short = CODE.replace("f'b'", "'b'");
    let wrapped = short.replace("max(first, 'second', first != None)", WRAPPED);
    assert_eq!(fixed_under(RULES, &[], "satisfied"), wrapped);
    assert_eq!(fixed_under(RULES, &["--format-command", ""], "no_improvement"), short);
}

#[test]
fn a_formatter_that_fails_or_changes_the_meaning_is_not_followed() {
    for command in ["false", "sed -i s/second/2/", "sed -i d"] {
        let fixed = fixed_under(RULES, &["--format-command", command], "no_improvement");
        assert_eq!(fixed, CODE.replace("f'b'", "'b'"), "{command}");
    }
}

#[test]
fn an_agents_fix_is_laid_out_too() {
    let rules = format!("{RULES}[format]\n");
    let world = project(
        &[],
        &[("ruff.toml", &rules), ("shop.py", SHOP), ("test_shop.py", SHOP_TEST)],
    );
    let edit = replacement_edit("shop.py", "except:", "except  TypeError :");
    let report = fix(
        &world,
        &words(&with_fixer(&world, json!([{"edits": [edit]}]))),
        "satisfied",
    );
    assert_eq!(
        read_fixed_file(&report, "shop.py"),
        SHOP.replace("except", "except TypeError")
    );
}
