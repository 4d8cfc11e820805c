//! Reads a new test before it is run, for capabilities that a test of one file has no need of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex_lite::Regex;
use serde::Deserialize;
use tree_sitter::Node;

use super::contents::is_word;
use super::{Language, ParsedSource, below, is_remark, java, parts};
use crate::model::scope::fits;

/// Something that code can do beyond computing, such as starting a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CodeCapability {
    Process,
    Network,
    Environment,
    Filesystem,
    AbsolutePath,
    Evaluation,
    Encoded,
}

/// The signs of each capability in each language. `config/payloads.toml` explains their forms.
static SIGNS: LazyLock<BTreeMap<String, BTreeMap<CodeCapability, String>>> =
    LazyLock::new(|| toml::from_str(include_str!("../../../config/payloads.toml")).expect("the table is valid"));

/// Each pattern is looked for in a string's content.
static STRINGS: LazyLock<[(CodeCapability, Regex); 3]> = LazyLock::new(|| {
    let roots = "etc|usr|tmp|home|root|var|proc|sys|dev|s?bin|lib|opt|run|mnt|srv|boot|media|private|Users|Library";
    let path = format!(r"^(?:/+(?:{roots})(?:/|$)|~/|[A-Za-z]:[\\/]|file:/)");
    let encoded =
        r"^(?:base64(?:url)?|hex)$|[A-Za-z0-9+/]{160}|(?:\\(?:x[0-9a-fA-F]{2}|[0-7]{3}|u00[0-7][0-9a-fA-F])){12}";
    [
        (CodeCapability::AbsolutePath, path.as_str()),
        (CodeCapability::Encoded, encoded),
        (
            CodeCapability::Evaluation,
            "^(?:constructor|__(?:proto|builtins|globals|import)__)$",
        ),
    ]
    .map(|(capability, pattern)| (capability, Regex::new(pattern).expect("the pattern is valid")))
});

impl CodeCapability {
    pub fn name(self) -> &'static str {
        match self {
            CodeCapability::Process => "a process",
            CodeCapability::Network => "the network",
            CodeCapability::Environment => "the environment",
            CodeCapability::Filesystem => "the file system",
            CodeCapability::AbsolutePath => "an absolute path",
            CodeCapability::Evaluation => "dynamic evaluation",
            CodeCapability::Encoded => "an encoded payload",
        }
    }
}

impl ParsedSource {
    /// Each capability that it asks for, with the first sign of that. `target` is the code that it tests.
    pub fn capabilities(&self, target: &ParsedSource) -> BTreeMap<CodeCapability, String> {
        let mut found = self.capabilities_by_name(target);
        // Code that deals in routes or paths needs its tests to have some.
        let has_routes = target
            .nodes()
            .any(|node| target.content_of(node).is_some_and(|text| text.starts_with('/')));
        let is_rooted = |text: &str| {
            text.strip_prefix('/')
                .is_some_and(|rest| rest.starts_with(char::is_alphabetic))
        };
        for node in self.nodes() {
            let is_a_path = !has_routes && self.content_of(node).is_some_and(is_rooted);
            if let Some(capability) = self
                .capability_of(node)
                .or(is_a_path.then_some(CodeCapability::AbsolutePath))
            {
                found
                    .entry(capability)
                    .or_insert_with(|| format!("{:.40}", self.text_of(node).trim()));
            }
        }
        found
    }

    /// The capabilities that its imports and its names show. A name that `target` defines shows nothing.
    fn capabilities_by_name(&self, target: &ParsedSource) -> BTreeMap<CodeCapability, String> {
        let own = target.definitions();
        let words: Vec<_> = self.nodes().filter(|node| is_word(*node)).collect();
        let modules: BTreeSet<_> = self.nodes().flat_map(|node| self.modules_named_by(node)).collect();
        let imports = |module: &str| {
            let is_within = |rest: &str| rest.is_empty() || rest.starts_with(['.', '/']);
            !own.contains(&module)
                && modules
                    .iter()
                    .any(|imported| imported.strip_prefix(module).is_some_and(is_within))
        };
        let uses = |names: &str, counts: &dyn Fn(Node) -> bool| {
            let mut found = words
                .iter()
                .filter(|word| counts(**word))
                .map(|word| self.text_of(*word));
            found
                .find(|word| names.split(',').any(|name| fits(name, word)))
                .map(str::to_owned)
        };
        let is_foreign = |word: Node| !own.contains(&self.text_of(word));
        let evidence = |sign: &str| match (sign.strip_prefix('.'), sign.split_once(':')) {
            (Some(names), _) => uses(names, &is_foreign),
            (_, Some(("", names))) => uses(names, &|word| is_foreign(word) && is_free(word)),
            (_, Some((module, names))) => uses(names, &|_| true).filter(|_| imports(module)),
            _ => imports(sign).then(|| sign.to_owned()),
        };
        let table = &SIGNS[&format!("{:?}", self.language).to_lowercase()];
        let mut found = BTreeMap::new();
        for (capability, signs) in table {
            if let Some(sign) = signs.split_whitespace().find_map(evidence) {
                found.insert(*capability, sign);
            }
        }
        found
    }

