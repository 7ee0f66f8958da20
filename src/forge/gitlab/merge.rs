//! Merges on GitLab, or joins the merge train. It never sets auto-merge.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::wire::State;
use super::{merge_request, reviews};
use crate::forge::Result;
use crate::forge::merging::{held_by, method_not_allowed, needs, turned_down};
use crate::forge::rest::{Rest, if_allowed};
use crate::model::{Merge, MergeMethod, MergeRequest, Mergeability, PullNumber};

const PERMISSION: &str = "the scope `api`, and a role that is allowed to merge into the target branch";

#[derive(Deserialize)]
struct Settings {
    merge_method: Option<String>,
    squash_option: Option<String>,
    merge_pipelines_enabled: Option<bool>,
    merge_trains_enabled: Option<bool>,
}

impl Settings {
    /// A request can only ask for a squash. The rest is the project's choice.
    fn allows(&self, method: MergeMethod) -> bool {
        let (squash, fast_forwards) = (self.squash_option.as_deref(), self.merge_method.as_deref() == Some("ff"));
        match method {
            MergeMethod::Squash => squash != Some("never"),
            MergeMethod::Merge => squash != Some("always") && !fast_forwards,
            MergeMethod::Rebase => squash != Some("always") && fast_forwards,
        }
    }

    fn has_trains(&self) -> bool {
        self.merge_trains_enabled == Some(true) && self.merge_pipelines_enabled == Some(true)
    }
}

pub async fn attempt(project: &Rest, number: PullNumber, request: &MergeRequest) -> Result<Merge> {
    let settings: Settings = project.get("").await?;
    let train = format!("/merge_trains/merge_requests/{number}");
    if settings.has_trains() && if_allowed(project.get_field::<String>(&train, "status").await)?.is_some() {
        return Ok(Merge::Queued);
    }
    if request.method.is_some_and(|method| !settings.allows(method)) {
        return Ok(method_not_allowed(request.method));
    }
    let current = merge_request(project, number).await?;
    if current.state == State::Locked {
        return Ok(Merge::NotYet("a merge is already under way".into()));
    }
    let squashes = current.squash_on_merge == Some(true) || settings.squash_option.as_deref() == Some("always");
    let squash = request.method.map_or(squashes, |method| method == MergeMethod::Squash);
    // `squash: false` does not override the merge request's own setting.
    if squashes && !squash {
        return Ok(Merge::NotYet("it is set to squash its commits, which is not the merge method asked for".into()));
    }
    match reviews::judge(project, number, &current, &[]).await? {
        Mergeability::Yes => {}
        verdict => return Ok(held_by(verdict)),
    }

    let body = json!({ "sha": request.head, "squash": squash });
    let reply = match settings.has_trains() {
        true => project.post(&train, body).await?,
        false => project.write(Method::PUT, &format!("/merge_requests/{number}/merge"), body).await?,
    };
    Ok(match reply.status().as_u16() {
        200 if reply.field::<State>("state")? == State::Merged => Merge::Merged,
        201 => Merge::Queued,
        // GitLab would add it once its checks pass, whatever furrow thinks of it by then.
        202 => {
            let cancel = format!("/merge_requests/{number}/cancel_merge_when_pipeline_succeeds");
            project.post(&cancel, json!({})).await?.check()?;
            Merge::NotYet("it is not ready for the merge train".into())
        }
        200 => Merge::NotYet("a merge is already under way".into()),
        // The token has just been accepted, so this 401 is about the branch.
        401 | 403 => needs(PERMISSION),
        409 if reply.error_message().contains("SHA does not match") => Merge::HeadMoved,
        _ => turned_down(&reply)?,
    })
}
