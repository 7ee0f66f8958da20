//! Merges on Gitea. Without `force_merge`, it holds admins to the branch's protection too.

use serde_json::{Value, json};

use super::mergeability;
use crate::forge::github_like::RepoApi;
use crate::forge::merging::{held_by, method_not_allowed, needs, turned_down};
use crate::forge::rest::if_allowed;
use crate::forge::{Result, not_mergeable};
use crate::model::{Merge, MergeMethod, MergeRequest, Mergeability, Pull};

const PERMISSION: &str =
    "write access, the scope `write:repository`, and a place on the base branch's merge allowlist if it has one";
const FAST_FORWARD: &str = "fast-forward-only";
/// Each merge style, and the repository's setting that allows it.
const STYLES: [(&str, &str); 5] = [
    ("merge", "allow_merge_commits"),
    ("rebase", "allow_rebase"),
    ("rebase-merge", "allow_rebase_explicit"),
    ("squash", "allow_squash_merge"),
    (FAST_FORWARD, "allow_fast_forward_only_merge"),
];

pub async fn attempt(api: &RepoApi, pull: &Pull, request: &MergeRequest) -> Result<Merge> {
    let Some(style) = style(&api.rest.get("").await?, request.method) else {
        return Ok(method_not_allowed(request.method));
    };
    match mergeability::read(api, pull.number, &[]).await? {
        Mergeability::Yes => {}
        verdict => return Ok(held_by(verdict)),
    }
    let mut body = json!({ "Do": style, "head_commit_id": request.head });
    if pull.foreign {
        body["delete_branch_after_merge"] = json!(false);
    }
    let reply = api.rest.post(&format!("/pulls/{}/merge", pull.number), body).await?;
    let says = |text| reply.error_message().to_lowercase().contains(text);
    Ok(match reply.status().as_u16() {
        200 => Merge::Merged,
        403 => needs(PERMISSION),
        405 if says("not allowed to merge") => needs(PERMISSION),
        405 if says("merge style") => method_not_allowed(request.method),
        405 if says("wont sign") => {
            Merge::Refused("the base branch needs signed commits, and Gitea will not sign this merge".into())
        }
        405 if says("try again later") => held_by(Mergeability::Unknown),
        405 if says("behind") => held_by(not_mergeable::BEHIND),
        405 => held_by(not_mergeable::OTHER_RULE),
        409 if says("head out of date") => Merge::HeadMoved,
        409 if says("conflict") => held_by(not_mergeable::CONFLICTS),
        // Gitea answers these two with a server error, whose text only its admins see.
        500 if style == FAST_FORWARD && is_behind(api, pull).await? => held_by(not_mergeable::BEHIND),
        500 if has_open_dependency(api, pull).await? => {
            Merge::NotYet("it depends on an open issue or pull request".into())
        }
        _ => turned_down(&reply)?,
    })
}

/// The default style can be one that is turned off. Then the first that is allowed takes its place.
fn style(settings: &Value, method: Option<MergeMethod>) -> Option<&'static str> {
    let mut allowed = STYLES.into_iter().filter(|(_, setting)| settings[setting] == true).map(|(style, _)| style);
    match method {
        Some(method) => allowed.find(|style| *style == method.to_string()),
        None => allowed.min_by_key(|style| settings["default_merge_style"] != *style),
    }
}

async fn is_behind(api: &RepoApi, pull: &Pull) -> Result<bool> {
    let pull: Value = api.rest.get(&format!("/pulls/{}", pull.number)).await?;
    Ok(pull["merge_base"] != pull["base"]["sha"])
}

async fn has_open_dependency(api: &RepoApi, pull: &Pull) -> Result<bool> {
    let blockers = if_allowed(api.rest.list::<Value>(&format!("/issues/{}/dependencies", pull.number)).await)?;
    Ok(blockers.into_iter().flatten().any(|issue| issue["state"] == "open"))
}
