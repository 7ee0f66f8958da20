//! Removes the mirrors that nothing needs.

use std::path::PathBuf;

use anyhow::Result;

use super::Reconciler;
use crate::model::{RepoId, RepoKey};
use crate::runtime::blocking;
use crate::source::MIRRORS;

/// Removes the mirrors of repositories that the server file does not cover.
pub async fn collect_mirrors(service: &Reconciler) -> Result<()> {
    // A repository is known before it is mirrored, so these are listed first.
    let mirrors = mirrors(service);
    let known = service.store.repos().await?;
    for (key, path) in mirrors {
        if !known.iter().any(|repo| repo.key == key && service.config.repo(&key.forge, &repo.path).is_some()) {
            service.mirrors.lock().remove(&key);
            blocking(move || Ok(std::fs::remove_dir_all(path)?)).await?;
        }
    }
    Ok(())
}

fn mirrors(service: &Reconciler) -> Vec<(RepoKey, PathBuf)> {
    let inside = |dir: PathBuf| dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let named = |path: PathBuf| {
        let id = path.file_name()?.to_str()?.strip_suffix(".git")?.parse().ok()?;
        Some((RepoKey { forge: path.parent()?.file_name()?.to_str()?.to_owned(), id: RepoId(id) }, path))
    };
    inside(service.config.data_dir.join(MIRRORS)).flat_map(inside).filter_map(named).collect()
}
