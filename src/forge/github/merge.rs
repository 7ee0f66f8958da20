//! Merges on GitHub, or joins the merge queue.
//!
//! GitHub lets an admin or a bypass actor merge past the rules without asking for that. So furrow merges only what
//! GitHub calls mergeable, and never directly into a branch that has a queue.

use http::Method;
use serde_json::{Value, json};

use super::connection::Connection;
use super::mergeability;
use crate::forge::merging::{held_by, method_not_allowed, needs, turned_down, unexplained};
use crate::forge::not_mergeable::{BEHIND, OTHER_RULE};
use crate::forge::{ForgeError, Result};
use crate::model::{Merge, MergeMethod, MergeRequest, Mergeability, Pull, Repo};

const PERMISSION: &str = "write access, the permission Contents (write), and the right to push to the base branch";

const SETTINGS: &str = "query($owner: String!, $name: String!, $number: Int!) {
    repository(owner: $owner, name: $name) {
        mergeCommitAllowed squashMergeAllowed rebaseMergeAllowed
        pullRequest(number: $number) {
            id isMergeQueueEnabled isInMergeQueue baseRef { refUpdateRule { requiresLinearHistory } }
        }
    }
}";

const ENQUEUE: &str = "mutation($id: ID!, $head: GitObjectID!) {
    enqueuePullRequest(input: { pullRequestId: $id, expectedHeadOid: $head }) { clientMutationId }
}";

/// In order of preference, each with the repository's setting that allows it.
const METHODS: [(MergeMethod, &str); 3] = [
    (MergeMethod::Merge, "mergeCommitAllowed"),
    (MergeMethod::Squash, "squashMergeAllowed"),
    (MergeMethod::Rebase, "rebaseMergeAllowed"),
];

pub async fn attempt(connection: &Connection, repo: &Repo, pull: &Pull, request: &MergeRequest) -> Result<Merge> {
    let settings = connection.query_repo(repo, SETTINGS, json!({ "number": pull.number })).await?;
    let node = &settings["pullRequest"];
    if node["isInMergeQueue"] == true {
        return Ok(Merge::Queued);
    }
    let verdict = mergeability::read(connection, repo, pull.number, &[]).await?;
    if node["isMergeQueueEnabled"] == true {
        return match verdict {
            // The queue brings it up to date, and may itself be the rule that blocks it.
            Mergeability::Yes | BEHIND | OTHER_RULE => enqueue(connection, repo, &node["id"], request).await,
            verdict => Ok(held_by(verdict)),
        };
    }
    let rules = mergeability::rules_of(&connection.api_for(&repo.path).await?, repo, &pull.base_branch).await?;
    let Some(method) = method(&settings, &rules, request.method) else {
        return Ok(method_not_allowed(request.method));
    };
    if verdict != Mergeability::Yes {
        return Ok(held_by(verdict));
    }
    let (path, body) =
        (format!("/pulls/{}/merge", pull.number), json!({ "sha": request.head, "merge_method": method }));
    let reply = connection.repo_api(&repo.path).await?.rest.write(Method::PUT, &path, body).await?;
    let says = |text| reply.error_message().to_lowercase().contains(text);
    Ok(match reply.status().as_u16() {
        200 => Merge::Merged,
        403 if says("workflow") => needs("the permission Workflows (write), since it changes a workflow"),
        403 | 404 => needs(PERMISSION),
        405 if says("not authorized") => needs(PERMISSION),
        405 if says("are not allowed") => method_not_allowed(Some(method)),
        405 if says("base branch was modified") => held_by(Mergeability::Unknown),
        409 if says("head branch was modified") => Merge::HeadMoved,
        _ => turned_down(&reply)?,
    })
}

/// The `wanted` method, or else the first, if the repository and the branch's `rules` allow it.
fn method(settings: &Value, rules: &[Value], wanted: Option<MergeMethod>) -> Option<MergeMethod> {
    let is_linear = settings["pullRequest"]["baseRef"]["refUpdateRule"]["requiresLinearHistory"] == true
        || rules.iter().any(|rule| rule["type"] == "required_linear_history");
    let lists = Vec::from_iter(rules.iter().filter_map(|rule| rule["parameters"]["allowed_merge_methods"].as_array()));
    let allowed = METHODS.into_iter().filter(|(_, setting)| settings[setting] == true).map(|(method, _)| method);
    allowed
        .filter(|method| !(is_linear && *method == MergeMethod::Merge))
        .filter(|method| lists.iter().all(|list| list.contains(&json!(method))))
        .find(|method| wanted.is_none_or(|wanted| wanted == *method))
}

/// The queue has its own merge method, and drops a pull request whose head moves.
async fn enqueue(connection: &Connection, repo: &Repo, id: &Value, request: &MergeRequest) -> Result<Merge> {
    match connection.query(repo, ENQUEUE, json!({ "id": id, "head": request.head })).await {
        Ok(_) => Ok(Merge::Queued),
        Err(ForgeError::Refused(_)) => Ok(needs(PERMISSION)),
        Err(ForgeError::Unavailable(why)) if why.contains("UNPROCESSABLE") => Ok(unexplained(&why)),
        Err(error) => Err(error),
    }
}
