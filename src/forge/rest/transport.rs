//! Sends one request with its credentials, and reads the whole response.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use super::rate_limit::RateLimit;
use crate::forge::{ForgeError, Result};

pub const USER_AGENT: &str = concat!("furrow/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub type Response = http::Response<Vec<u8>>;

#[async_trait]
pub trait Transport: Send + Sync {
    /// The error says why no answer came.
    async fn send(&self, request: http::Request<String>) -> Result<Response, String>;

    /// A credential to keep out of errors, should the forge repeat it.
    fn secret(&self) -> Option<&SecretString>;

    /// Each credential has its own, so one installation of an App does not pause the others.
    fn rate_limit(&self) -> &RateLimit;
}

/// A client that follows no redirect by itself.
pub fn http_client() -> Result<reqwest::Client> {
    reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(REQUEST_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .map_err(|error| ForgeError::Unavailable(root_cause(&error)))
}

/// The innermost cause, such as "connection refused". The outer ones only repeat the request.
pub fn root_cause(mut error: &dyn Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

/// Sends a fixed token.
pub struct Bearer {
    client: reqwest::Client,
    token: SecretString,
    header: HeaderValue,
    rate_limit: Arc<RateLimit>,
}

impl Bearer {
    pub fn new(client: reqwest::Client, token: &SecretString) -> Result<Self> {
        Ok(Self { client, token: token.clone(), header: Self::header(token)?, rate_limit: Arc::default() })
    }

    pub fn limited_with(self, rate_limit: Arc<RateLimit>) -> Self {
        Self { rate_limit, ..self }
    }

    pub fn header(token: &SecretString) -> Result<HeaderValue> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))
            .map_err(|_| ForgeError::Unauthorized("the token holds a line break or control character".into()))?;
        header.set_sensitive(true);
        Ok(header)
    }

    async fn try_send(&self, mut request: http::Request<String>) -> reqwest::Result<Response> {
        let headers = request.headers_mut();
        headers.insert(http::header::AUTHORIZATION, self.header.clone());
        let answer = self.client.execute(request.try_into()?).await?;

        let mut response = Response::default();
        *response.status_mut() = answer.status();
        *response.headers_mut() = answer.headers().clone();
        *response.body_mut() = answer.bytes().await?.into();
        Ok(response)
    }
}

#[async_trait]
impl Transport for Bearer {
    async fn send(&self, request: http::Request<String>) -> Result<Response, String> {
        let response = self.try_send(request).await;
        response.map_err(|error| root_cause(&error))
    }

    fn secret(&self) -> Option<&SecretString> {
        Some(&self.token)
    }

    fn rate_limit(&self) -> &RateLimit {
        &self.rate_limit
    }
}
