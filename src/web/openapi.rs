//! The OpenAPI description of `api`. Its schemas are derived from the types that are sent.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::api::{Outputs, ROOT};
use super::parameters::{OF_ENVIRONMENTS, OF_PULLS, OF_RECORDS, OF_RUNS, Parameter};
use super::problem::Problem;
use crate::service::Payload;
use crate::service::overview::{AuditInfo, EnvironmentInfo, LockInfo, Page, PullInfo, RunInfo};

struct Writer {
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

pub(super) fn description() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|own| own.definitions_path = "/components/schemas".into());
    let mut api = Writer { schemas: settings.for_serialize().into_generator(), paths: Map::new() };
    api.list::<RunInfo>("/runs", "listRuns", "Runs, newest first", OF_RUNS);
    api.list::<EnvironmentInfo>("/environments", "listEnvironments", "Environments, by name", OF_ENVIRONMENTS);
    api.list::<PullInfo>("/pulls", "listPulls", "Pull requests, by their latest run", OF_PULLS);
    api.list::<LockInfo>("/locks", "listLocks", "Locks, newest first", OF_RECORDS);
    api.list::<AuditInfo>("/audit", "listAudit", "The audit trail, newest first", OF_RECORDS);

    let (run, environment, outputs) = (api.json::<RunInfo>(), api.json::<EnvironmentInfo>(), api.json::<Outputs>());
    let text = |kind: &str| json!({ kind: { "schema": { "type": "string" } } });
    for (path, name, summary, content) in [
        ("/runs/{id}", "getRun", "One run", &run),
        ("/runs/{id}/report", "getReport", "A run's whole report", &text("text/markdown")),
        ("/runs/{id}/log", "getLog", "A run's log, or its progress until it has ended", &text("text/plain")),
        ("/environments/{id}", "getEnvironment", "One environment", &environment),
        ("/environments/{id}/outputs", "getOutputs", "An environment's outputs", &outputs),
    ] {
        api.add("get", path, name, summary, ("200", content), &[]);
    }
    api.add("post", "/runs/{id}/cancel", "cancelRun", "Cancel a run; 409 if it has ended", ("202", &run), &[]);

    let header = |name| json!({ "name": name, "in": "header", "required": true, "schema": { "type": "string" } });
    let event = json!({
        "operationId": "runEnded",
        "summary": "A run has ended. It is signed as Standard Webhooks are",
        "security": [],
        "parameters": (["webhook-id", "webhook-timestamp", "webhook-signature"].map(header)),
        "requestBody": { "required": true, "content": api.json::<Payload>() },
        "responses": { "2XX": { "description": "Taken. After any other answer it is sent again" } },
    });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "furrow", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "adminToken": [] }],
        "paths": api.paths,
        "webhooks": { "event": { "post": event } },
        "components": {
            "schemas": api.schemas.definitions(),
            "securitySchemes": { "adminToken": { "type": "http", "scheme": "bearer" } },
        },
    })
}

impl Writer {
    fn json<T: JsonSchema>(&mut self) -> Value {
        json!({ "application/json": { "schema": self.schemas.subschema_for::<T>() } })
    }

    fn list<T: JsonSchema>(&mut self, path: &str, name: &str, summary: &str, query: &[Parameter]) {
        let page = self.json::<Page<T>>();
        self.add("get", path, name, summary, ("200", &page), query);
    }

    fn add(&mut self, method: &str, path: &str, name: &str, summary: &str, reply: (&str, &Value), query: &[Parameter]) {
        let id = json!({ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } });
        let query = query.iter().map(|own| {
            let description = format!("Must be {}.", own.takes());
            json!({ "name": own.name(), "in": "query", "description": description, "schema": own.schema() })
        });
        let parameters: Vec<_> = path.contains("{id}").then_some(id).into_iter().chain(query).collect();
        let (status, content) = reply;
        let operation = json!({
            "operationId": name,
            "summary": summary,
            "parameters": parameters,
            "responses": {
                status: { "description": summary, "content": content },
                "default": { "description": "Why it was not served", "content": self.json::<Problem>() },
            },
        });
        self.paths.insert(format!("{ROOT}{path}"), json!({ method: operation }));
    }
}
