//! The dashboard, the API, outgoing webhooks, metrics, logs and reloads.

mod access;
mod api;
mod attention;
mod chromium;
mod history;
mod live_log;
mod pages;
mod people;
mod pipelines;
mod proxy;
mod reload;
mod routes;
mod scale;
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
const PAGES: [&str; 7] = ["/", "/environments", "/pulls", "/queue", "/runs", "/locks", "/audit"];
const THING: &str = "resource \"terraform_data\" \"thing\" {}\n";

/// It follows no redirect.
fn client() -> reqwest::Client {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    client.build().unwrap()
}

/// As a stranger.
fn request(service: &Service, method: Method, path: &str) -> RequestBuilder {
    client().request(method, service.url() + path)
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

/// A page for the admin, without its markup.
async fn words_on(service: &Service, path: &str) -> String {
    let html = text(get(service, path).bearer_auth(TOKEN)).await;
    let texts = html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text));
    Vec::from_iter(texts.flat_map(str::split_whitespace)).join(" ")
}
