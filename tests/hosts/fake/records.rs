//! The things that a fake forge stores and announces.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::super::site::{Place, Role};
use super::super::{BOT, Merge, On};

pub const REPO_ID: u64 = 4711;
pub const FORK_ID: u64 = 4712;
pub const APP_BOT: &str = "furrow-bot[bot]";
const USERS: [&str; 6] = [BOT, "dev", "lead", "reader", APP_BOT, "outsider"];

/// Another repository of the same owner.
pub struct Sibling {
    pub id: u64,
    pub readers: Vec<String>,
    /// Public on GitHub, and internal on GitLab.
    pub is_open: bool,
    pub bot_role: Role,
}

pub struct Pull {
    pub number: u64,
    pub place: Place,
    pub author: String,
    pub branch: String,
    pub base: String,
    /// Every head that it has had, and since when.
    pub heads: Vec<(String, Timestamp)>,
    pub open: bool,
    pub draft: bool,
    pub merge: Option<(Merge, String)>,
    pub merged_by: Option<String>,
    pub reviews: Vec<Review>,
    /// Oldest first.
    pub label_events: Vec<LabelEvent>,
    /// A forge works out whether a new head can merge only once it has been asked.
    pub checked: bool,
    pub updated_at: Timestamp,
}

pub struct LabelEvent {
    pub id: u64,
    pub user: String,
    pub label: String,
    pub is_on: bool,
}

pub struct Review {
    pub id: u64,
    pub user: String,
    pub approves: bool,
    pub commit: String,
    pub body: String,
    pub is_edited: bool,
    pub at: Timestamp,
}

pub struct Issue {
    pub number: u64,
    pub author: String,
    pub title: String,
    pub body: String,
    pub open: bool,
    pub updated_at: Timestamp,
}

#[derive(Clone)]
pub struct Comment {
    pub id: u64,
    pub on: On,
    pub author: String,
    pub body: String,
    /// GitLab's own note of an act.
    pub system: bool,
    pub reacted: bool,
    pub is_edited: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

pub struct Status {
    pub id: u64,
    pub sha: String,
    pub context: String,
    pub state: String,
    pub description: String,
    pub target_url: String,
    pub pipeline: Option<u64>,
    pub creator: String,
    pub created_at: Timestamp,
}

pub struct Deployment {
    pub id: u64,
    pub environment: String,
    pub sha: String,
    /// On GitLab, its ref.
    pub task: String,
    /// Each state that it was given, with the environment's URL.
    pub states: Vec<(String, String)>,
}

pub struct Hook {
    pub id: u64,
    pub url: String,
    pub active: bool,
    pub events: Vec<String>,
    pub signs: bool,
}

/// A GitHub team or a GitLab group.
pub struct Team {
    pub members: BTreeMap<String, Membership>,
    pub bot_sees: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Membership {
    Active,
    /// Invited, or waiting to be let in.
    Pending,
}

/// Something that the forge announces by webhook.
pub enum Event<'a> {
    /// A deleted branch has no tip.
    Push {
        branch: &'a str,
        tip: Option<&'a str>,
    },
    Pull(u64, Change),
    Comment(&'a Comment, CommentChange),
}

#[derive(Clone, Copy)]
pub enum Change {
    Opened,
    Pushed,
    Edited,
    Labelled(bool),
    Reviewed,
    Closed,
    Reopened,
    Merged,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CommentChange {
    Created,
    Edited,
    Deleted,
}

pub fn user_id(login: &str) -> Option<u64> {
    Some(100 + USERS.iter().position(|user| *user == login)? as u64)
}

pub fn login_of(id: &str) -> Option<&'static str> {
    USERS.into_iter().find(|user| user_id(user) == id.parse().ok())
}

impl Pull {
    pub fn head(&self) -> &str {
        &self.heads.last().unwrap().0
    }

    pub fn labels(&self) -> Vec<&str> {
        let last: BTreeMap<_, _> = self.label_events.iter().map(|it| (&*it.label, it.is_on)).collect();
        last.into_iter().filter(|(_, is_on)| *is_on).map(|(label, _)| label).collect()
    }

    /// Those whose last review approves, whichever head it was on.
    pub fn approvers(&self) -> Vec<&str> {
        let reviews = self.reviews.iter();
        let last: BTreeMap<_, _> = reviews.map(|it| (&*it.user, it.approves)).collect();
        let approving = last.into_iter().filter(|(_, approves)| *approves);
        approving.map(|(user, _)| user).collect()
    }
}
