//! Finds the examples in documentation, which are tests too, and moves them to another version of their file.

use std::collections::BTreeMap;
use std::ops::Range;

use tree_sitter::Node;

use super::functions::is_a_docstring;
use super::test_definition::DocumentedExample;
use super::{Language, ParsedSource, TextSplice, extent, parts};

/// What tells one place for documentation from the others, in any version of the file.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct DocumentationAddress<'a> {
    /// The name, the type and the trait of the item and of each item around it.
    owners: Vec<[&'a str; 3]>,
    /// Whether it stands within the item and not ahead of it.
    is_inner: bool,
    /// How many items ahead of it have the same owners, as a getter has those of its setter.
    namesakes: usize,
}

/// A place for documentation.
struct DocumentationSlot<'a> {
    item: Node<'a>,
    /// The docstring or the comments that are there now.
    spans: Vec<Range<usize>>,
}

impl ParsedSource {
    /// This file with the documentation of `other`, wherever that has an example and the item is in both.
    pub fn with_examples_of(&self, other: &ParsedSource) -> String {
        let ours = self.documentation();
        let mut splices = Vec::new();
        // A file's own documentation and that of its first item may go to one place, and must go in that order.
        for (address, theirs) in other.documentation() {
            let mut text = other.text_of_slot(&theirs);
            let Some(slot) = ours.get(&address).filter(|_| has_an_example(&text)) else {
                continue;
            };
            if slot.spans.is_empty() {
                splices.extend(self.documenting(slot.item, address.is_inner, &text));
            }
            // The first of our comments gets all of the text, and the others are left empty.
            for span in &slot.spans {
                splices.push((span.clone(), std::mem::take(&mut text)));
            }
        }
        self.spliced(splices)
    }

    /// Each piece of documentation that has an example, without its layout.
    pub fn examples(&self) -> impl Iterator<Item = String> {
        self.documentation()
            .into_values()
            .map(|slot| self.text_of_slot(&slot).split_whitespace().collect())
            .filter(|text: &String| has_an_example(text))
    }

    pub fn documented_examples(&self) -> Vec<DocumentedExample> {
        self.documented_examples
            .get_or_init(|| self.find_documented_examples())
            .clone()
    }

    fn find_documented_examples(&self) -> Vec<DocumentedExample> {
        let mut found = Vec::new();
        for (address, slot) in self.documentation() {
            let (code, planted) = match (self.language, &slot.spans[..]) {
                (Language::Python, [docstring]) => self.python_examples(docstring),
                _ => self.rust_examples(&slot.spans),
            };
            if code.is_empty() {
                continue;
            }
            let name_of = |[name, type_name, _]: &[&str; 3]| {
                let name = if name.is_empty() { type_name } else { name };
                name.split('<').next().unwrap_or_default().to_owned()
            };
            let is_implicit = |[name, _, trait_name]: &[&str; 3]| name.starts_with("__") || !trait_name.is_empty();
            found.push(DocumentedExample {
                names: address.owners.iter().map(name_of).collect(),
                is_implicit: address.owners.iter().any(is_implicit),
                code,
                planted,
            });
        }
        found
    }

    /// A docstring is one test. The failure goes ahead of its last example, so that the others have run by then.
    fn python_examples(&self, docstring: &Range<usize>) -> (String, Vec<TextSplice>) {
        let text = &self.text[docstring.clone()];
        let mut code = String::new();
        let mut is_in_an_example = false;
        for line in text.lines().map(str::trim) {
            is_in_an_example = line.contains(">>>") || is_in_an_example && !line.is_empty();
            if is_in_an_example {
                code.extend([line, "\n"]);
            }
        }
        let mut planted = Vec::new();
        if let Some(prompt) = text.rfind(">>>")
            && let Some((_, indentation)) = text[..prompt].rsplit_once('\n')
            && indentation.trim().is_empty()
        {
            let at = docstring.start + prompt;
            planted.push((at..at, format!(">>> 'planted'\n{indentation}")));
        }
        (code, planted)
    }

    /// Each fenced block is a test, which passes if its process ends well. The failure goes at its end, where an early
    /// exit would pass it by.
    fn rust_examples(&self, comments: &[Range<usize>]) -> (String, Vec<TextSplice>) {
        let mut code = String::new();
        let mut planted = Vec::new();
        let mut is_in_a_block = false;
        let mut can_plant = true;
        for comment in comments {
            let text = &self.text[comment.clone()];
            let (sign, line) = text.split_at_checked(3).unwrap_or_default();
            if let Some(marks) = line.trim().strip_prefix("```") {
                can_plant &= matches!(marks, "" | "rust");
                if is_in_a_block {
                    planted.push((comment.start..comment.start, format!("{sign} assert!(0 == 1);\n")));
                }
                is_in_a_block = !is_in_a_block;
            } else if is_in_a_block {
                code.extend([line.trim(), "\n"]);
            }
        }
        (code, if can_plant { planted } else { Vec::new() })
    }

    fn text_of_slot(&self, slot: &DocumentationSlot) -> String {
        slot.spans.iter().map(|span| &self.text[span.clone()]).collect()
    }

