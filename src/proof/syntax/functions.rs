//! The functions of a file's product code, matched between two versions of that file.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use tree_sitter::Node;

use super::contents::is_word;
use super::{Language, ParsedSource, TextSplice, is_function, is_remark, line, parts};

/// A function of the product that lies within no other.
pub struct ProductFunction<'a> {
    pub(super) source: &'a ParsedSource,
    pub(super) node: Node<'a>,
    pub(super) body: Node<'a>,
    /// The name that a caller uses, which for a constructor is that of its class. It is empty if there is none.
    pub name: &'a str,
    pub is_a_constructor: bool,
    /// The names of what it lies in, and how many functions ahead of it have the same.
    address: (Vec<&'a str>, usize),
    /// Whether only its parameters tell it from another method of its Java class.
    is_overloaded: bool,
}

impl ProductFunction<'_> {
    pub fn lines(&self) -> RangeInclusive<usize> {
        line(self.node)..=self.node.end_position().row + 1
    }

    pub fn range(&self) -> Range<usize> {
        self.node.byte_range()
    }

    /// Whether `other` is this function in another version of the file.
    pub fn is_a_version_of(&self, other: &ProductFunction) -> bool {
        if self.is_overloaded || other.is_overloaded {
            return self.address.0 == other.address.0 && self.has_the_parameters_of(other);
        }
        self.address == other.address
    }

    pub fn has_the_parameters_of(&self, other: &ProductFunction) -> bool {
        self.parameters() == other.parameters()
    }

    pub fn has_the_code_of(&self, other: &ProductFunction) -> bool {
        self.source.token_text(self.node) == other.source.token_text(other.node)
    }

    /// The edit that gives it the body of `other`. It keeps its own signature and docstring.
    pub fn with_body_of(&self, other: &ProductFunction) -> Option<TextSplice> {
        let theirs = other.code().map_or("pass", |range| &other.source.text[range]);
        Some((self.code()?, theirs.to_owned()))
    }

    /// The edit that takes it back to what `old` does. If its parameters are all that differs, it is they that go back.
    pub fn behaving_as(&self, old: &ProductFunction) -> Option<TextSplice> {
        if self.source.token_text(self.body) != old.source.token_text(old.body) {
            return self.with_body_of(old);
        }
        let theirs = old.source.text_of(old.parameter_list()?);
        Some((self.parameter_list()?.byte_range(), theirs.to_owned()))
    }

    /// The tokens of its parameters.
    pub fn parameters(&self) -> String {
        self.parameter_list()
            .map_or(String::new(), |list| self.source.token_text(list))
    }

    pub(super) fn parameter_list(&self) -> Option<Node<'_>> {
        let field = |name| self.node.child_by_field_name(name);
        field("parameters").or(field("parameter"))
    }

    /// The bytes of its body, or `None` if that is only a docstring.
    fn code(&self) -> Option<Range<usize>> {
        if self.source.language != Language::Python || self.body.kind() != "block" {
            return Some(self.body.byte_range());
        }
        Some(first_statement(self.body)?.start_byte()..self.body.end_byte())
    }
}

impl ParsedSource {
    pub fn product_functions(&self) -> Vec<ProductFunction<'_>> {
        let tests = self.test_regions();
        let mut found = Vec::<ProductFunction>::new();
        let mut counts = BTreeMap::new();
        for node in self.nodes().filter(|node| is_function(*node)) {
            let start = node.start_byte();
            let is_nested = found.last().is_some_and(|outer| start < outer.node.end_byte());
            if is_nested || tests.iter().any(|test| test.contains(&start)) {
                continue;
            }
            let Some(body) = node.child_by_field_name("body") else {
                continue;
            };
            let own_name = self.name_of(node).unwrap_or_default();
            let owners = self.owners_of(node);
            let is_a_constructor = ["__init__", "__post_init__", "__new__", "constructor"].contains(&own_name)
                || node.kind().ends_with("constructor_declaration");
            let name = match owners.first() {
                Some(class) if is_a_constructor => class,
                _ => own_name,
            };
            let names = [owners, vec![own_name]].concat();
            let count = counts.entry(names.clone()).or_insert(0);
            found.push(ProductFunction {
                source: self,
                node,
                body,
                name,
                is_a_constructor,
                address: (names, *count),
                is_overloaded: false,
            });
            *count += 1;
        }
        if self.language == Language::Java {
            for function in &mut found {
                function.is_overloaded = function.node.kind() != "lambda_expression" && counts[&function.address.0] > 1;
            }
        }
        found
    }

    /// The classes, modules and types that a function belongs to, the nearest first.
    fn owners_of(&self, function: Node) -> Vec<&str> {
        let mut owners = Vec::new();
        let receiver = function.child_by_field_name("receiver");
        for parameter in receiver.into_iter().flat_map(parts) {
            owners.push(self.field(parameter, "type").trim_start_matches('*'));
        }
        for owner in self.above(function).skip(1) {
            if owner.child_by_field_name("body").is_some() {
                owners.extend(["name", "type", "trait"].map(|field| self.field(owner, field)));
            }
        }
        owners.retain(|name| !name.is_empty());
        owners
    }

    /// The names that `lines` give a value to outside of any function, such as those of constants.
    pub fn names_bound_on(&self, lines: &BTreeSet<usize>) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        let mut ahead = Vec::<Node>::new();
        for token in self.tokens().filter(|token| lines.contains(&line(*token))) {
            ahead.retain(|word| line(*word) == line(token));
            if is_word(token) {
                ahead.push(token);
            } else if token.kind() == "=" && !self.above(token).any(is_function) {
                names.extend(ahead.drain(..).map(|word| self.text_of(word)));
            }
        }
        names.retain(|name| !["module", "exports"].contains(name));
        names
    }
}

/// The first statement of a block that is no docstring.
pub(super) fn first_statement(block: Node) -> Option<Node> {
    parts(block).into_iter().find(|statement| !is_a_docstring(*statement))
}

pub(super) fn is_a_docstring(statement: Node) -> bool {
    statement.kind() == "expression_statement" && parts(statement).first().is_some_and(|part| is_remark(*part))
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    fn with_old_bodies(path: &str, old: &str, new: &str) -> String {
        let [old, new] = [old, new].map(|text| source(path, text));
        let old_functions = old.product_functions();
        new.spliced(new.product_functions().iter().filter_map(|function| {
            function.with_body_of(old_functions.iter().find(|old| old.is_a_version_of(function))?)
        }))
    }

    #[test]
    fn a_body_goes_to_its_own_function_which_keeps_its_signature_and_docstring() {
        assert_eq!(
            with_old_bodies(
                "a.py",
                "class A:\n def f(a):\n  return 1\ndef f(a):\n return 2",
                "def f(a, b):\n 'New.'\n return 3\ndef g():\n return 4"
            ),
            "def f(a, b):\n 'New.'\n return 2\ndef g():\n return 4"
        );
        assert_eq!(
            with_old_bodies(
                "a.go",
                "package a\nfunc (a A) F() { one() }\nfunc (b B) F() { two() }",
                "package a\nfunc (b *B) F() { three() }"
            ),
            "package a\nfunc (b *B) F() { two() }"
        );
    }

    #[test]
    fn only_a_name_outside_of_functions_is_bound() {
        let source = source("a.js", "exports.LIMIT = other\nfunction f(a = 1) { const b = 2 }");
        assert_eq!(source.names_bound_on(&[1, 2].into()), ["LIMIT"].into());
    }
}
