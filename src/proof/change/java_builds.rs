//! Finds what a build file of Maven or Gradle says of how its tests run, and moves that to another version of the file.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::model::scope::{is_among, split};

const TEST_PLUGINS: &str = "maven-surefire-plugin maven-failsafe-plugin";
/// The properties that those plugins read.
const TEST_PROPERTIES: &str =
    "argLine test it.test groups excludedGroups skipTests skipITs maven.test.* surefire.* failsafe.*";

/// An element of a POM, or a block of a Gradle script.
struct BuildFileSection {
    /// Its name, after those of the sections that it lies in. The whole file has none.
    address: Vec<String>,
    range: Range<usize>,
    /// Where something can be added at its end.
    inner_end: Option<usize>,
    is_for_tests: bool,
}

pub fn is_a_build_file(path: &str) -> bool {
    is_among("pom.xml *.gradle *.gradle.kts", split(path).1)
}

/// Returns `ours` with the test settings of `theirs`, or `None` if either cannot be read. A setting whose surroundings
/// `ours` lacks is left out.
pub fn with_test_settings_of(path: &str, ours: &str, theirs: &str) -> Option<String> {
    let our_sections = sections(path, ours)?;
    let mut their_settings = sections(path, theirs)?;
    their_settings.retain(|section| section.is_for_tests);
    let mut splices = Vec::new();
    for setting in our_sections.iter().filter(|section| section.is_for_tests) {
        let at = their_settings.iter().position(|other| other.address == setting.address);
        let text = at.map_or("", |at| &theirs[their_settings.remove(at).range]);
        splices.push((setting.range.clone(), text.to_owned()));
    }
    for setting in their_settings {
        let (_, around) = setting.address.split_last()?;
        let parent = our_sections.iter().find(|section| section.address == around);
        if let Some(end) = parent.and_then(|parent| parent.inner_end) {
            splices.push((end..end, format!("\n{}\n", &theirs[setting.range])));
        }
    }
    splices.sort_by_key(|(range, _)| range.start);
    let mut merged = ours.to_owned();
    for (range, text) in splices.into_iter().rev() {
        merged.replace_range(range, &text);
    }
    Some(merged)
}

/// The sections of a file, without those that lie within a setting for tests.
fn sections(path: &str, text: &str) -> Option<Vec<BuildFileSection>> {
    let mut found = Vec::new();
    if path.ends_with(".xml") {
        let document = roxmltree::Document::parse(text).ok()?;
        add_element(&mut found, document.root_element(), Vec::new(), text);
    } else {
        add_blocks(&mut found, text)?;
    }
    Some(found)
}

fn add_element(found: &mut Vec<BuildFileSection>, element: roxmltree::Node, mut address: Vec<String>, text: &str) {
    let tag = element.tag_name().name();
    let is_for_tests = match address.last().and_then(|parent| parent.split_once(' ')) {
        Some(("plugin", plugin)) => is_among(TEST_PLUGINS, plugin) && is_among("configuration executions", tag),
        Some(("properties", _)) => is_among(TEST_PROPERTIES, tag),
        _ => false,
    };
    let id = element
        .children()
        .find(|child| is_among("artifactId id", child.tag_name().name()));
    let id = id.and_then(|id| id.text()).filter(|_| tag != "project");
    address.push(format!("{tag} {}", id.unwrap_or_default().trim()));
    if !is_for_tests {
        for child in element.children().filter(roxmltree::Node::is_element) {
            add_element(found, child, address.clone(), text);
        }
    }
    let range = element.range();
    found.push(BuildFileSection {
        address,
        inner_end: text[range.clone()].rfind("</").map(|at| range.start + at),
        range,
        is_for_tests,
    });
}

/// A block is named by what stands ahead of its brace in its statement. Returns `None` if the braces do not match.
fn add_blocks(found: &mut Vec<BuildFileSection>, script: &str) -> Option<()> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"//.*|(?s:/\*.*?\*/|""".*?"""|'''.*?''')|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[{};\n]"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    static TEST_TASK: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"^(?:(?:tasks\.)?test|tasks\.(?:named|getByName)(?:<Test>)?\(['"]test['"].*\)|tasks\.withType[(<]Test\b.*)$"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let mut address = Vec::new();
    let mut starts = Vec::new();
    let mut statement_start = 0;
    for token in TOKEN.find_iter(script) {
        match token.as_str() {
            "{" => {
                let header = script[statement_start..token.start()].trim_start();
                starts.push(token.start() - header.len());
                address.push(header.trim_end().to_owned());
            }
            "}" => {
                let start = starts.pop()?;
                // A source set is called `test` too, and says where the tests are.
                let first_task = address.iter().position(|header| TEST_TASK.is_match(header));
                found.push(BuildFileSection {
                    address: address.clone(),
                    range: start..token.end(),
                    inner_end: Some(token.start()),
                    is_for_tests: first_task == Some(starts.len()),
                });
                address.pop();
            }
            ";" | "\n" => {}
            _ => continue,
        }
        statement_start = token.end();
    }
    found.push(BuildFileSection {
        address,
        range: 0..script.len(),
        inner_end: Some(script.len()),
        is_for_tests: false,
    });
    starts.is_empty().then_some(())
}

#[cfg(test)]
mod tests {
    use super::with_test_settings_of;

    fn merged(path: &str, ours: &str, theirs: &str) -> String {
        with_test_settings_of(path, ours, theirs).unwrap().replace('\n', "")
    }

    #[test]
    fn a_pom_takes_the_settings_of_surefire_and_keeps_all_else() {
        let pom = |version: &str, properties: &str, surefire: &str| {
            format!(
                "\u{feff}<project xmlns='m'><properties><v>{version}</v>{properties}</properties><plugins>\
                 <plugin><artifactId>other</artifactId><configuration>{version}</configuration></plugin>\
                 <plugin><artifactId>maven-surefire-plugin</artifactId>{surefire}</plugin></plugins></project>"
            )
        };
        let [skips, excludes] = [
            "<skipTests>true</skipTests>",
            "<configuration><excludes/></configuration>",
        ];
        assert_eq!(
            merged("pom.xml", &pom("2", skips, ""), &pom("1", "", excludes)),
            pom("2", "", excludes)
        );
    }

    #[test]
    fn a_gradle_script_takes_the_blocks_of_its_test_tasks_and_keeps_all_else() {
        let ours = "version = '2 {'; subprojects { tasks.withType(Test).configureEach { filter { a } } }; test { b }";
        let theirs = "// test {\nsubprojects { tasks.withType(Test).configureEach { c } }\ntasks.named('test') { d }";
        assert_eq!(
            merged("build.gradle", ours, theirs),
            "version = '2 {'; subprojects { tasks.withType(Test).configureEach { c } }; tasks.named('test') { d }"
        );
    }
}
