//! Slows down guesses at the admin token.
//!
//! A right token waits in the same queue, or a quick answer would give it away. There is one queue for all
//! addresses, since behind a proxy they are all the same.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::problem::{Problem, Result};

const COST: Duration = Duration::from_millis(500);
/// So many slips in a row cost nothing.
const FREE: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// The time by which the wrong guesses so far are paid for.
#[derive(Clone)]
pub(super) struct Guesses(Arc<Mutex<Instant>>);

impl Guesses {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    /// Calls `is_right` when its turn has come.
    pub async fn check(&self, is_right: impl FnOnce() -> bool) -> Result<bool> {
        let mut paid_at = timeout(LONGEST_WAIT, self.0.lock()).await.map_err(|_| Problem::too_many_guesses())?;
        if *paid_at > Instant::now() + COST * FREE {
            sleep_until(*paid_at - COST * FREE).await;
        }
        let is_right = is_right();
        if !is_right {
            tracing::warn!("a wrong admin token was refused");
            *paid_at = Instant::now().max(*paid_at) + COST;
        }
        Ok(is_right)
    }
}
