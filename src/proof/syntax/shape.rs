//! Whether two texts are the same code, laid out in other ways.

use tree_sitter::Node;

use super::values::is_kind;
use super::{ParsedSource, parts};

/// The tokens that a formatter may add or remove. Where one has a meaning, the structure around it shows that.
const PUNCTUATION: [&str; 4] = ["(", ")", ",", ";"];

/// One step of a walk over the code.
#[derive(PartialEq)]
enum ShapePart<'a> {
    Open(&'a str),
    Close,
    Token(&'a str),
    /// A string's prefix, and what is between its quotes.
    Text(String, String),
}

impl ParsedSource {
    /// Whether the two differ only in spaces, comments, quotes, and brackets or commas that have no meaning.
    pub fn is_laid_out_anew_in(&self, other: &ParsedSource) -> bool {
        !self.is_broken() && !other.is_broken() && self.structure() == other.structure()
    }

    fn structure(&self) -> Vec<ShapePart<'_>> {
        let mut shape = Vec::new();
        self.add_shape(self.tree.root_node(), &mut shape);
        shape
    }

    fn add_shape<'a>(&'a self, node: Node<'a>, shape: &mut Vec<ShapePart<'a>>) {
        let text = self.text_of(node);
        if node.is_extra() || PUNCTUATION.contains(&node.kind()) && !is_in_a_macro(node) {
            return;
        }
        if let Some(string) = self.plain_string(node) {
            shape.push(string);
        } else if node.child_count() == 0 || is_kind(node, "string string_literal") {
            shape.push(ShapePart::Token(text));
        } else if let Some(only) = only_part(node) {
            self.add_shape(only, shape);
        } else {
            let is_a_tuple = is_kind(node, "expression_list pattern_list tuple_pattern");
            shape.push(ShapePart::Open(if is_a_tuple { "tuple" } else { node.kind() }));
            for child in node.children(&mut node.walk()) {
                self.add_shape(child, shape);
            }
            shape.push(ShapePart::Close);
        }
    }

    /// A string of Python or JavaScript, without what does not change its value.
    fn plain_string(&self, node: Node) -> Option<ShapePart<'_>> {
        let spelled = self.value(node).filter(|_| is_kind(node, "string"))?;
        let content = &self.text[spelled.range.clone()];
        let opening = self.text[node.start_byte()..spelled.range.start].to_lowercase();
        let mut prefix = opening.replace(['u', '"', '\''], "");
        if !content.contains(['{', '}']) {
            prefix = prefix.replace('f', "");
        }
        if prefix.contains('r') {
            return Some(ShapePart::Text(prefix, content.to_owned()));
        }
        let without_escaped_quotes = |part: &str| part.replace("\\\"", "\"").replace("\\'", "'");
        let pieces: Vec<_> = content.split("\\\\").map(without_escaped_quotes).collect();
        Some(ShapePart::Text(prefix, pieces.join("\\\\")))
    }
}

/// What is within brackets that only group: those around an expression, an arrow's one parameter, or a closure's value.
fn only_part(node: Node) -> Option<Node> {
    let [only] = parts(node)[..] else { return None };
    let is_a_value = node.kind() == "block" && node.child(0)?.kind() == "{" && !only.kind().ends_with("statement");
    let only_groups = is_kind(node, "parenthesized_expression formal_parameters")
        || is_a_value
            && node
                .parent()
                .is_some_and(|up| is_kind(up, "closure_expression match_arm"));
    only_groups.then_some(only)
}

/// A Rust macro's arguments have no structure, so there a comma counts, unless it is the last token.
fn is_in_a_macro(token: Node) -> bool {
    let is_last = token.next_sibling().is_none_or(|next| next.next_sibling().is_none());
    matches!(token.kind(), "," | ";") && !is_last && token.parent().is_some_and(|up| up.kind() == "token_tree")
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    #[test]
    fn layout_is_told_from_meaning() {
        for (path, old, new, is_the_same) in [
            (
                "a.py",
                "assert f(a, 'b')",
                "assert (\n  f(\n a,  # c\n \"b\",\n)\n)",
                true,
            ),
            ("a.py", r#"x = u'it\'s' + f"b""#, r#"x = "it's" + 'b'"#, true),
            ("a.py", "from a import b, c", "from a import (\n    b,\n    c,\n)", true),
            ("a.py", "x = 'a b'", "x = 'ab'", false),
            ("a.py", "x = 'a\\n'", "x = r'a\\n'", false),
            ("a.py", "x = '{a}'", "x = f'{a}'", false),
            ("a.py", "x = (a,)", "x = (a)", false),
            ("a.py", "x = (a + b) * c", "x = a + b * c", false),
            ("a.py", "assert (a, b)", "assert a, b", false),
            ("a.py", "if a:\n  b\n  c\n", "if a:\n  b\nc\n", false),
            ("a.js", "f(a => 'b')", "f((a) => \"b\");", true),
            ("a.js", "`n ${  x}`", "`n ${x}`", true),
            ("a.js", "`n ${x}`", "`n${x}`", false),
            ("a.js", "f(a, b)", "f((a, b))", false),
            (
                "a.rs",
                "fn a() { b(|c| d); m![1, 2] }",
                "fn a() { b(|c| { d }); m![1, 2,] }",
                true,
            ),
            ("a.rs", "fn a() { m!(a, -b) }", "fn a() { m!(a -b) }", false),
            ("a.rs", "fn a() { b }", "fn a() { b; }", false),
        ] {
            let found = source(path, old).is_laid_out_anew_in(&source(path, new));
            assert_eq!(found, is_the_same, "{old} and {new}");
        }
    }
}
