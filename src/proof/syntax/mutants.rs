//! The small faults that can be put into changed lines.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::{Language, ParsedSource, TextSplice, is_block, is_function, is_remark, java, line, parts};

/// Each token and what takes its place, in every language and then in each.
const EVERYWHERE: &str =
    "<:<= <=:< >:>= >=:> ==:!= !=:== +:- -:+ *:/ /:* %:* +=:-= -=:+= *=:/= /=:*= &:| |:& <<:>> >>:<<";
const OPERATORS: [(Language, &str); 5] = [
    (
        Language::Python,
        "and:or or:and //:* **:* is:is_not is_not:is in:not_in not_in:in True:False False:True not:",
    ),
    (Language::Rust, "&&:|| ||:&& true:false false:true !: ..:..= ..=:.."),
    (
        Language::Java,
        "&&:|| ||:&& true:false false:true !: ++:-- --:++ >>>:<<",
    ),
    (Language::Go, "&&:|| ||:&& true:false false:true !: ++:-- --:++"),
    (
        Language::JavaScript,
        "&&:|| ||:&& ===:!== !==:=== ??:&& true:false false:true !: ++:-- --:++",
    ),
];

/// The same signs also spell types, pointers and macros, so they count only directly within one of these.
const OPERATIONS: &str = "binary_operator comparison_operator boolean_operator not_operator augmented_assignment \
    binary_expression compound_assignment_expr range_expression assignment_statement inc_statement dec_statement \
    augmented_assignment_expression update_expression assignment_expression";

/// Nothing within these is executed.
const INERT: &str = "type type_annotation type_alias_declaration interface_declaration attribute_item inner_attribute_item \
    import_statement import_declaration macro_definition field_declaration";
/// Java's fields and interfaces hold code.
const INERT_IN_JAVA: &str = "import_declaration annotation annotation_type_declaration";

/// One small fault that can be put into a file.
#[derive(Clone, Debug)]
pub struct Mutant {
    pub line: usize,
    /// The fault in words, such as `< to <=`.
    pub change: String,
    /// The edit that makes the fault.
    pub splice: TextSplice,
    /// An edit that rewrites the same place to no effect. Only a test that reads the source as text can tell.
    pub disguise: TextSplice,
}

impl Mutant {
    /// Whether it only puts `None` or `null` in the place of a result.
    pub fn returns_nothing(&self) -> bool {
        matches!(self.splice.1.as_str(), "None" | "null")
    }
}

impl ParsedSource {
    /// The mutants of `lines`, in the order of the text. A line that has no operator or number gets one cruder mutant.
    pub fn mutants(&self, lines: &BTreeSet<usize>) -> Vec<Mutant> {
        let inert = if self.language == Language::Java {
            INERT_IN_JAVA
        } else {
            INERT
        };
        let is_live = |node: &Node| {
            lines.contains(&line(*node))
                && !is_remark(*node)
                && !self.above(*node).any(|up| up.is_named() && is_among(inert, up))
        };
        let nodes: Vec<_> = self.nodes().filter(is_live).collect();
        let mut found: Vec<_> = nodes
            .iter()
            .filter_map(|node| self.operator(*node).or_else(|| self.number(*node)))
            .collect();
        let mut taken: BTreeSet<_> = found.iter().map(|mutant| mutant.line).collect();
        for mutant in nodes.iter().filter_map(|node| self.crude_mutant(*node)) {
            if taken.insert(mutant.line) {
                found.push(mutant);
            }
        }
        found.sort_by_key(|mutant| mutant.splice.0.start);
        found
    }

    fn operator(&self, node: Node) -> Option<Mutant> {
        let parent = node.parent()?;
        let is_truth = matches!(node.kind(), "true" | "false");
        let is_negation = node.kind() == "!" && parent.kind() == "unary_expression";
        let is_an_operator = !node.is_named() && is_among(OPERATIONS, parent);
        if !is_truth && !is_negation && !is_an_operator {
            return None;
        }
        if self.language == Language::Java && node.kind().starts_with('+') && java::joins_strings(parent) {
            return None;
        }
        let token = self.text_of(node).split_whitespace().collect::<Vec<_>>().join("_");
        let tables = OPERATORS
            .iter()
            .filter(|(language, _)| *language == self.language)
            .map(|(_, table)| *table);
        let mut pairs = tables
            .chain([EVERYWHERE])
            .flat_map(str::split_whitespace)
            .filter_map(|pair| pair.split_once(':'));
        let (_, other) = pairs.find(|(from, _)| *from == token)?;
        let operand = if is_truth {
            node
        } else {
            node.next_named_sibling().or(node.prev_named_sibling()).unwrap_or(node)
        };
        Some(self.mutant(node, other.replace('_', " "), operand))
    }

    fn number(&self, node: Node) -> Option<Mutant> {
        let is_a_number = node.is_named()
            && is_among(
                "integer integer_literal int_literal number decimal_integer_literal",
                node,
            );
        if !is_a_number || node.parent()?.kind() == "field_expression" {
            return None;
        }
        let text = self.text_of(node);
        let digits = text.trim_end_matches(['L', 'l']);
        let value: u64 = digits.replace('_', "").parse().ok()?;
        let suffix = &text[digits.len()..];
        Some(self.mutant(node, format!("{}{suffix}", value.checked_add(1)?), node))
    }

