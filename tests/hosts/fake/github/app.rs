//! A GitHub App: its key, its one installation and the tokens issued to that.

use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use octocrab::jsonwebtoken::{self, Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use super::super::super::BOT;
use super::super::http::{Answer, Call, Outcome, not_found};
use super::super::model::Model;

pub struct App {
    /// PKCS#1 in PEM, as GitHub hands it out.
    pub private_key: String,
    public_key: DecodingKey,
    installation: u64,
    tokens: Vec<(String, Timestamp)>,
    pub token_lifetime: SignedDuration,
    pub events: Vec<&'static str>,
    hook_url: String,
}

impl App {
    pub const ID: u64 = 77;

    pub fn generate() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let openssl = |args: &str| {
            let run = Command::new("openssl").args(args.split(' ')).current_dir(&dir).output();
            let run = run.expect("this test needs `openssl` on PATH");
            assert!(run.status.success(), "{run:?}");
            String::from_utf8(run.stdout).unwrap()
        };
        openssl("genrsa -out key 2048");
        Self {
            private_key: openssl("rsa -in key -traditional"),
            public_key: DecodingKey::from_rsa_pem(openssl("rsa -in key -pubout").as_bytes()).unwrap(),
            installation: 1,
            tokens: Vec::new(),
            token_lifetime: SignedDuration::from_hours(1),
            events: vec!["pull_request", "pull_request_review", "issue_comment", "push", "merge_group"],
            hook_url: "https://example.com/".to_owned(),
        }
    }

    pub fn revoke_tokens(&mut self) {
        self.tokens.clear();
    }

    pub fn reinstall(&mut self) {
        self.revoke_tokens();
        self.installation += 1;
    }

    pub fn accepts(&self, token: &str) -> bool {
        let mut tokens = self.tokens.iter();
        tokens.any(|(issued, expiry)| issued == token && Timestamp::now() < *expiry)
    }

    fn verify(&self, jwt: &str) -> Option<()> {
        let rules = Validation::new(Algorithm::RS256);
        let claims = jsonwebtoken::decode::<Value>(jwt, &self.public_key, &rules).ok()?.claims;
        let now = Timestamp::now().as_second();
        let current = claims["iat"].as_i64()? <= now && (now..=now + 600).contains(&claims["exp"].as_i64()?);
        (current && claims["iss"] == Self::ID).then_some(())
    }
}

pub fn answer(model: &mut Model, call: &Call, path: &[&str]) -> Outcome {
    let serial = model.next_id();
    let app = model.github.app.as_mut();
    let Some(app) = app.filter(|app| app.verify(call.bearer()).is_some()) else {
        return Err(Answer::error(401, "A JSON web token could not be decoded"));
    };
    let installation = json!({ "id": app.installation, "app_slug": BOT, "suspended_at": null });
    match (call.method(), path) {
        ("GET", ["repos", "acme", name, "installation"])
            if *name == model.name || model.siblings.contains_key(*name) =>
        {
            Ok(Answer::ok(installation))
        }
        ("GET", ["app"]) => Ok(Answer::ok(json!({ "id": App::ID, "events": app.events }))),
        (method @ ("GET" | "PATCH"), ["app", "hook", "config"]) => {
            if method == "PATCH" {
                app.hook_url = call.text("url").to_owned();
            }
            Ok(Answer::ok(json!({ "url": app.hook_url })))
        }
        ("GET", ["app", "installations"]) => Ok(call.page([installation])),
        ("POST", ["app", "installations", id, "access_tokens"]) if id.parse() == Ok(app.installation) => {
            let token = format!("ghs_{}_{}", App::ID, serial.to_string().repeat(50));
            let expiry = Timestamp::now() + app.token_lifetime;
            app.tokens.push((token.clone(), expiry));
            Ok(Answer::created(json!({ "token": token, "expires_at": expiry, "permissions": {} })))
        }
        _ => Err(not_found()),
    }
}
