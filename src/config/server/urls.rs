//! The URLs of furrow's own pages, and of pull requests on a forge.

use super::ServerConfig;
use super::forge::ForgeKind;
use crate::model::{IssueNumber, PullNumber};

impl ServerConfig {
    /// `public_url`, without a trailing slash.
    pub fn public_root(&self) -> Option<&str> {
        self.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/'))
    }

    /// The `iss` of identity tokens. It does not wait for a first `identity`, since a cloud is set up before that.
    pub fn issuer(&self) -> Option<&str> {
        self.issuer.as_ref().map(|url| url.as_str().trim_end_matches('/')).or(self.public_root())
    }

    /// A repository's web page. `None` if the server file has no forge of that name.
    pub fn repo_page(&self, forge: &str, repo_path: &str) -> Option<String> {
        let mut url = self.forge(forge)?.url.clone();
        url.path_segments_mut().ok()?.pop_if_empty().extend(repo_path.split('/'));
        Some(url.into())
    }

    /// The same, for a pull request.
    pub fn pull_page(&self, forge: &str, repo_path: &str, number: PullNumber) -> Option<String> {
        let pulls = match self.forge(forge)?.kind {
            ForgeKind::GitHub => "pull",
            ForgeKind::GitLab => "-/merge_requests",
            ForgeKind::Gitea => "pulls",
        };
        Some(format!("{}/{pulls}/{number}", self.repo_page(forge, repo_path)?))
    }

    /// The same, for an issue.
    pub fn issue_page(&self, forge: &str, repo_path: &str, number: IssueNumber) -> Option<String> {
        let issues = if self.forge(forge)?.kind == ForgeKind::GitLab { "-/issues" } else { "issues" };
        Some(format!("{}/{issues}/{number}", self.repo_page(forge, repo_path)?))
    }
}