    fn crude_mutant(&self, node: Node) -> Option<Mutant> {
        match node.kind() {
            "if_statement" | "if_expression" | "elif_clause" => self.negated_condition(node),
            "return_statement" => self.returning_nothing(node),
            "expression_statement" => self.dropped_call(node),
            "string" | "string_literal" | "interpreted_string_literal" if node.is_named() => self.changed_string(node),
            _ => None,
        }
    }

    fn negated_condition(&self, branch: Node) -> Option<Mutant> {
        let mut condition = branch.child_by_field_name("condition")?;
        if condition.kind().starts_with("let") {
            return None;
        }
        if condition.kind() == "parenthesized_expression"
            && let Some(inner) = parts(condition).pop()
        {
            condition = inner;
        }
        let not = if self.language == Language::Python { "not " } else { "!" };
        Some(self.mutant(condition, format!("{not}({})", self.text_of(condition)), condition))
    }

    fn returning_nothing(&self, statement: Node) -> Option<Mutant> {
        let value = parts(statement).pop()?;
        let nothing = match self.language {
            Language::Python => "None".to_owned(),
            Language::JavaScript => "null".to_owned(),
            Language::Java => self.other_java_result(value)?,
            Language::Rust | Language::Go => return None,
        };
        (self.text_of(value) != nothing).then(|| self.mutant(value, nothing, value))
    }

    fn dropped_call(&self, statement: Node) -> Option<Mutant> {
        if !statement.parent().is_some_and(is_block) || !self.above(statement).any(is_function) {
            return None;
        }
        let is_a_call = |part: &Node| part.kind().starts_with("call") || part.kind() == "method_invocation";
        let call = parts(statement).pop().filter(is_a_call)?;
        let nothing = if self.language == Language::Python {
            "pass"
        } else {
            "{}"
        };
        Some(self.mutant(statement, nothing.to_owned(), call))
    }

    fn changed_string(&self, string: Node) -> Option<Mutant> {
        let text = self.text_of(string);
        let opening = text.find(['"', '\''])?;
        let quote = &text[opening..=opening];
        let mut start = text.len() - text[opening..].trim_start_matches(quote).len();
        // The text of a Java text block starts on its second line.
        if self.language == Language::Java {
            start = text.find('\n').map_or(start, |end| end + 1);
        }
        let is_a_module = string
            .parent()?
            .parent()
            .is_some_and(|call| self.field(call, "function") == "require");
        if start == text.len() || is_a_module {
            return None;
        }
        Some(self.mutant(string, format!("{}XX{}", &text[..start], &text[start..]), string))
    }

    /// The mutant that replaces `node`. Its disguise rewrites `operand`.
    fn mutant(&self, node: Node, replacement: String, operand: Node) -> Mutant {
        let short = |text: &str| match text.lines().next().unwrap_or("nothing") {
            first if first.len() < text.len() || first.len() > 40 => format!("{first:.40}…"),
            first => first.to_owned(),
        };
        // Within a macro's arguments, or after another string, parentheses could change the meaning. Java allows
        // none around a statement.
        let can_wrap = operand.parent().is_some_and(|up| match up.kind() {
            "token_tree" | "concatenated_string" => false,
            "expression_statement" => self.language != Language::Java,
            _ => true,
        });
        let text = self.text_of(operand);
        Mutant {
            line: line(node),
            change: format!("{} to {}", short(self.text_of(node)), short(&replacement)),
            splice: (node.byte_range(), replacement),
            disguise: (
                operand.byte_range(),
                if can_wrap {
                    format!("({text})")
                } else {
                    format!(" {text} ")
                },
            ),
        }
    }
}

fn is_among(kinds: &str, node: Node) -> bool {
    kinds.split_whitespace().any(|kind| kind == node.kind())
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    fn changes(path: &str, text: &str) -> Vec<String> {
        source(path, text)
            .mutants(&(2..9).collect())
            .into_iter()
            .map(|mutant| mutant.change)
            .collect()
    }

    #[test]
    fn operators_change_on_the_given_lines_and_not_in_types_comments_or_strings() {
        let python = "a = 1 + 1\ndef f(x: A | B):\n  'a < b'\n  return not x or x is not y  # 1 + 1";
        assert_eq!(changes("a.py", python), ["not to nothing", "or to and", "is not to is"]);
        assert_eq!(
            changes("a.rs", "\nfn f(a: &Vec<u8>) -> bool { *a.0 < 9 && ok!() }"),
            ["< to <=", "9 to 10", "&& to ||"]
        );
        assert_eq!(
            changes("a.go", "package a\nfunc f(a *int) { *a += b; c++ }"),
            ["+= to -=", "++ to --"]
        );
        assert_eq!(
            changes("a.ts", "\nconst f = (a: Array<1 | 2>) => a! === true"),
            ["=== to !==", "true to false"]
        );
    }

    #[test]
    fn a_line_with_no_operator_gets_one_cruder_mutant() {
        let text = "def f():\n  if a:\n    go('x')\n  b = r'y'\n  return b";
        assert_eq!(
            changes("a.py", text),
            ["a to not (a)", "go('x') to pass", "r'y' to r'XXy'", "b to None"]
        );
    }
}
