//! The web flow by which a person signs in to an application. A cookie `user=LOGIN` stands for their session.

use axum::Json;
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use http::StatusCode;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::super::Kind;
use super::http::Call;
use super::model::Model;

pub const CLIENT_ID: &str = "client-4f2a";
pub const CLIENT_SECRET: &str = "client-secret-77d01b3e";

#[derive(Default)]
pub struct State {
    pub redirect_uri: String,
    /// Each code that has not been used, with its user and its PKCE challenge.
    codes: Vec<(String, String, String)>,
}

/// `None` if the call is no part of the flow.
pub fn answer(model: &mut Model, call: &Call) -> Option<Response> {
    match (model.kind, call.method(), call.path()) {
        (Kind::GitHub, "GET", "/login/oauth/authorize") | (Kind::GitLab, "GET", "/gitlab/oauth/authorize") => {
            Some(authorise(model, call))
        }
        (Kind::GitHub, "POST", "/login/oauth/access_token") | (Kind::GitLab, "POST", "/gitlab/oauth/token") => {
            Some(exchange(model, call))
        }
        _ => None,
    }
}

fn authorise(model: &mut Model, call: &Call) -> Response {
    let (query, oauth) = (|name| call.query(name).unwrap_or_default(), &mut model.oauth);
    let scope = if model.kind == Kind::GitLab { "read_user" } else { "" };
    let expected = [CLIENT_ID, &oauth.redirect_uri, "code", "S256", scope];
    if ["client_id", "redirect_uri", "response_type", "code_challenge_method", "scope"].map(query) != expected {
        return (StatusCode::BAD_REQUEST, call.raw_query().to_owned()).into_response();
    }
    let outcome = match call.header("cookie").strip_prefix("user=") {
        Some(user) => {
            let code = hex::encode(&Sha256::digest(query("state"))[..10]);
            oauth.codes.push((code.clone(), user.to_owned(), query("code_challenge")));
            format!("code={code}")
        }
        None => "error=access_denied".to_owned(),
    };
    Redirect::to(&format!("{}?{outcome}&state={}", oauth.redirect_uri, query("state"))).into_response()
}

fn exchange(model: &mut Model, call: &Call) -> Response {
    let field = |name| form_urlencoded::parse(&call.bytes).find(|(own, _)| own == name).unwrap_or_default().1;
    let grant = model.oauth.codes.extract_if(.., |(code, ..)| *code == field("code")).next();
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&*field("code_verifier")));
    let is_client = ["client_id", "client_secret", "redirect_uri"].map(field)
        == [CLIENT_ID, CLIENT_SECRET, &model.oauth.redirect_uri]
        && call.header("authorization").is_empty();
    let body = match grant.filter(|(.., own)| *own == challenge) {
        _ if !is_client => json!({ "error": "incorrect_client_credentials" }),
        Some((_, user, _)) => {
            json!({ "access_token": format!("token-of-{user}"), "token_type": "bearer", "scope": "" })
        }
        None => json!({ "error": "bad_verification_code" }),
    };
    match model.kind {
        Kind::GitLab if body["error"].is_string() => {
            (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))).into_response()
        }
        // GitHub refuses with status 200, and answers in JSON only if asked to.
        Kind::GitHub if call.header("accept") != "application/json" => "error=as_a_form".into_response(),
        _ => Json(body).into_response(),
    }
}
