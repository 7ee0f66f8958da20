//! Bounds the open connections, and the bytes of bodies that they have in memory.
//!
//! A queue would let stalled strangers keep the forge out. So at a limit, whoever has been in the way the longest
//! is closed. A true webhook is answered within moments, and is never that one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// What a request gets before its connection can be closed to make room.
const LEAST_TURN: Duration = Duration::from_millis(500);
/// Of all bodies together. It holds two of the largest.
const MOST_BYTES: usize = 56 << 20;

#[derive(Clone)]
pub(super) struct Clients {
    limit: usize,
    table: Arc<Mutex<Table>>,
}

#[derive(Default)]
struct Table {
    next_id: u64,
    entries: HashMap<u64, Entry>,
    bytes: usize,
}

struct Entry {
    /// When it connected, or began its last request.
    since: Instant,
    bytes: usize,
    eviction: Arc<Notify>,
}

/// One connection.
#[derive(Clone)]
pub(super) struct Client {
    id: u64,
    eviction: Arc<Notify>,
    table: Arc<Mutex<Table>>,
}

impl Clients {
    pub fn new(limit: usize) -> Self {
        Self { limit, table: Arc::default() }
    }

    pub async fn admit(&self) -> Client {
        let oldest = |table: &Table| {
            let all = table.entries.iter().map(|(id, entry)| (entry.since, *id));
            all.min().filter(|_| table.entries.len() >= self.limit)
        };
        let in_the_way = oldest(&self.table.lock());
        if let Some((since, _)) = in_the_way.filter(|(since, _)| since.elapsed() < LEAST_TURN) {
            tokio::time::sleep_until(since + LEAST_TURN).await;
        }
        // Lets the one that was evicted before close its descriptor.
        tokio::task::yield_now().await;
        let mut table = self.table.lock();
        if let Some((_, id)) = oldest(&table) {
            table.evict(id);
        }
        table.next_id += 1;
        let (id, eviction) = (table.next_id, Arc::<Notify>::default());
        table.entries.insert(id, Entry { since: Instant::now(), bytes: 0, eviction: eviction.clone() });
        Client { id, eviction, table: self.table.clone() }
    }
}

impl Table {
    fn evict(&mut self, id: u64) {
        if let Some(entry) = self.entries.remove(&id) {
            self.bytes -= entry.bytes;
            entry.eviction.notify_one();
        }
    }
}

impl Client {
    pub fn begin_request(&self) {
        if let Some(entry) = self.table.lock().entries.get_mut(&self.id) {
            entry.since = Instant::now();
        }
    }

    /// Says how much of a body it now has in memory. Past the limit, those that have held the most for the longest go.
    pub fn hold(&self, bytes: usize) {
        let mut table = self.table.lock();
        let Some(entry) = table.entries.get_mut(&self.id) else { return };
        let before = std::mem::replace(&mut entry.bytes, bytes);
        table.bytes = table.bytes - before + bytes;
        while table.bytes > MOST_BYTES {
            let cost = |entry: &Entry| entry.bytes as u128 * (entry.since.elapsed().as_micros() + 1);
            let Some((&id, _)) = table.entries.iter().max_by_key(|(_, entry)| cost(entry)) else { return };
            table.evict(id);
        }
    }

    pub async fn evicted(&self) {
        self.eviction.notified().await;
    }

    pub fn leave(&self) {
        self.table.lock().evict(self.id);
    }
}
