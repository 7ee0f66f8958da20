//! Asks a forge who a person is, by OAuth's authorisation code flow with PKCE.
//!
//! The person's token reads their own account once, and is then dropped.

use oauth2::basic::BasicClient;
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope, TokenResponse, TokenUrl,
};
use reqwest::{StatusCode, Url};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::rest::{http_client, root_cause};
use super::{ForgeError, Result, connect};
use crate::config::{ForgeAuth, ForgeConfig, ForgeKind, OAuthApp};
use crate::model::User;

pub struct SignIn<'a> {
    forge: &'a ForgeConfig,
    client: BasicClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>,
}

/// What the browser keeps while the person is at the forge.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub state: String,
    verifier: String,
}

impl<'a> SignIn<'a> {
    /// `callback` is the redirect URI of the forge's application.
    pub fn new(forge: &'a ForgeConfig, app: &OAuthApp, callback: String) -> anyhow::Result<Self> {
        let root = forge.url.as_str().trim_end_matches('/');
        let (authorise, token) = match forge.kind {
            ForgeKind::GitHub | ForgeKind::Gitea => ("login/oauth/authorize", "login/oauth/access_token"),
            ForgeKind::GitLab => ("oauth/authorize", "oauth/token"),
        };
        let client = BasicClient::new(ClientId::new(app.client_id.clone()))
            .set_client_secret(ClientSecret::new(app.client_secret.expose_secret().to_owned()))
            .set_auth_type(AuthType::RequestBody)
            .set_auth_uri(AuthUrl::new(format!("{root}/{authorise}"))?)
            .set_token_uri(TokenUrl::new(format!("{root}/{token}"))?)
            .set_redirect_uri(RedirectUrl::new(callback)?);
        Ok(Self { forge, client })
    }

    /// The forge's page at which the person agrees.
    pub fn begin(&self) -> (Url, Attempt) {
        let scope = match self.forge.kind {
            ForgeKind::GitHub => None,
            ForgeKind::GitLab => Some("read_user"),
            ForgeKind::Gitea => Some("read:user"),
        };
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let request = self.client.authorize_url(CsrfToken::new_random).set_pkce_challenge(challenge);
        let (url, state) = request.add_scopes(scope.map(|scope| Scope::new(scope.to_owned()))).url();
        (url, Attempt { state: state.into_secret(), verifier: verifier.into_secret() })
    }

    /// The person to whom the forge gave this `code`.
    pub async fn finish(&self, attempt: Attempt, code: String) -> Result<User> {
        let request = self.client.exchange_code(AuthorizationCode::new(code));
        let reply = request.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier)).request_async(&send).await;
        let reply = reply.map_err(|error| match error {
            RequestTokenError::ServerResponse(refusal) => ForgeError::Refused(refusal.to_string()),
            RequestTokenError::Request(error) => error,
            // Such a body may hold a token.
            _ => ForgeError::Unavailable("the answer is not OAuth's".into()),
        })?;
        let auth = ForgeAuth::Token(reply.access_token().secret().as_str().into());
        connect(&ForgeConfig { auth, ..self.forge.clone() })?.identity().await
    }
}

async fn send(request: HttpRequest) -> Result<HttpResponse> {
    let unavailable = |error: reqwest::Error| ForgeError::Unavailable(root_cause(&error));
    let answer = http_client()?.execute(request.try_into().map_err(unavailable)?).await.map_err(unavailable)?;
    let mut response = HttpResponse::default();
    (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
    *response.body_mut() = answer.bytes().await.map_err(unavailable)?.into();
    // GitHub refuses with status 200.
    if serde_json::from_slice::<serde_json::Value>(response.body()).is_ok_and(|body| body["error"].is_string()) {
        *response.status_mut() = StatusCode::BAD_REQUEST;
    }
    Ok(response)
}
