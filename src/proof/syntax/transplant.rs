//! Parts the tests that Rust and Vitest keep inside a product file from the product, and moves them to another version
//! of it.

use std::ops::Range;

use tree_sitter::Node;

use super::{Language, ParsedSource, attributes, extent, parts};

impl ParsedSource {
    /// The bytes of the items that only a test build has.
    pub fn test_regions(&self) -> Vec<Range<usize>> {
        let find = || self.test_items().into_iter().map(extent).collect();
        self.test_regions.get_or_init(find).clone()
    }

    /// This file's product code with the tests of `other`. A test whose module is not here is left out.
    pub fn with_tests_of(&self, other: &ParsedSource) -> String {
        let [ours, theirs] = [self, other].map(|source| {
            source
                .test_regions()
                .into_iter()
                .map(|region| source.text[region].to_owned())
                .collect::<Vec<_>>()
        });
        if ours == theirs {
            return self.text.clone();
        }
        let mut splices: Vec<_> = self
            .test_regions()
            .into_iter()
            .map(|region| (region, String::new()))
            .collect();
        let lists = self.item_lists();
        for (item, text) in other.test_items().into_iter().zip(theirs) {
            let address = item.parent().map(|list| other.address(list));
            if let Some(list) = lists.iter().find(|list| Some(self.address(**list)) == address) {
                let end = if list.parent().is_some() {
                    list.end_byte() - 1
                } else {
                    self.text.len()
                };
                splices.push((end..end, format!("\n{text}\n")));
            }
        }
        self.spliced(splices)
    }

    /// Whether this says `#[cfg(test)] mod NAME;`.
    pub fn declares_for_tests(&self, name: &str) -> bool {
        self.test_items()
            .into_iter()
            .any(|item| item.kind() == "mod_item" && self.field(item, "name") == name)
    }

    pub(super) fn test_items(&self) -> Vec<Node<'_>> {
        self.item_lists()
            .into_iter()
            .flat_map(parts)
            .filter(|item| self.is_for_tests(*item))
            .collect()
    }

    /// The file, and the body of each of the product's modules and `impl` blocks.
    pub(super) fn item_lists(&self) -> Vec<Node<'_>> {
        if !matches!(self.language, Language::Rust | Language::JavaScript) {
            return Vec::new();
        }
        let mut lists = vec![self.tree.root_node()];
        let mut done = 0;
        while let Some(list) = lists.get(done) {
            let items = parts(*list).into_iter().filter(|item| !self.is_for_tests(*item));
            let bodies = items.filter_map(|item| item.child_by_field_name("body"));
            lists.extend(bodies.filter(|body| body.kind() == "declaration_list"));
            done += 1;
        }
        lists
    }

    fn is_for_tests(&self, item: Node) -> bool {
        if self.language == Language::JavaScript {
            return item.kind() == "if_statement" && self.field(item, "condition") == "(import.meta.vitest)";
        }
        let is_gate = |attribute: Node| {
            let text = self.token_text(attribute).replace(' ', "");
            text == "#[cfg(test)]"
                || text.starts_with("#[cfg(all(")
                    && ["all(test,", ",test,", ",test))]"]
                        .iter()
                        .any(|form| text.contains(form))
        };
        item.kind() != "attribute_item" && (attributes(item).any(is_gate) || self.is_a_rust_test(item))
    }

    /// What names a list in any version of the file.
    fn address(&self, list: Node) -> Vec<[String; 3]> {
        let owners = self
            .above(list)
            .skip(1)
            .filter(|node| node.child_by_field_name("body").is_some());
        owners
            .map(|owner| ["name", "trait", "type"].map(|field| self.field(owner, field).to_owned()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    #[test]
    fn tests_move_to_their_own_module_and_a_lookalike_in_a_string_stays() {
        let old = "const A: &str = \"#[cfg(test)] mod t {\"; mod inner { fn f() { 1 } #[test] fn old() {} } #[cfg(not(test))] fn g() {}";
        let new = "mod inner { fn f() { 2 } /// Why.\n#[cfg(all(unix, test))] mod t { } } mod added { #[test] fn lost() {} } #[cfg(test)] use a::b;";
        let words = source("a.rs", old).with_tests_of(&source("a.rs", new));
        assert_eq!(
            words.split_whitespace().collect::<Vec<_>>().join(" "),
            "const A: &str = \"#[cfg(test)] mod t {\"; mod inner { fn f() { 1 } /// Why. #[cfg(all(unix, test))] mod t { } } \
             #[cfg(not(test))] fn g() {} #[cfg(test)] use a::b;"
        );
    }
}
