//! Which lines hold code that a call executes, and traps that show whether a test gets there.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::functions::first_statement;
use super::{Language, ParsedSource, TextSplice, is_block, is_function, is_remark, line};

/// What a trap says as it goes off.
pub const ALARM: &str = "autocode-trap-reached";

impl ParsedSource {
    /// Those of `lines` that hold more than comments and layout.
    pub fn code_lines(&self, lines: &BTreeSet<usize>) -> BTreeSet<usize> {
        self.tokens_on(lines)
            .flat_map(|token| lines.range(line(token)..=token.end_position().row + 1))
            .copied()
            .collect()
    }

    /// Those of `lines` that run on a call, and not merely on import.
    pub fn called_lines(&self, lines: &BTreeSet<usize>) -> BTreeSet<usize> {
        let is_called = |token: &Node| {
            self.statement_of(*token)
                .is_some_and(|statement| self.indentation(statement).is_some())
        };
        self.tokens_on(lines).filter(is_called).map(line).collect()
    }

    /// A trap ahead of each statement on `lines`, and at the start of each function that has lost lines at `gaps`.
    pub fn traps(&self, lines: &BTreeSet<usize>, gaps: &BTreeSet<usize>) -> Vec<TextSplice> {
        // Each spells the alarm in two parts, so that a test which prints the source does not sound it.
        let (start, end) = ALARM.split_at(8);
        let trap = match self.language {
            Language::Python => format!("raise BaseException('{start}' '{end}')"),
            Language::Rust => format!("if true {{ panic!(concat!(\"{start}\", \"{end}\")) }}"),
            Language::Go => format!("panic(\"{start}\" + \"{end}\")"),
            Language::Java => format!("if (true) throw new Error(\"{start}\" + \"{end}\")"),
            Language::JavaScript => format!("throw new Error('{start}' + '{end}')"),
        };
        let mut splices = Vec::new();
        let mut statements: Vec<_> = self
            .tokens_on(lines)
            .filter_map(|token| self.statement_of(token))
            .collect();
        for function in self.nodes().filter(|node| is_function(*node)) {
            let Some(body) = function.child_by_field_name("body") else {
                continue;
            };
            let span = line(function)..=function.end_position().row + 1;
            if is_block(body) {
                let has_changed = lines
                    .range(line(function)..line(body).max(line(function) + 1))
                    .next()
                    .is_some();
                let has_lost = gaps.range(span).next().is_some();
                if (has_changed || has_lost)
                    && let Some(first) = first_statement(body)
                {
                    statements.push(first);
                }
            } else if self.language == Language::JavaScript && lines.range(span).next().is_some() {
                splices.push((
                    body.byte_range(),
                    format!("{{ {trap}; return {} }}", self.text_of(body)),
                ));
            }
        }
        statements.sort_by_key(Node::start_byte);
        statements.dedup();
        for statement in statements {
            splices.push(self.ahead_of(statement, &trap));
        }
        splices
    }

    fn tokens_on<'a>(&'a self, lines: &'a BTreeSet<usize>) -> impl Iterator<Item = Node<'a>> {
        let is_token = |node: &Node| node.child_count() == 0 || node.kind() == "string_content";
        let is_on = |node: &Node| lines.range(line(*node)..=node.end_position().row + 1).next().is_some();
        self.nodes().filter(move |node| {
            is_token(node) && is_on(node) && !is_remark(*node) && !self.text_of(*node).trim().is_empty()
        })
    }

    /// The nearest statement around `token` that is within a function.
    fn statement_of<'a>(&'a self, token: Node<'a>) -> Option<Node<'a>> {
        let is_a_statement = |pair: &[Node]| {
            pair[0].is_named() && !is_block(pair[0]) && is_block(pair[1]) && pair[0].kind() != "case_clause"
        };
        let around: Vec<_> = self.above(token).collect();
        let at = around.windows(2).position(is_a_statement)?;
        around[at + 1..].iter().any(|up| is_function(*up)).then_some(around[at])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::proof::syntax::source;

    #[test]
    fn a_line_that_runs_on_import_is_code_and_is_not_called() {
        let source = source("a.py", "A = 1\n# So.\ndef f(a=2):\n    'Why.'\n\n    return a\n");
        let all = (1..9).collect();
        assert_eq!(source.code_lines(&all), [1, 3, 6].into());
        assert_eq!(source.called_lines(&all), [6].into());
    }

    #[test]
    fn a_trap_goes_ahead_of_the_changed_statement_alone() {
        let source = source("a.py", "def f(a):\n    if a:\n        return 1\n    return 2\n");
        let trapped = source.spliced(source.traps(&[3].into(), &BTreeSet::new()));
        assert!(
            trapped.starts_with("def f(a):\n    if a:\n        raise ")
                && trapped.ends_with(")\n        return 1\n    return 2\n")
        );
    }
}
