//! Puts many mutants into one file, so that it is built once and a variable chooses among them at run time.
//!
//! Each function that has mutants gets a whole copy of its body for each. No expression is taken apart, so whatever
//! compiles as a mutant of its own compiles as a copy too, with few exceptions.

use std::ops::RangeInclusive;

use tree_sitter::Node;

use super::functions::{ProductFunction, first_statement};
use super::mutants::Mutant;
use super::references::words_in;
use super::{Language, ParsedSource, TextSplice, is_block, parts};

/// The variable that holds the number of the mutant which is to run.
pub const MUTANT_VARIABLE: &str = "AUTOCODE_MUTANT";
/// In Go and Rust, a function that is entered makes a file: this variable's value, a dot, and the function's number.
const REACHED_VARIABLE: &str = "AUTOCODE_REACHED";
/// In Python and JavaScript, every function that has mutants throws an error under this number.
pub const EVERY_FUNCTION: usize = 999_999;
/// The copies of one function may take this many bytes.
const MAX_BYTES: usize = 256 << 10;

/// A file that holds several mutants.
#[derive(Default)]
pub struct SwitchedSource {
    pub text: String,
    pub functions: Vec<SwitchedFunction>,
    line_breaks: usize,
}

/// A function with a copy of its body for each of its mutants.
pub struct SwitchedFunction {
    /// The number of its first mutant, which no other function has.
    pub number: usize,
    pub lines: RangeInclusive<usize>,
    /// The number of each mutant, and the lines of its copy.
    pub copies: Vec<(usize, RangeInclusive<usize>)>,
}

/// The text that takes the place of a function's body: a head, a piece for each mutant, and the end.
struct SwitchedBody {
    head: String,
    copies: Vec<String>,
    end: String,
}

impl SwitchedSource {
    /// Adds `text`, and returns the lines that it lies on.
    fn push(&mut self, text: &str) -> RangeInclusive<usize> {
        let first = self.line_breaks + 1;
        self.line_breaks += text.matches('\n').count();
        self.text += text;
        first..=first + text.trim_end_matches('\n').matches('\n').count()
    }
}

impl ParsedSource {
    /// The file with those of `mutants` in it that can be switched. Each comes with its number, which is not 0.
    pub fn with_switched(&self, mutants: &[(usize, &Mutant)]) -> SwitchedSource {
        let mut switched = SwitchedSource::default();
        let (mut done, preamble) = self.preamble();
        switched.push(&[&self.text[..done], preamble].concat());
        let mut declarations = String::new();
        for function in self
            .product_functions()
            .iter()
            .filter(|function| self.can_switch(function))
        {
            let range = self.replaced_range(function);
            let room = MAX_BYTES / range.len().max(1);
            let is_inside = |(_, mutant): &&(usize, &Mutant)| {
                range.start <= mutant.splice.0.start && mutant.splice.0.end <= range.end
            };
            let own = mutants.iter().filter(is_inside).take(room);
            let mutated = |(place, text): &TextSplice| {
                [
                    &self.text[range.start..place.start],
                    text,
                    &self.text[place.end..range.end],
                ]
                .concat()
            };
            let bodies: Vec<_> = own.map(|(number, mutant)| (*number, mutated(&mutant.splice))).collect();
            let Some(&(number, _)) = bodies.first() else { continue };
            let original = &self.text[range.clone()];
            let body = match self.language {
                Language::Rust => rust_body(original, &bodies),
                Language::Go => self.go_body(function, &bodies),
                Language::Python => self.python_body(function, original, &bodies),
                _ => script_body(is_block(function.body), original, &bodies),
            };
            if self.language == Language::Go {
                declarations += &format!("\nvar autocodeOnce{number} autocodesync.Once\n");
                declarations += &format!("var autocodeMutant{number} = autocodeos.Getenv(\"{MUTANT_VARIABLE}\")\n");
                declarations += &format!("var autocodeReached{number} = autocodeos.Getenv(\"{REACHED_VARIABLE}\")\n");
            }
            switched.push(&self.text[done..range.start]);
            let first_line = *switched.push(&body.head).start();
            let numbers = bodies.iter().map(|(number, _)| *number);
            let copies = numbers
                .zip(body.copies.iter().map(|copy| switched.push(copy)))
                .collect();
            let last_line = *switched.push(&body.end).end();
            switched.functions.push(SwitchedFunction {
                number,
                lines: first_line..=last_line,
                copies,
            });
            done = range.end;
        }
        switched.push(&[&self.text[done..], &declarations].concat());
        switched
    }

