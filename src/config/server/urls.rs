//! Where people find furrow's pages, and a forge's.

use super::ServerConfig;
use super::forge::ForgeKind;
use crate::model::PullNumber;

impl ServerConfig {
    /// `public_url`, without a slash at its end.
    pub fn public_root(&self) -> Option<&str> {
        self.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/'))
    }

    /// `None` if the server file no longer has that forge.
    pub fn pull_page(&self, forge: &str, repo_path: &str, number: PullNumber) -> Option<String> {
        let forge = self.forges.iter().find(|own| own.name == forge)?;
        let pulls = match forge.kind {
            ForgeKind::GitHub => "pull",
            ForgeKind::GitLab => "-/merge_requests",
            ForgeKind::Gitea => "pulls",
        };
        let (mut url, path) = (forge.url.clone(), format!("{repo_path}/{pulls}/{number}"));
        url.path_segments_mut().ok()?.pop_if_empty().extend(path.split('/'));
        Some(url.into())
    }
}