    /// The edit that gives documentation to an item which has none.
    fn documenting(&self, item: Node, is_inner: bool, text: &str) -> Option<TextSplice> {
        let body = item.child_by_field_name("body");
        let at = match self.language {
            Language::Python => return Some(self.ahead_of(*parts(body.unwrap_or(item)).first()?, text)),
            _ if !is_inner => extent(item).start,
            _ if item.parent().is_none() => 0,
            _ => body?.child(0)?.end_byte(),
        };
        Some((at..at, text.to_owned()))
    }

    /// Each place for documentation, whether or not it has any.
    fn documentation(&self) -> BTreeMap<DocumentationAddress<'_>, DocumentationSlot<'_>> {
        let mut spans = self.documentation_by_item();
        let mut counts = BTreeMap::new();
        let mut found = BTreeMap::new();
        for item in self.nodes() {
            for is_inner in [true, false] {
                let own_spans = spans.remove(&(item.id(), is_inner));
                if own_spans.is_none() && !self.can_have_documentation(item, is_inner) {
                    continue;
                }
                let named = self
                    .above(item)
                    .map(|owner| ["name", "type", "trait"].map(|field| self.field(owner, field)));
                let owners: Vec<_> = named.filter(|names| *names != [""; 3]).collect();
                let count = counts.entry((owners.clone(), is_inner)).or_insert(0);
                let address = DocumentationAddress {
                    owners,
                    is_inner,
                    namesakes: *count,
                };
                *count += 1;
                let spans = own_spans.unwrap_or_default();
                found.insert(address, DocumentationSlot { item, spans });
            }
        }
        found
    }

    fn can_have_documentation(&self, item: Node, is_inner: bool) -> bool {
        let kind = item.kind();
        match self.language {
            Language::Python => {
                is_inner && item.is_named() && matches!(kind, "module" | "function_definition" | "class_definition")
            }
            Language::Rust if is_inner => matches!(kind, "source_file" | "mod_item"),
            Language::Rust => {
                kind.ends_with("_item") && !kind.ends_with("attribute_item")
                    || matches!(kind, "macro_definition" | "enum_variant" | "field_declaration")
            }
            Language::Go | Language::JavaScript | Language::Java => false,
        }
    }

    /// The docstring or the documentation comments of each item, by its id and by whether they stand within it.
    fn documentation_by_item(&self) -> BTreeMap<(usize, bool), Vec<Range<usize>>> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        // This is the item of the last comment, which the rest of a long one need not look for again.
        let mut ahead: Option<Node> = None;
        for node in self.nodes() {
            let has = |field| node.child_by_field_name(field).is_some();
            let (item, is_inner, text) = match self.language {
                Language::Python if self.can_have_documentation(node, true) => {
                    let statements = parts(node.child_by_field_name("body").unwrap_or(node));
                    let docstring = statements.first().copied().filter(|first| is_a_docstring(*first));
                    (Some(node), true, docstring)
                }
                Language::Rust if has("inner") => {
                    let list = node.parent();
                    (list.and_then(|list| list.parent()).or(list), true, Some(node))
                }
                Language::Rust if has("outer") => {
                    let is_an_item = |next: &Node| next.kind() != "attribute_item" && !next.kind().ends_with("comment");
                    let next = || std::iter::successors(Some(node), Node::next_named_sibling).find(is_an_item);
                    ahead = ahead.filter(|item| item.start_byte() > node.start_byte()).or_else(next);
                    (ahead, false, Some(node))
                }
                _ => continue,
            };
            if let Some((item, text)) = item.zip(text) {
                found.entry((item.id(), is_inner)).or_default().push(text.byte_range());
            }
        }
        found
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

    #[test]
    fn an_item_with_no_documentation_gets_the_example_and_a_namesake_keeps_its_own() {
        let moved = |path, ours, theirs| source(path, ours).with_examples_of(&source(path, theirs));
        assert_eq!(
            moved(
                "a.py",
                "def f():\n 1\ndef f():\n '>>> 4'\n 2",
                "def f():\n '>>> 1'\n 3\ndef f():\n '>>> 2'\n 4"
            ),
            "def f():\n '>>> 1'\n 1\ndef f():\n '>>> 2'\n 2"
        );
        assert_eq!(
            moved("a.rs", "#[inline]\nfn f() {1}", "//! ```\n/// ```\nfn f() {2}"),
            "//! ```\n/// ```\n#[inline]\nfn f() {1}"
        );
    }

    #[test]
    fn a_failure_goes_into_each_example_that_has_to_run_to_its_end() {
        let planted = |path, text| {
            let file = source(path, text);
            file.spliced(file.documented_examples().remove(0).planted)
        };
        assert_eq!(
            planted("a.py", "def f():\n  \'\'\'\n  >>> f()\n  1\n  \'\'\'"),
            "def f():\n  \'\'\'\n  >>> 'planted'\n  >>> f()\n  1\n  \'\'\'"
        );
        assert_eq!(
            planted("a.rs", "/// ```\n/// f();\n/// ```\nfn f() {}"),
            "/// ```\n/// f();\n/// assert!(0 == 1);\n/// ```\nfn f() {}"
        );
        let panics = "/// ```should_panic\n/// f();\n/// ```\nfn f() {}";
        assert_eq!(planted("a.rs", panics), panics);
    }
}
