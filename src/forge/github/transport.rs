//! Sends requests through octocrab, which signs an App's JWTs and renews its tokens.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use http::{HeaderName, StatusCode, header};
use http_body_util::BodyExt;
use jiff::SignedDuration;
use octocrab::Octocrab;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::config::ForgeAuth;
use crate::forge::rest::{Bearer, Etags, RateLimit, Response, Transport, USER_AGENT, root_cause};
use crate::forge::{ForgeError, Result};

/// A token that is handed to git must outlast a slow clone.
const TOKEN_MARGIN: SignedDuration = SignedDuration::from_mins(10);

pub struct Octo {
    crab: Octocrab,
    fixed_token: Option<SecretString>,
    uninstalled: AtomicBool,
    etags: Etags,
    rate_limit: RateLimit,
    graphql_limit: Arc<RateLimit>,
}

impl Octo {
    pub fn new(api_url: &str, auth: &ForgeAuth, client: reqwest::Client) -> Result<Arc<Self>> {
        let unusable = |error| ForgeError::Refused(format!("{api_url}: {}", root_cause(&error)));
        let builder = Octocrab::builder()
            .base_uri(api_url)
            .map_err(unusable)?
            .add_header(header::USER_AGENT, USER_AGENT.into())
            .add_header(header::ACCEPT, "application/vnd.github+json".into())
            .add_header(HeaderName::from_static("x-github-api-version"), "2022-11-28".into());
        let (builder, fixed_token) = match auth {
            ForgeAuth::Token(token) => {
                // octocrab would panic on a token that is not a valid header value.
                Bearer::header(token)?;
                (builder.personal_token(token.clone()), Some(token.clone()))
            }
            ForgeAuth::App { id, private_key } => {
                let builder = builder.app_from_rsa_pem((*id).into(), private_key.expose_secret());
                let problem = "`private_key` is not an RSA key in PEM form";
                (builder.map_err(|_| ForgeError::Unauthorized(problem.into()))?, None)
            }
        };
        let crab = builder.build_with_reqwest(client).map_err(unusable)?;
        Ok(Self::wrap(crab, fixed_token))
    }

    fn wrap(crab: Octocrab, fixed_token: Option<SecretString>) -> Arc<Self> {
        Arc::new(Self {
            crab,
            fixed_token,
            uninstalled: AtomicBool::new(false),
            etags: Etags::default(),
            rate_limit: RateLimit::default(),
            graphql_limit: Arc::default(),
        })
    }

    /// Acts as one installation of this App.
    pub fn installation(&self, id: u64) -> Result<Arc<Self>> {
        let crab = self.crab.installation(id.into());
        let crab = crab.map_err(|error| ForgeError::Unauthorized(root_cause(&error)))?;
        Ok(Self::wrap(crab, None))
    }

    /// Whether GitHub has said that this installation is gone.
    pub fn is_uninstalled(&self) -> bool {
        self.uninstalled.load(Ordering::Relaxed)
    }

    /// GitHub counts GraphQL apart.
    pub fn graphql_limit(&self) -> Arc<RateLimit> {
        Arc::clone(&self.graphql_limit)
    }

    pub async fn token(&self) -> Result<SecretString> {
        if let Some(token) = &self.fixed_token {
            return Ok(token.clone());
        }
        let token = self.crab.installation_token_with_buffer(TOKEN_MARGIN).await;
        token.map_err(|error| match self.diagnose(&error) {
            (Some(StatusCode::UNAUTHORIZED), why) => ForgeError::Unauthorized(why),
            (_, why) => ForgeError::Unavailable(why),
        })
    }

    /// The status and text of an error. octocrab has a status only if GitHub refused an installation token. A 404 is
    /// not passed on: it means that the App was uninstalled, and callers would take it for a missing repository.
    fn diagnose(&self, error: &octocrab::Error) -> (Option<StatusCode>, String) {
        let octocrab::Error::GitHub { source, .. } = error else {
            return (None, root_cause(error));
        };
        let gone = source.status_code == StatusCode::NOT_FOUND;
        self.uninstalled.fetch_or(gone, Ordering::Relaxed);
        let why = format!("no token for the App's installation: {}", source.message);
        ((!gone).then_some(source.status_code), why)
    }

    async fn execute(&self, request: http::Request<String>) -> Result<Response, String> {
        let answer = self.crab.execute(request).await;
        match answer.map_err(|error| self.diagnose(&error)) {
            Ok(response) => {
                let (head, body) = response.into_parts();
                let body = body.collect().await.map_err(|error| root_cause(&error))?;
                Ok(Response::from_parts(head, body.to_bytes().into()))
            }
            Err((Some(status), why)) => {
                let mut refusal = Response::new(json!({ "message": why }).to_string().into());
                *refusal.status_mut() = status;
                Ok(refusal)
            }
            Err((None, why)) => Err(why),
        }
    }
}

#[async_trait]
impl Transport for Octo {
    async fn send(&self, request: http::Request<String>) -> Result<Response, String> {
        self.etags.send(request, |request| self.execute(request)).await
    }

    fn secret(&self) -> Option<&SecretString> {
        self.fixed_token.as_ref()
    }

    fn rate_limit(&self) -> &RateLimit {
        &self.rate_limit
    }
}
