//! What a run can be found by: its names, and the addresses that it touches. No value or id is among them.

#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod words;

use std::collections::HashMap;

use anyhow::Result;
use itertools::{Itertools, chain};

pub use self::words::Query;
use super::Service;
use super::redaction::except_names;
use crate::config::ServerConfig;
use crate::model::{Actor, ObjectChange, RepoKey, Run};
use crate::plan::{Secrets, block_address};
use crate::store::Store;

/// How many runs one transaction adds to the index.
const BATCH: usize = 200;

/// All redacted.
pub struct Searchable<'a> {
    pub names: Vec<String>,
    /// A move is there twice, under both its addresses.
    pub addresses: Vec<(String, &'a ObjectChange)>,
}

/// Reads many runs, and each repository's secrets once.
pub struct Reader<'s> {
    config: &'s ServerConfig,
    store: &'s Store,
    secrets: HashMap<RepoKey, Secrets>,
}

impl<'s> Reader<'s> {
    pub fn new(config: &'s ServerConfig, store: &'s Store) -> Self {
        Self { config, store, secrets: HashMap::new() }
    }

    async fn may_have_secret(&mut self, repo: &RepoKey, text: &str) -> Result<bool> {
        if !self.secrets.contains_key(repo) {
            self.secrets.insert(repo.clone(), self.store.secrets_anywhere(repo).await?);
        }
        Ok(self.secrets[repo].redact(text) != text)
    }

    pub async fn read<'a>(&mut self, run: &'a Run) -> Result<Searchable<'a>> {
        let (config, store) = (self.config, self.store);
        let addresses = |it: &'a ObjectChange| chain!([&it.address], &it.moved_from).map(move |address| (address, it));
        let addresses = run.touched().iter().flat_map(addresses).collect_vec();
        let mut secrets = config.secrets.clone();
        // Only an instance's key can be a value.
        let keyed = addresses.iter().map(|(address, _)| address).filter(|address| address.contains('"')).join("\n");
        if !keyed.is_empty() && self.may_have_secret(&run.subject.repo, &keyed).await? {
            let remembered = store.secrets(&run.subject.repo, Some(&run.subject)).await?;
            secrets.merge(&except_names(&remembered, addresses.iter().map(|(it, _)| block_address(it)).unique()));
        }
        let of_apply = run.as_apply().into_iter().flat_map(|apply| {
            let login = if let Actor::Person(user) = &apply.actor { Some(user.login.as_str()) } else { None };
            chain!([apply.plan_id.0.as_str()], login)
        });
        let names = chain!([&*run.project, &run.source.branch, run.source.commit.as_str(), run.kind()], of_apply);
        Ok(Searchable {
            names: names.map(|name| config.secrets.redact(name)).collect(),
            addresses: addresses.into_iter().map(|(address, change)| (secrets.redact(address), change)).collect(),
        })
    }
}

impl Service {
    /// If this fails, or the process dies first, [`Self::index_missing_runs`] makes up for it.
    pub(super) async fn index_run(&self, run: &Run) {
        self.index(&[run]).await.unwrap_or_else(|error| tracing::warn!("cannot index a run yet: {error:#}"));
    }

    pub async fn index_missing_runs(&self) -> Result<()> {
        for ids in self.store.unindexed_runs().await?.chunks(BATCH) {
            let rows = self.store.run_rows_by_id(ids.to_vec()).await?;
            self.index(&rows.values().map(|row| &row.run).collect_vec()).await?;
        }
        Ok(())
    }

    async fn index(&self, runs: &[&Run]) -> Result<()> {
        let (mut entries, mut reader) = (Vec::new(), Reader::new(&self.config, &self.store));
        for run in runs {
            let Searchable { names, addresses } = reader.read(run).await?;
            entries.push((*run, words::index_texts(&names, addresses.into_iter().map(|(address, _)| address))));
        }
        self.store.index_runs(&entries).await
    }
}
