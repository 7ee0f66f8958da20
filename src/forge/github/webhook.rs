//! Verifies GitHub's deliveries, and unwraps those that come as a form.

use http::HeaderMap;
use secrecy::SecretString;

use crate::forge::WebhookError;
use crate::forge::delivery::{Reading, header, verify_hex_signature};
use crate::forge::github_like::events;

pub fn read(secret: &SecretString, headers: &HeaderMap, body: &[u8]) -> Reading {
    let signature = header(headers, "x-hub-signature-256").and_then(|it| it.strip_prefix("sha256="));
    verify_hex_signature(secret, signature, body)?;

    let event = header(headers, "x-github-event");
    let is_form =
        header(headers, "content-type").is_some_and(|media| media.starts_with("application/x-www-form-urlencoded"));
    if !is_form {
        return events::read(event, body);
    }
    let (_, json) = form_urlencoded::parse(body)
        .find(|(field, _)| field == "payload")
        .ok_or_else(|| WebhookError::Malformed("the form has no `payload`".into()))?;
    events::read(event, json.as_bytes())
}
