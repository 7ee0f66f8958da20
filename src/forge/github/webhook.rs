//! Verifies and reads GitHub's webhooks, as JSON or as a form. Events of a merge queue get the queue's name.

use http::HeaderMap;
use secrecy::SecretString;
use serde::Deserialize;

use super::queue;
use crate::forge::github_like::events::{self, Action};
use crate::forge::payload::{Parsed, header, parse, pushed, verify_hex_signature};
use crate::forge::{About, WebhookError};

pub fn read(secret: &SecretString, headers: &HeaderMap, body: &[u8]) -> Parsed {
    let signature = header(headers, "x-hub-signature-256").and_then(|it| it.strip_prefix("sha256="));
    verify_hex_signature(secret, signature, body)?;

    let event = header(headers, "x-github-event");
    let is_form =
        header(headers, "content-type").is_some_and(|media| media.starts_with("application/x-www-form-urlencoded"));
    if !is_form {
        return read_json(event, body);
    }
    let (_, json) = form_urlencoded::parse(body)
        .find(|(field, _)| field == "payload")
        .ok_or_else(|| WebhookError::Malformed("the form has no `payload`".into()))?;
    read_json(event, json.as_bytes())
}

/// Only an App is sent `merge_group`. Other webhooks tell of a queue by `enqueued` and by pushes.
fn read_json(name: Option<&str>, body: &[u8]) -> Parsed {
    let mut event = match name {
        Some("merge_group") => events::event(body, |it: GroupEvent| pushed(&it.merge_group.head_ref))?,
        Some("pull_request") if parse::<Action>(body).is_ok_and(|it| it.action == "enqueued") => {
            events::event(body, |it: Enqueued| Some(About::Branch(queue::of_base(&it.pull_request.base.name))))?
        }
        _ => events::read(name, body)?,
    };
    if let Some(About::Branch(branch)) = event.as_mut().map(|event| &mut event.about)
        && let Some(queue) = queue::of_branch(branch)
    {
        *branch = queue.to_owned();
    }
    Ok(event)
}

#[derive(Deserialize)]
struct GroupEvent {
    merge_group: Group,
}

#[derive(Deserialize)]
struct Group {
    head_ref: String,
}

#[derive(Deserialize)]
struct Enqueued {
    pull_request: Queued,
}

#[derive(Deserialize)]
struct Queued {
    base: Base,
}

#[derive(Deserialize)]
struct Base {
    #[serde(rename = "ref")]
    name: String,
}
