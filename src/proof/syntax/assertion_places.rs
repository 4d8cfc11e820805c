//! Where a file's tests assert, and whether another version of it still asserts the same.

use std::ops::Range;

use tree_sitter::Node;

use super::{ParsedSource, is_block, is_function};
use crate::proof::layout::{self, FileRole};

impl ParsedSource {
    /// The bytes of each statement in which a test or its helper asserts. `path` is that of this file.
    pub fn test_assertions(&self, path: &str) -> Vec<Range<usize>> {
        self.asserting_statements(path).iter().map(Node::byte_range).collect()
    }

    /// Whether `new` has each of those statements, token for token.
    pub fn test_assertions_are_kept_by(&self, new: &ParsedSource, path: &str) -> bool {
        let statements = new.asserting_statements(path);
        let mut unpaired: Vec<_> = statements.iter().map(|statement| new.token_text(*statement)).collect();
        self.asserting_statements(path).into_iter().all(|statement| {
            let tokens = self.token_text(statement);
            let at = unpaired.iter().position(|theirs| *theirs == tokens);
            at.map(|at| unpaired.swap_remove(at)).is_some()
        })
    }

    fn asserting_statements(&self, path: &str) -> Vec<Node<'_>> {
        let is_all_tests = matches!(layout::role_of(path), FileRole::Test | FileRole::Support);
        let regions = self.test_regions();
        if !is_all_tests && regions.is_empty() {
            return Vec::new();
        }
        let is_in_a_test =
            |token: &Node| is_all_tests || regions.iter().any(|region| region.contains(&token.start_byte()));
        let tokens = self
            .tokens()
            .filter(|token| is_in_a_test(token) && self.is_an_assertion(*token));
        let mut statements: Vec<_> = tokens.filter_map(|token| self.statement_around(token)).collect();
        statements.dedup();
        statements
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