    /// What goes near the top of the file, and the byte that it goes at.
    fn preamble(&self) -> (usize, &'static str) {
        let first = |kind: &str| {
            parts(self.tree.root_node())
                .into_iter()
                .find(|part| part.kind() == kind)
        };
        match self.language {
            Language::Go => (
                first("package_clause").map_or(0, |clause| clause.end_byte()),
                "; import autocodeos \"os\"; import autocodesync \"sync\"",
            ),
            // A type error in one copy would fail the build of all.
            Language::JavaScript => match first("hash_bang_line") {
                Some(line) => (line.end_byte(), "\n// @ts-nocheck"),
                None => (0, "// @ts-nocheck\n"),
            },
            _ => (0, ""),
        }
    }

    fn can_switch(&self, function: &ProductFunction) -> bool {
        let head = &self.text[function.node.start_byte()..function.body.start_byte()];
        let has = |text: &str, words: &[&str]| words_in(text).any(|word| words.contains(&word));
        let body = self.text_of(function.body);
        match self.language {
            // These run as the crate is compiled.
            Language::Rust => {
                function.node.kind() == "function_item" && !has(head.split("fn").next().unwrap_or(head), &["const"])
            }
            // `recover` works only in the very function that was deferred.
            Language::Go => !has(body, &["recover"]),
            Language::JavaScript => !function.is_a_constructor,
            Language::Python => self.python_indentation(function).is_some() && !has(body, &["global", "nonlocal"]),
            Language::Java => false,
        }
    }

    /// The bytes that are copied. In Python they are whole lines, and leave the docstring out.
    fn replaced_range(&self, function: &ProductFunction) -> std::ops::Range<usize> {
        let Some(first) = first_statement(function.body).filter(|_| self.language == Language::Python) else {
            return function.body.byte_range();
        };
        first.start_byte() - self.indentation(first).map_or(0, str::len)..function.body.end_byte()
    }

    /// The indentation of a Python function's body, if its lines can all be moved further in without a change of meaning.
    fn python_indentation(&self, function: &ProductFunction) -> Option<&str> {
        let first = first_statement(function.body).filter(|_| function.body.kind() == "block")?;
        let code = &self.text[first.start_byte()..function.body.end_byte()];
        let has_a_long_string = ["\"\"\"", "'''", "\\\n", "\\\r"].iter().any(|sign| code.contains(sign));
        self.indentation(first).filter(|_| !has_a_long_string)
    }

    fn python_body(&self, function: &ProductFunction, original: &str, bodies: &[(usize, String)]) -> SwitchedBody {
        let margin = self.python_indentation(function).unwrap_or_default();
        let further_in = |code: &str| code.lines().flat_map(|line| [margin, line, "\n"]).collect::<String>();
        let chosen = format!("__import__('os').environ.get('{MUTANT_VARIABLE}')");
        let copy =
            |(number, body): &(usize, String)| format!("{margin}elif {chosen} == '{number}':\n{}", further_in(body));
        SwitchedBody {
            head: format!(
                "{margin}if {chosen} == '{EVERY_FUNCTION}':\n{margin}{margin}raise BaseException('switched')\n"
            ),
            copies: bodies.iter().map(copy).collect(),
            end: format!("{margin}else:\n{}", further_in(original)),
        }
    }

    /// Each copy is a function literal with the same parameters and results, so that `:=` means in it what it did.
    fn go_body(&self, function: &ProductFunction, bodies: &[(usize, String)]) -> SwitchedBody {
        let mut parameters = Vec::new();
        let mut arguments = Vec::new();
        for declaration in function.parameter_list().map(parts).unwrap_or_default() {
            let dots = if declaration.kind().starts_with("variadic") {
                "..."
            } else {
                ""
            };
            let names: Vec<Node> = declaration
                .children_by_field_name("name", &mut declaration.walk())
                .collect();
            for name in names
                .into_iter()
                .map(|name| self.text_of(name))
                .filter(|name| *name != "_")
            {
                parameters.push(format!("{name} {dots}{}", self.field(declaration, "type")));
                arguments.push(format!("{name}{dots}"));
            }
        }
        let results = self.field(function.node, "result");
        let own = bodies[0].0;
        let copy = |(number, body): &(usize, String)| {
            let call = format!(
                "func({}) {results} {body}({})",
                parameters.join(", "),
                arguments.join(", ")
            );
            let statement = if results.is_empty() {
                format!("{call}; return")
            } else {
                format!("return {call}")
            };
            format!("if autocodeMutant{own} == \"{number}\" {{ {statement} }}\n")
        };
        let mark = format!(
            "if autocodeReached{own} != \"\" {{ autocodeos.WriteFile(autocodeReached{own}+\".{own}\", nil, 0600) }}"
        );
        SwitchedBody {
            head: format!("{{ autocodeOnce{own}.Do(func() {{ {mark} }})\n"),
            copies: bodies.iter().map(copy).collect(),
            end: self.text_of(function.body)[1..].to_owned(),
        }
    }
}

