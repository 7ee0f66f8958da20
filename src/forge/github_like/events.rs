//! Reads the webhook bodies that GitHub and Gitea share. The caller has verified them.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::wire;
use crate::forge::payload::{self, Parsed, Push, parse};
use crate::forge::{About, Event};
use crate::model::{IssueNumber, PullNumber, RepoId, Thread};

/// `name` is the event's name from the headers.
pub fn read(name: Option<&str>, body: &[u8]) -> Parsed {
    match name.unwrap_or_default() {
        "pull_request" | "pull_request_review" | "pull_request_approved" | "pull_request_rejected" => {
            event(body, |it: PullEvent| Some(About::Pull(it.pull_request.number)))
        }
        "issue_comment" => match parse::<Action>(body)?.action.as_str() {
            "created" => event(body, NewComment::about),
            _ => Ok(None),
        },
        "push" => event(body, |push: Push| payload::pushed(&push.git_ref)),
        "delete" => event(body, Deletion::about),
        // The ping of an App's or an organisation's hook names no repository.
        "ping" => Ok(parse::<Ping>(body)?.repository.map(|repository| repository.event(About::Ping))),
        _ => payload::ignore(body),
    }
}

/// Parses `body` as a `T`, and joins what `about` makes of it to the body's repository.
pub fn event<T: DeserializeOwned>(body: &[u8], about: impl FnOnce(T) -> Option<About>) -> Parsed {
    let Envelope { repository } = parse(body)?;
    Ok(about(parse(body)?).map(|about| repository.event(about)))
}

#[derive(Deserialize)]
struct Envelope {
    repository: Repository,
}

#[derive(Deserialize)]
struct Ping {
    repository: Option<Repository>,
}

#[derive(Deserialize)]
struct Repository {
    id: RepoId,
    full_name: String,
}

impl Repository {
    fn event(self, about: About) -> Event {
        Event { repo_id: self.id, repo_path: self.full_name, about }
    }
}

#[derive(Deserialize)]
pub struct Action {
    pub action: String,
}

#[derive(Deserialize)]
struct PullEvent {
    pull_request: PullKey,
}

#[derive(Deserialize)]
struct PullKey {
    number: PullNumber,
}

#[derive(Deserialize)]
struct NewComment {
    issue: IssueKey,
    comment: wire::Comment,
}

#[derive(Deserialize)]
struct IssueKey {
    number: u64,
    pull_request: Option<IgnoredAny>,
}

impl NewComment {
    fn about(self) -> Option<About> {
        let comment = self.comment.by_account()?;
        Some(About::Comment {
            thread: match self.issue.pull_request {
                Some(_) => Thread::Pull(PullNumber(self.issue.number)),
                None => Thread::Issue(IssueNumber(self.issue.number)),
            },
            id: comment.id,
            author: comment.author.id,
            body: comment.body,
        })
    }
}

#[derive(Deserialize)]
struct Deletion {
    #[serde(rename = "ref")]
    name: String,
    ref_type: String,
}

impl Deletion {
    fn about(self) -> Option<About> {
        // Some versions of Gitea send the full ref.
        let about = payload::pushed(&self.name).unwrap_or(About::Branch(self.name));
        (self.ref_type == "branch").then_some(about)
    }
}
