//! All SQL. It is written to suit PostgreSQL as well as SQLite; `open` holds what is SQLite's own.
//!
//! Each method is one transaction. Whatever may hold a secret is sealed before it is stored.

mod blobs;
mod commit;
mod environments;
mod open;
mod outbox;
mod records;
mod repos;
mod runs;
mod seal;
mod subjects;

use jiff::Timestamp;
use sqlx::{Any, AnyPool, Transaction};

pub use commit::{Conflict, Index};
pub use records::Inbox;
pub use repos::KnownRepo;
pub use runs::{Claim, Finished};
pub use seal::Seal;
pub use subjects::{LEASE, Lease, Urgency};

#[derive(Clone)]
pub struct Store {
    readers: AnyPool,
    /// One connection, so that writers queue here rather than spin on the file's lock.
    writer: AnyPool,
    seal: Seal,
}

type Tx = Transaction<'static, Any>;

impl Store {
    pub fn seal(&self) -> &Seal {
        &self.seal
    }
}

fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

fn moment(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}
