//! Keeps disk use bounded: the store's old rows and blobs, the engine's caches, and mirrors that nothing needs.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::repository::MIRRORS;
use super::{Service, blocking};
use crate::engine;
use crate::model::{RepoId, RepoKey};

const INTERVAL: Duration = Duration::from_secs(600);

pub(super) async fn run(service: Arc<Service>) {
    loop {
        let data_dir = service.config.data_dir.clone();
        // Files first: removing them needs no room on the disk.
        let caches = blocking(move || engine::collect_files(&data_dir)).await;
        for result in [caches, collect_mirrors(&service).await, service.store.collect().await] {
            if let Err(error) = result {
                tracing::warn!("cannot collect what is old: {error:#}");
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Removes the mirrors of repositories that the server file does not cover.
async fn collect_mirrors(service: &Service) -> Result<()> {
    // A repository is known before it is mirrored, so these are listed first.
    let mirrors = mirrors(service);
    let known = service.store.repos().await?;
    for (key, path) in mirrors {
        if !known.iter().any(|repo| repo.key == key && service.config.repo(&key.forge, &repo.path).is_some()) {
            service.repositories.lock().remove(&key);
            blocking(move || Ok(std::fs::remove_dir_all(path)?)).await?;
        }
    }
    Ok(())
}

fn mirrors(service: &Service) -> Vec<(RepoKey, PathBuf)> {
    let inside = |dir: PathBuf| dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let named = |path: PathBuf| {
        let id = path.file_name()?.to_str()?.strip_suffix(".git")?.parse().ok()?;
        Some((RepoKey { forge: path.parent()?.file_name()?.to_str()?.to_owned(), id: RepoId(id) }, path))
    };
    inside(service.config.data_dir.join(MIRRORS)).flat_map(inside).filter_map(named).collect()
}
