//! Reads and rewrites source in each language that can be proven, through one parser and one table.

pub mod assertion_places;
pub mod audit;
pub mod constants;
pub mod contents;
pub mod copies;
mod declarations;
pub mod edits;
pub mod examples;
pub mod functions;
pub mod items;
mod java;
pub mod marks;
pub mod mutants;
pub mod observed;
pub mod outline;
pub mod outside;
pub mod payload;
pub mod prune;
pub mod reach;
pub mod references;
mod shape;
mod side_effects;
pub mod switches;
pub mod test_bodies;
pub mod test_definition;
pub mod token_changes;
pub mod transplant;
pub mod values;
pub mod wrong_results;

use std::iter::successors;
use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, Parser, Tree};

pub use test_definition::TextSplice;
use test_definition::{DocumentedExample, TestDefinition};

/// A file past any of these is generated, and is left as it is.
const MAX_BYTES: usize = 2 << 20;
const MAX_DEPTH: usize = 1000;
const MAX_STEPS: usize = 20_000_000;
const MAX_TIME: Duration = Duration::from_secs(10);

/// A language whose source a proof can read and rewrite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Python,
    Rust,
    Go,
    /// This includes TypeScript.
    JavaScript,
    Java,
}

impl Language {
    pub fn of(path: &str) -> Option<Language> {
        Some(match path.rsplit_once('.')?.1 {
            "py" => Language::Python,
            "rs" => Language::Rust,
            "go" => Language::Go,
            "java" => Language::Java,
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => Language::JavaScript,
            _ => return None,
        })
    }
}

/// The text of one source file, with its syntax tree.
pub struct ParsedSource {
    pub language: Language,
    pub text: String,
    tree: Tree,
    /// Many parts of a proof ask for these, and each takes a walk over the whole tree.
    tests: OnceLock<Vec<TestDefinition>>,
    test_regions: OnceLock<Vec<Range<usize>>>,
    documented_examples: OnceLock<Vec<DocumentedExample>>,
}

impl ParsedSource {
    /// Returns `None` for a file that is in no known language, is not UTF-8, or is past one of the limits.
    pub fn parse(path: &str, bytes: &[u8]) -> Option<ParsedSource> {
        if bytes.len() > MAX_BYTES {
            return None;
        }
        let language = Language::of(path)?;
        let grammar = match language {
            Language::Python => tree_sitter_python::LANGUAGE,
            Language::Rust => tree_sitter_rust::LANGUAGE,
            Language::Go => tree_sitter_go::LANGUAGE,
            Language::Java => tree_sitter_java::LANGUAGE,
            Language::JavaScript if path.ends_with("tsx") => tree_sitter_typescript::LANGUAGE_TSX,
            Language::JavaScript if path.ends_with("ts") => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Language::JavaScript => tree_sitter_javascript::LANGUAGE,
        };
        let text = str::from_utf8(bytes).ok()?.to_owned();
        let mut parser = Parser::new();
        parser.set_language(&grammar.into()).ok()?;
        // Recovery from syntax errors can take quadratic time.
        let started = Instant::now();
        let mut go_on = |_: &_| {
            if started.elapsed() < MAX_TIME {
                Continue(())
            } else {
                Break(())
            }
        };
        let options = ParseOptions::new().progress_callback(&mut go_on);
        let tree = parser.parse_with_options(&mut |at, _| bytes.get(at..).unwrap_or_default(), None, Some(options))?;
        let mut room = MAX_STEPS;
        is_within_reach(tree.root_node(), 0, 0, &mut room).then_some(ParsedSource {
            language,
            tree,
            text,
            tests: OnceLock::new(),
            test_regions: OnceLock::new(),
            documented_examples: OnceLock::new(),
        })
    }

    /// The text with `splices` made. One that overlaps an earlier one is left out.
    pub fn spliced(&self, splices: impl IntoIterator<Item = TextSplice>) -> String {
        let mut splices: Vec<_> = splices.into_iter().collect();
        splices.sort_by_key(|(range, _)| (range.start, usize::MAX - range.end));
        let mut text = String::new();
        let mut done = 0;
        for (range, replacement) in splices {
            if range.start >= done {
                text.extend([&self.text[done..range.start], &replacement]);
                done = range.end;
            }
        }
        text + &self.text[done..]
    }

    fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        below(self.tree.root_node())
    }

    /// `node` and all that it is within. One descent finds them, where each `Node::parent` would make its own.
    fn above<'a>(&'a self, node: Node<'a>) -> impl Iterator<Item = Node<'a>> {
        let descent = successors(Some(self.tree.root_node()), |up| up.child_with_descendant(node));
        descent
            .take_while(|up| *up != node)
            .chain([node])
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
    }

    fn text_of(&self, node: Node) -> &str {
        &self.text[node.byte_range()]
    }

    fn field(&self, node: Node, name: &str) -> &str {
        node.child_by_field_name(name).map_or("", |child| self.text_of(child))
    }

    /// The tokens of `node`, without comments or layout.
    fn token_text(&self, node: Node) -> String {
        code_tokens(node)
            .map(|token| self.text_of(token))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// What stands before `node` on its line, if that is only indentation.
    fn indentation(&self, node: Node) -> Option<&str> {
        let before = self.text[..node.start_byte()].trim_start_matches('\u{feff}');
        let earlier = before.trim_end_matches(|c: char| c != '\n' && c.is_whitespace());
        (earlier.is_empty() || earlier.ends_with('\n')).then(|| &before[earlier.len()..])
    }

    /// Puts `statement` ahead of the statement `node`, or just after one that has to come first.
    fn ahead_of(&self, node: Node, statement: &str) -> TextSplice {
        if must_come_first(node) {
            return (node.end_byte()..node.end_byte(), format!(" {statement};"));
        }
        let separator = match self.indentation(node) {
            Some(indentation) if self.language == Language::Python => format!("\n{indentation}"),
            _ => "; ".to_owned(),
        };
        // A Rust statement's attributes must stay with it.
        let start = if self.language == Language::Rust {
            extent(node).start
        } else {
            node.start_byte()
        };
        (start..start, format!("{statement}{separator}"))
    }
}

/// `node` and all within it, in the order of the text.
fn below(node: Node) -> impl Iterator<Item = Node> {
    let mut cursor = node.walk();
    successors(Some(node), move |_| {
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return None;
                }
            }
        }
        Some(cursor.node())
    })
}

/// The tokens within `node` that are no remark. The text of a string counts whole, escapes and all.
fn code_tokens(node: Node) -> impl Iterator<Item = Node> {
    below(node).filter(|node| (node.child_count() == 0 || node.kind() == "string_content") && !is_remark(*node))
}

/// A node's parent and siblings are found from the root: by a step for each level, and one for each comment or each
/// piece of a syntax error on the way. `steps` lead to `node`, and `room` is what all nodes together may still take.
fn is_within_reach(node: Node, depth: usize, steps: usize, room: &mut usize) -> bool {
    if node.child_count() == 0 {
        return true;
    }
    if depth >= MAX_DEPTH {
        return false;
    }
    let mut passed = 0;
    for child in node.children(&mut node.walk()) {
        passed = if node.is_error() || child.is_extra() {
            passed + 1
        } else {
            0
        };
        let child_steps = steps + passed + 1;
        *room = room.saturating_sub(child_steps);
        if *room == 0 || !is_within_reach(child, depth + 1, child_steps, room) {
            return false;
        }
    }
    true
}

/// The named children, less comments. Go keeps a block's statements one level further down.
fn parts(node: Node) -> Vec<Node> {
    let all: Vec<_> = node
        .named_children(&mut node.walk())
        .filter(|child| !child.kind().ends_with("comment"))
        .collect();
    if let [only] = all[..]
        && only.kind() == "statement_list"
    {
        return parts(only);
    }
    all
}

/// The line that `node` starts on, counted from 1.
fn line(node: Node) -> usize {
    node.start_position().row + 1
}

fn is_function(node: Node) -> bool {
    let kinds = "function_definition lambda function_item closure_expression function_declaration method_declaration \
                 func_literal function_expression arrow_function method_definition generator_function \
                 generator_function_declaration constructor_declaration compact_constructor_declaration \
                 lambda_expression";
    node.is_named() && kinds.split_ascii_whitespace().any(|kind| kind == node.kind())
}

/// Whether `statement` is the `super(...)` or `this(...)` of a Java constructor, which nothing may stand ahead of.
fn must_come_first(statement: Node) -> bool {
    statement.kind() == "explicit_constructor_invocation"
}

fn is_block(node: Node) -> bool {
    matches!(
        node.kind(),
        "block" | "statement_block" | "statement_list" | "constructor_body"
    )
}

/// Whether `node` is part of a comment, or of a string that is a statement of its own.
fn is_remark(node: Node) -> bool {
    // A parent is slow to find, and most nodes show by their kind that they are in no comment or string.
    let kind = node.kind();
    let may_be_one = ["comment", "string", "escape", "doc"]
        .iter()
        .any(|word| kind.contains(word))
        || !node.is_named() && kind.starts_with(['/', '*', '!', '"', '\'']);
    if !may_be_one {
        return false;
    }
    let is_docstring =
        |node: Node| node.kind() == "string" && node.parent().is_some_and(|up| up.kind() == "expression_statement");
    successors(Some(node), Node::parent)
        .take(3)
        .any(|node| node.kind().ends_with("comment") || is_docstring(node))
}

/// The Rust attributes of an item, which the grammar has as its siblings. The nearest comes first.
fn attributes(item: Node) -> impl Iterator<Item = Node> {
    let before = successors(item.prev_named_sibling(), Node::prev_named_sibling);
    before.take_while(|node| node.kind() == "attribute_item" || node.kind().ends_with("comment"))
}

/// An item's bytes, with its attributes and the comments among them.
fn extent(item: Node) -> Range<usize> {
    let first =
        attributes(item).filter(|node| node.kind() == "attribute_item" || node.child_by_field_name("outer").is_some());
    first.last().unwrap_or(item).start_byte()..item.end_byte()
}

#[cfg(test)]
fn source(path: &str, text: &str) -> ParsedSource {
    ParsedSource::parse(path, text.as_bytes()).unwrap()
}
