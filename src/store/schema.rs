//! Checks a store's key and format, and runs its migrations.
//!
//! The one row of the table `store` has the format and a key check. Every release reads it before anything else, so
//! an older one refuses an upgraded store.

use anyhow::{Context, Result, ensure};
use sqlx::SqlStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

use super::database::{Flush, lock_key};
use super::{Store, Tx};

/// The version of the last migration.
const FORMAT: i64 = 9;
/// The version of the first, and the format that furrow 6bc3fa5 writes.
const BASELINE: i64 = 4;

/// Never edit a released migration, not even a comment: sqlx compares checksums. Replicas are usually upgraded one at
/// a time, so if the previous release cannot ignore a change, the changelog must say to stop them all first.
fn migrator(is_postgres: bool) -> Migrator {
    let baseline = if is_postgres {
        concat!(include_str!("migrations/0004_baseline.sql"), include_str!("migrations/0004_clock_postgres.sql"))
    } else {
        concat!(include_str!("migrations/0004_baseline.sql"), include_str!("migrations/0004_clock_sqlite.sql"))
    };
    let history = if is_postgres {
        concat!(include_str!("migrations/0008_history.sql"), include_str!("migrations/0008_search_postgres.sql"))
    } else {
        concat!(include_str!("migrations/0008_history.sql"), include_str!("migrations/0008_search_sqlite.sql"))
    };
    let migrations = [
        (BASELINE, "baseline", baseline),
        (5, "secrets, grants, sessions", include_str!("migrations/0005_secrets_grants_sessions.sql")),
        (6, "observed roots", include_str!("migrations/0006_observed_roots.sql")),
        (7, "reviews and reposts", include_str!("migrations/0007_reviews_and_reposts.sql")),
        (8, "history", history),
        (9, "keys and jobs", include_str!("migrations/0009_keys_and_jobs.sql")),
    ];
    let migrations = migrations.map(|(version, name, sql)| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    });
    let mut migrator = Migrator::with_migrations(migrations.into());
    // sqlx's lock would outlive a failed migration. The transaction around it has a lock of its own.
    migrator.set_locking(false);
    migrator
}

impl Store {
    /// Runs the missing migrations, all in one transaction. On SQLite, stop an older service first.
    pub async fn upgraded(self) -> Result<Self> {
        self.migrate().await.context("cannot bring the store up to date")?;
        Ok(self)
    }

    /// Changes nothing. A wrong key or an unsupported format is an error.
    pub async fn is_up_to_date(&self) -> Result<bool> {
        let (tx, format) = self.lock_schema().await?;
        tx.rollback().await?;
        Ok(format == Some(FORMAT))
    }

    async fn migrate(&self) -> Result<()> {
        let (mut tx, format) = self.lock_schema().await?;
        if format == Some(FORMAT) {
            return Ok(tx.rollback().await?);
        }
        let migrator = migrator(self.is_shared());
        if format == Some(BASELINE) {
            // The tables are there. Even with IF NOT EXISTS, PostgreSQL would lock each against the running replicas.
            migrator.skip(&mut *tx, Some(BASELINE)).await?;
        }
        migrator.run(&mut *tx).await?;
        if format == Some(4) {
            self.upgrade_records(&mut tx).await?;
        }
        sqlx::query("DELETE FROM store").execute(&mut *tx).await?;
        let insert = sqlx::query("INSERT INTO store VALUES ($1, $2)").bind(FORMAT);
        insert.bind(self.seal.close_bytes("key check", b"")?).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Begins a transaction that other replicas wait for, and checks the format and the key. A new store has no format.
    async fn lock_schema(&self) -> Result<(Tx, Option<i64>)> {
        let mut tx = self.begin([lock_key("schema")].into(), Flush::Now).await?;
        let create = "CREATE TABLE IF NOT EXISTS store (version BIGINT NOT NULL, key_check BYTEA NOT NULL)";
        sqlx::query(create).execute(&mut *tx).await?;
        let found = sqlx::query_as("SELECT version, key_check FROM store").fetch_optional(&mut *tx).await?;
        let Some::<(i64, Vec<u8>)>((format, key_check)) = found else { return Ok((tx, None)) };
        ensure!(format <= FORMAT, "a newer furrow wrote it (format {format}); run that version");
        ensure!(
            format >= BASELINE,
            "it is too old for this version (format {format}); start furrow 6bc3fa5 on it first"
        );
        let has_key = self.seal.open_bytes("key check", &key_check).is_ok();
        ensure!(has_key, "it was written with another encryption key; set `encryption_key` to that one");
        Ok((tx, Some(format)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn tables(store: &Store) -> Vec<String> {
        let select = sqlx::query_scalar("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name");
        select.fetch_all(&store.readers).await.unwrap()
    }

    #[test]
    fn the_format_is_the_version_of_the_last_migration() {
        assert_eq!(migrator(false).iter().last().unwrap().version, FORMAT);
    }

    #[tokio::test]
    async fn an_upgrade_that_fails_changes_nothing_and_can_be_repeated() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), None).await.unwrap();
        assert!(!store.is_up_to_date().await.unwrap() && tables(&store).await.is_empty());

        // A store of format 4, with a record that cannot be decrypted.
        let format_4 = concat!(
            include_str!("migrations/0004_baseline.sql"),
            include_str!("migrations/0004_clock_sqlite.sql"),
            "CREATE TABLE store (version BIGINT NOT NULL, key_check BYTEA NOT NULL);
             INSERT INTO environments VALUES ('bad', 'a', NULL, 0, 0, x'00')"
        );
        sqlx::raw_sql(format_4).execute(&store.writer).await.unwrap();
        let key_check = store.seal.close_bytes("key check", b"").unwrap();
        sqlx::query("INSERT INTO store VALUES (4, $1)").bind(key_check).execute(&store.writer).await.unwrap();
        let before = tables(&store).await;
        assert!(store.migrate().await.is_err());
        assert!(!store.is_up_to_date().await.unwrap());
        assert_eq!(tables(&store).await, before);

        sqlx::raw_sql("DELETE FROM environments").execute(&store.writer).await.unwrap();
        store.migrate().await.unwrap();
        assert!(store.is_up_to_date().await.unwrap() && tables(&store).await.contains(&"sessions".to_owned()));
    }
}
