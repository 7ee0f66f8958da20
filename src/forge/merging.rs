//! The steps of a merge that are the same on every forge, and the words for why one did not happen.
//!
//! A reason never quotes the forge, whose messages hold users' text. Those go to the log.

use async_trait::async_trait;

use super::rest::{Reply, if_allowed};
use super::{Forge, ForgeError, PullFilter, Result, not_mergeable};
use crate::model::{Merge, MergeMethod, MergeRequest, Mergeability, Pull, PullState, Repo, Sha};

#[async_trait]
pub trait Merger: Forge {
    /// Merges or queues an open pull request, if the rules of its base allow it.
    async fn try_merge(&self, repo: &Repo, pull: &Pull, request: &MergeRequest) -> Result<Merge>;

    async fn tip(&self, repo: &Repo, branch: &str) -> Result<Sha>;

    async fn delete_branch(&self, repo: &Repo, branch: &str) -> Result<()>;
}

pub async fn merge(forge: &impl Merger, repo: &Repo, pull: &Pull, request: &MergeRequest) -> Result<Merge> {
    let settled = async || Ok::<_, ForgeError>(settled(&forge.pull(repo, pull.number).await?, pull, request));
    let outcome = match settled().await? {
        Some(outcome) => outcome,
        None => match forge.try_merge(repo, pull, request).await {
            Ok(done @ (Merge::Merged | Merge::Queued)) => done,
            // Someone may have merged or pushed meanwhile, and a request that failed may have taken effect.
            other => settled().await?.map_or(other, Ok)?,
        },
    };
    if outcome == Merge::Merged && request.delete_branch {
        // The merge stands even if the branch is gone already, or may not be deleted.
        if_allowed(delete_head_branch(forge, repo, pull, &request.head).await)?;
    }
    Ok(outcome)
}

/// The outcome, if the pull request as it is `now` leaves nothing to ask for.
fn settled(now: &Pull, decided_on: &Pull, request: &MergeRequest) -> Option<Merge> {
    match now.state {
        PullState::Merged { .. } => Some(Merge::Merged),
        PullState::Closed => Some(held_by(not_mergeable::NOT_OPEN)),
        PullState::Open if now.head != request.head => Some(Merge::HeadMoved),
        PullState::Open if now.base_branch != decided_on.base_branch => {
            Some(Merge::NotYet("it now has another base branch".into()))
        }
        PullState::Open => None,
    }
}

/// Keeps a branch that has later commits, or that another pull request uses, since the forge would close that one.
async fn delete_head_branch(forge: &impl Merger, repo: &Repo, pull: &Pull, merged: &Sha) -> Result<()> {
    let branch = &pull.head_branch;
    if pull.foreign || *branch == repo.default_branch || forge.is_protected(repo, branch).await? {
        return Ok(());
    }
    let uses_it = |other: &Pull| other.base_branch == *branch || (other.head_branch == *branch && !other.foreign);
    let open = forge.pulls(repo, PullFilter::Open).await?;
    if open.iter().any(|other| other.number != pull.number && uses_it(other))
        || forge.tip(repo, branch).await? != *merged
    {
        return Ok(());
    }
    forge.delete_branch(repo, branch).await
}

/// For a verdict that is not a yes.
pub fn held_by(verdict: Mergeability) -> Merge {
    Merge::NotYet(match verdict {
        Mergeability::No(why) => why.into(),
        _ => "the forge is still working out whether it can merge".into(),
    })
}

pub fn needs(permission: &str) -> Merge {
    Merge::Refused(format!("furrow's account may not merge it, and needs {permission}"))
}

pub fn method_not_allowed(method: Option<MergeMethod>) -> Merge {
    Merge::Refused(match method {
        Some(method) => format!("the repository or its base branch does not allow the merge method {method}"),
        None => "the repository and its base branch allow no merge method that furrow can use".into(),
    })
}

/// For a reply that names no cause that furrow knows. A server error stays an error, to be tried again.
pub fn turned_down(reply: &Reply) -> Result<Merge> {
    if reply.status().is_server_error() {
        reply.check()?;
    }
    Ok(unexplained(&reply.error_message()))
}

pub fn unexplained(message: &str) -> Merge {
    tracing::warn!("the forge turned a merge down: {message}");
    Merge::NotYet("the forge turned it down, for a reason that is in furrow's log".into())
}
