//! Verifies and reads GitHub's webhooks, as JSON or as a form. Events of a merge queue get the queue's name.

use http::HeaderMap;
use secrecy::SecretString;

use super::{check_runs, queue};
use crate::forge::github_like::events;
use crate::forge::json::field;
use crate::forge::payload::{Parsed, header, pushed, verify_hex_signature};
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
        .find(|(name, _)| name == "payload")
        .ok_or_else(|| WebhookError::Malformed("the form has no `payload`".into()))?;
    read_json(event, json.as_bytes())
}

/// Only an App is sent `merge_group`. Other webhooks tell of a queue by `enqueued` and by pushes.
fn read_json(name: Option<&str>, body: &[u8]) -> Parsed {
    let mut event = match name {
        Some("merge_group") => events::event(body, pushed(&field::<String>(body, "merge_group.head_ref")?))?,
        Some("pull_request") if field::<String>(body, "action").is_ok_and(|action| action == "enqueued") => {
            let base: String = field(body, "pull_request.base.ref")?;
            events::event(body, Some(About::Branch(queue::of_base(&base))))?
        }
        Some("check_run") => events::event(body, check_runs::read_event(body)?)?,
        _ => events::read(name, body)?,
    };
    if let Some(About::Branch(branch)) = event.as_mut().map(|event| &mut event.about)
        && let Some(queue) = queue::of_branch(branch)
    {
        *branch = queue.to_owned();
    }
    Ok(event)
}
