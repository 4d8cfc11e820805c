//! The two ways in which a source file defines a test: as a function, and as an example in its documentation.

use std::ops::Range;

use regex_lite::Regex;

/// Text to put in the place of some bytes.
pub type TextSplice = (Range<usize>, String);

/// One test, as the source defines it.
#[derive(Clone, Debug)]
pub struct TestDefinition {
    /// A function's name, or a JavaScript test's title.
    pub title: String,
    /// What a title must match, if it is filled in as the tests run.
    pub(super) pattern: Option<Regex>,
    /// A digest of all but its name, comments and layout.
    pub digest: String,
    /// Its bytes, with its decorators or attributes.
    pub range: Range<usize>,
    /// The edit that plants a failure in it, or `None` if it has no body that could take one.
    pub planted: Option<TextSplice>,
}

impl TestDefinition {
    pub fn is_titled(&self, title: &str) -> bool {
        self.pattern
            .as_ref()
            .map_or(self.title == title, |pattern| pattern.is_match(title))
    }

    pub fn has_a_fixed_title(&self) -> bool {
        self.pattern.is_none()
    }
}

/// The examples in the documentation of one item.
#[derive(Clone)]
pub struct DocumentedExample {
    /// The item's name, and then those of the items that it lies in. A module's own examples have none.
    pub names: Vec<String>,
    /// Whether a caller reaches the item without its name, as with `__len__` or a trait's method.
    pub is_implicit: bool,
    /// The examples without the prose around them.
    pub code: String,
    /// An edit for each test that they make, which plants a failure in it. It is empty if one could not take a failure.
    pub planted: Vec<TextSplice>,
}