/// The original comes first, so that the compiler blames a copy for any difference in type.
fn rust_body(original: &str, bodies: &[(usize, String)]) -> SwitchedBody {
    let own = bodies[0].0;
    let chosen = format!(
        "{{ extern crate std as autocode_std; \
         static CHOSEN: autocode_std::sync::OnceLock<u32> = autocode_std::sync::OnceLock::new(); \
         *CHOSEN.get_or_init(|| {{ \
         if let Some(mut path) = autocode_std::env::var_os(\"{REACHED_VARIABLE}\") {{ \
         path.push(\".{own}\"); let _file = autocode_std::fs::File::create(path); }} \
         autocode_std::env::var(\"{MUTANT_VARIABLE}\").map_or(0, |text| text.parse().unwrap_or(0)) }}) }}"
    );
    let allowed = "#[allow(unused_extern_crates, unused_qualifications, rust_2018_idioms)]";
    let is_none: Vec<_> = bodies
        .iter()
        .map(|(number, _)| format!("autocode_mutant != {number}"))
        .collect();
    let last = bodies[bodies.len() - 1].0;
    let copy = |(number, body): &(usize, String)| {
        if *number == last {
            format!("else {body}\n")
        } else {
            format!("else if autocode_mutant == {number} {body}\n")
        }
    };
    SwitchedBody {
        head: format!(
            "{{ {allowed} let autocode_mutant: u32 = {chosen};\nif {} {original}\n",
            is_none.join(" && ")
        ),
        copies: bodies.iter().map(copy).collect(),
        end: "}".to_owned(),
    }
}

fn script_body(is_a_block: bool, original: &str, bodies: &[(usize, String)]) -> SwitchedBody {
    let block = |body: &str| {
        if is_a_block {
            body.to_owned()
        } else {
            format!("{{ return ({body}); }}")
        }
    };
    let copy = |(number, body): &(usize, String)| format!("else if (autocodeMutant === '{number}') {}\n", block(body));
    SwitchedBody {
        head: format!(
            "{{ const autocodeMutant = typeof process === 'object' && process.env.{MUTANT_VARIABLE};\n\
             if (autocodeMutant === '{EVERY_FUNCTION}') {{ throw new Error('switched'); }}\n"
        ),
        copies: bodies.iter().map(copy).collect(),
        end: format!("else {} }}", block(original)),
    }
}

#[cfg(test)]
mod tests {
    use crate::proof::syntax::source;

    #[test]
    fn each_copy_lies_on_lines_of_its_own_and_the_file_still_parses() {
        for (path, text) in [
            (
                "a.rs",
                "const A: u8 = 7;\nconst fn c() -> u8 { 8 }\nfn f(a: u8) -> u8 {\n    a + 1\n}",
            ),
            (
                "a.go",
                "package a\nvar A = 7\nfunc f(a int, _ bool, b ...int) (n int) {\n\treturn a + 1\n}",
            ),
            ("a.ts", "const A = 7\nconst f = (a: number) => a + 1"),
            (
                "a.py",
                "A = 7\nclass B:\n  def f(self, a):\n    'Why.'\n    return a + 1\n  def g(self): pass\n",
            ),
        ] {
            let original = source(path, text);
            let mutants = original.mutants(&(1..9).collect());
            let switched = original.with_switched(&(1..).zip(&mutants).collect::<Vec<_>>());
            assert!(!source(path, &switched.text).is_broken(), "{}", switched.text);
            let lines: Vec<_> = switched.text.lines().collect();
            let copies = switched.functions.iter().flat_map(|function| &function.copies);
            let copies: Vec<_> = copies
                .map(|(_, own)| lines[own.start() - 1..*own.end()].concat())
                .collect();
            assert!(
                matches!(&copies[..], [one, two] if one.contains("a - 1") && two.contains("a + 2")),
                "{}",
                switched.text
            );
        }
    }
}
