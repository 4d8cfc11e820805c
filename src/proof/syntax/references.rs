//! The text in which a file can name another: its code without comments, and its imports.

use tree_sitter::Node;

use super::{Language, ParsedSource, is_remark};

/// The code of a file, parted between the product and the tests that are written within it.
#[derive(Default)]
pub struct CodeWithoutComments {
    pub of_product: String,
    pub of_tests: String,
}

impl ParsedSource {
    /// Go names the files that it embeds in a comment, which is therefore kept.
    pub fn code_without_comments(&self) -> CodeWithoutComments {
        let is_left_out = |node: &Node| {
            let is_whole = node.kind().ends_with("comment") || node.kind() == "string";
            is_whole && is_remark(*node) && !self.text_of(*node).starts_with("//go:embed")
        };
        // Spaces take their place, so that every other byte stays where it is.
        let comments = self.nodes().filter(is_left_out).map(|node| node.byte_range());
        let text = self.spliced(comments.map(|range| (range.clone(), " ".repeat(range.len()))));
        let mut regions = self.test_regions();
        regions.sort_by_key(|region| region.start);
        let mut code = CodeWithoutComments::default();
        let mut done = 0;
        for region in regions {
            let start = region.start.max(done);
            code.of_product += &text[done..start];
            done = region.end.max(start);
            code.of_tests += &text[start..done];
        }
        code.of_product += &text[done..];
        code
    }

    /// The words with which its product code may load a module: those of its imports and paths, and of each string that
    /// has no space in it. Java needs no import for a class of the same package.
    pub fn imported_words(&self) -> Vec<&str> {
        let tests = self.test_regions();
        let may_load = |node: &Node| match node.kind() {
            "import_statement" | "import_from_statement" | "use_declaration" => true,
            "identifier" | "type_identifier" if self.language == Language::Java => {
                self.text_of(*node).starts_with(char::is_uppercase)
            }
            "scoped_identifier" | "scoped_type_identifier" => true,
            "string" | "string_literal" | "interpreted_string_literal" => {
                !self.text_of(*node).contains(' ') && !is_remark(*node)
            }
            _ => false,
        };
        self.nodes()
            .filter(may_load)
            .filter(|node| !tests.iter().any(|test| test.contains(&node.start_byte())))
            .flat_map(|node| self.text_of(node).split(|c: char| !is_of_a_word(c) && c != '-'))
            .filter(|word| !word.is_empty())
            .collect()
    }
}

/// Each run of letters, digits and underscores.
pub fn words_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_of_a_word(c)).filter(|word| !word.is_empty())
}

pub fn is_of_a_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    #[test]
    fn a_comment_names_nothing_and_an_inline_test_speaks_for_the_tests() {
        let file = source(
            "a.rs",
            "// é one\nmod two; fn f() { three::g(\"no import\") }\n#[cfg(test)] mod t { use four::*; }",
        );
        let code = file.code_without_comments();
        assert!(!code.of_product.contains("one") && !code.of_product.contains("four"));
        assert!(code.of_product.contains("three") && code.of_tests.contains("four"));
        assert_eq!(file.imported_words(), ["three", "g"]);
    }
}
