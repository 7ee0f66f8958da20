//! As much of S3 and STS as the `s3` backend uses, for one bucket.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{any, get, post};

use crate::hosts::serve;

type Objects = Arc<Mutex<BTreeMap<String, Bytes>>>;

const IDENTITY: &str = "<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>arn:aws:iam::123456789012:user/test</Arn>\
    <UserId>test</UserId><Account>123456789012</Account></GetCallerIdentityResult></GetCallerIdentityResponse>";

/// Nobody may delete an object whose key starts like this.
pub const UNDELETABLE: &str = "undeletable/";

pub struct S3 {
    pub url: String,
    pub objects: Objects,
    /// The method and path of each request for another bucket, which does not exist.
    pub calls: Arc<Mutex<Vec<String>>>,
}

impl S3 {
    pub async fn start() -> Self {
        let objects = Objects::default();
        let routes =
            Router::new().route("/", post(IDENTITY)).route("/states", get(list)).route("/states/{*key}", any(object));
        let calls = Arc::<Mutex<Vec<String>>>::default();
        let noted = calls.clone();
        let other = move |method: Method, uri: Uri| {
            noted.lock().unwrap().push(format!("{method} {}", uri.path()));
            std::future::ready((StatusCode::NOT_FOUND, "<Error><Code>NoSuchBucket</Code></Error>"))
        };
        Self { url: serve(routes.fallback(other).with_state(objects.clone())).await, objects, calls }
    }

    /// Fake keys, and this server for every service that an engine of any version may call.
    pub fn variables(&self) -> Vec<(String, String)> {
        let endpoints = ["AWS_ENDPOINT_URL", "AWS_STS_ENDPOINT", "AWS_IAM_ENDPOINT", "AWS_S3_ENDPOINT"];
        let rest = [
            ("AWS_ACCESS_KEY_ID", "fake-key-id"),
            ("AWS_SECRET_ACCESS_KEY", "fake-secret-key"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_REGION", "eu-west-1"),
        ];
        let all = endpoints.map(|name| (name, self.url.as_str())).into_iter().chain(rest);
        all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    pub fn keys(&self) -> Vec<String> {
        self.objects.lock().unwrap().keys().cloned().collect()
    }
}

async fn list(State(objects): State<Objects>, Query(query): Query<BTreeMap<String, String>>) -> String {
    let (objects, prefix) = (objects.lock().unwrap(), query.get("prefix").cloned().unwrap_or_default());
    let keys = objects.keys().filter(|key| key.starts_with(&prefix));
    let contents: String = keys.map(|key| format!("<Contents><Key>{key}</Key></Contents>")).collect();
    format!("<ListBucketResult><IsTruncated>false</IsTruncated>{contents}</ListBucketResult>")
}

async fn object(
    State(objects): State<Objects>,
    Path(key): Path<String>,
    method: Method,
    body: Bytes,
) -> (StatusCode, Bytes) {
    let mut objects = objects.lock().unwrap();
    match (method, objects.get(&key).cloned()) {
        (Method::DELETE, _) if key.starts_with(UNDELETABLE) => {
            return (StatusCode::FORBIDDEN, "<Error><Code>AccessDenied</Code></Error>".into());
        }
        (Method::PUT, _) => _ = objects.insert(key, body),
        (Method::DELETE, _) => _ = objects.remove(&key),
        (_, Some(content)) => return (StatusCode::OK, content),
        (_, None) => return (StatusCode::NOT_FOUND, "<Error><Code>NoSuchKey</Code></Error>".into()),
    }
    (StatusCode::OK, Bytes::new())
}
