//! A forge's response, and its conversion to a [`ForgeError`].

use http::{StatusCode, header};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Response, shorten};
use crate::forge::{ForgeError, Result, json};

const ERROR_MESSAGE_LIMIT: usize = 300;

pub struct Reply {
    /// Method and path, for errors.
    request: String,
    response: Response,
    secret: Option<SecretString>,
}

impl Reply {
    pub(super) fn new(request: String, response: Response, secret: Option<&SecretString>) -> Self {
        Self { request, response, secret: secret.cloned() }
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    pub(super) fn ok(self) -> Result<Self> {
        self.check().map(|()| self)
    }

    pub fn check(&self) -> Result<()> {
        let status = self.status();
        let kind = match status.as_u16() {
            200..300 => return Ok(()),
            401 => ForgeError::Unauthorized,
            404 | 410 => ForgeError::NotFound,
            408 | 409 | 500.. => ForgeError::Unavailable,
            _ => ForgeError::Refused,
        };
        let text = format!("{}: {}: {}", self.request, status.as_u16(), self.error_message());
        Err(kind(text))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse(|body| serde_json::from_slice(body))
    }

    /// One field of the body, as [`json::field`] finds it.
    pub fn field<T: DeserializeOwned>(&self, field: &'static str) -> Result<T> {
        self.parse(|body| json::field(body, field))
    }

    fn parse<T>(&self, parse: impl FnOnce(&[u8]) -> serde_json::Result<T>) -> Result<T> {
        self.check()?;
        parse(self.response.body()).map_err(|error| {
            let why = self.quote(&error.to_string());
            ForgeError::Unavailable(format!("{}: unreadable reply: {why}", self.request))
        })
    }

    /// What the forge said was wrong, on one line.
    pub fn error_message(&self) -> String {
        if self.status().is_redirection() {
            return "a redirect that is not safe to follow: check the forge's `url`".to_owned();
        }
        let body = self.response.body();
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let parts: Vec<String> = ["message", "error", "error_description", "errors"]
            .into_iter()
            .filter_map(|key| match &json[key] {
                Value::Null => None,
                Value::String(text) => Some(text.clone()),
                details => Some(details.to_string()),
            })
            .collect();
        if parts.is_empty() { self.quote(&String::from_utf8_lossy(body)) } else { self.quote(&parts.join(": ")) }
    }

    fn quote(&self, text: &str) -> String {
        let text = match self.secret.as_ref().map(ExposeSecret::expose_secret) {
            Some(secret) if !secret.is_empty() => &text.replace(secret, "(token)"),
            _ => text,
        };
        let words: Vec<&str> = text.split_whitespace().collect();
        shorten(&words.join(" "), ERROR_MESSAGE_LIMIT)
    }

    /// The query of the `Link` header's `next` address.
    pub(super) fn next_page_query(&self) -> Option<String> {
        let links = self.response.headers().get_all(header::LINK).iter();
        let (address, _) = links
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| value.split('<'))
            .filter_map(|link| link.split_once('>'))
            .find(|(_, parameters)| parameters.contains(r#"rel="next""#))?;
        Some(address.split_once('?')?.1.to_owned())
    }
}
