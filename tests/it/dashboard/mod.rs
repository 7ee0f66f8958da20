//! The dashboard, the API, outgoing webhooks, metrics, logs and reloads.

mod access;
mod api;
mod chromium;
mod live_log;
mod pages;
mod pipelines;
mod reload;
mod schema;
mod sessions;
mod slack;
mod telemetry;

use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;

use crate::hosts::until;
use crate::world::{Service, Settings};

const TOKEN: &str = "admin-token-7c1e9a40";
const PUBLIC_URL: &str = "https://furrow.example.com";
const ADMIN: Settings = Settings {
    server: "admin_token = { env = \"ADMIN\" }\npublic_url = \"https://furrow.example.com\"",
    repo: "",
    env: &[("ADMIN", TOKEN)],
};
const PAGES: [&str; 6] = ["/", "/pulls", "/queue", "/runs", "/locks", "/audit"];
const THING: &str = "resource \"terraform_data\" \"thing\" {}\n";

/// As a stranger, and following no redirect.
fn request(service: &Service, method: Method, path: &str) -> RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    client.build().unwrap().request(method, service.url() + path)
}

fn get(service: &Service, path: &str) -> RequestBuilder {
    request(service, Method::GET, path)
}

async fn send(request: RequestBuilder) -> Response {
    request.send().await.unwrap()
}

async fn answer(request: RequestBuilder) -> (u16, String) {
    let reply = send(request).await;
    (reply.status().as_u16(), reply.text().await.unwrap())
}

/// The body of a reply that must be a 200.
async fn text(request: RequestBuilder) -> String {
    let (status, body) = answer(request).await;
    assert_eq!(status, 200, "{body}");
    body
}

async fn api(service: &Service, path: &str) -> Value {
    serde_json::from_str(&text(get(service, &format!("/api/v1{path}")).bearer_auth(TOKEN)).await).unwrap()
}

async fn items(service: &Service, path: &str) -> Vec<Value> {
    api(service, path).await["items"].as_array().unwrap().clone()
}

/// Waits for a run of a pull request to get to a stage, and returns the id of the newest that has.
async fn run_at(service: &Service, pull: u64, stage: &str) -> String {
    let path = format!("/runs?pull={pull}&stage={stage}");
    until(&format!("a run is {stage}"), async || Some(word(items(service, &path).await.first()?, "id"))).await
}

fn word(value: &Value, key: &str) -> String {
    value[key].as_str().unwrap_or_else(|| panic!("no {key} in {value}")).to_owned()
}

/// The path and query of a report's link.
fn link_in(report: &str) -> String {
    let (_, rest) = report.split_once(&format!("[Whole report and logs]({PUBLIC_URL}")).unwrap();
    rest.split(')').next().unwrap().to_owned()
}
