//! Makes copies of a test within its file, each with tables and helpers of its own, so that their inputs can differ.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tree_sitter::Node;

use super::observed::{BEGIN_MARK, MODULE_MARK, ObservationEdits};
use super::test_definition::TestDefinition;
use super::values::{SpelledValue, is_kind};
use super::{Language, ParsedSource, TextSplice, below, extent, is_function, line, parts};

/// Stands in an edit for the ending that makes a name one copy's own.
const NAME_MARK: &str = "\u{3}";
const LISTS: &str = "list tuple array literal_value";
const ROWS: &str = "list tuple dictionary call array object literal_element";
/// A list of plain values is taken for a table if it has this many, each on a line of its own.
const MIN_PLAIN_ROWS: usize = 8;
/// The first argument of each of these is a title, a message or a name, and no input.
const LABELLED_CALLS: &str = "it test describe parametrize subTest Run require patch getattr hasattr setattr skipif";
const EXPECTED_FIELDS: [&str; 6] = ["out", "want", "expect", "result", "desc", "title"];

/// A string or a number in a test.
pub struct TestValue {
    pub spelled: SpelledValue,
    /// It is false for what is plainly an expected result.
    pub may_be_input: bool,
    /// Whether it is on one of the lines that the copies are made for.
    pub is_in_focus: bool,
}

/// Which part of a test its copies are made for.
pub struct CopyFocus<'a> {
    pub lines: &'a BTreeSet<usize>,
    /// How many rows of a table a copy keeps.
    pub max_rows: usize,
    pub changed_functions: &'a BTreeSet<String>,
}

/// A test that can be copied, with its assertions turned into observations.
pub struct CopyableTest {
    /// The test's own bytes, and those of the tables and helpers that it names. Each has the text that leads a copy in.
    pieces: Vec<(Range<usize>, String)>,
    splices: Vec<TextSplice>,
    /// The code of the values that each site records.
    pub sites: BTreeMap<usize, Vec<Range<usize>>>,
    pub values: Vec<TestValue>,
    /// The last two elements of each list of plain values.
    pub list_ends: Vec<[Range<usize>; 2]>,
    /// The edits that each give one call `null` or `None` for its options.
    pub null_arguments: Vec<TextSplice>,
    /// The names in its code, in lower case.
    pub names: BTreeSet<String>,
}

impl CopyableTest {
    /// The bytes of one copy.
    pub fn size(&self) -> usize {
        let whole: usize = self.pieces.iter().map(|(range, _)| range.len()).sum();
        whole.saturating_sub(self.splices.iter().map(|(range, _)| range.len()).sum())
    }

    /// Whether the byte at `offset` of the file is copied.
    pub fn has(&self, offset: usize) -> bool {
        self.pieces.iter().any(|(range, _)| range.contains(&offset))
    }

    /// Where the copies of the test itself go.
    pub fn end(&self) -> usize {
        self.pieces[0].0.end
    }

    /// The edits that add one copy to the file. `begin` holds the arguments for the observer, `module` its name in
    /// Rust, and `edits` are made in the copy alone.
    pub fn copy(&self, text: &str, [ending, begin, module]: [&str; 3], edits: &[TextSplice]) -> Vec<TextSplice> {
        let mut splices: Vec<_> = self.splices.iter().chain(edits).collect();
        splices.sort_by_key(|(range, _)| (range.start, !range.is_empty(), usize::MAX - range.end));
        let mut copies = Vec::new();
        for (piece, lead) in &self.pieces {
            let mut copy = lead.clone();
            let mut done = piece.start;
            for (range, replacement) in &splices {
                if range.start >= done && range.end <= piece.end {
                    copy += &text[done..range.start];
                    copy += &replacement
                        .replace(NAME_MARK, ending)
                        .replace(BEGIN_MARK, begin)
                        .replace(MODULE_MARK, module);
                    done = range.end;
                }
            }
            copies.push((piece.end..piece.end, copy + &text[done..piece.end]));
        }
        copies
    }
}

