//! Reads the webhook bodies that GitHub and Gitea share. The caller has verified them.

use serde::de::IgnoredAny;

use super::wire;
use crate::forge::json::field;
use crate::forge::payload::{Parsed, pushed};
use crate::forge::{About, Event};
use crate::model::{Comment, IssueNumber, PullNumber, Thread};

/// `name` is the event's name from the headers.
pub fn read(name: Option<&str>, body: &[u8]) -> Parsed {
    let about = match name.unwrap_or_default() {
        // The last three are Gitea's reviews.
        "pull_request"
        | "pull_request_review"
        | "pull_request_approved"
        | "pull_request_rejected"
        | "pull_request_comment" => Some(About::Pull(field(body, "pull_request.number")?)),
        "issue_comment" => match field::<String>(body, "action")?.as_str() {
            "created" => comment(body, true)?,
            "edited" => comment(body, false)?,
            _ => return Ok(None),
        },
        "status" => match field::<String>(body, "state")?.as_str() {
            "pending" => return Ok(None),
            _ => Some(About::Check { commit: field(body, "sha")?, name: field(body, "context")? }),
        },
        "push" => pushed(&field::<String>(body, "ref")?),
        "delete" => {
            let name: String = field(body, "ref")?;
            // Some versions of Gitea send the full ref.
            let about = pushed(&name).unwrap_or(About::Branch(name));
            (field::<String>(body, "ref_type")? == "branch").then_some(about)
        }
        // The ping of an App's or an organisation's hook names no repository.
        "ping" if field::<Option<IgnoredAny>>(body, "repository")?.is_some() => Some(About::Ping),
        // An event that furrow does not use must still be JSON.
        _ => return Ok(serde_json::from_slice(body).map(|IgnoredAny| None)?),
    };
    event(body, about)
}

/// Joins `about` to the repository that `body` names.
pub fn event(body: &[u8], about: Option<About>) -> Parsed {
    let (repo_id, repo_path) = (field(body, "repository.id")?, field(body, "repository.full_name")?);
    Ok(about.map(|about| Event { repo_id, repo_path, about }))
}

fn comment(body: &[u8], is_new: bool) -> serde_json::Result<Option<About>> {
    let number = field(body, "issue.number")?;
    let thread = match field(body, "issue.pull_request")? {
        Some(IgnoredAny) => Thread::Pull(PullNumber(number)),
        None => Thread::Issue(IssueNumber(number)),
    };
    let comment = field::<wire::Comment>(body, "comment")?.by_account();
    Ok(comment.map(|Comment { id, author, body, .. }| match is_new {
        true => About::Comment { thread, id, author: author.id, body },
        false => About::Edit { thread, id, author: author.id, body },
    }))
}
