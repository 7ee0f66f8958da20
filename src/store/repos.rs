//! The repositories that furrow has seen. Their rows are never deleted.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::sql::sql;
use super::{Store, Tx, now, timestamp};
use crate::model::{RepoId, RepoKey};

#[derive(Debug, Clone)]
pub struct KnownRepo {
    pub key: RepoKey,
    /// `owner/name`, as last seen.
    pub path: String,
    /// Comments from before this are not read as commands.
    pub known_since: Timestamp,
    /// Nor are reviews from before this, or comments that look edited: an earlier version had skipped those.
    pub skipped_until: Timestamp,
    pub swept_at: Option<Timestamp>,
    /// As last seen.
    pub is_public: bool,
}

type Row = (String, i64, String, i64, i64, Option<i64>, i64);

pub(super) fn from_row((forge, id, path, known_since, skipped_until, swept_at, is_public): Row) -> KnownRepo {
    KnownRepo {
        key: RepoKey { forge, id: RepoId(id.cast_unsigned()) },
        path,
        known_since: timestamp(known_since),
        skipped_until: timestamp(skipped_until),
        swept_at: swept_at.map(timestamp),
        is_public: is_public == 1,
    }
}

pub(super) async fn upsert(tx: &mut Tx, key: &RepoKey, path: &str) -> Result<()> {
    let insert = "INSERT INTO repos (repo, forge, forge_id, path, known_since) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (repo) DO UPDATE SET path = excluded.path WHERE repos.path <> excluded.path";
    // Forges stamp comments in whole seconds.
    let known_since = now() / 1000 * 1000;
    sql(insert, &[key, &key.forge, &key.id.0.cast_signed(), &path, &known_since]).run(tx).await
}

impl Store {
    pub async fn repos(&self) -> Result<Vec<KnownRepo>> {
        let select =
            "SELECT forge, forge_id, path, known_since, skipped_until, swept_at, is_public FROM repos ORDER BY repo";
        Ok(sql(select, &[]).rows(&self.readers).await?.into_iter().map(from_row).collect())
    }

    pub async fn repo(&self, key: &RepoKey) -> Result<KnownRepo> {
        self.known_repo(key).await?.with_context(|| format!("the repository {key} is not in the store"))
    }

    pub async fn known_repo(&self, key: &RepoKey) -> Result<Option<KnownRepo>> {
        let select =
            "SELECT forge, forge_id, path, known_since, skipped_until, swept_at, is_public FROM repos WHERE repo = $1";
        Ok(sql(select, &[key]).rows(&self.readers).await?.pop().map(from_row))
    }

    pub async fn set_public(&self, key: &RepoKey, is_public: bool) -> Result<()> {
        self.execute(sql("UPDATE repos SET is_public = $2 WHERE repo = $1", &[key, &i64::from(is_public)])).await
    }

    /// The default branch's last valid `furrow.yaml`.
    pub async fn projects_file(&self, key: &RepoKey) -> Result<Option<Vec<u8>>> {
        let select = "SELECT projects_file FROM repos WHERE repo = $1";
        let row = sql(select, &[key]).value(&self.readers).await?;
        let sealed: Option<Vec<u8>> = row.with_context(|| format!("the repository {key} is not in the store"))?;
        sealed.map(|sealed| self.seal.open_bytes("projects file", &sealed)).transpose()
    }

    pub async fn keep_projects_file(&self, key: &RepoKey, bytes: &[u8]) -> Result<()> {
        let update = "UPDATE repos SET projects_file = $2 WHERE repo = $1";
        self.execute(sql(update, &[key, &self.seal.close_bytes("projects file", bytes)?])).await
    }
}
