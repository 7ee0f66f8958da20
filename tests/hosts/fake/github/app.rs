//! A GitHub App: its key, its one installation and the tokens issued to that.

use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use octocrab::jsonwebtoken::{self, Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};

use super::super::super::{BOT, WEBHOOK_SECRET};
use super::super::http::{Answer, Call, Outcome, not_found};
use super::super::model::Model;

const OTHER_INSTALLATION: u64 = 1000;

pub struct App {
    /// PKCS#1 in PEM, as GitHub hands it out.
    pub private_key: String,
    public_key: DecodingKey,
    installation: u64,
    tokens: Vec<(String, Timestamp)>,
    pub token_lifetime: SignedDuration,
    pub events: Vec<&'static str>,
    pub hook_url: String,
    pub writes_checks: bool,
    pub is_installed: bool,
    /// The other repositories are under another installation.
    pub is_split: bool,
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
            events: vec![
                "pull_request",
                "pull_request_review",
                "issue_comment",
                "push",
                "merge_group",
                "status",
                "check_run",
            ],
            hook_url: "https://example.com/".to_owned(),
            writes_checks: true,
            is_installed: true,
            is_split: false,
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

/// A code works once.
pub fn hand_over(model: &mut Model, code: &str) -> Outcome {
    let (_, app) = model.github.new_app.take_if(|(expected, _)| expected == code).ok_or_else(not_found)?;
    let page = format!("{}/apps/{BOT}", model.origin);
    let made = json!({ "id": App::ID, "html_url": page, "pem": app.private_key, "webhook_secret": WEBHOOK_SECRET });
    model.github.app = Some(app);
    Ok(Answer::created(made))
}

pub fn answer(model: &mut Model, call: &Call, path: &[&str]) -> Outcome {
    let serial = model.next_id();
    let app = model.github.app.as_mut();
    let Some(app) = app.filter(|app| app.verify(call.bearer()).is_some()) else {
        return Err(Answer::error(401, "A JSON web token could not be decoded"));
    };
    let installation = json!({ "id": app.installation, "app_slug": BOT, "suspended_at": null });
    match (call.method(), path) {
        ("GET", ["repos", _, name, "installation"]) if app.is_split && model.siblings.contains_key(*name) => {
            Ok(Answer::ok(json!({ "id": OTHER_INSTALLATION, "app_slug": BOT })))
        }
        ("GET", ["repos", ..]) if !app.is_installed => Err(not_found()),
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
        ("POST", ["app", "installations", id, "access_tokens"])
            if id.parse().is_ok_and(|id| [app.installation, OTHER_INSTALLATION].contains(&id)) =>
        {
            let token = format!("ghs_{}_{}", App::ID, serial.to_string().repeat(50));
            let expiry = Timestamp::now() + app.token_lifetime;
            app.tokens.push((token.clone(), expiry));
            Ok(Answer::created(json!({ "token": token, "expires_at": expiry, "permissions": {} })))
        }
        _ => Err(not_found()),
    }
}
