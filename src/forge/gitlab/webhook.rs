//! Verifies and reads GitLab's webhooks.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::Mac;
use http::HeaderMap;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::Deserialize;
use serde::de::IgnoredAny;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::wire::job_state;
use crate::forge::json::field;
use crate::forge::payload::{self, Parsed, header};
use crate::forge::{About, Event, ForgeError, Result, WebhookError};
use crate::model::{CheckState, CommentId, PullNumber, RepoId, Thread, UserId};

pub const SIGNING_PREFIX: &str = "whsec_";
const MAX_CLOCK_GAP_SECONDS: u64 = 5 * 60;

pub enum Verifier {
    /// The secret token, which GitLab sends back as it is.
    Token(SecretString),
    /// The key in a signing token. With one, the header `X-Gitlab-Token` is ignored.
    Signature(SecretSlice<u8>),
}

impl Verifier {
    pub fn new(secret: &SecretString) -> Result<Self> {
        let Some(encoded) = secret.expose_secret().strip_prefix(SIGNING_PREFIX) else {
            return Ok(Self::Token(secret.clone()));
        };
        match BASE64_STANDARD.decode(encoded) {
            Ok(key) if !key.is_empty() => Ok(Self::Signature(key.into())),
            _ => {
                Err(ForgeError::Unauthorized("`webhook_secret` starts with `whsec_`, but no base64 key follows".into()))
            }
        }
    }

    pub fn verify(&self, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Result<(), WebhookError> {
        let authentic = match self {
            // Digests are compared, so that the time taken does not give the length away either.
            Self::Token(token) => headers.get("x-gitlab-token").is_some_and(|sent| {
                let expected = Sha256::digest(token.expose_secret());
                Sha256::digest(sent).as_slice().ct_eq(&expected).into()
            }),
            Self::Signature(key) => is_signed(key.expose_secret(), headers, body, now),
        };
        authentic.then_some(()).ok_or(WebhookError::Unauthentic)
    }
}

/// The Standard Webhooks scheme.
fn is_signed(key: &[u8], headers: &HeaderMap, body: &[u8], now: Timestamp) -> bool {
    let [Some(id), Some(time), Some(signatures)] =
        ["webhook-id", "webhook-timestamp", "webhook-signature"].map(|name| header(headers, name))
    else {
        return false;
    };
    let recent = time.parse().is_ok_and(|sent| now.as_second().abs_diff(sent) <= MAX_CLOCK_GAP_SECONDS);
    let mac = payload::mac(key, &[id.as_bytes(), b".", time.as_bytes(), b".", body]);
    let mut claims = signatures.split(' ').filter_map(|item| BASE64_STANDARD.decode(item.strip_prefix("v1,")?).ok());
    recent && claims.any(|claim| mac.clone().verify_slice(&claim).is_ok())
}

pub fn read(headers: &HeaderMap, body: &[u8]) -> Parsed {
    // The body decides, since system hooks bring these events under another header.
    let about = match field::<Option<String>>(body, "object_kind")?.as_deref() {
        Some("merge_request") => Some(About::Pull(field(body, "object_attributes.iid")?)),
        Some("note") => note(body)?,
        Some("pipeline") => pipeline(body)?,
        // An old version leaves the project's path out.
        Some("build") if field::<Option<IgnoredAny>>(body, "project")?.is_some() => job(body)?,
        Some("push") => payload::pushed(&field::<String>(body, "ref")?),
        None if header_names_known_event(headers) => {
            return Err(WebhookError::Malformed("no `object_kind`".into()));
        }
        _ => return Ok(None),
    };
    let repo_path = field(body, "project.path_with_namespace")?;
    let repo_id = field::<Option<RepoId>>(body, "project.id")?.or(field(body, "project_id")?);
    let repo_id = repo_id.ok_or_else(|| WebhookError::Malformed("no project id".into()))?;
    Ok(about.map(|about| Event { repo_id, repo_path, about }))
}

fn header_names_known_event(headers: &HeaderMap) -> bool {
    matches!(header(headers, "x-gitlab-event"), Some("Merge Request Hook" | "Note Hook" | "Push Hook"))
}

/// Only CI jobs are announced, never commit statuses. One that ran on a merge of GitLab's making does not name the
/// head, so it stands for its merge request.
fn job(body: &[u8]) -> Result<Option<About>, WebhookError> {
    if job_state(&field::<String>(body, "build_status")?) == CheckState::Pending {
        return Ok(None);
    }
    let git_ref: String = field(body, "ref")?;
    let of_request = git_ref.strip_prefix("refs/merge-requests/").and_then(|rest| rest.split_once('/'));
    Ok(match of_request {
        Some((number, "merge" | "train")) => number.parse().ok().map(|number| About::Pull(PullNumber(number))),
        _ => Some(About::Check { commit: field(body, "sha")?, name: field(body, "build_name")? }),
    })
}

/// Its merge request, or else its branch. A pipeline that statuses have made mostly echoes furrow's own posts, so
/// only its end counts, which is all that GitLab tells of an outside CI.
fn pipeline(body: &[u8]) -> Result<Option<About>, WebhookError> {
    let is_external = field::<Option<String>>(body, "object_attributes.source")?.is_some_and(|it| it == "external");
    if field::<Option<bool>>(body, "object_attributes.tag")? == Some(true) {
        return Ok(None);
    }
    if is_external {
        let has_ended = job_state(&field::<String>(body, "object_attributes.status")?) != CheckState::Pending;
        return Ok(has_ended
            .then_some(About::Check { commit: field(body, "object_attributes.sha")?, name: "pipeline".into() }));
    }
    let is_here = field::<Option<RepoId>>(body, "merge_request.target_project_id")? == field(body, "project.id")?;
    Ok(match field::<Option<_>>(body, "merge_request.iid")? {
        Some(number) => is_here.then_some(About::Pull(number)),
        None => Some(About::Branch(field(body, "object_attributes.ref")?)),
    })
}

#[derive(Deserialize)]
struct Actor {
    /// Old versions leave it out.
    id: Option<UserId>,
}

#[derive(Deserialize)]
struct Note {
    id: CommentId,
    note: String,
    noteable_type: String,
    author_id: UserId,
    /// Old versions leave it out, and announce no edits.
    action: Option<String>,
    system: Option<bool>,
    /// Set by an edit.
    updated_by_id: Option<UserId>,
}

fn note(body: &[u8]) -> Result<Option<About>, WebhookError> {
    let note: Note = field(body, "object_attributes")?;
    let actor: Actor = field(body, "user")?;
    let thread = match note.noteable_type.as_str() {
        "MergeRequest" => field::<Option<_>>(body, "merge_request.iid")?.map(Thread::Pull),
        "Issue" => field::<Option<_>>(body, "issue.iid")?.map(Thread::Issue),
        _ => return Ok(None),
    };
    let thread = thread.ok_or_else(|| WebhookError::Malformed("the note names no merge request or issue".into()))?;

    if note.action.as_deref() == Some("update") {
        return Ok(Some(About::Edit { thread, id: note.id, author: note.author_id, body: note.note }));
    }
    // The Test button sends the newest note as new, in the name of whoever pressed it.
    let is_new = note.action.is_none_or(|action| action == "create")
        && note.updated_by_id.is_none()
        && note.system != Some(true)
        && actor.id.is_none_or(|id| id == note.author_id);
    Ok(is_new.then_some(About::Comment { thread, id: note.id, author: note.author_id, body: note.note }))
}

#[cfg(test)]
mod tests {
    use http::HeaderName;

