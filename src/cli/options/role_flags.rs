//! `--ROLE-engine`, `--ROLE-model` and `--ROLE-effort` for every role, as flags and as keys of the settings file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, value_parser};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::engines::EngineProgram;
use crate::model::ids::Role;
use crate::model::settings::{Engine, Route};

/// What has been said of each role alone.
#[derive(Default)]
pub struct RoleFlags(BTreeMap<Role, Route>);

#[derive(Clone, Copy)]
enum RoutePart {
    Engine,
    Model,
    Effort,
}

struct RoleFlag {
    role: Role,
    part: RoutePart,
    name: String,
    value_name: String,
}

static FLAGS: LazyLock<Vec<RoleFlag>> = LazyLock::new(|| {
    let mut flags = Vec::new();
    for role in Role::ALL {
        for (part, word) in [
            (RoutePart::Engine, "engine"),
            (RoutePart::Model, "model"),
            (RoutePart::Effort, "effort"),
        ] {
            let name = format!("{}-{word}", role.flag());
            let value_name = name.replace('-', "_").to_uppercase();
            flags.push(RoleFlag {
                role,
                part,
                name,
                value_name,
            });
        }
    }
    flags
});

impl RoleFlags {
    pub fn route(&self, role: Role) -> Option<&Route> {
        self.0.get(&role)
    }
}

impl Args for RoleFlags {
    fn augment_args(mut parser: Command) -> Command {
        for flag in FLAGS.iter() {
            let option = Arg::new(flag.name.as_str()).long(flag.name.as_str());
            let option = option.value_name(flag.value_name.as_str()).hide(true);
            parser = parser.arg(match flag.part {
                RoutePart::Engine => option.value_parser(value_parser!(EngineProgram)),
                RoutePart::Model | RoutePart::Effort => option,
            });
        }
        parser
    }

    fn augment_args_for_update(parser: Command) -> Command {
        Self::augment_args(parser)
    }
}

impl FromArgMatches for RoleFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = RoleFlags::default();
        for RoleFlag { role, part, name, .. } in FLAGS.iter() {
            let route = flags.0.entry(*role).or_default();
            match part {
                RoutePart::Engine => route.engine = matches.get_one::<EngineProgram>(name).copied().map(Engine::from),
                RoutePart::Model => route.model = matches.get_one(name).cloned(),
                RoutePart::Effort => route.effort = matches.get_one(name).cloned(),
            }
        }
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl<'de> Deserialize<'de> for RoleFlags {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RoleKeysVisitor)
    }
}

/// Picks the roles' keys out of a table, and passes over the rest.
struct RoleKeysVisitor;

impl<'de> Visitor<'de> for RoleKeysVisitor {
    type Value = RoleFlags;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a table of settings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<RoleFlags, A::Error> {
        let mut flags = RoleFlags::default();
        while let Some(key) = table.next_key::<String>()? {
            let Some(flag) = FLAGS.iter().find(|flag| flag.name == key) else {
                table.next_value::<IgnoredAny>()?;
                continue;
            };
            let route = flags.0.entry(flag.role).or_default();
            match flag.part {
                RoutePart::Engine => route.engine = Some(table.next_value::<EngineProgram>()?.into()),
                RoutePart::Model => route.model = Some(table.next_value()?),
                RoutePart::Effort => route.effort = Some(table.next_value()?),
            }
        }
        Ok(flags)
    }
}

impl JsonSchema for RoleFlags {
    fn schema_name() -> Cow<'static, str> {
        "RoleFlags".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut properties = serde_json::Map::new();
        for flag in FLAGS.iter() {
            let schema = match flag.part {
                RoutePart::Engine => generator.subschema_for::<Option<EngineProgram>>(),
                RoutePart::Model | RoutePart::Effort => generator.subschema_for::<Option<String>>(),
            };
            properties.insert(flag.name.clone(), schema.to_value());
        }
        json_schema!({"type": "object", "properties": properties})
    }
}
