//! Registers each route together with its description, so that the two cannot differ.

mod schemas;

use std::sync::Arc;

use axum::{
    Router,
    handler::Handler,
    routing::{MethodFilter, on},
};
use runstream_protocol::{Event, api::SessionEvent};
use schemars::JsonSchema;
use serde_json::{Map, Value, json};

use crate::{error::ApiError, server::App};
use schemas::Schemas;

/// The routes so far, and their OpenAPI document.
pub(crate) struct Api {
    router: Router<Arc<App>>,
    paths: Value,
    schemas: Schemas,
}

/// Describes the route that was just added.
pub(crate) struct Operation<'a> {
    fields: &'a mut Value,
    schemas: &'a mut Schemas,
}

impl Api {
    pub(crate) fn new() -> Self {
        Self { router: Router::new(), paths: json!({}), schemas: Schemas::new() }
    }

    /// `route` is a method and a path, such as `GET /v1/runs/{id}`.
    pub(crate) fn route<T: 'static>(
        &mut self,
        route: &str,
        id: &str,
        summary: &str,
        handler: impl Handler<T, Arc<App>>,
    ) -> Operation<'_> {
        let (method, path) = route.split_once(' ').unwrap_or(("GET", route));
        let filter = match method {
            "POST" => MethodFilter::POST,
            "PUT" => MethodFilter::PUT,
            "PATCH" => MethodFilter::PATCH,
            "DELETE" => MethodFilter::DELETE,
            _ => MethodFilter::GET,
        };
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let text = json!({"type": "string", "minLength": 1});
        let parameters =
            names.map(|name| json!({"name": name, "in": "path", "required": true, "schema": text}));
        let refused = json!({"$ref": "#/components/responses/Error"});
        let fields = &mut self.paths[path][method.to_lowercase()];
        *fields = json!({
            "operationId": id,
            "summary": summary,
            "parameters": parameters.collect::<Vec<_>>(),
            "responses": {"4XX": refused, "503": refused},
        });
        Operation { fields, schemas: &mut self.schemas }
    }

    pub(crate) fn finish(mut self) -> (Router<Arc<App>>, Value) {
        let error = self.schemas.output::<ApiError>();
        let document = json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Runstream",
                "version": "1",
                "description": "A run is an append-only log of events. \
                    Later versions add event types and fields: skip those that you do not know.",
            },
            "security": [{"bearer": []}, {"token": []}, {}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {
                    "bearer": {
                        "type": "http",
                        "scheme": "bearer",
                        "description": "An API key or a token. A server with no keys needs neither.",
                    },
                    "token": {
                        "type": "apiKey",
                        "in": "query",
                        "name": "token",
                        "description": "A token, for `EventSource`. Never an API key.",
                    },
                },
                "responses": {
                    "Error": {
                        "description": "The request was refused.",
                        "content": {"application/json": {"schema": error}},
                    },
                },
                "schemas": self.schemas.finish(),
            },
        });
        (self.router, document)
    }
}

impl Operation<'_> {
    /// It needs no credential.
    pub(crate) fn public(self) -> Self {
        self.fields["security"] = json!([]);
        self
    }

    pub(crate) fn body<T: JsonSchema>(self) -> Self {
        let content = json!({"application/json": {"schema": self.schemas.input::<T>()}});
        self.fields["requestBody"] = json!({"required": true, "content": content});
        self
    }

    /// Its body is any bytes, of any content type.
    pub(crate) fn raw_body(self) -> Self {
        let schema = json!({"type": "string", "format": "binary"});
        let content = json!({"application/octet-stream": {"schema": schema}});
        self.fields["requestBody"] = json!({"required": true, "content": content});
        self
    }

    /// This parameter, which has been described, cannot be left out.
    pub(crate) fn requiring(self, name: &str) -> Self {
        self.with_parameter(name, "required", true.into())
    }

    pub(crate) fn optional_body<T: JsonSchema>(self) -> Self {
        let operation = self.body::<T>();
        operation.fields["requestBody"]["required"] = false.into();
        operation
    }

    /// This parameter of the path is a whole number, not text.
    pub(crate) fn numbered_by(self, name: &str) -> Self {
        self.with_parameter(name, "schema", json!({"type": "integer", "minimum": 0}))
    }

    fn with_parameter(self, name: &str, field: &str, value: Value) -> Self {
        let mut parameters = self.fields["parameters"].as_array_mut().into_iter().flatten();
        if let Some(parameter) = parameters.find(|parameter| parameter["name"] == name) {
            parameter[field] = value;
        }
        self
    }

    /// Each field of `T` is an optional query parameter.
    pub(crate) fn query<T: JsonSchema>(mut self) -> Self {
        for (name, schema) in self.schemas.fields::<T>() {
            self = self.parameter("query", &name, schema);
        }
        self
    }

    /// An optional parameter, whose description is that of its schema.
    pub(crate) fn parameter(self, place: &str, name: &str, mut schema: Value) -> Self {
        let about = schema.as_object_mut().and_then(|schema| schema.shift_remove("description"));
        let about = about.unwrap_or_else(|| name.into());
        if let Some(parameters) = self.fields["parameters"].as_array_mut() {
            parameters
                .push(json!({"name": name, "in": place, "description": about, "schema": schema}));
        }
        self
    }

    /// A response, which has no body until one is added.
    pub(crate) fn answers(self, status: u16, description: &str) -> Self {
        self.fields["responses"][status.to_string()]["description"] = description.into();
        self
    }

    pub(crate) fn content(self, status: u16, media_type: &str, schema: Value) -> Self {
        self.fields["responses"][status.to_string()]["content"][media_type]["schema"] = schema;
        self
    }

    pub(crate) fn json<T: JsonSchema>(self, status: u16, description: &str) -> Self {
        let schema = self.schemas.output::<T>();
        self.answers(status, description).content(status, "application/json", schema)
    }

    /// With `Accept: text/event-stream`, it answers with a run's events.
    pub(crate) fn event_stream(self) -> Self {
        let event = self.schemas.output::<Event>();
        let after = json!({
            "type": "integer",
            "minimum": 0,
            "description": "Only events after this `seq`. It overrides `after`.",
        });
        let frames = json!({
            "type": "string",
            "description": "Frames of `id: SEQ` and `data: EVENT`, and comments as heartbeats.",
            "x-data-schema": event,
        });
        self.parameter("header", "Last-Event-ID", after)
            .answers(200, "The run's events.")
            .content(200, "text/event-stream", frames)
            .answers(204, "A stream was asked for, and the run has ended with no later event.")
    }

    /// It answers with a session's stream.
    pub(crate) fn session_stream(self) -> Self {
        let entry = self.schemas.output::<SessionEvent>();
        let after = json!({
            "type": "string",
            "description": "Only entries after this cursor. It overrides `after`.",
        });
        let frames = json!({
            "type": "string",
            "description": "Frames of `id: CURSOR` and `data: ENTRY`, and comments as heartbeats.",
            "x-data-schema": entry,
        });
        self.parameter("header", "Last-Event-ID", after)
            .answers(200, "The session's entries. The stream stays open until `session_deleted`.")
            .content(200, "text/event-stream", frames)
    }

    /// It upgrades to a WebSocket that takes `In` and gives `Out`.
    pub(crate) fn web_socket<In: JsonSchema, Out: JsonSchema>(self) -> Self {
        let mut messages = Map::new();
        messages.insert("client".into(), self.schemas.input::<In>());
        messages.insert("server".into(), self.schemas.output::<Out>());
        self.fields["x-websocket-messages"] = messages.into();
        self.answers(101, "The connection is now a WebSocket.")
    }
}
