//! The keys of the settings file, as a JSON Schema that is made from their types. The file's reader goes by it too.

use std::sync::LazyLock;

use clap::{Arg, Args, Command};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use super::fix_options::{FixOptions, ScanOptions};
use super::run_options::RunOptions;

/// All that is read from the file, by one command or another.
#[derive(Args, JsonSchema)]
#[schemars(
    title = "autocode settings",
    description = "The keys of .autocode/config.toml",
    deny_unknown_fields
)]
#[schemars(rename = "File")]
struct SettingsFileSchema {
    #[command(flatten)]
    #[schemars(flatten)]
    run: RunOptions,
    #[command(flatten)]
    #[schemars(flatten)]
    scan: ScanOptions,
    #[command(flatten)]
    #[schemars(flatten)]
    fix: FixOptions,
}

pub fn document() -> &'static Value {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
        // Editors' TOML plugins go no further than this draft.
        let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(fit_to_toml));
        settings.inline_subschemas = true;
        let mut document = settings
            .into_generator()
            .into_root_schema_for::<SettingsFileSchema>()
            .to_value();
        for (key, about) in document["properties"].as_object_mut().into_iter().flatten() {
            if let Some(help) = flag(key).and_then(|flag| help(key, flag)) {
                about["description"] = json!(help);
            }
        }
        document
    });
    &DOCUMENT
}

pub fn keys() -> &'static Map<String, Value> {
    document()["properties"].as_object().expect("a struct has properties")
}

/// The flag of the same name.
pub fn flag(key: &str) -> Option<&'static Arg> {
    static FLAGS: LazyLock<Command> = LazyLock::new(|| SettingsFileSchema::augment_args(Command::new("")));
    FLAGS.get_arguments().find(|flag| flag.get_long() == Some(key))
}

/// A role's own flags are hidden, and have no help but that of the flag for every role.
fn help(key: &str, own: &Arg) -> Option<String> {
    let of_a_role = || {
        let (role, general) = key.rsplit_once('-')?;
        flag(general).map(|_| format!("As `{general}`, for the {} alone", role.replace('-', " ")))
    };
    own.get_help().map(ToString::to_string).or_else(of_a_role)
}

/// TOML has no null, and one string may stand for a list. A type's default is not the setting's, which its help gives.
fn fit_to_toml(schema: &mut Schema) {
    schema.remove("default");
    schema.remove("format");
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    if schema.get("items").is_some() {
        schema.insert("type".to_owned(), json!(["array", "string"]));
    }
}
