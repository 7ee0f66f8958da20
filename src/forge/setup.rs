//! Checks of a repository's webhooks and furrow's permissions, as far as all forges share them.

use jiff::civil::Date;
use secrecy::ExposeSecret;
use serde_json::Value;

use super::rest::{Rest, http_client, root_cause};
use super::{ForgeError, GitRemote, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Webhook {
    pub id: u64,
    /// May hold another service's credential, so show only one that is furrow's.
    pub url: String,
    pub active: bool,
    /// The events that furrow needs and this webhook does not send, as the forge's API names them.
    pub missing_events: Vec<&'static str>,
    /// Likewise, those without which furrow only notices a label or a finished check later.
    pub missing_optional_events: Vec<&'static str>,
}

impl Webhook {
    pub fn leads_to(&self, url: &str) -> bool {
        self.url.trim().trim_end_matches('/') == url.trim_end_matches('/')
    }
}

/// A permission that furrow needs. It is displayed after "cannot".
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Right {
    #[strum(to_string = "read the code")]
    Read,
    #[strum(to_string = "comment on pull requests")]
    Comment,
    /// Drift, and changes that were pushed without a pull request, are reported and approved there.
    #[strum(to_string = "open issues")]
    OpenIssues,
    #[strum(to_string = "set commit statuses")]
    SetStatuses,
    #[strum(to_string = "see who may write")]
    ReadRights,
    #[strum(to_string = "push fixes")]
    Push,
    #[strum(to_string = "post check runs")]
    PostChecks,
}

impl Right {
    /// Whether furrow can plan and apply without it.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Push | Self::PostChecks)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Concern {
    TokenExpires(Date),
    /// The webhook's secret is a signing token, and a GitLab of this version signs nothing.
    CannotSign(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lack {
    pub right: Right,
    /// What furrow must be given. It follows "needs".
    pub remedy: &'static str,
}

/// Each check is a permission, whether furrow has it, and what would grant it.
pub(super) fn lacking<const N: usize>(checks: [(Right, bool, &'static str); N]) -> Vec<Lack> {
    checks.into_iter().filter(|(_, has, _)| !has).map(|(right, _, remedy)| Lack { right, remedy }).collect()
}

/// Makes `hook`, and only then deletes the `existing` ones to the same URL, so no event is lost.
pub(super) async fn replace_webhook(repo: &Rest, existing: &[Webhook], url: &str, hook: Value) -> Result<()> {
    repo.post("/hooks", hook).await?.check()?;
    for old in existing.iter().filter(|old| old.leads_to(url)) {
        repo.delete(&format!("/hooks/{}", old.id)).await?;
    }
    Ok(())
}

impl GitRemote {
    /// Whether these credentials may fetch, and whether they may push.
    pub(super) async fn access(&self) -> Result<(bool, bool)> {
        let client = http_client()?;
        let ask = async |service: &str| {
            let request = client.get(format!("{}/info/refs?service={service}", self.url));
            let unavailable = |why| ForgeError::Unavailable(format!("{service}: {why}"));
            let answer = request.basic_auth(&self.username, Some(self.password.expose_secret())).send().await;
            match answer.map_err(|error| unavailable(root_cause(&error)))?.status().as_u16() {
                200 => Ok(true),
                401 | 403 | 404 => Ok(false),
                status => Err(unavailable(status.to_string())),
            }
        };
        Ok((ask("git-upload-pack").await?, ask("git-receive-pack").await?))
    }
}
