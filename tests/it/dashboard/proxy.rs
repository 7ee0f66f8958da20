//! A reverse proxy that ends TLS, serves furrow under a path, and takes the replicas in turn.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::response::IntoResponse;
use http::StatusCode;
use http::request::Parts;

use super::client;
use crate::hosts::serve;
use crate::world::behind_tls;

pub const PREFIX: &str = "/tools/furrow";

pub struct Proxy {
    /// With the prefix.
    pub url: String,
    /// The replicas' own URLs.
    pub targets: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    pub async fn start() -> Self {
        let targets: Arc<Mutex<Vec<String>>> = Arc::default();
        let (all, client) = (targets.clone(), client());
        let forward = async move |head: Parts, body: Bytes| {
            let Some(path) = head.uri.path_and_query().unwrap().as_str().strip_prefix(PREFIX) else {
                return StatusCode::NOT_FOUND.into_response();
            };
            let url = {
                let mut all = all.lock().unwrap();
                all.rotate_left(1);
                format!("{}{path}", all[0])
            };
            let request = client.request(head.method, url).headers(head.headers).header("x-forwarded-proto", "https");
            match request.body(body).send().await {
                Ok(reply) => (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap()).into_response(),
                Err(_) => StatusCode::BAD_GATEWAY.into_response(),
            }
        };
        let (plain, dir) = (serve(Router::new().fallback(forward)).await, tempfile::tempdir().unwrap());
        let origin = behind_tls(&plain, dir.path().join("authority").to_str().unwrap()).await;
        Self { url: origin + PREFIX, targets }
    }
}