impl ParsedSource {
    /// Returns `None` if the test has a form that cannot be observed.
    pub fn copyable(&self, test: &TestDefinition, focus: &CopyFocus) -> Option<CopyableTest> {
        let root = self.tree.root_node();
        let definition = root.descendant_for_byte_range(test.range.end - 1, test.range.end)?;
        let definition = self
            .above(definition)
            .filter(|up| up.end_byte() == test.range.end && up.start_byte() >= test.range.start)
            .filter(|up| {
                is_kind(
                    *up,
                    "function_definition decorated_definition function_item function_declaration call_expression",
                )
            })
            .last()?;
        let function = match definition.child_by_field_name("arguments") {
            Some(arguments) => parts(arguments).into_iter().rfind(|part| is_function(*part))?,
            None => definition.child_by_field_name("definition").unwrap_or(definition),
        };
        let statement = self.registering_statement(definition)?;
        let mut edits = ObservationEdits::new(self, focus.changed_functions);
        edits.add_test(function)?;
        let mut nodes = vec![statement];
        let mut own_names = BTreeSet::new();
        if self.language == Language::JavaScript {
            // AVA refuses two tests of one title.
            let title = parts(definition.child_by_field_name("arguments")?).first()?.end_byte();
            edits.splices.push((title..title, format!(" + \"{NAME_MARK}\"")));
        } else {
            let name = function.child_by_field_name("name")?.end_byte();
            edits.splices.push((name..name, NAME_MARK.to_owned()));
        }
        for (name, declaration) in self.declarations_for(statement, focus) {
            if is_function(declaration) && self.language != Language::Rust {
                edits.add_function(declaration);
            }
            own_names.insert(name);
            nodes.push(declaration);
        }
        let ObservationEdits { mut splices, sites, .. } = edits;
        for other in self.tests() {
            let is_within = statement.byte_range().contains(&other.range.start);
            if is_within && !test.range.contains(&other.range.start) {
                splices.push((other.range, "void 0".to_owned()));
            }
        }
        let all: Vec<_> = nodes.iter().flat_map(|node| below(*node)).collect();
        for node in &all {
            splices.extend(self.spare_rows(*node, focus));
        }
        let is_kept = |node: &&Node| !splices.iter().any(|(range, _)| range.contains(&node.start_byte()));
        let kept: Vec<_> = all.iter().filter(is_kept).copied().collect();
        for node in &kept {
            if own_names.contains(self.text_of(*node)) && self.is_a_variable(*node) {
                // The name is replaced whole, so that its ending comes ahead of what else is put after it.
                splices.push((node.byte_range(), format!("{}{NAME_MARK}", self.text_of(*node))));
            }
        }
        let names = kept.iter().filter(|node| node.kind().ends_with("identifier"));
        Some(CopyableTest {
            pieces: nodes.iter().map(|node| self.piece(*node)).collect(),
            splices,
            sites,
            values: kept.iter().filter_map(|node| self.test_value(*node, focus)).collect(),
            list_ends: kept.iter().filter_map(|node| self.list_end(*node)).collect(),
            null_arguments: kept
                .iter()
                .filter_map(|node| self.null_argument(*node, focus))
                .collect(),
            names: names.map(|node| self.text_of(*node).to_lowercase()).collect(),
        })
    }

    fn piece(&self, node: Node) -> (Range<usize>, String) {
        let lead = match self.language {
            Language::Python => format!("\n{}", self.indentation(node).unwrap_or_default()),
            Language::JavaScript => "\n;".to_owned(),
            Language::Go | Language::Java => "\n".to_owned(),
            Language::Rust => {
                let lints =
                    "warnings, unused, bad_style, overflowing_literals, arithmetic_overflow, unconditional_panic";
                return (extent(node), format!("\n#[cfg(test)] #[allow({lints})]\n"));
            }
        };
        (node.byte_range(), lead)
    }

    /// In JavaScript, this is the statement of the file or of a `describe` that has the test, such as a loop over a
    /// table.
    fn registering_statement<'a>(&'a self, definition: Node<'a>) -> Option<Node<'a>> {
        if self.language != Language::JavaScript {
            return Some(definition);
        }
        let above: Vec<_> = self.above(definition).collect();
        let is_a_group = |at: usize| {
            let callee = above.get(at + 4).map_or("", |call| self.field(*call, "function"));
            above[at + 1].kind() == "program"
                || above[at + 1].kind() == "statement_block"
                    && ["describe", "test.describe", "suite", "context"].contains(&callee)
        };
        (0..above.len() - 1).find(|at| is_a_group(*at)).map(|at| above[at])
    }

