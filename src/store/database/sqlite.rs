//! The SQLite file under `data_dir`, and the key beside it.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::SecretString;
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyPool, Executor};

use super::Dialect;
use super::data_dir::{self, DATABASE_FILE, KEY_FILE, MIGRATED_FILE};
use crate::store::{Seal, Store};

const READERS: u32 = 2;
/// The system caches the file anyway, so each connection's own cache is small.
const SETTINGS: &str = "PRAGMA busy_timeout = 30000; PRAGMA cache_size = -512; PRAGMA journal_size_limit = 8388608";

impl Store {
    pub fn exists(data_dir: &Path) -> bool {
        data_dir.join(DATABASE_FILE).exists()
    }

    /// Without a `key`, one is made beside the database and used from then on.
    pub async fn open(data_dir: &Path, key: Option<&SecretString>) -> Result<Self> {
        data_dir::make(data_dir)?;
        let (path, is_new) = (data_dir.join(DATABASE_FILE), !Self::exists(data_dir));
        ensure!(
            !is_new || !data_dir.join(MIGRATED_FILE).exists(),
            "the store in {} has moved to PostgreSQL; set `database_url`",
            data_dir.display()
        );
        let key = match key {
            Some(key) => key.clone(),
            None => key_from_file(data_dir)?,
        };
        let opening = async {
            let writer = pool(&path, 1).await?;
            if is_new {
                writer.execute("PRAGMA auto_vacuum = INCREMENTAL").await?;
            }
            writer.execute("PRAGMA journal_mode = WAL").await?;
            let store =
                Self::new(Dialect::Sqlite, pool(&path, READERS).await?, writer, Seal::new(&key)?, "local".into());
            store.is_up_to_date().await.map(|_| store)
        };
        opening.await.with_context(|| format!("cannot open the store {}", path.display()))
    }

    /// Opens an existing store with `key`, or else with the key file beside it.
    pub async fn open_as_it_was(data_dir: &Path, key: &SecretString) -> Result<Self> {
        match Self::open(data_dir, Some(key)).await {
            Err(_) if data_dir.join(KEY_FILE).exists() => Self::open(data_dir, None).await,
            opened => opened,
        }
    }

    /// Closes the file and renames it, so that nothing serves from it again.
    pub async fn set_aside(self, data_dir: &Path) -> Result<()> {
        self.readers.close().await;
        self.writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").await?;
        self.writer.close().await;
        std::fs::rename(data_dir.join(DATABASE_FILE), data_dir.join(MIGRATED_FILE))?;
        Ok(File::open(data_dir)?.sync_all()?)
    }
}

async fn pool(path: &Path, connections: u32) -> Result<AnyPool> {
    sqlx::any::install_default_drivers();
    let encoded: Vec<String> =
        path.to_string_lossy().split('/').map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string()).collect();
    let options = AnyPoolOptions::new()
        .max_connections(connections)
        .test_before_acquire(false)
        // On a full disk, a connection that was closed may not open again.
        .idle_timeout(None)
        .max_lifetime(None)
        .after_connect(|connection, _| Box::pin(async move { connection.execute(SETTINGS).await.map(drop) }));
    Ok(options.connect(&format!("sqlite://{}?mode=rwc", encoded.join("/"))).await?)
}

fn key_from_file(data_dir: &Path) -> Result<SecretString> {
    let path = data_dir.join(KEY_FILE);
    ensure!(
        path.exists() || !Store::exists(data_dir),
        "the store's key {} is missing; restore it, or set `encryption_key`",
        path.display()
    );
    Ok(data_dir::read_or_create_random(data_dir, KEY_FILE, 32)?.into())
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
        Store::open(dir.path(), None).await.unwrap().upgraded().await.unwrap();
        assert!(Store::exists(dir.path()));
        Store::open(dir.path(), None).await.unwrap().upgraded().await.unwrap();
        assert!(refusal(dir.path(), Some(&"ab".repeat(32).into())).await.contains("another encryption key"));
        std::fs::remove_file(dir.path().join(KEY_FILE)).unwrap();
        assert!(refusal(dir.path(), None).await.contains("is missing; restore it"));
    }

    #[tokio::test]
    async fn a_store_that_is_too_new_or_too_old_is_refused_untouched() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), None).await.unwrap().upgraded().await.unwrap();
        let files = || [DATABASE_FILE, "furrow.db-wal"].map(|name| std::fs::read(dir.path().join(name)).unwrap());
        for (format, why) in [(999, "a newer furrow wrote it (format 999)"), (3, "start furrow 6bc3fa5 on it first")] {
            sqlx::query("UPDATE store SET version = $1").bind(format).execute(&store.writer).await.unwrap();
            store.writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").await.unwrap();
            let before = files();
            assert!(refusal(dir.path(), None).await.contains(why));
            assert!(files() == before);
        }
    }
}
