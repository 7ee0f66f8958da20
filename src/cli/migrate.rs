//! `furrow migrate`: copies a SQLite store into an empty PostgreSQL database.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::print;
use crate::config::ServerConfig;
use crate::decide::Environment;
use crate::model::StateStorage;
use crate::store::{KEY_FILE, MIGRATED_FILE, Store, take_data_dir};

pub async fn run(path: &Path) -> Result<()> {
    let config = ServerConfig::load(path)?;
    let dir = &config.data_dir;
    let (url, key) = (config.database_url.as_ref().zip(config.encryption_key.as_ref()))
        .context("the server file has no `database_url`; add the URL of the PostgreSQL database to copy to")?;
    ensure!(Store::exists(dir), "there is no SQLite store in {}, so there is nothing to copy", dir.display());
    let _data_dir_lock = take_data_dir(dir).context("the service must be stopped first")?;
    let source = Store::open_as_it_was(dir, key).await?.upgraded().await?;
    ensure!(
        source.has_key(key),
        "the store is encrypted with the key in {}; set `encryption_key` to that one, for every replica",
        dir.join(KEY_FILE).display()
    );
    check_movable(&source).await?;

    let rows = source.copy_into(&Store::connect(dir, url, key).await?.upgraded().await?).await?;
    source.set_aside(dir).await?;
    print(format!(
        "Copied {rows} rows to PostgreSQL, and verified them. `furrow serve` can start now.\n\
         The SQLite store is kept as {}.\n",
        dir.join(MIGRATED_FILE).display()
    ))
}

/// Refuses while an apply's result or a local state exists only under `data_dir`, where other replicas cannot read it.
async fn check_movable(source: &Store) -> Result<()> {
    let writing = source.writing_subjects().await?;
    ensure!(
        writing.is_empty(),
        "the result of an apply is not stored yet, for {}; start the service without `database_url`, then stop it \
         with SIGTERM",
        writing.join(", ")
    );
    let repos = source.repos().await?;
    let name = |environment: &Environment| {
        let repo = repos.iter().find(|repo| repo.key == environment.repo);
        format!("\n  {} in {}/{}", environment.label(), environment.repo.forge, repo.map_or("", |repo| &repo.path))
    };
    let has_local_state = |environment: &&Environment| {
        environment.may_hold_resources()
            && environment.source.as_ref().is_some_and(|source| source.storage == StateStorage::Local)
    };
    let mut local: Vec<String> = source.environments().await?.iter().filter(has_local_state).map(name).collect();
    local.sort();
    ensure!(
        local.is_empty(),
        "nothing was copied, because these live environments have their state under data_dir:{}\nWithout \
         `database_url`, destroy each, or move its state to a backend and then run `furrow envs forget` on it",
        local.concat()
    );
    Ok(())
}
