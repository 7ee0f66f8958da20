//! What it takes to check, on any forge, that a repository is set up for furrow.

use std::fmt;

use secrecy::ExposeSecret;
use serde_json::Value;

use super::rest::{Rest, explain, http_client};
use super::{ForgeError, GitRemote, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Webhook {
    pub id: u64,
    /// May hold another service's credential, so show only one that is furrow's.
    pub url: String,
    pub active: bool,
    /// Those that furrow needs and it does not send, as the forge's API names them.
    pub missing_events: Vec<&'static str>,
}

impl Webhook {
    pub fn leads_to(&self, url: &str) -> bool {
        self.url.trim().trim_end_matches('/') == url.trim_end_matches('/')
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Right {
    Read,
    Comment,
    SetStatuses,
    ReadRights,
    /// Only `furrow fix` needs it.
    Push,
}

/// Follows "cannot".
impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read the code",
            Self::Comment => "comment",
            Self::SetStatuses => "set commit statuses",
            Self::ReadRights => "see who may write",
            Self::Push => "push fixes",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lack {
    pub right: Right,
    /// What furrow must be given. It follows "needs".
    pub remedy: &'static str,
}

/// Each finding is a right, whether furrow has it, and what would give it.
pub(super) fn lacking<const N: usize>(findings: [(Right, bool, &'static str); N]) -> Vec<Lack> {
    findings.into_iter().filter(|(_, has, _)| !has).map(|(right, _, remedy)| Lack { right, remedy }).collect()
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
    /// Whether git would be let in to fetch, and to push.
    pub(super) async fn admits(&self) -> Result<(bool, bool)> {
        let client = http_client()?;
        let ask = async |service: &str| {
            let request = client.get(format!("{}/info/refs?service={service}", self.url));
            let unavailable = |why| ForgeError::Unavailable(format!("{service}: {why}"));
            let answer = request.basic_auth(&self.username, Some(self.password.expose_secret())).send().await;
            match answer.map_err(|error| unavailable(explain(&error)))?.status().as_u16() {
                200 => Ok(true),
                401 | 403 | 404 => Ok(false),
                status => Err(unavailable(status.to_string())),
            }
        };
        Ok((ask("git-upload-pack").await?, ask("git-receive-pack").await?))
    }
}
