//! A GitHub repository's webhooks, and what furrow's token may do there.

use http::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use crate::forge::github_like::RepoApi;
use crate::forge::github_like::wire::Hook;
use crate::forge::rest::{Rest, if_allowed, if_found, or_refuse};
use crate::forge::setup::lacking;
use crate::forge::{ForgeError, GitRemote, Lack, Result, Right, Webhook};
use crate::model::{Repo, User};

pub const EVENTS: [&str; 4] = ["pull_request", "pull_request_review", "issue_comment", "push"];
pub const OPTIONAL_EVENTS: [&str; 2] = ["status", "check_run"];

#[derive(Deserialize)]
struct App {
    id: u64,
    events: Vec<String>,
}

pub async fn webhooks(connection: &Connection, repo: &Repo) -> Result<Vec<Webhook>> {
    let hooks = match connection.app_api() {
        Some(app) => Vec::from_iter(app_hook(&app).await?),
        None => as_admin(connection.repo_api(&repo.path).await?.rest.list("/hooks").await)?,
    };
    Ok(hooks.into_iter().map(|hook| hook.into_webhook(&EVENTS, &OPTIONAL_EVENTS)).collect())
}

async fn app_hook(app: &Rest) -> Result<Option<Hook>> {
    let App { id, events } = app.get("").await?;
    let config = if_found(app.get("/hook/config").await)?;
    Ok(config.map(|config| Hook { id, active: true, events: Some(events), config, branch_filter: None }))
}

pub async fn ensure_webhook(connection: &Connection, repo: &Repo, url: &str, secret: &SecretString) -> Result<()> {
    let config = json!({ "url": url, "content_type": "json", "secret": secret.expose_secret() });
    let existing = webhooks(connection, repo).await?;
    if let Some(app) = connection.app_api() {
        return configure_app_hook(&app, existing.first(), config).await;
    }
    let hooks = connection.repo_api(&repo.path).await?.rest.at("/hooks");
    let mut own = existing.iter().filter(|hook| hook.leads_to(url));
    let events = [&EVENTS[..], &OPTIONAL_EVENTS].concat();
    let hook = json!({ "active": true, "events": events, "config": config });
    let reply = match own.next() {
        Some(first) => {
            // GitHub refuses a hook whose events overlap those of another with the same address.
            for duplicate in own {
                as_admin(hooks.delete(&format!("/{}", duplicate.id)).await)?;
            }
            hooks.write(Method::PATCH, &format!("/{}", first.id), hook).await?
        }
        None => hooks.post("", hook).await?,
    };
    // A 422 says what is wrong with the address.
    if reply.status() == StatusCode::UNPROCESSABLE_ENTITY { reply.check() } else { as_admin(reply.check()) }
}

/// No API turns an App's webhook on, or chooses its events.
async fn configure_app_hook(app: &Rest, hook: Option<&Webhook>, config: Value) -> Result<()> {
    let hook = hook.ok_or_else(|| ForgeError::Refused("tick Active under Webhook in the App's settings".into()))?;
    app.write(Method::PATCH, "/hook/config", config).await?.check()?;
    match hook.missing_events.join(", ") {
        missing if missing.is_empty() => Ok(()),
        missing => Err(ForgeError::Refused(format!("subscribe to {missing} in the App's settings"))),
    }
}

fn as_admin<T>(result: Result<T>) -> Result<T> {
    or_refuse(result, || "webhooks need an admin of the repository, and the permission Webhooks (write)".into())
}

/// A token does not list its permissions. So each write is tried with an invalid request: GitHub answers 422 if the
/// token may write, and 403 or 404 if not.
pub async fn lacks(api: &RepoApi, remote: &GitRemote, bot: &User, is_app: bool) -> Result<Vec<Lack>> {
    let is_forbidden = async |path: &str, body: Value| {
        let reply = api.rest.post(path, body).await?;
        if_allowed(reply.check())?;
        Ok::<_, ForgeError>(matches!(reply.status(), StatusCode::FORBIDDEN | StatusCode::NOT_FOUND))
    };
    let (fetches, pushes) = remote.access().await?;
    let comments = !is_forbidden("/pulls", json!({ "head": "", "base": "" })).await?;
    let has_issues: bool = api.rest.get_field("", "has_issues").await?;
    let opens_issues = !has_issues || !is_forbidden("/issues", json!({ "title": "" })).await?;
    let posts_checks = !is_app || !is_forbidden("/check-runs", json!({ "name": "", "head_sha": "" })).await?;
    let sets_statuses = !is_forbidden(&format!("/statuses/{}", "0".repeat(40)), json!({ "state": "pending" })).await?;
    let reads_rights = if_allowed(api.can_write(bot).await)?.is_some();
    Ok(lacking([
        (Right::Read, fetches, "the permission Contents (read)"),
        (Right::Comment, comments, "the permission Pull requests (write)"),
        (Right::OpenIssues, has_issues, "Issues to be turned on in the repository's settings"),
        (Right::OpenIssues, opens_issues, "the permission Issues (write)"),
        (Right::SetStatuses, sets_statuses, "write access, and the permission Commit statuses (write)"),
        (Right::ReadRights, reads_rights, "write access, and the permission Metadata (read)"),
        (Right::Push, pushes, "write access, and the permission Contents (write)"),
        (Right::PostChecks, posts_checks, "the permission Checks (write)"),
    ]))
}
