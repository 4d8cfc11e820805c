//! The API's OpenAPI description, from its table of endpoints and the types that they take and give.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::endpoint::ApiEndpoint;
use super::error::ApiError;

pub fn document(endpoints: Vec<ApiEndpoint>) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut requests = settings.clone().into_generator();
    let mut responses = settings.for_serialize().into_generator();
    let mut paths = json!({});
    for ApiEndpoint {
        method,
        path,
        summary,
        request_schema,
        response_schema,
        media_type,
        ..
    } in endpoints
    {
        let names = path
            .split('/')
            .filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let parameters =
            names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
        let mut operation = json!({
            "summary": summary,
            "parameters": parameters.collect::<Vec<_>>(),
            "responses": {
                "200": {"description": "Done", "content": {media_type: {"schema": response_schema(&mut responses)}}},
                "default": {
                    "description": "400, 413 or 415 for a malformed request, 401 for a wrong token, 403 for a foreign \
                                    Host or Origin, 404, or 409 for what the command line refuses",
                    "content": {"application/json": {"schema": responses.subschema_for::<ApiError>()}},
                },
            },
        });
        if let Some(request_schema) = request_schema {
            operation["requestBody"] =
                json!({"required": true, "content": {"application/json": {"schema": request_schema(&mut requests)}}});
        }
        paths[path][method.as_str().to_lowercase()] = operation;
    }
    // `CommandLineFlag` goes both ways, and what may be sent is the wider of its two forms.
    let schemas: Value = responses
        .take_definitions(true)
        .into_iter()
        .chain(requests.take_definitions(true))
        .collect();
    json!({
        "openapi": "3.1.0",
        "info": {"title": "autocode", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"bearer": []}, {"link": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "link": {"type": "apiKey", "in": "query", "name": "token"},
            },
        },
    })
}
