//! The URLs of furrow's own pages, and of pull requests on a forge.

use super::ServerConfig;
use super::forge::ForgeKind;
use crate::model::PullNumber;

impl ServerConfig {
    /// `public_url`, without a trailing slash.
    pub fn public_root(&self) -> Option<&str> {
        self.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/'))
    }

    /// A pull request's web page. `None` if the server file has no forge of that name.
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
