//! What a [`super::Host`] needs from the forge behind it. `Host` documents each act.

use async_trait::async_trait;

use super::{Merge, On, Said, SeenIssue};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Origin,
    /// `reader`'s fork.
    Fork,
}

impl Place {
    pub fn author(self) -> &'static str {
        match self {
            Self::Origin => "dev",
            Self::Fork => "reader",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The repository is hidden.
    Stranger,
    Reader,
    Writer,
    Admin,
}

#[derive(Clone, Copy)]
pub enum Edit<'a> {
    Open(bool),
    Base(&'a str),
    Draft(bool),
}

/// The futures are not `Send`, because those of `until` cannot be shown to be.
#[async_trait(?Send)]
pub trait Site: Send + Sync {
    fn url(&self) -> String;
    fn repo_path(&self) -> String;
    fn bot_token(&self) -> String;
    fn token_of(&self, user: &str) -> String;
    /// Where the place's author pushes to.
    fn git_url(&self, place: Place) -> String;

    async fn rename(&self, name: &str);
    async fn set_bot_role(&self, role: Role);
    async fn add_broken_webhook(&self, url: &str);

    async fn ensure_fork(&self);
    async fn delete_fork(&self);
    /// Returns once the forge has taken in a push that git has finished.
    async fn pushed(&self, place: Place, branch: &str, commit: &str);
    async fn delete_branch(&self, branch: &str);
    async fn tip(&self, branch: &str) -> String;
    async fn has_branch(&self, branch: &str) -> bool;
    async fn protect_main(&self, checks: &[&str], approvals: usize);
    async fn protect_branch(&self, branch: &str);
    async fn add_team(&self, name: &str, members: &[&str], bot_sees: bool) -> String;
    /// Returns where `dev` pushes to.
    async fn add_repository(&self, name: &str) -> String;
    async fn set_reader(&self, repository: &str, user: &str, can_read: bool);
    async fn open_to_all(&self, repository: &str);

    async fn open_pull(&self, place: Place, branch: &str, base: &str) -> u64;
    async fn head(&self, pull: u64) -> String;
    async fn edit_pull(&self, pull: u64, edit: Edit<'_>);
    async fn merge(&self, pull: u64, how: Merge);
    async fn merged(&self, pull: u64) -> Option<(Merge, String)>;
    async fn set_merge_method(&self, how: Merge);
    async fn set_label(&self, pull: u64, user: &str, label: &str, is_on: bool);
    async fn review(&self, pull: u64, user: &str, approves: bool, body: &str);

    async fn say(&self, on: On, user: &str, body: &str) -> u64;
    async fn edit_comment(&self, id: u64, body: &str);
    async fn delete_comment(&self, id: u64);
    async fn comments(&self, on: On) -> Vec<Said>;
    async fn reacted(&self, id: u64) -> bool;
    /// The state, in the forge's own word, and the description.
    async fn status(&self, sha: &str, context: &str) -> Option<(String, String)>;
    async fn status_url(&self, sha: &str, context: &str) -> Option<String>;
    async fn post_status(&self, sha: &str, name: &str, state: &str);
    async fn open_issue(&self, user: &str, title: &str) -> u64;
    async fn issues(&self) -> Vec<SeenIssue>;
}
