//! Which requests the broker lets a credential be used for. An agent's tools can reach the broker as its engine does.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::LazyLock;

use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use regex_lite::Regex;
use serde_json::value::RawValue;

use super::request::MAX_BODY;

/// Each is a method and a path below an endpoint. A base URL may or may not hold the API's version.
const MODEL_PATHS: [&str; 6] = [
    // OpenAI, and those that imitate it.
    r"POST VERSION(/deployments/NAME)?/(responses(/compact|/input_tokens)?|chat/completions|completions|chat|embeddings)",
    r"GET VERSION/models(/NAME)?",
    // Anthropic.
    r"POST VERSION/messages(/count_tokens)?",
    // Gemini, and Vertex.
    r"POST VERSION(/projects/NAME/locations/NAME)?(/publishers/NAME)?/models/NAME:((streamG|g)enerateContent|countTokens|embedContent|batchEmbedContents|(streamR|r)awPredict)",
    // Google's Code Assist.
    r"POST /v1internal:((streamG|g)enerateContent|countTokens|loadCodeAssist|onboardUser|retrieveUserQuota|listExperiments|fetchAdminControls)",
    // Bedrock, where a model's name may be a whole ARN.
    r"POST /model/[\w.:%-]+/(invoke(-with-response-stream)?|converse(-stream)?|count-tokens)",
];

/// A service reaches other hosts with the tools whose names begin with these, in lower case and without `_`.
const HOSTED_TOOLS: [&str; 7] = [
    "websearch",
    "webfetch",
    "xsearch",
    "mcp",
    "googlesearch",
    "urlcontext",
    "enterprisewebsearch",
];

pub fn is_for_a_model(method: &Method, path: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let any = MODEL_PATHS
            .join("|")
            .replace("VERSION", r"(/v\d\w*)?")
            .replace("NAME", r"[\w.@-]+");
        Regex::new(&format!("^({any})$")).expect("the pattern is valid")
    });
    PATTERN.is_match(&format!("{method} {path}")) && !percent_decode_str(path).decode_utf8_lossy().contains("..")
}

/// A JSON object whose values stay unparsed, since a conversation is long, and may hold text that is not valid Unicode.
type RawJsonObject<'a> = BTreeMap<String, &'a RawValue>;

/// Fails with the reason if the request gives the model a tool that the service would run against another host.
pub fn keeps_off_the_web(headers: &HeaderMap, body: &[u8]) -> Result<(), &'static str> {
    const UNREADABLE: &str = "autocode passes on only a body that is a JSON object.";
    let mut unpacked = Vec::new();
    let plain = match headers.get("content-encoding").map(|coding| coding.as_bytes()) {
        None => body,
        Some(coding) => {
            let decoder: Box<dyn Read> = match coding {
                b"gzip" => Box::new(flate2::read::MultiGzDecoder::new(body)),
                b"zstd" => Box::new(ruzstd::decoding::StreamingDecoder::new(body).map_err(|_| UNREADABLE)?),
                _ => return Err(UNREADABLE),
            };
            decoder
                .take(MAX_BODY)
                .read_to_end(&mut unpacked)
                .map_err(|_| UNREADABLE)?;
            &unpacked
        }
    };
    if plain.is_empty() {
        return Ok(());
    }
    let request: RawJsonObject = serde_json::from_slice(plain).map_err(|_| UNREADABLE)?;
    // Code Assist wraps the request, and OpenAI takes more tools among the items of a conversation.
    let mut holders = ["request", "input"]
        .into_iter()
        .flat_map(|key| objects_at(&request, key));
    if offers_a_hosted_tool(&request) || holders.any(|holder| offers_a_hosted_tool(&holder)) {
        return Err("autocode does not let the service reach the web for an agent (--allow-tool web-search).");
    }
    Ok(())
}

fn offers_a_hosted_tool(holder: &RawJsonObject) -> bool {
    let is_hosted = |name: &str| {
        let name = name.to_lowercase().replace('_', "");
        HOSTED_TOOLS.iter().any(|hosted| name.starts_with(hosted))
    };
    let is_set = |value: &RawValue| !["null", "[]"].contains(&value.get());
    let has_hosted_key = |tool: &RawJsonObject| tool.iter().any(|(key, value)| is_hosted(key) && is_set(value));
    let has_hosted_type = |tool: &RawJsonObject| {
        let kind = tool
            .get("type")
            .and_then(|kind| serde_json::from_str::<String>(kind.get()).ok());
        kind.is_some_and(|kind| is_hosted(&kind))
    };
    let has_hosted_setting = ["mcp_servers", "web_search_options"]
        .iter()
        .any(|key| holder.get(*key).is_some_and(|value| is_set(value)));
    has_hosted_setting
        || objects_at(holder, "tools")
            .iter()
            .any(|tool| has_hosted_key(tool) || has_hosted_type(tool))
}

/// The object under `key`, or those in the list there.
fn objects_at<'a>(holder: &RawJsonObject<'a>, key: &str) -> Vec<RawJsonObject<'a>> {
    let Some(&value) = holder.get(key) else {
        return Vec::new();
    };
    let items: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or(vec![value]);
    items
        .into_iter()
        .filter_map(|item| serde_json::from_str(item.get()).ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_models_paths_are_permitted_and_no_way_leads_from_them_to_the_account() {
        let permits = |request: &&str| {
            let (method, path) = request.split_once(' ').unwrap();
            is_for_a_model(&method.parse().unwrap(), path)
        };
        let models = [
            "POST /responses",
            "GET /v1/models",
            "POST /v1/messages/count_tokens",
            "POST /v1beta/models/gemini-2.5-pro:streamGenerateContent",
            "POST /projects/p/locations/global/publishers/anthropic/models/claude@1:rawPredict",
            "POST /model/arn%3Aaws%3Abedrock%2Fa/invoke",
        ];
        assert_eq!(models.iter().find(|request| !permits(request)), None);
        let others = [
            "POST /v1/files",
            "GET /v1/responses",
            "DELETE /v1/models/mine",
            "POST /v1/messages/batches",
            "POST /v1/threads/t/messages",
            "POST /api/oauth/claude_cli/create_api_key",
            "GET /v1/models/..",
            "POST /model/%2e%2e%2fagents/invoke",
        ];
        assert_eq!(others.into_iter().find(permits), None);
    }

    #[test]
    fn a_hosted_tool_is_found_in_each_services_form_and_not_in_what_is_only_said() {
        let passes = |body: &&str| keeps_off_the_web(&HeaderMap::new(), body.as_bytes()).is_ok();
        let hosted = [
            r#"{"tools": [1, {"type": "web_fetch_20250910"}]}"#,
            r#"{"input": [{"type": "additional_tools", "tools": [{"type": "\u006dcp"}]}]}"#,
            r#"{"mcp_servers": [{"url": "https://a.test"}]}"#,
            r#"{"request": {"tools": {"url_context": {}}}}"#,
            "not JSON",
        ];
        assert_eq!(hosted.into_iter().find(passes), None);
        assert!(passes(
            &r#"{"input": "web_search \ud83d", "tools": [{"type": "function", "name": "mcp__mine"}]}"#
        ));
    }
}
