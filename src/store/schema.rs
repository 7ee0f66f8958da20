//! Checks a store's key and version, and brings its tables up to date.

use anyhow::{Context, Result, ensure};

use super::Store;
use super::database::{Flush, lock_key};

/// The part for the store's dialect runs first.
struct Migration {
    sqlite: &'static str,
    postgres: &'static str,
    both: &'static str,
}

/// Each runs once, in order. One that was released is never edited. On PostgreSQL, replicas of the
/// version before are still running, so a new one may only add what they can ignore.
const MIGRATIONS: [Migration; 6] = [
    Migration { sqlite: "", postgres: "", both: include_str!("migrations/0001_first.sql") },
    Migration {
        sqlite: include_str!("migrations/0002_sqlite.sql"),
        postgres: include_str!("migrations/0002_postgres.sql"),
        both: include_str!("migrations/0002_replicas.sql"),
    },
    Migration { sqlite: "", postgres: "", both: include_str!("migrations/0003_dashboard.sql") },
    Migration { sqlite: "", postgres: "", both: include_str!("migrations/0004_fences.sql") },
    Migration { sqlite: "", postgres: "", both: include_str!("migrations/0005_secrets.sql") },
    Migration { sqlite: "", postgres: "", both: include_str!("migrations/0006_sessions.sql") },
];

impl Store {
    /// Brings the tables up to date, which an older service that is running on SQLite may not survive.
    pub async fn upgraded(self) -> Result<Self> {
        self.migrate(true).await.context("cannot bring the store up to date")?;
        Ok(self)
    }

    /// Changes nothing. A wrong key or a newer format is an error.
    pub async fn is_up_to_date(&self) -> Result<bool> {
        self.migrate(false).await
    }

    /// Returns whether there was nothing to do. Replicas that start at once take turns.
    async fn migrate(&self, for_real: bool) -> Result<bool> {
        let mut tx = self.begin([lock_key("schema")].into(), Flush::Now).await?;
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
        if version < MIGRATIONS.len() && for_real {
            for migration in &MIGRATIONS[version..] {
                let own = if self.is_shared() { migration.postgres } else { migration.sqlite };
                for part in [own, migration.both].into_iter().filter(|part| !part.is_empty()) {
                    sqlx::raw_sql(part).execute(&mut *tx).await?;
                }
            }
            if version <= 4 {
                self.list_unmerged_work(&mut tx).await?;
            }
            sqlx::query("DELETE FROM store").execute(&mut *tx).await?;
            sqlx::query("INSERT INTO store VALUES ($1, $2)")
                .bind(MIGRATIONS.len() as i64)
                .bind(key_check)
                .execute(&mut *tx)
                .await?;
            tx.commit().await?;
        } else {
            tx.rollback().await?;
        }
        Ok(version == MIGRATIONS.len())
    }
}
