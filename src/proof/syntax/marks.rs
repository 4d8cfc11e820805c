//! Puts marks into source that log when they are reached. They show what a test executes, with no coverage tool.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use tree_sitter::Node;

use super::functions::{first_statement, is_a_docstring};
use super::{Language, ParsedSource, TextSplice, code_tokens, is_block, is_function, parts};

/// The clauses whose head has done its work only once their block is entered.
const HANDLERS: [&str; 4] = ["except_clause", "catch_clause", "finally_clause", "case_clause"];
/// The clauses that hold their statements with no block.
const CASES: [&str; 3] = ["switch_case", "switch_default", "switch_block_statement_group"];
/// TypeScript's types are never executed, and a rule of Java's `switch` may hold only an expression.
const UNMARKABLE: [&str; 3] = ["type_alias_declaration", "interface_declaration", "switch_rule"];

/// A file with marks in it.
pub struct MarkedSource {
    pub text: String,
    /// For each stretch that was asked about, the marks that all have to be reached. It is `None` where no mark could
    /// show that the stretch is executed, as in the declaration of a type.
    pub needed: Vec<Option<BTreeSet<usize>>>,
    pub count: usize,
}

/// Where a mark goes.
#[derive(Clone, Copy, PartialEq)]
enum MarkSite<'a> {
    /// Ahead of a statement in a block.
    Ahead(Node<'a>),
    /// Around the one statement of a branch or a loop that has no braces.
    AroundAStatement(Node<'a>),
    AroundAValue(Node<'a>),
}

impl ParsedSource {
    /// Marks the code in each of `stretches`. The marks are numbered from `first`.
    pub fn marked(&self, stretches: &[Range<usize>], first: usize) -> MarkedSource {
        let tokens: Vec<_> = code_tokens(self.tree.root_node()).collect();
        let sites_by_stretch: Vec<_> = stretches.iter().map(|bytes| self.sites_in(&tokens, bytes)).collect();
        let mut sites: Vec<_> = sites_by_stretch.iter().flatten().flatten().copied().collect();
        sites.sort_by_key(MarkSite::order);
        sites.dedup();
        let number_of = |site: &MarkSite| first + sites.partition_point(|other| other.order() < site.order());
        let needed = sites_by_stretch
            .iter()
            .map(|own| Some(own.as_ref()?.iter().map(number_of).collect()));

        let (mut openings, mut closings) = (Vec::new(), Vec::new());
        for (number, site) in (first..).zip(&sites) {
            let (opening, closing) = self.splices_for(*site, &self.mark(number, first));
            openings.push(opening);
            closings.extend(closing);
        }
        // Splices at one offset are made in this order, so an inner mark closes before an outer one does.
        closings.reverse();
        MarkedSource {
            text: self.spliced([closings, self.support_for_marks(first), openings].concat()),
            needed: needed.collect(),
            count: sites.len(),
        }
    }

    /// A stretch with no token, such as a comment or the place of an insertion, stands for the token before it.
    fn sites_in<'a>(&'a self, tokens: &[Node<'a>], bytes: &Range<usize>) -> Option<Vec<MarkSite<'a>>> {
        let end = tokens.partition_point(|token| token.start_byte() < bytes.end).max(1);
        let start = tokens.partition_point(|token| token.end_byte() <= bytes.start);
        let is_compiled = !matches!(self.language, Language::Python | Language::JavaScript);
        let mut sites = Vec::new();
        for token in tokens.get(start.min(end - 1)..end)? {
            // The compiler has checked an import, which runs nothing.
            if !(is_compiled && self.is_in_an_import(*token)) {
                sites.push(self.site_of(*token)?);
            }
        }
        Some(sites)
    }

    /// The place that is reached only if `token` is executed. For the head of a function, that is its start.
    fn site_of<'a>(&'a self, token: Node<'a>) -> Option<MarkSite<'a>> {
        let around: Vec<_> = self.above(token).collect();
        if self.language == Language::Rust && around.iter().any(|node| self.is_constant(*node)) {
            return None;
        }
        let runs_as_it_loads = matches!(self.language, Language::Python | Language::JavaScript);
        for (&node, &parent) in around.iter().zip(&around[1..]) {
            let field = |name| parent.child_by_field_name(name);
            let is_a_statement = node.is_named() && !is_block(node) && node.kind() != "case_clause";
            if is_function(parent) {
                return self.start_of(field("body")?);
            } else if parent.kind() == "match_arm" {
                return self.start_of(field("value")?);
            } else if parent.kind() == "elif_clause" {
                return field("condition").map(MarkSite::AroundAValue);
            } else if HANDLERS.contains(&parent.kind()) {
                return self.start_of(parts(parent).into_iter().rfind(|part| is_block(*part))?);
            } else if node.kind() == "future_import_statement" {
                return self.first_python_statement().map(MarkSite::Ahead);
            } else if UNMARKABLE.contains(&parent.kind()) {
                return None;
            }
            let is_in_a_case = CASES.contains(&parent.kind())
                && (node.kind().ends_with("statement") || node.kind().ends_with("declaration"));
            let is_at_the_top = runs_as_it_loads && parent == self.tree.root_node();
            if is_a_statement && (is_block(parent) || is_in_a_case || is_at_the_top) {
                return Some(MarkSite::Ahead(node));
            }
            if is_a_statement && self.language != Language::Python && is_a_bare_branch(node, parent) {
                return Some(MarkSite::AroundAStatement(node));
            }
        }
        None
    }

    fn start_of<'a>(&self, body: Node<'a>) -> Option<MarkSite<'a>> {
        if is_block(body) {
            return first_statement(body).map(MarkSite::Ahead);
        }
        // No expression of Java's can hold a statement.
        (self.language != Language::Java).then_some(MarkSite::AroundAValue(body))
    }

    /// Whether the Rust compiler evaluates what is in `node`, where a mark would not compile.
    fn is_constant(&self, node: Node) -> bool {
        let is_marked_const =
            |part: &Node| part.kind() == "function_modifiers" && self.text_of(*part).contains("const");
        match node.kind() {
            "const_item" | "static_item" | "const_block" => true,
            "function_item" => parts(node).iter().any(is_marked_const),
            _ => false,
        }
    }

    /// The first statement that another may stand ahead of.
    fn first_python_statement(&self) -> Option<Node<'_>> {
        let mut statements = parts(self.tree.root_node()).into_iter();
        statements.find(|node| !is_a_docstring(*node) && node.kind() != "future_import_statement")
    }

    fn splices_for(&self, site: MarkSite, mark: &str) -> (TextSplice, Option<TextSplice>) {
        let (node, opening, closing) = match (site, self.language) {
            (MarkSite::Ahead(statement), _) => return (self.ahead_of(statement, mark), None),
            (MarkSite::AroundAValue(value), Language::Python) => (value, format!("({mark} or ("), "))"),
            (MarkSite::AroundAValue(value), Language::JavaScript) => (value, format!("({mark}, "), ")"),
            (MarkSite::AroundAValue(node) | MarkSite::AroundAStatement(node), _) => {
                (node, format!("{{ {mark}; "), " }")
            }
        };
        let Range { start, end } = node.byte_range();
        ((start..start, opening), Some((end..end, closing.to_owned())))
    }

    /// The code that logs `number`, once in each process. A file's `first` number keeps its names apart from another's.
    fn mark(&self, number: usize, first: usize) -> String {
        let template = match self.language {
            Language::Rust => include_str!("../../../config/probes/mark.rs.txt"),
            Language::Java => include_str!("../../../config/probes/mark.java.txt"),
            _ => return format!("_autocodeReach{first}({number})"),
        };
        let words: Vec<_> = template.split_whitespace().collect();
        words.join(" ").replace("NUMBER", &number.to_string())
    }

    /// Defines the function that the marks call, in a language where they are calls.
    fn support_for_marks(&self, first: usize) -> Vec<TextSplice> {
        let at = |offset: usize, template: &str| (offset..offset, template.replace("FIRST", &first.to_string()));
        let end = self.text.len();
        match self.language {
            Language::Python => {
                let start = self.first_python_statement().map_or(end, |first| first.start_byte());
                vec![at(start, include_str!("../../../config/probes/mark.py.txt"))]
            }
            Language::JavaScript => vec![at(end, include_str!("../../../config/probes/mark.js.txt"))],
            Language::Go => {
                let package = parts(self.tree.root_node()).first().map_or(0, Node::end_byte);
                let imports = r#"; import (autocodeFmt "fmt"; autocodeOs "os"; autocodeSync "sync")"#;
                vec![
                    at(package, imports),
                    at(end, include_str!("../../../config/probes/mark.go.txt")),
                ]
            }
            Language::Rust | Language::Java => Vec::new(),
        }
    }
}

impl MarkSite<'_> {
    /// Sites in this order open in the order of the text, and an outer one before an inner one.
    fn order(&self) -> (usize, Reverse<usize>, u8) {
        let (node, rank) = match self {
            MarkSite::AroundAValue(node) => (node, 0),
            MarkSite::AroundAStatement(node) => (node, 1),
            MarkSite::Ahead(node) => (node, 2),
        };
        (node.start_byte(), Reverse(node.end_byte()), rank)
    }
}

/// Whether `node` is all that a branch or a loop does, as the second `if` of an `else if` is.
fn is_a_bare_branch(node: Node, parent: Node) -> bool {
    let branches = ["if_", "for_", "while_", "do_", "enhanced_for_"];
    let is_field = |name: &&str| parent.child_by_field_name(name) == Some(node);
    parent.kind() == "else_clause"
        || node.kind() != "else_clause"
            && branches.iter().any(|start| parent.kind().starts_with(start))
            && ["consequence", "alternative", "body"].iter().any(is_field)
}
