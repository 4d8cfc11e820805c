//! What a file holds: its names, its definitions, and whether it parses.

use std::collections::BTreeSet;

use tree_sitter::Node;

use super::{Language, ParsedSource, is_function, is_remark, line};
use crate::model::scope::is_among;

const TYPES: [&str; 10] = [
    "class_definition",
    "class_declaration",
    "struct_item",
    "enum_item",
    "trait_item",
    "type_spec",
    "mod_item",
    "interface_declaration",
    "enum_declaration",
    "record_declaration",
];

/// How the kinds of the grammars' numbers and strings end.
const VALUES: [&str; 6] = ["integer", "float", "number", "_literal", "_content", "_fragment"];
const ASSERTIONS: &str = "assert* debug_assert* prop_assert* Assert* expect should* raises warns throws rejects *Equal equal ok fail Fail* Fatal* \
    Error Errorf NoError";
/// Java's `throws` and `Error` assert nothing, and Mockito's `verify` does.
const JAVA_ASSERTIONS: &str = "assert* Assert* expect* verify* then should* fail";

impl ParsedSource {
    pub fn is_broken(&self) -> bool {
        self.tree.root_node().has_error()
    }

    /// Every identifier in it.
    pub fn words(&self) -> BTreeSet<&str> {
        self.nodes()
            .filter(|node| is_word(*node))
            .map(|node| self.text_of(node))
            .collect()
    }

    /// The names of its functions, with repeats.
    pub fn functions(&self) -> Vec<&str> {
        let name = |function: Node| match self.field(function, "name") {
            "" => function.parent().map_or("", |binding| self.field(binding, "name")),
            name => name,
        };
        self.nodes()
            .filter(|node| is_function(*node))
            .map(name)
            .filter(|name| !name.is_empty())
            .collect()
    }

    /// The names of its types and its functions.
    pub fn definitions(&self) -> Vec<&str> {
        let types = self.nodes().filter(|node| TYPES.contains(&node.kind()));
        types
            .map(|node| self.field(node, "name"))
            .chain(self.functions())
            .collect()
    }

    /// The names that it chose itself: those of its types and functions, and of the variables that it sets.
    pub fn own_names(&self) -> BTreeSet<&str> {
        let variables = self.nodes().filter_map(|node| match node.kind() {
            "assignment" | "short_var_declaration" => node.child_by_field_name("left"),
            "variable_declarator" | "var_spec" => node.child_by_field_name("name"),
            "let_declaration" => node.child_by_field_name("pattern"),
            _ => None,
        });
        variables
            .map(|name| self.text_of(name))
            .chain(self.definitions())
            .collect()
    }

    pub fn has_code(&self) -> bool {
        self.tokens().next().is_some()
    }

    /// The lines on which something other than a comment starts.
    pub fn lines_of_code(&self) -> BTreeSet<usize> {
        self.tokens().map(line).collect()
    }

    /// The names and the values on `lines`. A string is one value, without its quotes.
    pub fn terms_on(&self, lines: &BTreeSet<usize>) -> BTreeSet<&str> {
        let is_a_term = |token: &Node| token.is_named() && (is_word(*token) || is_a_literal(*token));
        self.tokens()
            .filter(|token| lines.contains(&line(*token)))
            .filter(is_a_term)
            .map(|token| self.text_of(token))
            .collect()
    }

    pub fn has_in_a_comment(&self, text: &str) -> bool {
        self.text.match_indices(text).any(|(at, _)| {
            let innermost = self.tree.root_node().descendant_for_byte_range(at, at + text.len());
            innermost.is_some_and(|node| self.above(node).any(|up| up.kind().ends_with("comment")))
        })
    }

    /// How often it asserts, in the words of any language's test runners. An import is no assertion.
    pub fn assertions(&self) -> usize {
        self.tokens().filter(|token| self.is_an_assertion(*token)).count()
    }

    pub(super) fn is_an_assertion(&self, token: Node) -> bool {
        let words = if self.language == Language::Java {
            JAVA_ASSERTIONS
        } else {
            ASSERTIONS
        };
        (is_word(token) || !token.is_named()) && is_among(words, self.text_of(token)) && !self.is_in_an_import(token)
    }

    pub(super) fn is_in_an_import(&self, token: Node) -> bool {
        self.above(token)
            .any(|up| up.kind().starts_with("import") || up.kind() == "use_declaration")
    }

    /// Its text, with each comment and each attribute on one line, and no comment within an attribute.
    pub fn flattened(&self) -> String {
        let mut splices = Vec::new();
        for node in self.nodes() {
            let one_line = match node.kind() {
                "attribute_item" | "inner_attribute_item" => self.token_text(node),
                "comment" | "block_comment" => self.text_of(node).split_whitespace().collect::<Vec<_>>().join(" "),
                _ => continue,
            };
            splices.push((node.byte_range(), one_line));
        }
        self.spliced(splices)
    }

    /// The lines within a function of the product.
    pub fn lines_of_functions(&self) -> BTreeSet<usize> {
        let tests = self.test_regions();
        let is_product = |token: &Node| !tests.iter().any(|test| test.contains(&token.start_byte()));
        self.tokens()
            .filter(is_product)
            .filter(|token| self.above(*token).any(is_function))
            .map(line)
            .collect()
    }

    pub(super) fn tokens(&self) -> impl Iterator<Item = Node<'_>> {
        self.nodes()
            .filter(|node| node.child_count() == 0 && !node.byte_range().is_empty() && !is_remark(*node))
    }
}

fn is_a_literal(token: Node) -> bool {
    VALUES.iter().any(|kind| token.kind().ends_with(kind))
}

/// A number, a piece of a string, or a truth value.
pub(super) fn is_a_value(token: Node) -> bool {
    token.is_named() && is_a_literal(token) || ["true", "false"].contains(&token.kind())
}

pub(super) fn is_word(node: Node) -> bool {
    node.child_count() == 0 && node.kind().contains("identifier")
}