    use super::*;

    const SENT: i64 = 1_700_000_000;
    const TOKEN: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
    const SIGNATURE: &str = "v1,gTtFdfEXwTwoEGmp62cAtvmAjezXm+wWsJ5kOjk1cls=";

    fn accepts(id: &str, signatures: &str, body: &str, now: i64) -> bool {
        let headers = [
            ("webhook-id", id),
            ("webhook-timestamp", &SENT.to_string()),
            ("webhook-signature", signatures),
            ("x-gitlab-token", TOKEN),
        ]
        .map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
        let verifier = Verifier::new(&TOKEN.into()).unwrap();
        let now = Timestamp::from_second(now).unwrap();
        verifier.verify(&HeaderMap::from_iter(headers), body.as_bytes(), now).is_ok()
    }

    #[test]
    fn a_signature_covers_the_id_the_time_and_the_body() {
        assert!(accepts("msg1", SIGNATURE, "{}", SENT + 299));
        assert!(accepts("msg1", &format!("v1,AAAA v2,x {SIGNATURE}"), "{}", SENT));
        assert!(!accepts("msg2", SIGNATURE, "{}", SENT));
        assert!(!accepts("msg1", SIGNATURE, "{ }", SENT));
        assert!(!accepts("msg1", SIGNATURE, "{}", SENT + 301));
        assert!(!accepts("msg1", SIGNATURE, "{}", SENT - 301));
    }

    #[test]
    fn a_signing_token_is_no_secret_token() {
        assert!(!accepts("msg1", "", "{}", SENT));
    }

    #[test]
    fn a_broken_signing_token_is_refused_at_once() {
        assert!(Verifier::new(&"whsec_".into()).is_err());
        assert!(Verifier::new(&"whsec_not base64".into()).is_err());
    }
}
