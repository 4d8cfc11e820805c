//! A route of the JSON API, with what describes it.

use actix_web::Route;
use actix_web::http::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator};

/// Gives the schema of one type.
type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

/// One method on one path, with its handler and the schemas of its request and its response.
pub struct ApiEndpoint {
    pub method: Method,
    /// A last part called `{name}` may hold slashes.
    pub path: &'static str,
    pub summary: &'static str,
    pub request_schema: Option<SchemaOf>,
    pub response_schema: SchemaOf,
    /// The media type of the response.
    pub media_type: &'static str,
    pub route: Route,
}

impl ApiEndpoint {
    pub fn get<Response: JsonSchema>(path: &'static str, summary: &'static str, route: Route) -> ApiEndpoint {
        ApiEndpoint {
            method: Method::GET,
            path,
            summary,
            request_schema: None,
            response_schema: SchemaGenerator::subschema_for::<Response>,
            media_type: "application/json",
            route,
        }
    }

    pub fn post<Request: JsonSchema, Response: JsonSchema>(
        path: &'static str,
        summary: &'static str,
        route: Route,
    ) -> ApiEndpoint {
        ApiEndpoint {
            method: Method::POST,
            request_schema: Some(SchemaGenerator::subschema_for::<Request>),
            ..ApiEndpoint::get::<Response>(path, summary, route)
        }
    }

    pub fn with_media_type(self, media_type: &'static str) -> ApiEndpoint {
        ApiEndpoint { media_type, ..self }
    }
}