    /// The tables and helpers of the file that `statement` names, directly or through each other.
    fn declarations_for<'a>(&'a self, statement: Node<'a>, focus: &CopyFocus) -> Vec<(&'a str, Node<'a>)> {
        let mut declared = BTreeMap::new();
        // Where the test lies within a product file, only what lies with it is the tests' own.
        let region = self
            .test_regions()
            .into_iter()
            .find(|region| region.contains(&statement.start_byte()));
        let scopes = if self.language == Language::Rust { 1 } else { usize::MAX };
        for declaration in self.above(statement).skip(1).take(scopes).flat_map(parts) {
            if declaration != statement
                && region
                    .as_ref()
                    .is_none_or(|region| region.contains(&declaration.start_byte()))
                && let Some(name) = self.copied_name(declaration, focus)
            {
                declared.entry(name).or_insert(declaration);
            }
        }
        let mut found = Vec::new();
        let mut waiting = vec![statement];
        while let Some(user) = waiting.pop() {
            for node in below(user).filter(|node| self.is_a_variable(*node)) {
                if let Some((name, declaration)) = declared.remove_entry(self.text_of(node)) {
                    found.push((name, declaration));
                    waiting.push(declaration);
                }
            }
        }
        found
    }

    /// The name that `node` declares, if it is a table or a helper that may hold inputs.
    fn copied_name(&self, node: Node, focus: &CopyFocus) -> Option<&str> {
        if is_kind(node, "function_definition function_declaration function_item") {
            // Go's helpers report through the test, and raise nothing that could be observed from outside them.
            let asserts = self.language == Language::Go && self.field(node, "parameters").contains("testing.T");
            return (asserts || has_a_line(node, focus.lines)).then(|| self.field(node, "name"));
        }
        let declarator = match parts(node)[..] {
            _ if is_kind(node, "const_item static_item") => node,
            [only] if is_kind(only, "assignment variable_declarator var_spec const_spec") => only,
            _ => return None,
        };
        let name = declarator
            .child_by_field_name("name")
            .or(declarator.child_by_field_name("left"))?;
        let value = declarator
            .child_by_field_name("value")
            .or(declarator.child_by_field_name("right"))?;
        let value = if value.kind() == "expression_list" {
            *parts(value).first()?
        } else {
            value
        };
        // What a call makes may be shared with code that is not copied.
        let is_made = is_kind(value, "call call_expression new_expression await_expression");
        let has_values = below(value).any(|part| self.value(part).is_some());
        (name.kind() == "identifier" && has_values && !is_made).then(|| self.text_of(name))
    }

    fn is_a_variable(&self, node: Node) -> bool {
        let before = &self.text[..node.start_byte()];
        let is_a_member = before.ends_with(['.', ':']) && !before.ends_with("self.") && !before.ends_with("...");
        node.kind() == "identifier"
            && !is_a_member
            && node
                .parent()
                .is_none_or(|up| up.kind() != "keyword_argument" || up.start_byte() != node.start_byte())
    }

    /// The edits that leave a table with a few of its rows, which are in focus if any is.
    fn spare_rows(&self, table: Node, focus: &CopyFocus) -> Vec<TextSplice> {
        if self.language == Language::Rust {
            return self.spare_assertions(table, focus);
        }
        if !is_kind(table, LISTS) {
            return Vec::new();
        }
        let rows = parts(table);
        let is_a_row = |row: &Node| is_kind(*row, ROWS) && self.text_of(*row).ends_with([')', ']', '}']);
        let is_a_table = rows.iter().all(|row| self.indentation(*row).is_some())
            && (rows.iter().all(is_a_row) || rows.len() >= MIN_PLAIN_ROWS && self.language != Language::Go);
        if !is_a_table || rows.len() <= focus.max_rows.min(3) {
            return Vec::new();
        }
        let mut wanted: Vec<_> = rows.iter().filter(|row| has_a_line(**row, focus.lines)).collect();
        if wanted.is_empty() {
            wanted = rows.iter().collect();
        }
        // What a change is about tends to come first or last.
        if wanted.len() > focus.max_rows {
            wanted.drain(focus.max_rows.div_ceil(2)..wanted.len() - focus.max_rows / 2);
        }
        let spare = rows.iter().filter(|row| !wanted.contains(row));
        let with_comma = |row: &Node| {
            let comma = row.next_sibling().filter(|next| next.kind() == ",");
            (row.start_byte()..comma.unwrap_or(*row).end_byte(), String::new())
        };
        spare.map(with_comma).collect()
    }

    /// Rust is slow to compile, so a copy goes without the assertions that are out of focus, if it has others.
    fn spare_assertions(&self, block: Node, focus: &CopyFocus) -> Vec<TextSplice> {
        if block.kind() != "block" {
            return Vec::new();
        }
        let assertions = parts(block)
            .into_iter()
            .filter(|part| self.text_of(*part).starts_with("assert"));
        let (mut wanted, mut spare): (Vec<_>, Vec<_>) = assertions.partition(|part| has_a_line(*part, focus.lines));
        if wanted.is_empty() {
            return Vec::new();
        }
        spare.extend(wanted.drain(wanted.len().min(focus.max_rows)..));
        // Each takes the space ahead of it along, and with that the edits that begin where it does.
        let with_space = |part: &Node| (part.start_byte() - 1..part.end_byte(), String::new());
        let is_spaced = |part: &&Node| self.indentation(**part).is_some() && self.text_of(**part).ends_with(';');
        spare.iter().filter(is_spaced).map(with_space).collect()
    }

    /// Returns `None` for what is no value, and for one that must stay as it is, such as an index or a title.
    fn test_value(&self, node: Node, focus: &CopyFocus) -> Option<TestValue> {
        let spelled = self.value(node)?;
        let above: Vec<_> = self.above(node).collect();
        let before = self.text[..node.start_byte()].trim_end();
        let is_an_index = self.text[node.end_byte()..].starts_with(']')
            && before
                .strip_suffix('[')
                .is_some_and(|indexed| indexed.ends_with(|c: char| c.is_alphanumeric() || "_)]".contains(c)));
        let is_a_size = spelled.is_number && before.ends_with(['.', ';']);
        let is_for_the_compiler = ["include_str!(", "include_bytes!(", "include!(", "env!("]
            .iter()
            .any(|start| before.ends_with(start));
        let is_no_code = |up: &Node| up.kind().ends_with("_type") || is_kind(*up, "slice regex type_annotation");
        let callee = above.get(2).map_or("", |call| self.field(*call, "function"));
        let method = callee.rsplit('.').next().unwrap_or_default();
        let is_a_label = LABELLED_CALLS.split(' ').any(|name| name == method) && node.prev_named_sibling().is_none()
            || callee.contains(".each")
            || callee.starts_with("t.") && self.language == Language::Go;
        if is_an_index || is_a_size || is_for_the_compiler || is_a_label || above.iter().any(is_no_code) {
            return None;
        }
        let is_expected = |up: &Node| {
            let is_named = is_kind(
                *up,
                "pair keyed_element keyword_argument assignment short_var_declaration",
            );
            let name = up.named_child(0).map_or("", |name| self.text_of(name)).to_lowercase();
            is_named && EXPECTED_FIELDS.iter().any(|field| name.starts_with(field)) && !below(*up).any(is_a_call)
        };
        let is_asserted = above
            .get(2)
            .is_some_and(|up| self.field(*up, "macro").starts_with("assert"));
        Some(TestValue {
            spelled,
            may_be_input: !is_asserted && !above.iter().any(is_expected),
            is_in_focus: has_a_line(node, focus.lines),
        })
    }

    /// JavaScript takes any further argument, and a default value there serves for `undefined` but not for `null`.
    fn null_argument(&self, call: Node, focus: &CopyFocus) -> Option<TextSplice> {
        let callee = self.field(call, "function");
        let is_changed = focus.changed_functions.contains(callee.rsplit('.').next()?);
        let is_the_tests_own = LABELLED_CALLS.split(' ').any(|name| name == callee) || callee == "expect";
        // A module that is one function with no name has whatever name its test gives it.
        let may_be_changed = focus.changed_functions.is_empty() && !callee.contains('.') && !is_the_tests_own;
        if !is_a_call(call) || !is_changed && !may_be_changed {
            return None;
        }
        let last = *parts(call.child_by_field_name("arguments")?).last()?;
        match self.language {
            Language::JavaScript if last.kind() == "object" => Some((last.byte_range(), "null".to_owned())),
            Language::JavaScript => Some((last.end_byte()..last.end_byte(), ", null".to_owned())),
            Language::Python => {
                let value = last
                    .child_by_field_name("value")
                    .filter(|_| last.kind() == "keyword_argument");
                let value = value.or(is_kind(last, "dictionary list").then_some(last))?;
                Some((value.byte_range(), "None".to_owned()))
            }
            _ => None,
        }
    }

    fn list_end(&self, node: Node) -> Option<[Range<usize>; 2]> {
        let is_a_slice =
            node.kind() == "literal_value" && node.parent().is_some_and(|up| self.text_of(up).starts_with("[]"));
        if !is_a_slice && !is_kind(node, "list array") {
            return None;
        }
        let elements = parts(node);
        let is_plain = |element: &Node| {
            below(*element)
                .take(2)
                .any(|part| self.value(part).is_some() && part.byte_range() == element.byte_range())
        };
        match &elements[..] {
            [.., before, last] if elements.iter().all(is_plain) && line(*before) == line(*last) => {
                Some([before.byte_range(), last.byte_range()])
            }
            _ => None,
        }
    }
}

fn has_a_line(node: Node, lines: &BTreeSet<usize>) -> bool {
    lines.range(line(node)..=node.end_position().row + 1).next().is_some()
}

fn is_a_call(node: Node) -> bool {
    is_kind(node, "call call_expression")
}
