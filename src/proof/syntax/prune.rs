//! Cuts out of a test file the least that keeps it from loading, so that the rest of its tests can run.

use tree_sitter::{Node, Point};

use super::{Language, ParsedSource, TextSplice, below, extent, is_function, parts};

impl ParsedSource {
    /// The cut for an error at this line and column, both counted from 1.
    pub fn cut_at(&self, line: usize, column: Option<usize>, complaint: &str) -> Option<TextSplice> {
        let text = self.text.lines().nth(line.checked_sub(1)?)?;
        let column = column.map_or(text.len() - text.trim_start().len(), |column| column.saturating_sub(1));
        let at = Point::new(line - 1, column);
        let node = self
            .tree
            .root_node()
            .descendant_for_point_range(at, Point::new(at.row, at.column + 1))?;
        let item = self.above(node).find(|node| self.is_an_item(*node))?;
        let is_blamed = |name: &Node| match self.language {
            Language::Rust | Language::Go => self.above(node).any(|around| around == *name),
            _ => self
                .text_of(*name)
                .split_whitespace()
                .next()
                .is_some_and(|name| complaint.contains(&format!("'{name}'"))),
        };
        let names = self.imported_names(item);
        if names.len() > 1
            && let Some(name) = names.iter().rfind(|name| is_blamed(name))
        {
            return Some(self.cut_from_list(*name));
        }
        Some(self.cut(item))
    }

    /// The cut for an error that gives no line, and names a module that is not there.
    pub fn cut_import(&self, complaint: &str) -> Option<TextSplice> {
        let missing = complaint.split(['\'', '"']).nth(1)?;
        let is_of_it = |item: &Node| {
            let module = self
                .field(*item, "source")
                .trim_matches(['\'', '"'])
                .trim_start_matches(['.', '/']);
            !module.is_empty() && missing.ends_with(module)
        };
        parts(self.tree.root_node())
            .into_iter()
            .find(is_of_it)
            .map(|item| self.cut(item))
    }

    /// Whether `node` stands at the top of a file, class, module or `describe` block.
    fn is_an_item(&self, node: Node) -> bool {
        if !node.is_named() || node.kind() == "attribute_item" {
            return false;
        }
        let Some(list) = node.parent() else { return false };
        let owner = list.parent();
        let is_a_suite = |function: Node| {
            let call = function.parent().and_then(|arguments| arguments.parent());
            is_function(function) && call.is_some_and(|call| self.field(call, "function").starts_with("describe"))
        };
        match list.kind() {
            "block" => {
                owner.is_some_and(|owner| owner.kind() == "class_definition") && !self.above(list).any(is_function)
            }
            "declaration_list" => owner.is_some_and(|owner| owner.kind() == "mod_item"),
            // A member of a class that has no name is part of what makes that class.
            "class_body" | "interface_body" if self.language == Language::Java => !self
                .above(list)
                .any(|up| is_function(up) || up.kind() == "object_creation_expression"),
            "statement_block" => owner.is_some_and(is_a_suite),
            _ => owner.is_none(),
        }
    }

    fn imported_names<'a>(&self, item: Node<'a>) -> Vec<Node<'a>> {
        if self.language == Language::Python && item.kind().starts_with("import") {
            return item.children_by_field_name("name", &mut item.walk()).collect();
        }
        if !matches!(
            item.kind(),
            "use_declaration" | "import_declaration" | "import_statement"
        ) {
            return Vec::new();
        }
        let lists = below(item).filter(|node| matches!(node.kind(), "use_list" | "import_spec_list" | "named_imports"));
        lists.flat_map(parts).collect()
    }

    fn cut_from_list(&self, name: Node) -> TextSplice {
        let mut neighbours = [name.next_sibling(), name.prev_sibling()].into_iter().flatten();
        let comma = neighbours.find(|neighbour| neighbour.kind() == ",").unwrap_or(name);
        let start = name.start_byte().min(comma.start_byte());
        let end = name.end_byte().max(comma.end_byte());
        (start..end, " ".to_owned())
    }

    fn cut(&self, item: Node) -> TextSplice {
        (
            extent(item),
            if self.language == Language::Python { "pass" } else { "" }.to_owned(),
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    fn cut(path: &str, text: &str, line: usize, column: Option<usize>) -> String {
        let source = source(path, text);
        source.spliced(source.cut_at(line, column, "cannot import name 'new' from 'calc'"))
    }

    #[test]
    fn only_the_missing_name_goes_from_an_import() {
        assert_eq!(
            cut("t.py", "from calc import old, new as n", 1, None),
            "from calc import old "
        );
        assert_eq!(
            cut("t.js", "import { calc as n, old } from 'a'", 1, None),
            "import {   old } from 'a'"
        );
        assert_eq!(cut("t.rs", "use calc::{old, new};", 1, Some(17)), "use calc::{old };");
        assert_eq!(
            cut("t.go", "package a\nimport (\n\"a\"\n\"b\"\n)", 4, Some(1)),
            "package a\nimport (\n\"a\"\n \n)"
        );
    }

    #[test]
    fn only_the_test_that_holds_the_error_goes() {
        assert_eq!(
            cut("t.rs", "mod t {\n#[test]\nfn a() {\nnew()\n}\nfn b() {} }", 4, Some(1)),
            "mod t {\n\nfn b() {} }"
        );
        assert_eq!(
            cut("t.py", "class A:\n  @each(new)\n  def test_a(): 1\n", 2, None),
            "class A:\n  pass\n"
        );
    }
}
