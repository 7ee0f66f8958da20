//! The blows that are dealt to furrow, its forge and its webhooks while the people work.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::RwLock;
use tokio::time::sleep;

use super::setting;
use crate::hosts::{Dice, Health};
use crate::world::{Postgres, Service, World};

/// Some pauses outlast every lease, if `CHAOS_LONG_PAUSES` is `true`.
const LONG_PAUSE: Duration = Duration::from_secs(40);

pub struct Storm<'a> {
    world: &'a World,
    /// That of the replicas, if there are any.
    database: Option<&'a Postgres>,
    restarting: RwLock<()>,
    blows: RefCell<BTreeMap<&'static str, usize>>,
}

impl<'a> Storm<'a> {
    pub fn new(world: &'a World, database: Option<&'a Postgres>) -> Self {
        Self { world, database, restarting: RwLock::default(), blows: RefCell::default() }
    }

    /// Returns, with everything running again, once it `is_over`.
    pub async fn rage(&self, dice: Dice, is_over: &Cell<bool>) {
        let host = &self.world.host;
        host.set_webhook_storm(Some(dice.split()));
        let replicas = self.world.replicas().into_iter().map(|replica| self.strike(replica, dice.split(), is_over));
        let (replicas, database) = (join_all(replicas), self.restart_the_database(dice.split(), is_over));
        tokio::join!(replicas, database, self.fail_the_forge(dice.split(), is_over));
        host.set_webhook_storm(None);
        host.fake().set_health(Health::Sound);
    }

    async fn fail_the_forge(&self, dice: Dice, is_over: &Cell<bool>) {
        let (fake, flaky) = (self.world.host.fake(), Health::Flaky(Arc::new(dice.split())));
        while !is_over.get() {
            let (health, blow) = match dice.below(16) {
                0 => (Health::Down(503), Some("Spells of the forge being down")),
                1 => (Health::Slow(dice.millis(100..500)), Some("Spells of the forge being slow")),
                _ => (flaky.clone(), None),
            };
            blow.inspect(|blow| self.count(blow));
            fake.set_health(health);
            sleep(dice.millis(500..1500)).await;
        }
    }

    /// Each replica is struck less often than a lone service, so that the blows come at the same rate.
    async fn strike(&self, replica: &Service, dice: Dice, is_over: &Cell<bool>) {
        let calm = 150 * self.world.replicas().len();
        while self.lasts_for_calls(5 + dice.below(calm), is_over).await {
            if self.database.is_some() && dice.percent(50) {
                let is_long = dice.percent(25) && setting("CHAOS_LONG_PAUSES", false);
                self.count(if is_long { "Pauses longer than a lease" } else { "Pauses" });
                replica.pause();
                lasts(if is_long { LONG_PAUSE } else { dice.millis(200..4000) }, is_over).await;
                replica.resume();
                continue;
            }
            self.count("Kills");
            replica.kill();
            sleep(dice.millis(0..500)).await;
            // A replica does not start without its database.
            let _database_is_up = self.restarting.read().await;
            replica.start().await;
            self.world.host.deliver_to(&self.world.webhook_url());
        }
    }

    async fn restart_the_database(&self, dice: Dice, is_over: &Cell<bool>) {
        let Some(database) = self.database else { return };
        let mut calm = 30 + dice.below(200);
        while self.lasts_for_calls(calm, is_over).await {
            let _no_replica_starts = self.restarting.write().await;
            self.count("Restarts of the database");
            database.restart().await;
            calm = 1000 + dice.below(3000);
        }
    }

    /// The calm between blows is counted in furrow's calls to the forge. Counted in seconds, it
    /// would let a busy machine finish nothing.
    async fn lasts_for_calls(&self, count: usize, is_over: &Cell<bool>) -> bool {
        let calls = || self.world.host.fake().model().weather.requests.len();
        let end = calls() + count;
        lasts_until(|| calls() >= end, is_over).await
    }

    fn count(&self, blow: &'static str) {
        *self.blows.borrow_mut().entry(blow).or_default() += 1;
    }

    pub fn figures(&self) -> Vec<(&'static str, usize)> {
        let (webhooks, model) = (self.world.host.stormy_deliveries(), self.world.host.fake().model());
        let mut figures = vec![
            ("Webhooks", webhooks.made),
            ("Webhooks lost", webhooks.lost),
            ("Webhooks doubled", webhooks.doubled),
            ("Webhooks delayed, and so reordered", webhooks.delayed),
            ("Forge calls failed before they acted", model.weather.failed_before),
            ("Forge calls failed after they acted", model.weather.failed_after),
        ];
        figures.extend(self.blows.borrow().clone());
        figures
    }
}

/// Waits, and returns whether the storm lasted for so long.
async fn lasts(time: Duration, is_over: &Cell<bool>) -> bool {
    let end = Instant::now() + time;
    lasts_until(|| Instant::now() >= end, is_over).await
}

async fn lasts_until(has_come: impl Fn() -> bool, is_over: &Cell<bool>) -> bool {
    while !is_over.get() && !has_come() {
        sleep(Duration::from_millis(50)).await;
    }
    !is_over.get()
}
