//! A route of the JSON API, with what describes it.

use actix_web::error::JsonPayloadError;
use actix_web::http::{Method, StatusCode};
use actix_web::web::{Json, JsonConfig, ServiceConfig};
use actix_web::{ResponseError, Route};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::Value;

use super::problem::Problem;
use super::{api, investigations};

/// It is also under Linux's limit on one argument of a command.
const MAX_BODY_KIB: usize = 100;

type Describe = fn(&mut SchemaGenerator) -> Schema;
pub type Answer<T = Json<Value>> = Result<T, Problem>;

pub struct Endpoint {
    pub method: Method,
    /// A last part called `{name}` may hold slashes.
    pub path: &'static str,
    pub summary: &'static str,
    pub takes: Option<Describe>,
    pub gives: (&'static str, Describe),
    route: Route,
}

impl Endpoint {
    pub fn get<T: JsonSchema>(path: &'static str, summary: &'static str, route: Route) -> Endpoint {
        let gives = ("application/json", SchemaGenerator::subschema_for::<T> as Describe);
        Endpoint { method: Method::GET, path, summary, takes: None, gives, route }
    }

    pub fn post<Takes: JsonSchema, Gives: JsonSchema>(
        path: &'static str,
        summary: &'static str,
        route: Route,
    ) -> Endpoint {
        let takes = Some(SchemaGenerator::subschema_for::<Takes> as Describe);
        Endpoint { method: Method::POST, takes, ..Endpoint::get::<Gives>(path, summary, route) }
    }

    pub fn giving(self, media_type: &'static str) -> Endpoint {
        Endpoint { gives: (media_type, self.gives.1), ..self }
    }
}

pub fn all() -> impl Iterator<Item = Endpoint> {
    api::endpoints().into_iter().chain(investigations::endpoints())
}

pub fn mount(config: &mut ServiceConfig) {
    let refuse = |error: JsonPayloadError, _: &_| {
        let (status, why) = match error.status_code() {
            StatusCode::PAYLOAD_TOO_LARGE => (error.status_code(), format!("A request may hold {MAX_BODY_KIB} KiB.")),
            _ if matches!(error, JsonPayloadError::ContentType) => {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send application/json.".to_owned())
            }
            status => (status, error.to_string()),
        };
        Problem::new(status, why).into()
    };
    config.app_data(JsonConfig::default().limit(MAX_BODY_KIB << 10).error_handler(refuse));
    for Endpoint { method, path, route, .. } in all() {
        config.route(&path.replace("{name}", "{name:.*}"), route.method(method));
    }
}
