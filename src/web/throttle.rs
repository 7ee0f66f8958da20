//! Slows down guesses at the tokens.
//!
//! The correct token waits in the same queue, because a quick answer would reveal it. There is one queue for all
//! clients, because behind a proxy they all have the same IP address.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::problem::{Problem, Result};

const PENALTY: Duration = Duration::from_millis(500);
/// This many wrong tokens in a row cause no delay.
const BURST: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Holds the time at which the penalties for all wrong tokens so far run out.
#[derive(Clone)]
pub(super) struct Throttle(Arc<Mutex<Instant>>);

impl Throttle {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }

    /// Waits for this request's turn, then looks for the token's `owner`.
    pub async fn check<T>(&self, owner: impl FnOnce() -> Option<T>) -> Result<Option<T>> {
        let mut clear_at = timeout(LONGEST_WAIT, self.0.lock()).await.map_err(|_| Problem::too_many_guesses())?;
        if *clear_at > Instant::now() + PENALTY * BURST {
            sleep_until(*clear_at - PENALTY * BURST).await;
        }
        let owner = owner();
        if owner.is_none() {
            tracing::warn!("a wrong token was refused");
            *clear_at = Instant::now().max(*clear_at) + PENALTY;
        }
        Ok(owner)
    }
}
