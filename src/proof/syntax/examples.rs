//! Moves the examples in documentation, which are tests too, to another version of their file.

use std::collections::BTreeMap;
use std::ops::Range;

use tree_sitter::Node;

use super::{Language, ParsedSource, is_remark};

impl ParsedSource {
    /// This file with the documentation of `other`, wherever that has an example and the item is in both.
    pub fn with_examples_of(&self, other: &ParsedSource) -> String {
        let ours = self.documentation();
        let mut splices = Vec::new();
        for (item, spans) in other.documentation() {
            let mut text: String = spans.into_iter().map(|span| &other.text[span]).collect();
            if has_an_example(&text)
                && let Some(our_spans) = ours.get(&item)
            {
                // The first of our comments gets all of the text, and the others are left empty.
                for span in our_spans {
                    splices.push((span.clone(), std::mem::take(&mut text)));
                }
            }
        }
        self.spliced(splices)
    }

    /// Each piece of documentation that has an example, without its layout.
    pub fn examples(&self) -> impl Iterator<Item = String> {
        let words = |spans: Vec<Range<usize>>| {
            spans
                .into_iter()
                .flat_map(|span| self.text[span].split_whitespace())
                .collect()
        };
        self.documentation()
            .into_values()
            .map(words)
            .filter(|text: &String| has_an_example(text))
    }

    /// The docstring or the documentation comments of each item.
    fn documentation(&self) -> BTreeMap<Vec<[&str; 3]>, Vec<Range<usize>>> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        let mut ahead = None;
        for node in self.nodes() {
            let Some(item) = self.documented_by(node, &mut ahead) else {
                continue;
            };
            let named = self
                .above(item)
                .map(|owner| ["name", "trait", "type"].map(|field| self.field(owner, field)));
            found
                .entry(named.filter(|names| *names != [""; 3]).collect())
                .or_default()
                .push(node.byte_range());
        }
        // Two items of one name, such as a property's getter and setter, cannot be told apart.
        found.retain(|_, spans| {
            spans
                .windows(2)
                .all(|pair| self.text[pair[0].end..pair[1].start].trim().is_empty())
        });
        found
    }

    /// The item that `node` documents, if any. `ahead` is the item of the last comment, which the rest of a long one
    /// need not look for again.
    fn documented_by<'a>(&self, node: Node<'a>, ahead: &mut Option<Node<'a>>) -> Option<Node<'a>> {
        let has = |field| node.child_by_field_name(field).is_some();
        match self.language {
            Language::Python if node.kind() == "string" && is_remark(node) => Some(node),
            Language::Rust if has("inner") => node.parent(),
            Language::Rust if has("outer") => {
                let is_an_item = |next: &Node| next.kind() != "attribute_item" && !next.kind().ends_with("comment");
                let next = || std::iter::successors(Some(node), Node::next_named_sibling).find(is_an_item);
                *ahead = ahead.filter(|item| item.start_byte() > node.start_byte()).or_else(next);
                *ahead
            }
            _ => None,
        }
    }
}

pub fn has_an_example(text: &str) -> bool {
    text.contains(">>>") || text.contains("```")
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    #[test]
    fn an_example_goes_to_the_item_of_its_name_and_prose_stays() {
        let moved = |path, new, old| source(path, new).with_examples_of(&source(path, old));
        assert_eq!(
            moved(
                "a.py",
                "def g():\n 'new'\ndef f():\n '>>> 2'\n 2",
                "def f():\n '>>> 1'\n 1\ndef g():\n 'old'"
            ),
            "def g():\n 'new'\ndef f():\n '>>> 1'\n 2"
        );
        assert_eq!(
            moved(
                "a.rs",
                "impl A {\n/// a\n/// b\n#[inline]\nfn f() {2}}",
                "impl A {\n/// ```\nfn f() {1}}"
            ),
            "impl A {\n/// ```\n#[inline]\nfn f() {2}}"
        );
    }
}
