//! How a fake fails or lags: once and on cue, for a while, or at random. It also counts the calls.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use tokio::sync::watch;

use super::super::{Dice, Fault};
use super::Fake;
use super::http::{Answer, Call};

/// It holds for the API and for git alike.
#[derive(Clone, Default)]
pub enum Health {
    #[default]
    Sound,
    /// Every request gets this status, and has no effect.
    Down(u16),
    /// Every request takes effect at once, and is answered this much later.
    Slow(Duration),
    /// No request gets anywhere until the health changes.
    Hanging,
    /// Some requests fail, before or after they take effect.
    Flaky(Arc<Dice>),
}

#[derive(Default)]
pub struct Weather {
    health: watch::Sender<Health>,
    mishaps: Vec<Mishap>,
    /// The method and path of each.
    pub requests: Vec<(String, String)>,
    pub failed_before: usize,
    pub failed_after: usize,
    /// After a change, each address gives its old answer this many more times.
    pub lag: usize,
    /// By address: its last answer, and how often that has been given since it went stale.
    replica: HashMap<String, (Answer, usize)>,
    late: Vec<Call>,
}

/// Takes the place of the answer to the next request that matches.
struct Mishap {
    method: String,
    path_contains: String,
    answer: Answer,
    effect: Effect,
}

#[derive(Clone, Copy)]
enum Effect {
    None,
    Now,
    Late,
}

impl Fault {
    fn spoils(self) -> (Answer, Effect) {
        let (status, effect) = match self {
            Self::Before(status) => (status, Effect::None),
            Self::After(status) => (status, Effect::Now),
            Self::Late(status) => (status, Effect::Late),
        };
        let answer = Answer::error(status, "Something went wrong");
        (if status == 429 { answer.with("retry-after", 1) } else { answer }, effect)
    }
}

impl Fake {
    pub fn set_health(&self, health: Health) {
        self.model().weather.health.send_replace(health);
    }

    pub fn fail_next(&self, method: &str, path_contains: &str, fault: Fault, times: usize) {
        for _ in 0..times {
            self.expect(method, path_contains, fault.spoils());
        }
    }

    pub fn answer_next(&self, method: &str, path_contains: &str, answer: Answer) {
        self.expect(method, path_contains, (answer, Effect::None));
    }

    fn expect(&self, method: &str, path_contains: &str, (answer, effect): (Answer, Effect)) {
        let (method, path_contains) = (method.to_owned(), path_contains.to_owned());
        self.model().weather.mishaps.push(Mishap { method, path_contains, answer, effect });
    }

    /// Returns how many there were.
    pub async fn land_late_requests(&self) -> usize {
        let late = std::mem::take(&mut self.model().weather.late);
        for call in &late {
            self.route(call).await;
        }
        late.len()
    }

    /// How many such requests have come so far.
    pub fn count(&self, method: &str, path_contains: &str) -> usize {
        let is_such = |(used, path): &&(String, String)| used == method && path.contains(path_contains);
        self.model().weather.requests.iter().filter(is_such).count()
    }

    pub(super) async fn handle(&self, call: Call) -> Response {
        let mut health = {
            let weather = &mut self.model().weather;
            weather.requests.push((call.method().to_owned(), call.path().to_owned()));
            weather.health.subscribe()
        };
        let health = health.wait_for(|health| !matches!(health, Health::Hanging)).await.unwrap().clone();
        let spoilt = self.model().weather.spoil(&call, &health);
        let response = match spoilt {
            None => self.route(&call).await,
            Some((answer, effect)) => {
                match effect {
                    Effect::None => {}
                    Effect::Now => drop(self.route(&call).await),
                    Effect::Late => self.model().weather.late.push(call),
                }
                answer.into_response()
            }
        };
        if let Health::Slow(delay) = health {
            tokio::time::sleep(delay).await;
        }
        response
    }
}

impl Weather {
    pub fn as_a_replica_has_it(&mut self, call: &Call, fresh: Answer) -> Answer {
        if self.lag == 0 || (call.method(), fresh.status) != ("GET", 200) {
            return fresh;
        }
        let address = format!("{}?{}", call.path(), call.raw_query());
        let (old, times) = self.replica.entry(address).or_insert((fresh.clone(), 0));
        if old.body != fresh.body && *times < self.lag {
            *times += 1;
        } else {
            (*old, *times) = (fresh, 0);
        }
        old.clone()
    }

    fn spoil(&mut self, call: &Call, health: &Health) -> Option<(Answer, Effect)> {
        let is_for_it = |it: &Mishap| it.method == call.method() && call.path().contains(&it.path_contains);
        if let Some(index) = self.mishaps.iter().position(is_for_it) {
            let mishap = self.mishaps.remove(index);
            return Some((mishap.answer, mishap.effect));
        }
        let is_write = call.method() != "GET" && call.path().contains("/api/");
        let fault = match health {
            Health::Down(status) => Fault::Before(*status),
            Health::Flaky(dice) if is_write && dice.percent(15) => {
                *dice.pick(&[Fault::Before(500), Fault::Before(503), Fault::After(502), Fault::After(504)])
            }
            Health::Flaky(dice) if dice.percent(2) => Fault::Before(if dice.percent(10) { 429 } else { 502 }),
            _ => return None,
        };
        match fault {
            Fault::Before(_) => self.failed_before += 1,
            Fault::After(_) | Fault::Late(_) => self.failed_after += 1,
        }
        Some(fault.spoils())
    }
}