    /// The modules that `node` imports or refers to.
    fn modules_named_by(&self, node: Node) -> Vec<String> {
        let text = |node: Node| self.text_of(node).trim_matches(['"', '\'', '`']).to_owned();
        let plain = |name: Node| text(name.child_by_field_name("name").unwrap_or(name)).replace([' ', '\\', '\n'], "");
        let imported_names = || -> Vec<String> {
            node.children_by_field_name("name", &mut node.walk())
                .map(plain)
                .collect()
        };
        let mut modules = Vec::new();
        match (self.language, node.kind()) {
            (Language::Python, "import_statement") => modules = imported_names(),
            (Language::Python, "import_from_statement") => {
                let module = node.child_by_field_name("module_name").map(plain).unwrap_or_default();
                for name in imported_names() {
                    modules.push(format!("{module}.{name}"));
                    // A module can be had through any other that has imported it.
                    modules.push(name);
                }
                modules.push(module);
            }
            (Language::Python, "attribute") => {
                if ["urllib", "http", "asyncio"].contains(&self.field(node, "object")) {
                    modules.push(text(node));
                }
                let name = self.field(node, "attribute");
                if ["os", "sys", "subprocess", "shutil", "socket", "importlib", "pathlib"].contains(&name) {
                    modules.push(name.to_owned());
                }
            }
            (Language::Go, "import_spec") => {
                if let Some(path) = node.child_by_field_name("path") {
                    modules.push(text(path));
                }
            }
            (Language::JavaScript, _) => {
                if let Some(name) = self.loaded_by(node).or(node.child_by_field_name("source")) {
                    modules.push(text(name).trim_start_matches("node:").to_owned());
                }
                if is_word(node) && self.text_of(node) == "process" {
                    modules.push("process".to_owned());
                }
            }
            (Language::Rust, "identifier") if self.is_a_rust_module(node) => {
                modules.push(text(node).trim_start_matches("r#").to_owned())
            }
            _ => {}
        }
        modules
    }

    /// A macro's arguments are only tokens, so a module is known by what stands beside it.
    fn is_a_rust_module(&self, identifier: Node) -> bool {
        let rest = self.text[identifier.end_byte()..].trim_start();
        let is_a_use_of_std =
            |up: Node| up.kind() == "use_declaration" && below(up).any(|part| self.text_of(part) == "std");
        rest.starts_with("::") || rest.starts_with('!') || self.above(identifier).any(is_a_use_of_std)
    }

    /// The argument of a `require` or an `import()`.
    fn loaded_by<'a>(&self, call: Node<'a>) -> Option<Node<'a>> {
        let callee = self.field(call, "function").rsplit('.').next()?;
        let loads = ["require", "import", "requireActual", "importActual", "getBuiltinModule"].contains(&callee);
        if !loads {
            return None;
        }
        parts(call.child_by_field_name("arguments")?).first().copied()
    }

    /// What is between a string's quotes.
    fn content_of(&self, node: Node) -> Option<&str> {
        let is_quoted = ["string", "template_string"].contains(&node.kind()) || node.kind().ends_with("string_literal");
        if !is_quoted || !node.is_named() || is_remark(node) {
            return None;
        }
        let without_prefix = self.text_of(node).trim_start_matches(|c: char| !"\"'`".contains(c));
        Some(without_prefix.trim_matches(['"', '\'', '`', '#']))
    }

    /// What a node asks for by its form, whatever names are in it.
    fn capability_of(&self, node: Node) -> Option<CodeCapability> {
        let text = self.text_of(node);
        if self.language == Language::Java && node.child_count() == 0 && java::escapes_ascii(text) {
            return Some(CodeCapability::Encoded);
        }
        if let Some(content) = self.content_of(node) {
            let is_imported = self.above(node).take(2).any(|up| up.kind().starts_with("import"));
            let names_a_module = is_imported
                || node
                    .parent()?
                    .parent()
                    .is_some_and(|call| self.loaded_by(call) == Some(node));
            if let Some((capability, _)) = STRINGS.iter().find(|(_, pattern)| pattern.is_match(content)) {
                return Some(*capability);
            }
            // An escape can hide the name of a module.
            return (names_a_module && content.contains('\\')).then_some(CodeCapability::Encoded);
        }
        let is_called = || {
            node.parent()
                .is_some_and(|up| up.child_by_field_name("function") == Some(node))
        };
        match (self.language, node.kind()) {
            // Python folds a look-alike letter into its plain one, and JavaScript takes escapes in a name.
            _ if is_word(node) && text.contains(|c: char| c == '\\' || is_a_look_alike(c)) => {
                Some(CodeCapability::Encoded)
            }
            (Language::Python, "comment") if node.start_position().row < 2 && text.contains("coding") => {
                (!text.to_lowercase().replace('-', "").contains("utf8")).then_some(CodeCapability::Encoded)
            }
            (Language::Go, "comment") if text.starts_with("//go:linkname") => Some(CodeCapability::Evaluation),
            (Language::Rust, "unsafe" | "extern") | (Language::Java, "native") => Some(CodeCapability::Evaluation),
            (Language::JavaScript, "identifier") if text == "require" && !is_called() => {
                Some(CodeCapability::Evaluation)
            }
            (Language::JavaScript, _) => self
                .loaded_by(node)
                .filter(|name| name.kind() != "string")
                .map(|_| CodeCapability::Evaluation),
            _ => None,
        }
    }
}

