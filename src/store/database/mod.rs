//! Where SQLite and PostgreSQL differ: how transactions begin, how rows are claimed, and how they fail.
//!
//! SQLite has one writer. On PostgreSQL the writers of one repository share an advisory lock, so both
//! databases give the same guarantees to the same SQL.

mod copy;
pub mod data_dir;
mod postgres;
mod sqlite;

use std::collections::BTreeSet;

use anyhow::Result;
use secrecy::SecretString;
use sha2::{Digest, Sha256};
use sqlx::any::AnyRow;
use sqlx::pool::PoolConnection;
use sqlx::{Any, FromRow};

use super::sql::{Sql, sql};
use super::{Store, Tx};
use crate::disk::is_full;
use crate::model::RepoKey;

#[derive(Clone)]
pub(super) enum Dialect {
    Sqlite,
    Postgres(SecretString),
}

/// The SQL that claims a row, with `SKIP LOCKED` on PostgreSQL. `head` ends with the subquery that picks the row, from
/// a table named `candidate`.
macro_rules! skipping_locked {
    ($store:expr, $head:expr, $tail:expr $(,)?) => {
        if $store.is_shared() {
            concat!($head, " FOR UPDATE OF candidate SKIP LOCKED", $tail)
        } else {
            concat!($head, $tail)
        }
    };
}
pub(super) use skipping_locked;

/// Whether a commit waits for the disk.
#[derive(Clone, Copy)]
pub(super) enum Flush {
    Now,
    /// A power cut may undo it, along with all that came after, and the work is then done again.
    /// PostgreSQL always waits, since replicas keep running when the database crashes.
    Later,
}

impl Store {
    /// Begins a transaction that no other writer of these repositories overlaps.
    pub(super) async fn write<'a>(&self, repos: impl IntoIterator<Item = &'a RepoKey>, flush: Flush) -> Result<Tx> {
        let turns: BTreeSet<i64> = repos.into_iter().map(|repo| lock_key(&repo.to_string())).collect();
        self.begin(turns, flush).await
    }

    /// Locks are taken in order, so transactions cannot deadlock.
    pub(super) async fn begin(&self, locks: BTreeSet<i64>, flush: Flush) -> Result<Tx> {
        let begin = match (&self.dialect, flush) {
            (Dialect::Postgres(_), _) => "BEGIN",
            (Dialect::Sqlite, Flush::Now) => "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
            (Dialect::Sqlite, Flush::Later) => "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
        };
        let mut tx = self.writer.begin_with(begin).await?;
        for lock in locks.into_iter().filter(|_| self.is_shared()) {
            sql("SELECT 1 FROM pg_advisory_xact_lock($1)", &[&lock]).run(&mut tx).await?;
        }
        Ok(tx)
    }

    /// A connection on which each statement commits by itself, as with [`Flush::Later`].
    pub(super) async fn autocommit(&self) -> Result<PoolConnection<Any>> {
        let mut connection = self.writer.acquire().await?;
        if !self.is_shared() {
            sqlx::raw_sql("PRAGMA synchronous = NORMAL").execute(&mut *connection).await?;
        }
        Ok(connection)
    }

    /// Runs one statement on an [`Self::autocommit`] connection.
    pub(super) async fn execute(&self, statement: Sql) -> Result<()> {
        statement.run(&mut *self.autocommit().await?).await
    }

    /// Runs one `UPDATE … RETURNING` that claims at most one row, on an [`Self::autocommit`] connection.
    pub(super) async fn claim<T: for<'r> FromRow<'r, AnyRow>>(&self, statement: Sql) -> Result<Option<T>> {
        Ok(statement.rows(&mut *self.autocommit().await?).await?.pop())
    }

    /// Begins a transaction that sees the store as of one moment.
    pub(super) async fn read(&self) -> Result<Tx> {
        let begin = if self.is_shared() { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" } else { "BEGIN" };
        Ok(self.readers.begin_with(begin).await?)
    }

    /// Commits, and tells every replica that there may be work.
    pub(super) async fn announce(&self, mut tx: Tx) -> Result<()> {
        if self.is_shared() {
            sqlx::raw_sql("NOTIFY furrow").execute(&mut *tx).await?;
        }
        Ok(tx.commit().await?)
    }

    /// As [`Self::announce`], and also tells them that a run has been cancelled or abandoned.
    pub(super) async fn announce_cancel(&self, tx: Tx) -> Result<()> {
        self.announce_to(tx, "NOTIFY furrow, 'cancel'", &self.cancels).await
    }

    /// Commits, and tells every replica that a run's pod has sent its result.
    pub(super) async fn announce_job_end(&self, tx: Tx) -> Result<()> {
        self.announce_to(tx, "NOTIFY furrow, 'job'", &self.job_ends).await
    }

    async fn announce_to(&self, mut tx: Tx, others: &'static str, own: &tokio::sync::Notify) -> Result<()> {
        if self.is_shared() {
            sqlx::raw_sql(others).execute(&mut *tx).await?;
        }
        tx.commit().await?;
        own.notify_waiters();
        Ok(())
    }
}

pub(super) fn lock_key(name: &str) -> i64 {
    let digest = Sha256::digest(format!("furrow {name}"));
    i64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

/// Whether an error is temporary: the database is unreachable or busy, or a disk is full.
pub fn is_outage(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| match cause.downcast_ref() {
        Some(sqlx::Error::Database(refusal)) => refusal.code().is_some_and(|code| is_temporary(&code)),
        Some(sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) | sqlx::Error::PoolTimedOut) => true,
        _ => cause.downcast_ref().is_some_and(is_full),
    })
}

fn is_temporary(code: &str) -> bool {
    // PostgreSQL's classes: connection, read-only or idle, login, no database, deadlock, resources,
    // locks, shutdown and I/O.
    const CLASSES: [&str; 9] = ["08", "25", "28", "3D", "40", "53", "55", "57", "58"];
    match code.len() {
        5 => CLASSES.iter().any(|class| code.starts_with(class)),
        // SQLite's: busy, locked, memory, read-only, I/O, full and cannot open.
        _ => code.parse::<u32>().is_ok_and(|extended| matches!(extended & 0xff, 5..=8 | 10 | 13 | 14)),
    }
}
