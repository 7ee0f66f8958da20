//! Recognises a rate limit, and fails further requests without sending them until it has passed.
//!
//! [`optional`] requests stop earlier, so that they never use up what plans and applies need.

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

/// Optional requests leave one part in this many of the allowance.
const RESERVED: u64 = 4;

tokio::task_local! {
    static OPTIONAL: ();
}

/// Runs work whose requests give way to all others.
pub async fn optional<T>(work: impl Future<Output = T>) -> T {
    OPTIONAL.scope((), work).await
}

pub fn is_optional() -> bool {
    OPTIONAL.try_with(|()| ()).is_ok()
}

#[derive(Default)]
pub struct RateLimit {
    all: Mutex<Option<Pause>>,
    optional: Mutex<Option<Pause>>,
}

#[derive(Clone, Copy)]
struct Pause {
    until: Instant,
    length: Duration,
}

impl RateLimit {
    pub fn check(&self) -> Result<()> {
        let of_optional = self.optional.lock().filter(|_| is_optional()).and_then(Pause::remaining);
        match self.all.lock().and_then(Pause::remaining).or(of_optional) {
            Some(wait) => Err(ForgeError::RateLimited(wait)),
            None => Ok(()),
        }
    }

    pub fn observe(&self, response: &Response<Vec<u8>>) -> Result<()> {
        if let Some(length) = until_refill(response) {
            *self.optional.lock() = Some(Pause { until: Instant::now() + length, length });
        }
        let mut pause = self.all.lock();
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

/// `None` unless the allowance is down to its reserve. GitLab's headers lack the `x-`.
fn until_refill(response: &Response<Vec<u8>>) -> Option<Duration> {
    let number = |name: &str| {
        let value = ["x-", ""].iter().find_map(|start| response.headers().get(format!("{start}ratelimit-{name}")));
        value?.to_str().ok()?.parse::<u64>().ok()
    };
    let wait = Duration::from_secs(number("reset")?.saturating_sub(Timestamp::now().as_second().unsigned_abs()));
    (number("remaining")? < number("limit")? / RESERVED).then_some(wait.min(LONGEST_WAIT))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn optional_requests_leave_a_quarter_of_the_allowance() {
        for (prefix, remaining, may_ask) in [("x-", 1250, true), ("x-", 1249, false), ("", 3, false)] {
            let headers = [("limit", 5000), ("remaining", remaining), ("reset", Timestamp::now().as_second() + 600)];
            let with =
                |it: http::response::Builder, (name, value)| it.header(format!("{prefix}ratelimit-{name}"), value);
            let limit = RateLimit::default();
            limit.observe(&headers.into_iter().fold(Response::builder(), with).body(Vec::new()).unwrap()).unwrap();
            assert_eq!((limit.check().is_ok(), optional(async { limit.check() }).await.is_ok()), (true, may_ask));
        }
    }
}
