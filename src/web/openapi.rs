//! Builds the API's router and its OpenAPI description together, so that each route is declared once.
//!
//! A response's schema is derived from the type that its handler returns.

use axum::extract::Path;
use axum::http::header;
use axum::routing::{MethodRouter, get};
use axum::{Extension, Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::parameters::{Parameter, filter};
use super::problem::{Problem, Result};
use super::visit::Visit;
use super::{API_ROOT, App};
use crate::model::RunId;
use crate::service::deliveries::Payload;
use crate::service::overview::Page;
use crate::store::{Filter, Scope};

/// A route's path, its `operationId` and its summary.
type Route = (&'static str, &'static str, &'static str);

pub(super) struct Api {
    router: Router,
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

impl Api {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|own| own.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), schemas: settings.for_serialize().into_generator(), paths: Map::new() }
    }

    /// A `GET` of one page of a list, filtered by the parameters in `query`.
    pub fn list<T, F>(mut self, route: Route, query: &'static [Parameter], read: fn(App, Scope, Filter) -> F) -> Self
    where
        T: Serialize + JsonSchema + 'static,
        F: Future<Output = anyhow::Result<Page<T>>> + Send + 'static,
    {
        let handler = move |service: App, visit: Extension<Visit>| async move {
            let filter = filter(visit.parameters(), query)?;
            let scope = service.scope_of(visit.rights.viewer()?).await?;
            Result::Ok(Json(read(service, scope, filter).await?))
        };
        let content = self.json::<Page<T>>();
        self.add(route, "get", query, ("200", content), get(handler))
    }

    /// A `GET` of one JSON object, by its id.
    pub fn item<Id, T, F>(mut self, route: Route, read: fn(App, Extension<Visit>, Path<Id>) -> F) -> Self
    where
        Id: DeserializeOwned + Send + 'static,
        T: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<Json<T>>> + Send + 'static,
    {
        let content = self.json::<T>();
        self.add(route, "get", &[], ("200", content), get(read))
    }

    /// A `GET` of a run's text.
    pub fn text<F>(
        self,
        route: Route,
        media_type: &'static str,
        read: fn(App, Extension<Visit>, Path<RunId>) -> F,
    ) -> Self
    where
        F: Future<Output = Result<String>> + Send + 'static,
    {
        let handler = move |service, visit, id| async move {
            Result::Ok((
                [(header::CONTENT_TYPE, format!("{media_type}; charset=utf-8"))],
                read(service, visit, id).await?,
            ))
        };
        self.add(route, "get", &[], ("200", json!({ media_type: { "schema": { "type": "string" } } })), get(handler))
    }

    /// A `POST` whose handler answers 202 with a `T`.
    pub fn action<T: JsonSchema>(mut self, route: Route, handler: MethodRouter) -> Self {
        let content = self.json::<T>();
        self.add(route, "post", &[], ("202", content), handler)
    }

    /// Adds `/openapi.json`, which describes the routes and the outgoing webhook.
    pub fn finish(mut self) -> Router {
        let header = |name| json!({ "name": name, "in": "header", "required": true, "schema": { "type": "string" } });
        let event = json!({
            "operationId": "runEnded",
            "summary": "A run has ended. The request is signed as the Standard Webhooks specification says",
            "security": [],
            "parameters": (["webhook-id", "webhook-timestamp", "webhook-signature"].map(header)),
            "requestBody": { "required": true, "content": self.json::<Payload>() },
            "responses": { "2XX": { "description": "Received. After any other status, furrow sends it again" } },
        });
        let description = json!({
            "openapi": "3.1.0",
            "info": { "title": "furrow", "version": env!("CARGO_PKG_VERSION") },
            "security": [{ "token": [] }],
            "paths": self.paths,
            "webhooks": { "event": { "post": event } },
            "components": {
                "schemas": self.schemas.definitions(),
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            },
        });
        self.router.route("/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], description.to_string())))
    }

    fn json<T: JsonSchema>(&mut self) -> Value {
        json!({ "application/json": { "schema": self.schemas.subschema_for::<T>() } })
    }

    fn add(
        mut self,
        (path, name, summary): Route,
        method: &str,
        query: &[Parameter],
        (status, content): (&str, Value),
        handler: MethodRouter,
    ) -> Self {
        let id = json!({ "name": "id", "in": "path", "required": true, "schema": { "type": "string" } });
        let query = query.iter().map(|own| {
            let description = format!("Must be {}.", own.expects());
            json!({ "name": own.to_string(), "in": "query", "description": description, "schema": own.schema() })
        });
        let operation = json!({
            "operationId": name,
            "summary": summary,
            "parameters": Vec::from_iter(path.contains("{id}").then_some(id).into_iter().chain(query)),
            "responses": {
                status: { "description": summary, "content": content },
                "default": { "description": "Why the request failed", "content": self.json::<Problem>() },
            },
        });
        self.paths.insert(format!("{API_ROOT}{path}"), json!({ method: operation }));
        Self { router: self.router.route(path, handler), ..self }
    }
}
