//! Opens the SQLite file, checks its key and version, and migrates it.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::SecretString;
use sqlx::AnyPool;
use sqlx::any::AnyPoolOptions;

use super::{Seal, Store, Tx};

/// Each runs once, in order. One that was released is never edited.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/0001_first.sql")];
const DATABASE_FILE: &str = "furrow.db";
const KEY_FILE: &str = "key";
const READERS: u32 = 3;

impl Store {
    pub fn exists(data_dir: &Path) -> bool {
        data_dir.join(DATABASE_FILE).exists()
    }

    /// Without a `key`, one is made beside the database and used from then on.
    pub async fn open(data_dir: &Path, key: Option<&SecretString>) -> Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(data_dir).with_context(|| {
            format!("cannot make data_dir {}; make it, or name one that furrow can write to", data_dir.display())
        })?;
        let key = match key {
            Some(key) => key.clone(),
            None => kept_key(data_dir)?,
        };
        let path = data_dir.join(DATABASE_FILE);
        let opening = async {
            let store =
                Self { writer: pool(&path, 1).await?, readers: pool(&path, READERS).await?, seal: Seal::new(&key)? };
            store.migrate().await.map(|()| store)
        };
        opening.await.with_context(|| format!("cannot open the store {}", path.display()))
    }

    pub(super) async fn write(&self) -> Result<Tx> {
        Ok(self.writer.begin_with("BEGIN IMMEDIATE").await?)
    }

    async fn migrate(&self) -> Result<()> {
        let mut tx = self.write().await?;
        sqlx::query("CREATE TABLE IF NOT EXISTS store (version BIGINT NOT NULL, key_check BYTEA NOT NULL)")
            .execute(&mut *tx)
            .await?;
        let found: Option<(i64, Vec<u8>)> =
            sqlx::query_as("SELECT version, key_check FROM store").fetch_optional(&mut *tx).await?;
        let (version, key_check) = match found {
            Some((version, key_check)) => (usize::try_from(version)?, key_check),
            None => (0, self.seal.close_bytes("key check", b"")?),
        };
        ensure!(version <= MIGRATIONS.len(), "a newer furrow wrote it (format {version}); run that version");
        self.seal
            .open_bytes("key check", &key_check)
            .ok()
            .context("it was written with another encryption key; set `encryption_key` to that one")?;
        if version < MIGRATIONS.len() {
            for migration in &MIGRATIONS[version..] {
                sqlx::raw_sql(*migration).execute(&mut *tx).await?;
            }
            sqlx::query("DELETE FROM store").execute(&mut *tx).await?;
            sqlx::query("INSERT INTO store VALUES ($1, $2)")
                .bind(MIGRATIONS.len() as i64)
                .bind(key_check)
                .execute(&mut *tx)
                .await?;
        }
        Ok(tx.commit().await?)
    }
}

async fn pool(path: &Path, connections: u32) -> Result<AnyPool> {
    sqlx::any::install_default_drivers();
    let encoded: Vec<String> =
        path.to_string_lossy().split('/').map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string()).collect();
    // FULL makes a commit survive a power cut, which an acknowledged webhook must.
    let settings = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
    let options = AnyPoolOptions::new().max_connections(connections).test_before_acquire(false).after_connect(
        move |connection, _| Box::pin(async move { sqlx::Executor::execute(connection, settings).await.map(drop) }),
    );
    Ok(options.connect(&format!("sqlite://{}?mode=rwc", encoded.join("/"))).await?)
}

fn kept_key(data_dir: &Path) -> Result<SecretString> {
    let path = data_dir.join(KEY_FILE);
    if !path.exists() {
        ensure!(
            !Store::exists(data_dir),
            "the store's key {} is missing; restore it, or set `encryption_key`",
            path.display()
        );
        let mut key = [0; 32];
        getrandom::fill(&mut key)?;
        let mut draft = tempfile::NamedTempFile::new_in(data_dir)
            .with_context(|| format!("cannot write to data_dir {}", data_dir.display()))?;
        draft.write_all(hex::encode(key).as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(&path)?;
        File::open(data_dir)?.sync_all()?;
    }
    Ok(std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn refusal(dir: &Path, key: Option<&SecretString>) -> String {
        format!("{:#}", Store::open(dir, key).await.err().unwrap())
    }

    #[tokio::test]
    async fn a_store_opens_again_only_with_its_key() {
        let dir = tempfile::Builder::new().prefix("a b?c%#").tempdir().unwrap();
        Store::open(dir.path(), None).await.unwrap();
        assert!(Store::exists(dir.path()));
        Store::open(dir.path(), None).await.unwrap();
        assert!(refusal(dir.path(), Some(&"ab".repeat(32).into())).await.contains("another encryption key"));
        std::fs::remove_file(dir.path().join(KEY_FILE)).unwrap();
        assert!(refusal(dir.path(), None).await.contains("is missing; restore it"));
    }

    #[tokio::test]
    async fn a_store_from_a_newer_version_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), None).await.unwrap();
        sqlx::query("UPDATE store SET version = 999").execute(&store.writer).await.unwrap();
        assert!(refusal(dir.path(), None).await.contains("a newer furrow wrote it (format 999)"));
    }
}