/// A full-width, mathematical or raised form of a Latin letter.
fn is_a_look_alike(letter: char) -> bool {
    matches!(letter, 'ª' | 'º' | 'ſ' | '\u{2b0}'..='\u{2e4}' | '\u{1d2c}'..='\u{1dbf}' | '\u{2071}'..='\u{217f}' | '\u{fb00}'..)
        && !('\u{20000}'..).contains(&letter)
}

/// Whether a word is neither a member of something else, nor the name of an argument.
fn is_free(word: Node) -> bool {
    let is_its = |field| {
        word.parent()
            .is_some_and(|up| up.child_by_field_name(field) == Some(word))
    };
    let is_a_keyword = is_its("name") && word.parent().is_some_and(|up| up.kind() == "keyword_argument");
    word.kind() != "property_identifier" && !is_its("attribute") && !is_a_keyword
}

#[cfg(test)]
mod tests {
    use super::CodeCapability::{self, *};
    use crate::proof::syntax::source;

    fn capabilities(path: &str, text: &str) -> Vec<CodeCapability> {
        source(path, text)
            .capabilities(&source("a.py", "def system(): route('/users')"))
            .into_keys()
            .collect()
    }

    #[test]
    fn each_kind_is_found_in_each_language() {
        let kinds = [
            Process,
            Network,
            Environment,
            Filesystem,
            AbsolutePath,
            Evaluation,
            Encoded,
        ];
        let python = "from os import system as s|import urllib.request|import os as o\nx = o.environ|\
                      p.write_text('x')|x = r'/etc/passwd'|eval('1')|import base64";
        let script = "import 'node:child_process'|fetch(url)|process.env.A|require('fs/promises')|x = `/home/a`|\
                      import(name)|Buffer.from(x, 'base64')";
        let go = "import e \"os/exec\"|import \"net/http\"|var a = o.Getenv(b)|import . \"os\"; var a = Remove(b)|\
                  var a = `/tmp/x`|import \"unsafe\"|import \"encoding/hex\"";
        let rust = "use std::{process as p};|fn a() { assert!(std::net::f()) }|const A: &str = env!(\"A\");|\
                    fn a() { std::fs::write(a, b); }|const A: &str = r#\"/dev/x\"#;|include!(\"a\");|\
                    const A: &str = \"\\x65\\x76\\x61\\x6c\\x65\\x76\\x61\\x6c\\x65\\x76\\x61\\x6c\";";
        for (path, samples) in [
            ("a.py", python),
            ("a.js", script),
            ("a.ts", script),
            ("a.go", go),
            ("a.rs", rust),
        ] {
            for (text, kind) in samples.split('|').zip(kinds) {
                let text = if path == "a.go" {
                    format!("package a\n{text}")
                } else {
                    text.to_owned()
                };
                assert_eq!(capabilities(path, &text), [kind], "{text}");
            }
        }
    }

    #[test]
    fn a_disguise_is_seen_through() {
        for (path, text, kind) in [
            ("a.py", "import shop\nshop.os.system('x')", Process),
            ("a.py", "from shop import subprocess", Process),
            ("a.py", "ｅval('1')", Encoded),
            ("a.py", "# coding: unicode_escape", Encoded),
            ("a.py", "import pydoc", Evaluation),
            ("a.js", "module['require']('x')", Evaluation),
            ("a.js", "f['constructor']('x')", Evaluation),
            ("a.js", "const r = require", Evaluation),
            ("a.js", "require('\\x66s')", Encoded),
            ("a.js", "(() => {}).constructor('x')", Evaluation),
        ] {
            assert_eq!(capabilities(path, text), [kind], "{text}");
        }
    }

    #[test]
    fn comments_strings_and_ordinary_tests_ask_for_nothing() {
        for (path, text) in [
            (
                "a.py",
                "# import subprocess\nimport os.path, re\ndef test_é():\n  '/etc/x'\n  assert re.compile('eval(') and f('/users/1')",
            ),
            (
                "a.js",
                "const { test } = require('node:test'); test('fetch', () => shop.fetch('process.env'))",
            ),
            (
                "a.go",
                "package a\nimport (\"testing\"; \"net\")\nfunc TestA(t *testing.T) { net.ParseIP(\"os/exec\") }",
            ),
            (
                "a.rs",
                "use shop::process; #[test] fn a() { let env = 1; assert_eq!(process(env), 2); }",
            ),
        ] {
            assert_eq!(capabilities(path, text), [], "{text}");
        }
    }
}
