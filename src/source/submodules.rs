//! The submodules of a commit, as the repositories and commits that they name.

use std::collections::HashMap;

use reqwest::Url;

use super::git::Git;
use super::tree::Tree;
use crate::model::Sha;

/// Each as a module's `source`. `own` is the repository's URL, where a relative one starts.
pub(super) fn as_sources(git: &Git, commit: &Sha, tree: &Tree, own: &str) -> Vec<String> {
    let blob = format!("{commit}:.gitmodules");
    // git fails on a file that it cannot parse, and then fetches none of them either.
    let listing = tree.file(".gitmodules").and_then(|_| git.run(&["config", "--blob", &blob, "--list", "-z"]).ok());
    let listing = String::from_utf8_lossy(listing.as_deref().unwrap_or_default()).into_owned();
    let settings: HashMap<&str, &str> = listing.split('\0').filter_map(|item| item.split_once('\n')).collect();
    let source = |(key, path): (&&str, &&str)| {
        let url = *settings.get(format!("{}.url", key.strip_suffix(".path")?).as_str())?;
        let commit = &tree.get(path).filter(|node| node.is_submodule())?.id;
        let url = match url.starts_with("./") || url.starts_with("../") {
            true => Url::parse(&format!("{own}/")).ok()?.join(url).ok()?.into(),
            false => url.to_owned(),
        };
        Some(format!("git::{url}?ref={commit}"))
    };
    settings.iter().filter_map(source).collect()
}
