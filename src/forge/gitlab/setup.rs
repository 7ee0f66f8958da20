//! A GitLab project's webhooks, and what furrow's account and token may do there.

use jiff::civil::Date;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::members;
use super::webhook::SIGNING_PREFIX;
use crate::forge::rest::{Rest, if_allowed, or_refuse};
use crate::forge::setup::{lacking, replace_webhook};
use crate::forge::{Concern, ForgeError, GitRemote, Lack, Result, Right, Webhook};
use crate::model::User;

const FIRST_TO_SIGN: u32 = 19;
const SIGNATURE: &str = "a signature";
const PUSHES: &str = "push_events";
const EVENTS: [&str; 4] = ["merge_requests_events", "note_events", "pipeline_events", PUSHES];
const OPTIONAL_EVENTS: [&str; 1] = ["job_events"];

#[derive(Deserialize)]
struct Hook {
    id: u64,
    url: String,
    /// GitLab disables a webhook that keeps failing.
    alert_status: Option<String>,
    push_events_branch_filter: Option<String>,
    signing_token_present: Option<bool>,
    #[serde(flatten)]
    switches: Map<String, Value>,
}

impl Hook {
    fn into_webhook(self, must_sign: bool) -> Webhook {
        let hears_every_branch = self.push_events_branch_filter.is_none_or(|filter| ["", "*"].contains(&&*filter));
        let sends =
            |name: &str| self.switches.get(name) == Some(&json!(true)) && (name != PUSHES || hears_every_branch);
        let unsigned = (must_sign && self.signing_token_present != Some(true)).then_some(SIGNATURE);
        Webhook {
            id: self.id,
            url: self.url,
            active: self.alert_status.is_none_or(|status| status == "executable"),
            missing_events: EVENTS.into_iter().filter(|name| !sends(name)).chain(unsigned).collect(),
            missing_optional_events: OPTIONAL_EVENTS.into_iter().filter(|name| !sends(name)).collect(),
        }
    }
}

fn signs(secret: &SecretString) -> bool {
    secret.expose_secret().starts_with(SIGNING_PREFIX)
}

pub async fn webhooks(project: &Rest, secret: &SecretString) -> Result<Vec<Webhook>> {
    let hooks = or_refuse(project.list::<Hook>("/hooks").await, || "webhooks need the role Maintainer".into())?;
    Ok(hooks.into_iter().map(|hook| hook.into_webhook(signs(secret))).collect())
}

/// A disabled webhook stays so until a test of it passes, so a new one takes its place.
pub async fn ensure_webhook(project: &Rest, url: &str, secret: &SecretString) -> Result<()> {
    let mut hook = json!({ "url": url });
    hook[if signs(secret) { "signing_token" } else { "token" }] = json!(secret.expose_secret());
    for name in EVENTS.into_iter().chain(OPTIONAL_EVENTS) {
        hook[name] = json!(true);
    }
    replace_webhook(project, &webhooks(project, secret).await?, url, hook).await?;
    // GitLab drops a signing token without a word if the feature is off.
    let is_unsigned = |hook: &Webhook| hook.leads_to(url) && hook.missing_events.contains(&SIGNATURE);
    match signs(secret) && webhooks(project, secret).await?.iter().any(is_unsigned) {
        true => Err(ForgeError::Refused("this GitLab takes no signing token: use a secret without `whsec_`".into())),
        false => Ok(()),
    }
}

pub async fn concerns(api: &Rest, secret: &SecretString) -> Result<Vec<Concern>> {
    let expiry: Option<Option<Date>> = if_allowed(api.get_field("/personal_access_tokens/self", "expires_at").await)?;
    let version: Option<String> =
        if signs(secret) { if_allowed(api.get_field("/version", "version").await)? } else { None };
    let major = |version: &String| version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    let too_old = version.filter(|version| major(version).is_some_and(|major| major < FIRST_TO_SIGN));
    Ok(expiry.flatten().map(Concern::TokenExpires).into_iter().chain(too_old.map(Concern::CannotSign)).collect())
}

pub async fn lacks(api: &Rest, project: &Rest, remote: &GitRemote, bot: &User) -> Result<Vec<Lack>> {
    let (fetches, pushes) = remote.access().await?;
    let member = members::find(project, bot).await?;
    // An OAuth token, or an old GitLab, does not say.
    let scopes: Option<Vec<String>> = if_allowed(api.get_field("/personal_access_tokens/self", "scopes").await)?;
    let token_writes = scopes.is_none_or(|scopes| scopes.iter().any(|scope| scope == "api"));
    let develops = member.as_ref().is_some_and(|member| member.can_write());
    let reads_requests = if_allowed(project.get::<IgnoredAny>("/merge_requests?per_page=1").await)?.is_some();
    let has_issues =
        project.get_field::<Option<String>>("", "issues_access_level").await?.is_none_or(|it| it != "disabled");
    let remedy = "the role Developer, and the scope `api`";
    Ok(lacking([
        (Right::Read, fetches, remedy),
        (Right::Comment, token_writes, "the scope `api`"),
        (Right::Comment, reads_requests, "merge requests to be turned on, and the role Developer"),
        (Right::OpenIssues, has_issues, "Issues to be turned on in the project's settings"),
        (Right::SetStatuses, token_writes && develops, remedy),
        (Right::ReadRights, member.is_some(), "to be a member of the project"),
        (Right::Push, pushes, remedy),
    ]))
}
