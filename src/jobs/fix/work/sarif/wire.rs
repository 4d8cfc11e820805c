//! The parts of SARIF that we read, and how one of them refers to another.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// A result or a rule with this tag has a fix that keeps the code's behaviour.
pub const SAFE_TAG: &str = "autocode:safe";

/// Declares the objects of the SARIF standard. Any field may be missing or null.
macro_rules! objects {
    ($($name:ident { $($field:ident: $kind:ty),* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $(#[serde(deserialize_with = "or_default")] pub $field: $kind),* }
    )*};
}

objects! {
    SarifLog { version: String, runs: Vec<SarifRun> }
    SarifRun {
        tool: SarifTool, invocations: Vec<SarifInvocation>, results: Option<Vec<SarifResult>>, artifacts: Vec<SarifArtifact>,
        original_uri_base_ids: BTreeMap<String, SarifArtifactLocation>, column_kind: Option<String>
    }
    SarifTool { driver: SarifDriver }
    SarifDriver { name: String, rules: Vec<SarifRule> }
    SarifRule { id: String, message_strings: BTreeMap<String, SarifMessage>, properties: Value }
    SarifInvocation {
        execution_successful: Option<bool>, exit_signal_name: Option<String>,
        tool_execution_notifications: Vec<SarifResult>,
        tool_configuration_notifications: Vec<SarifResult>
    }
    SarifArtifact { location: SarifArtifactLocation, hashes: BTreeMap<String, String> }
    SarifResult {
        rule_id: Option<String>, rule_index: Option<isize>, rule: Value, kind: Option<String>, level: Option<String>,
        baseline_state: Option<String>, message: SarifMessage, locations: Vec<SarifLocation>, fixes: Vec<SarifFix>,
        suppressions: Option<Vec<Value>>, properties: Value
    }
    SarifMessage { text: Option<String>, id: Option<String>, arguments: Vec<String> }
    SarifLocation { physical_location: Option<SarifPhysicalLocation> }
    SarifPhysicalLocation { artifact_location: SarifArtifactLocation, region: Option<SarifRegion> }
    SarifArtifactLocation { uri: Option<String>, uri_base_id: Option<String>, index: Option<isize> }
    SarifRegion {
        start_line: Option<usize>, start_column: Option<usize>, end_line: Option<usize>, end_column: Option<usize>,
        char_offset: Option<isize>, char_length: usize, byte_offset: Option<isize>, byte_length: usize
    }
    SarifFix { artifact_changes: Vec<SarifArtifactChange> }
    SarifArtifactChange { artifact_location: SarifArtifactLocation, replacements: Vec<SarifReplacement> }
    SarifReplacement { deleted_region: SarifRegion, inserted_content: Option<SarifMessage> }
}

/// A scanner in Go writes null for an empty list.
fn or_default<'a, D: Deserializer<'a>, T: Deserialize<'a> + Default>(value: D) -> Result<T, D::Error> {
    Option::deserialize(value).map(Option::unwrap_or_default)
}

/// SARIF writes -1 for an index that is not there.
fn at<T>(items: &[T], index: Option<isize>) -> Option<&T> {
    items.get(usize::try_from(index?).ok()?)
}

impl SarifInvocation {
    pub fn notifications(&self) -> impl Iterator<Item = &SarifResult> {
        self.tool_execution_notifications
            .iter()
            .chain(&self.tool_configuration_notifications)
    }
}

impl SarifResult {
    /// The cell of a notebook that its regions count from, if they do not count from the start of the file.
    pub fn cell(&self) -> Option<usize> {
        self.properties["cell"].as_u64()?.try_into().ok()
    }

    pub fn is_a_finding(&self) -> bool {
        let is_accepted =
            |suppression: &Value| suppression["status"].as_str().is_none_or(|status| status == "accepted");
        !matches!(self.kind.as_deref(), Some("pass" | "notApplicable" | "informational"))
            && self.baseline_state.as_deref() != Some("absent")
            && !self.suppressions.iter().flatten().any(is_accepted)
    }
}

impl SarifRun {
    /// The run of a tool whose own format has been turned into these results.
    pub fn of(tool: &str, results: Vec<Value>) -> anyhow::Result<SarifRun> {
        let run = serde_json::json!({"tool": {"driver": {"name": tool}}, "results": results});
        Ok(serde_json::from_value(run)?)
    }

    pub fn rule_of<'a>(&'a self, result: &'a SarifResult) -> &'a str {
        let listed = || at(&self.tool.driver.rules, result.rule_index).map(|rule| rule.id.as_str());
        let named = result.rule_id.as_deref().or(result.rule["id"].as_str());
        match named.or_else(listed) {
            Some(id) if !id.is_empty() => id,
            _ => "error",
        }
    }

    fn descriptor(&self, result: &SarifResult) -> Option<&SarifRule> {
        let rules = &self.tool.driver.rules;
        let id = self.rule_of(result);
        at(rules, result.rule_index).or_else(|| rules.iter().find(|rule| rule.id == id))
    }

    pub fn message_of(&self, result: &SarifResult) -> String {
        let SarifMessage { text, id, arguments } = &result.message;
        let listed = || self.descriptor(result)?.message_strings.get(id.as_ref()?)?.text.clone();
        let template = text
            .clone()
            .or_else(listed)
            .unwrap_or_else(|| self.rule_of(result).to_owned());
        fill_in(&template, arguments)
    }

    pub fn tags_of<'a>(&'a self, result: &'a SarifResult) -> impl Iterator<Item = &'a str> {
        let bags = [&result.properties]
            .into_iter()
            .chain(self.descriptor(result).map(|rule| &rule.properties));
        bags.filter_map(|bag| bag["tags"].as_array())
            .flatten()
            .filter_map(Value::as_str)
    }

    /// Where a tool does not say, ESLint counts as JavaScript does, and the others in code points.
    pub fn counts_utf_16(&self) -> bool {
        match &self.column_kind {
            Some(kind) => kind == "utf16CodeUnits",
            None => self.tool.driver.name.eq_ignore_ascii_case("eslint"),
        }
    }

    /// A location may be no more than the index of an artifact.
    pub fn locate<'a>(&'a self, location: &'a SarifArtifactLocation) -> &'a SarifArtifactLocation {
        match at(&self.artifacts, location.index) {
            Some(listed) if location.uri.is_none() => &listed.location,
            _ => location,
        }
    }

    pub fn base_of(&self, location: &SarifArtifactLocation) -> Option<&SarifArtifactLocation> {
        self.original_uri_base_ids.get(location.uri_base_id.as_ref()?)
    }

    /// What the scanner says that the file held when it was scanned.
    pub fn sha256_of(&self, location: &SarifArtifactLocation) -> Option<String> {
        let by_name = || {
            self.artifacts
                .iter()
                .find(|artifact| artifact.location.uri == location.uri)
        };
        at(&self.artifacts, location.index)
            .or_else(by_name)?
            .hashes
            .get("sha-256")
            .cloned()
    }
}

/// Puts each argument in the place of its `{0}`. Braces that name no argument stay as they are.
fn fill_in(template: &str, arguments: &[String]) -> String {
    let mut parts = template.split('{');
    let mut message = parts.next().unwrap_or_default().to_owned();
    for part in parts.take(100) {
        if let Some((index, rest)) = part.split_once('}')
            && let Ok(index) = index.parse::<usize>()
            && let Some(argument) = arguments.get(index)
        {
            message.push_str(argument);
            message.push_str(rest);
        } else {
            message.push('{');
            message.push_str(part);
        }
    }
    message
}
