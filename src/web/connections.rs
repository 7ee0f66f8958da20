//! Limits the number of open connections, and the total size of the request bodies that they hold in memory.
//!
//! At a limit, furrow closes the oldest connection instead of queueing the new one. With a queue, slow clients could
//! keep the forge's webhooks out. A real webhook is answered within moments, so it is never the oldest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// How long a request is safe from having its connection closed to make room.
const GRACE: Duration = Duration::from_millis(500);
/// The limit for all bodies together. Two webhooks of the largest size fit.
const MOST_BYTES: usize = 56 << 20;

#[derive(Clone)]
pub(super) struct Connections {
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

/// One connection's entry in [`Connections`].
#[derive(Clone)]
pub(super) struct Connection {
    id: u64,
    eviction: Arc<Notify>,
    table: Arc<Mutex<Table>>,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { limit, table: Arc::default() }
    }

    pub async fn admit(&self) -> Connection {
        let oldest = |table: &Table| {
            let all = table.entries.iter().map(|(id, entry)| (entry.since, *id));
            all.min().filter(|_| table.entries.len() >= self.limit)
        };
        let to_evict = oldest(&self.table.lock());
        if let Some((since, _)) = to_evict.filter(|(since, _)| since.elapsed() < GRACE) {
            tokio::time::sleep_until(since + GRACE).await;
        }
        // Lets the connection that was evicted last time close its socket.
        tokio::task::yield_now().await;
        let mut table = self.table.lock();
        if let Some((_, id)) = oldest(&table) {
            table.evict(id);
        }
        table.next_id += 1;
        let (id, eviction) = (table.next_id, Arc::<Notify>::default());
        table.entries.insert(id, Entry { since: Instant::now(), bytes: 0, eviction: eviction.clone() });
        Connection { id, eviction, table: self.table.clone() }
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

impl Connection {
    pub fn begin_request(&self) {
        if let Some(entry) = self.table.lock().entries.get_mut(&self.id) {
            entry.since = Instant::now();
        }
    }

    /// Records how many body bytes it has in memory. Over the limit, those with the largest bytes × age are closed.
    pub fn set_buffered(&self, bytes: usize) {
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

    pub fn close(&self) {
        self.table.lock().evict(self.id);
    }
}
