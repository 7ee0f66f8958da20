//! A Gitea repository's webhooks, and what furrow's account and token may do there.

use http::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::access;
use crate::forge::github_like::wire::Hook;
use crate::forge::rest::{Rest, if_allowed, or_refuse};
use crate::forge::setup::{lacking, replace_webhook};
use crate::forge::{ForgeError, GitRemote, Lack, Result, Right, Webhook};

/// As Gitea lists them. When a webhook is made, `pull_request` also enables the `pull_request_*` events.
const EVENTS: [&str; 7] = [
    "push",
    "delete",
    "issue_comment",
    "pull_request",
    "pull_request_sync",
    "pull_request_comment",
    "pull_request_review",
];
const OPTIONAL_EVENTS: [&str; 2] = ["pull_request_label", "status"];

#[derive(Deserialize)]
struct Permissions {
    admin: bool,
    push: bool,
}

pub async fn webhooks(repo: &Rest) -> Result<Vec<Webhook>> {
    let hooks = repo.list::<Hook>("/hooks").await;
    let hooks = or_refuse(hooks, || "webhooks need an admin of the repository".into())?;
    Ok(hooks.into_iter().map(|hook| hook.into_webhook(&EVENTS, &OPTIONAL_EVENTS)).collect())
}

/// An edit cannot change the secret, so a new webhook takes the old one's place.
pub async fn ensure_webhook(repo: &Rest, url: &str, secret: &SecretString) -> Result<()> {
    let config = json!({ "url": url, "content_type": "json", "secret": secret.expose_secret() });
    let events = [&EVENTS[..], &OPTIONAL_EVENTS].concat();
    let hook = json!({ "type": "gitea", "active": true, "events": events, "config": config });
    replace_webhook(repo, &webhooks(repo).await?, url, hook).await
}

/// Gitea lets readers begin a push, for AGit. So being let in to push shows only that the token has the scope.
pub async fn lacks(repo: &Rest, remote: &GitRemote) -> Result<Vec<Lack>> {
    let permissions: Permissions = repo.get_field("", "permissions").await?;
    let (fetches, token_pushes) = remote.access().await?;
    let writes = permissions.push && token_pushes;
    // No comment has the id 0, but Gitea checks the token's scope first.
    let edit = repo.write(Method::PATCH, "/issues/comments/0", json!({ "body": "-" })).await?;
    if_allowed(edit.check())?;
    let reads_rights = permissions.admin || if_allowed(access::is_deducible(repo).await)? == Some(true);
    // Each list is missing if its unit is off, or closed to the account. The token's scope is checked above.
    let lacks_unit = async |list| match repo.get::<IgnoredAny>(list).await {
        Err(ForgeError::NotFound(_)) => Ok(true),
        other => if_allowed(other).map(|_| false),
    };
    let (has_pulls, has_issues) =
        (!lacks_unit("/pulls?limit=1").await?, !lacks_unit("/issues?type=issues&limit=1").await?);
    let has_issues = has_issues && repo.get_field("", "has_issues").await?;
    let has_tracker = repo.get_field::<Option<IgnoredAny>>("", "external_tracker").await?.is_some();
    let to_write = "write access, and the scope `write:repository`";
    Ok(lacking([
        (Right::Read, fetches, "read access to the code, and the scope `write:repository`"),
        (Right::Comment, edit.status() != StatusCode::FORBIDDEN, "the scope `write:issue`"),
        (Right::Comment, has_pulls, "pull requests to be turned on, and access to them"),
        (Right::OpenIssues, has_issues && !has_tracker, "the built-in issue tracker to be turned on, and access to it"),
        (Right::SetStatuses, writes, to_write),
        (Right::ReadRights, reads_rights, "to be an admin of the repository, since a team there only reads"),
        (Right::Push, writes, to_write),
    ]))
}
