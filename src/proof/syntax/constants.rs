//! Lists the strings and numbers of product code, with what the code does with each.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::values::is_kind;
use super::{ParsedSource, is_block, is_function, line, parts};

/// What holds values side by side, or only wraps one.
const CONTAINERS: &str = "list tuple set dictionary pair array object array_expression tuple_expression literal_value \
    literal_element keyed_element composite_literal expression_list reference_expression parenthesized_expression \
    unary_operator unary_expression as_expression concatenated_string or_pattern tuple_pattern match_pattern match_arm \
    match_block case_pattern union_pattern case_clause switch_case switch_body expression_case token_tree \
    switch_label array_initializer";
const COMPARISONS: &str = "comparison_operator binary_expression binary_operator";
const CALLS: &str = "call call_expression new_expression macro_invocation method_invocation";
/// A call or a constant whose name has one of these makes or holds a message.
const MESSAGE_NAMES: [&str; 11] = [
    "err",
    "exception",
    "panic",
    "warn",
    "log",
    "print",
    "write",
    "format",
    "fmt",
    "msg",
    "message",
];

/// What code does with a constant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConstantUse {
    /// It is returned, raised or printed, so it says nothing of any input.
    Output,
    /// It is one end of a range.
    Bound,
    Arithmetic,
    /// Something is compared with it, or looked up among it and others.
    Key,
    /// It is given a name or passed on, so it may be anything.
    Other,
}

/// A string or a number in product code.
#[derive(Clone, Debug)]
pub struct ProductConstant {
    pub text: String,
    pub is_number: bool,
    pub line: usize,
    pub usage: ConstantUse,
    /// The keys of one table, the cases of one `switch` and the values that one name is compared with share this.
    pub place: String,
}

impl ParsedSource {
    pub fn constants(&self) -> Vec<ProductConstant> {
        let test_regions = self.test_regions();
        let mut constants = Vec::new();
        for node in self.nodes() {
            let Some(value) = self.value(node) else { continue };
            let above: Vec<_> = self.above(node).collect();
            let is_an_import = above.iter().any(|up| up.kind().starts_with("import"));
            if is_an_import || test_regions.iter().any(|region| region.contains(&node.start_byte())) {
                continue;
            }
            constants.push(ProductConstant {
                text: self.text[value.range].to_owned(),
                is_number: value.is_number,
                line: line(node),
                usage: self.usage(&above),
                place: self.place(&above),
            });
        }
        constants
    }

    /// The names of the functions that have any of these lines.
    pub fn functions_on(&self, lines: &BTreeSet<usize>) -> Vec<String> {
        let has_a_line = |node: &Node| lines.range(line(*node)..=node.end_position().row + 1).next().is_some();
        let functions = self.nodes().filter(|node| is_function(*node) && has_a_line(node));
        let names = functions.map(|function| match self.field(function, "name") {
            "" => function
                .parent()
                .map_or("", |declarator| self.field(declarator, "name")),
            name => name,
        });
        names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
    }

    /// `above` is the constant and all that it is within.
    fn usage(&self, above: &[Node]) -> ConstantUse {
        if self.is_compared_by_equals(above[0]) {
            return ConstantUse::Key;
        }
        for (depth, up) in above.iter().enumerate().skip(1) {
            if is_kind(*up, COMPARISONS) {
                let operator = up.child(1).map_or("", |operator| self.text_of(operator));
                if ["<", "<=", ">", ">="].contains(&operator) {
                    return ConstantUse::Bound;
                }
                if ["==", "===", "!=", "!==", "in", "not in"].contains(&operator) {
                    return ConstantUse::Key;
                }
                if above[0].kind().contains("string") {
                    continue;
                }
                return ConstantUse::Arithmetic;
            }
            if is_kind(
                *up,
                "augmented_assignment augmented_assignment_expression compound_assignment_expr",
            ) {
                return ConstantUse::Arithmetic;
            }
            let name = ["function", "constructor", "macro", "name", "left"]
                .map(|field| self.field(*up, field))
                .concat();
            let name = name.rsplit(')').next().unwrap_or_default().to_lowercase();
            let is_text = name.ends_with("msg") || name.ends_with("message") || is_kind(*up, CALLS);
            let is_returned = depth == 1 && (up.kind().starts_with("return") || up.kind() == "block");
            if is_returned
                || is_kind(*up, "raise_statement throw_statement attribute_item")
                || is_text && MESSAGE_NAMES.iter().any(|word| name.contains(word))
            {
                return ConstantUse::Output;
            }
            if is_kind(*up, "pair keyed_element") && up.start_byte() != above[depth - 1].start_byte() {
                return ConstantUse::Other;
            }
            if is_block(*up) || is_kind(*up, "pair keyed_element") {
                break;
            }
        }
        let wraps = |up: &&Node| {
            is_kind(
                **up,
                "unary_operator unary_expression expression_list parenthesized_expression",
            )
        };
        match above.iter().skip(1).find(|up| !wraps(up)) {
            Some(holder) if is_kind(*holder, CONTAINERS) => ConstantUse::Key,
            _ => ConstantUse::Other,
        }
    }

    fn place(&self, above: &[Node]) -> String {
        let function = above.iter().find(|up| is_function(**up));
        let mut place = function.map_or("", |function| self.field(*function, "name")).to_owned();
        for pair in above.windows(2) {
            let (child, up) = (pair[0], pair[1]);
            if is_kind(up, CONTAINERS) {
                let is_a_row = is_kind(up, "pair keyed_element match_arm")
                    || is_kind(up, "list tuple array tuple_expression literal_value")
                        && up.parent().is_some_and(|table| {
                            is_kind(table, "list tuple set array array_expression literal_element")
                        });
                if is_a_row {
                    place += &format!(" {:?}", parts(up).iter().position(|part| *part == child));
                }
                continue;
            }
            // What the value belongs to is known by the parts that stand beside it, such as a variable's name.
            let others = parts(up).into_iter().filter(|part| *part != child);
            let names = others.filter(|part| !is_kind(*part, CONTAINERS) && self.value(*part).is_none());
            for name in names.take(2) {
                place += &format!(" {:.60}", self.text_of(name));
            }
            if is_kind(up, "arguments argument_list") {
                place += &format!(" {:?}", parts(up).iter().position(|part| *part == child));
                continue;
            }
            let operator = up.child(1).filter(|_| is_kind(up, COMPARISONS));
            return format!("{place} {}", operator.unwrap_or(up).kind());
        }
        place
    }
}

#[cfg(test)]
mod tests {
    use super::ConstantUse::*;
    use crate::proof::syntax::source;

    #[test]
    fn a_constant_is_known_by_what_the_code_does_with_it() {
        let text = "def f(a):\n  if a == 7 or a > 8:\n    raise E('no')\n  log.info('so')\n  return T.get('k', a * 9)";
        let uses: Vec<_> = source("a.py", text)
            .constants()
            .iter()
            .map(|found| found.usage)
            .collect();
        assert_eq!(uses, [Key, Bound, Output, Output, Other, Arithmetic]);
    }

    #[test]
    fn keys_of_one_table_share_a_place_that_its_values_and_other_comparisons_lack() {
        let text = "fn f(u: &str) -> u8 { if v == \"z\" {} match u { \"a\" | \"b\" => 5, \"c\" => 6 } }";
        let found = source("a.rs", text).constants();
        let is_with_a = |at: usize| found[at].place == found[1].place;
        assert_eq!([0, 2, 3, 4].map(is_with_a), [false, true, false, true]);
    }
}
