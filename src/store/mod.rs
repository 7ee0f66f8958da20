//! All SQL, for SQLite and PostgreSQL alike. `database` holds what differs between them.
//!
//! Each method is one transaction. Whatever may hold a secret is encrypted ("sealed") before it is stored.
//! Leases and due times go by the database's clock, since replicas' clocks may differ.

mod audit;
mod blobs;
mod dashboard;
mod database;
mod environments;
mod observed_roots;
mod passes;
mod replicas;
mod repos;
mod retention;
mod runs;
mod schema;
mod seal;
mod signing_keys;
mod sources;
mod sql;
mod subjects;
#[cfg(test)]
mod tests;
mod upgrade;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use sqlx::{Any, AnyPool, Transaction};
use tokio::sync::Notify;

pub use dashboard::lists::RunRow;
pub use dashboard::paging::{Cursor, Filter, Paged, Scope};
pub use dashboard::search::Token;
pub use dashboard::waiting::{Counts, WaitingSubject};
pub use database::data_dir::{KEY_FILE, MIGRATED_FILE, take_data_dir};
pub use database::is_outage;
pub use passes::commit::Index;
pub use passes::records::{Inbox, Opened};
pub use replicas::Leftover;
pub use repos::KnownRepo;
pub use runs::deliveries::Delivery;
pub use runs::jobs::{Job, JobEnding, JobPart};
pub use runs::results::Finished;
pub use runs::{Claim, ClaimStatus};
pub use seal::Seal;
pub use signing_keys::KEY_NOTICE;
pub use sources::SourceWriter;
pub use subjects::{Cause, Lease, Urgency};

use crate::config::{Receiver, ServerConfig};
use database::Dialect;

/// How long a claim on a subject, a run or a sweep holds unless it is renewed.
pub const LEASE: Duration = Duration::from_secs(30);
const LEASE_MS: i64 = milliseconds(LEASE);

#[derive(Clone)]
pub struct Store {
    dialect: Dialect,
    readers: AnyPool,
    /// On SQLite it is one connection, so that writers queue here rather than spin on the file's lock.
    writer: AnyPool,
    seal: Seal,
    /// This replica's name, which its leases carry.
    replica: String,
    webhooks: Arc<subjects::webhooks::Queue>,
    /// Notified when any run has been cancelled or abandoned.
    cancels: Arc<Notify>,
    /// Wakes this process's scheduler.
    pub subjects_due: Arc<Notify>,
    /// Notified when any run's pod has sent its result.
    job_ends: Arc<Notify>,
    /// The outgoing webhooks that are told of finished runs.
    receivers: Arc<[Receiver]>,
}

type Tx = Transaction<'static, Any>;

/// A write lost a race: its lease, lock or revision has changed since it was read. Read again, and decide again.
#[derive(Debug, thiserror::Error)]
#[error("the store changed while this was being decided")]
pub struct Conflict;

impl Store {
    fn new(dialect: Dialect, readers: AnyPool, writer: AnyPool, seal: Seal, replica: String) -> Self {
        Self {
            dialect,
            readers,
            writer,
            seal,
            replica,
            webhooks: Arc::default(),
            cancels: Arc::default(),
            subjects_due: Arc::default(),
            job_ends: Arc::default(),
            receivers: Arc::default(),
        }
    }

    /// Opens the store that the server file names, without upgrading it.
    pub async fn of(config: &ServerConfig) -> Result<Self> {
        Ok(Self { receivers: config.receivers.clone(), ..Self::named_by(config).await? })
    }

    async fn named_by(config: &ServerConfig) -> Result<Self> {
        let (dir, key) = (&config.data_dir, config.encryption_key.as_ref());
        let Some((url, key)) = config.database_url.as_ref().zip(key) else {
            return Self::open(dir, key).await;
        };
        ensure!(
            !Self::exists(dir),
            "`database_url` is set, but {} holds a SQLite store, whose environments would be forgotten; copy it with \
             `furrow migrate`, or use another data_dir",
            dir.display()
        );
        Self::connect(dir, url, key).await
    }

    pub fn seal(&self) -> &Seal {
        &self.seal
    }

    /// Whether it is on PostgreSQL, where other replicas may use it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.dialect, Dialect::Postgres(_))
    }
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

fn timestamp(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}

const fn milliseconds(duration: Duration) -> i64 {
    duration.as_millis() as i64
}

/// PostgreSQL's text cannot hold a NUL character.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
