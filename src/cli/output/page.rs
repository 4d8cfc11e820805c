//! Lays text out in labelled, wrapped rows. All text passed in is treated as untrusted.

use anstyle::Style;

use super::terminal::{BOLD, DIM, plain, styled};

const MAX_WIDTH: usize = 100;
const LABEL_WIDTH: usize = 11;

/// Text for a person, built up a row at a time.
#[derive(Default)]
pub struct TextPage(String);

impl TextPage {
    pub fn title(&mut self, text: &str) {
        self.styled(BOLD, text);
    }

    pub fn heading(&mut self, text: &str) {
        self.gap();
        self.title(text);
    }

    pub fn gap(&mut self) {
        self.0.push('\n');
    }

    pub fn text(&mut self, text: &str) {
        self.styled(Style::new(), text);
    }

    pub fn styled(&mut self, style: Style, text: &str) {
        self.row(Style::new(), "", style, text);
    }

    pub fn field(&mut self, label: &str, text: &str) {
        self.row(DIM, &format!("{label:LABEL_WIDTH$}"), Style::new(), text);
    }

    /// A label, and text that wraps beside it.
    pub fn row(&mut self, label_style: Style, label: &str, style: Style, text: &str) {
        let label = plain(label);
        let text = plain(text);
        let indent = label.chars().count();
        let room = textwrap::termwidth().min(MAX_WIDTH).saturating_sub(indent).max(30);
        // A path or a command stays whole, so that it can be copied.
        let options = textwrap::Options::new(room)
            .break_words(false)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (index, line) in textwrap::wrap(text.trim_end(), options).iter().enumerate() {
            let margin = if index == 0 {
                styled(label_style, &label)
            } else {
                " ".repeat(indent)
            };
            self.0 += &format!("{margin}{}\n", styled(style, line));
        }
    }

    /// A line of code, which is never wrapped.
    pub fn verbatim(&mut self, style: Style, line: &str) {
        self.0 += &format!("{}\n", styled(style, plain(line)));
    }

    /// A labelled command, which is never wrapped.
    pub fn command(&mut self, label: &str, command: &str) {
        self.0 += &format!(
            "{}{}\n",
            styled(DIM, format!("{label:LABEL_WIDTH$}")),
            styled(BOLD, plain(command))
        );
    }
}

impl From<TextPage> for String {
    fn from(page: TextPage) -> String {
        page.0
    }
}
