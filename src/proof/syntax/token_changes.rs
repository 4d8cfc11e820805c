//! Which code differs between two versions of a file, leaving out comments and layout.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};
use tree_sitter::Node;

use super::{Language, ParsedSource, code_tokens};

/// The stretches of code that a change is about.
#[derive(Default)]
pub struct ChangedStretches {
    /// The bytes of the new version that are added, or take the place of others.
    pub written: Vec<Range<usize>>,
    /// The bytes of the old version that are gone with nothing in their place.
    pub removed: Vec<Range<usize>>,
}

impl ParsedSource {
    pub fn changes_to(&self, new: &ParsedSource) -> ChangedStretches {
        let [old_tokens, new_tokens] = [self, new].map(|source| Vec::from_iter(code_tokens(source.tree.root_node())));
        let deadline = Instant::now() + Duration::from_secs(5);
        let [before, after] = [self.spellings(&old_tokens), new.spellings(&new_tokens)];
        let mut changed = ChangedStretches::default();
        for operation in capture_diff_slices_deadline(Algorithm::Myers, &before, &after, Some(deadline)) {
            match operation.as_tag_tuple() {
                (DiffTag::Equal, ..) => {}
                (DiffTag::Delete, old, _) => changed.removed.push(bytes_of(&old_tokens[old])),
                (_, _, new) => changed.written.push(bytes_of(&new_tokens[new])),
            }
        }
        changed
    }

    /// The text of each token, with its indentation where that has a meaning.
    fn spellings(&self, tokens: &[Node]) -> Vec<(&str, Option<&str>)> {
        let indentation = |token| self.indentation(token).filter(|_| self.language == Language::Python);
        tokens
            .iter()
            .map(|token| (self.text_of(*token), indentation(*token)))
            .collect()
    }
}

fn bytes_of(tokens: &[Node]) -> Range<usize> {
    let end = tokens.iter().map(Node::end_byte).max().unwrap_or(0);
    tokens.first().map_or(end, Node::start_byte)..end
}
