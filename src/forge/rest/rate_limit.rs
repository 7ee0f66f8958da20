//! Recognises a rate limit, and fails further requests without sending them until it has passed.

use std::time::Duration;

use http::{Response, StatusCode};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::forge::{ForgeError, Result};

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// For a limit that does not say how long it lasts. Doubled each time in a row.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct RateLimit(Mutex<Option<Pause>>);

#[derive(Clone, Copy)]
struct Pause {
    until: Instant,
    length: Duration,
}

impl RateLimit {
    pub fn check(&self) -> Result<()> {
        match self.0.lock().and_then(Pause::remaining) {
            Some(wait) => Err(ForgeError::RateLimited(wait)),
            None => Ok(()),
        }
    }

    pub fn observe(&self, response: &Response<Vec<u8>>) -> Result<()> {
        let mut pause = self.0.lock();
        if !is_rate_limit(response) {
            pause.take_if(|pause| pause.remaining().is_none());
            return Ok(());
        }
        // Requests that were already under way meet the same limit, which is no reason to double.
        if let Some(wait) = pause.and_then(Pause::remaining) {
            return Err(ForgeError::RateLimited(wait));
        }
        let default = pause.map_or(DEFAULT_WAIT, |last| DEFAULT_WAIT.max(last.length * 2));
        let length = stated_wait(response).unwrap_or(default).clamp(SHORTEST_WAIT, LONGEST_WAIT);
        let until = Instant::now() + length;
        *pause = Some(Pause { until, length });
        Err(ForgeError::RateLimited(length))
    }
}

impl Pause {
    fn remaining(self) -> Option<Duration> {
        self.until.checked_duration_since(Instant::now())
    }
}

fn is_rate_limit(response: &Response<Vec<u8>>) -> bool {
    match response.status() {
        StatusCode::TOO_MANY_REQUESTS => true,
        // GitHub uses 403 for limits and for refusals alike.
        StatusCode::FORBIDDEN => {
            stated_wait(response).is_some() || String::from_utf8_lossy(response.body()).contains("rate limit")
        }
        _ => false,
    }
}

fn stated_wait(response: &Response<Vec<u8>>) -> Option<Duration> {
    let number = |name: &str| response.headers().get(name)?.to_str().ok()?.parse::<u64>().ok();
    let until_reset = || {
        let now = Timestamp::now().as_second().unsigned_abs();
        let reset = number("x-ratelimit-reset")?;
        (number("x-ratelimit-remaining")? == 0).then(|| reset.saturating_sub(now))
    };
    number("retry-after").or_else(until_reset).map(Duration::from_secs)
}
