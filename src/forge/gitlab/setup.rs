//! A GitLab project's webhooks, and what furrow's account and token may do there.

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::members;
use super::webhook::SIGNING_PREFIX;
use crate::forge::rest::{Rest, if_allowed, or_refuse};
use crate::forge::setup::{lacking, replace_webhook};
use crate::forge::{GitRemote, Lack, Result, Right, Webhook};
use crate::model::User;

const PUSHES: &str = "push_events";
const EVENTS: [&str; 3] = ["merge_requests_events", "note_events", PUSHES];

#[derive(Deserialize)]
struct Hook {
    id: u64,
    url: String,
    /// GitLab disables a webhook that keeps failing.
    alert_status: Option<String>,
    push_events_branch_filter: Option<String>,
    #[serde(flatten)]
    switches: Map<String, Value>,
}

impl From<Hook> for Webhook {
    fn from(hook: Hook) -> Self {
        let hears_every_branch = hook.push_events_branch_filter.is_none_or(|filter| ["", "*"].contains(&&*filter));
        let sends =
            |name: &str| hook.switches.get(name) == Some(&json!(true)) && (name != PUSHES || hears_every_branch);
        Self {
            id: hook.id,
            url: hook.url,
            active: hook.alert_status.is_none_or(|status| status == "executable"),
            missing_events: EVENTS.into_iter().filter(|name| !sends(name)).collect(),
        }
    }
}

pub async fn webhooks(project: &Rest) -> Result<Vec<Webhook>> {
    let hooks = or_refuse(project.list::<Hook>("/hooks").await, || "webhooks need the role Maintainer".into())?;
    Ok(hooks.into_iter().map(Into::into).collect())
}

/// A disabled webhook stays so until a test of it passes, so a new one takes its place.
pub async fn ensure_webhook(project: &Rest, url: &str, secret: &SecretString) -> Result<()> {
    let secret = secret.expose_secret();
    let mut hook = json!({ "url": url });
    hook[if secret.starts_with(SIGNING_PREFIX) { "signing_token" } else { "token" }] = json!(secret);
    for name in EVENTS {
        hook[name] = json!(true);
    }
    replace_webhook(project, &webhooks(project).await?, url, hook).await
}

pub async fn lacks(api: &Rest, project: &Rest, remote: &GitRemote, bot: &User) -> Result<Vec<Lack>> {
    let (fetches, pushes) = remote.access().await?;
    let member = members::find(project, bot).await?;
    // An OAuth token, or an old GitLab, does not say.
    let scopes: Option<Vec<String>> = if_allowed(api.get_field("/personal_access_tokens/self", "scopes").await)?;
    let token_writes = scopes.is_none_or(|scopes| scopes.iter().any(|scope| scope == "api"));
    let develops = member.as_ref().is_some_and(|member| member.can_write());
    let remedy = "the role Developer, and the scope `api`";
    Ok(lacking([
        (Right::Read, fetches, remedy),
        (Right::Comment, token_writes, "the scope `api`"),
        (Right::SetStatuses, token_writes && develops, remedy),
        (Right::ReadRights, member.is_some(), "to be a member of the project"),
        (Right::Push, pushes, remedy),
    ]))
}
