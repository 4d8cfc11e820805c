//! Where a file's tests assert, and whether another version of it still asserts the same.

use std::ops::Range;

use tree_sitter::Node;

use super::values::is_kind;
use super::{ParsedSource, is_block, is_function, is_remark};
use crate::model::scope::is_among;
use crate::proof::layout::{self, FileRole};

/// The operators with which a test tells one outcome from another.
const COMPARISONS: &str = "== != === !== < <= > >= <> is in not ! instanceof and or && ||";

/// Where a file has tests, and what they check with. Each list is in the order of the text.
#[derive(Default)]
pub struct TestCodePlaces {
    /// The whole file, or the tests within a file of the product.
    pub regions: Vec<Range<usize>>,
    /// Each statement in which a test or its helper asserts.
    pub assertions: Vec<Range<usize>>,
    /// Each comparison, negation and word of assertion in the regions.
    pub checks: Vec<TestCheckPlace>,
    /// The text of each string and number there.
    pub values: Vec<Range<usize>>,
}

/// One operator or word with which a test checks.
pub struct TestCheckPlace {
    pub token: Range<usize>,
    /// The comparison or the call that it makes, with its operands.
    pub whole: Range<usize>,
}

impl ParsedSource {
    /// `path` is that of this file.
    pub fn test_code_places(&self, path: &str) -> TestCodePlaces {
        let mut places = TestCodePlaces::default();
        if matches!(layout::role_of(path), FileRole::Test | FileRole::Support) {
            places.regions.push(0..self.text.len());
        } else {
            places.regions = self.test_regions();
        }
        let is_in_a_test = |node: &Node| places.regions.iter().any(|region| region.contains(&node.start_byte()));
        for node in self
            .nodes()
            .filter(is_in_a_test)
            .filter(|node| node.child_count() == 0 || node.kind() == "string_content")
        {
            let kind = node.kind();
            if kind.starts_with("string_") && !kind.ends_with("start") && !kind.ends_with("end")
                || self.value(node).is_some()
            {
                places.values.push(node.byte_range());
            } else if !node.is_named() && is_among(COMPARISONS, kind) {
                places.checks.push(self.check_place(node));
            } else if self.is_an_assertion(node) && !is_remark(node) {
                places.checks.push(self.check_place(node));
                places
                    .assertions
                    .extend(self.statement_around(node).map(|statement| statement.byte_range()));
            }
        }
        places.assertions.dedup();
        places
    }

    /// Whether `new` has each assertion of this file token for token, and all its comparisons in their order.
    pub fn test_assertions_are_kept_by(&self, new: &ParsedSource, path: &str) -> bool {
        let [old_places, new_places] = [self, new].map(|source| source.test_code_places(path));
        let mut unpaired: Vec<_> = new_places
            .assertions
            .iter()
            .map(|bytes| new.tokens_within(bytes))
            .collect();
        let has_each_assertion = old_places.assertions.iter().all(|bytes| {
            let tokens = self.tokens_within(bytes);
            let at = unpaired.iter().position(|theirs| *theirs == tokens);
            at.map(|at| unpaired.swap_remove(at)).is_some()
        });
        let mut new_checks = new_places.checks.into_iter().map(|check| &new.text[check.token]);
        let mut old_checks = old_places.checks.into_iter().map(|check| &self.text[check.token]);
        has_each_assertion && old_checks.all(|old| new_checks.any(|new| new == old))
    }

    fn check_place(&self, token: Node) -> TestCheckPlace {
        let mut around = self.above(token).skip(1);
        let whole = if token.is_named() {
            let chain = "attribute member_expression selector_expression field_expression call call_expression \
                         macro_invocation method_invocation";
            around.take_while(|up| is_kind(*up, chain)).last()
        } else {
            // An operator of two words, such as `not in`, is a node of its own.
            around.find(Node::is_named)
        };
        TestCheckPlace {
            token: token.byte_range(),
            whole: whole.unwrap_or(token).byte_range(),
        }
    }

    fn tokens_within(&self, bytes: &Range<usize>) -> Option<String> {
        let node = self
            .tree
            .root_node()
            .descendant_for_byte_range(bytes.start, bytes.end)?;
        Some(self.token_text(node))
    }

    /// The nearest statement, or the whole body of a function that has no block. A function's own name is in neither.
    fn statement_around<'a>(&'a self, token: Node<'a>) -> Option<Node<'a>> {
        let around: Vec<_> = self.above(token).collect();
        for (node, parent) in around.iter().zip(&around[1..]) {
            if is_function(*parent) {
                return parent.child_by_field_name("body").filter(|body| body == node);
            }
            if is_block(*parent) || *parent == self.tree.root_node() {
                return Some(*node);
            }
        }
        None
    }
}
