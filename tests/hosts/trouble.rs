//! What a test can make go wrong with a host: its webhooks, its API and its set-up.

use super::{Deliveries, Dice, Host, Role};

/// An HTTP status in place of the answer, before or after the request takes effect.
#[derive(Debug, Clone, Copy)]
pub enum Fault {
    Before(u16),
    After(u16),
    /// It takes effect at [`super::Fake::land_late_requests`].
    Late(u16),
}

impl Host {
    /// Spoils the next `times` requests that match. Fakes only.
    pub fn fail_next(&self, method: &str, path_contains: &str, fault: Fault, times: usize) {
        self.fake().fail_next(method, path_contains, fault, times);
    }

    /// How often each later webhook arrives: 0 loses it, 2 doubles it.
    pub fn set_copies(&self, copies: usize) {
        self.relay.set_copies(copies);
    }

    /// Later webhooks wait for [`Self::release_webhooks_newest_first`].
    pub fn hold_webhooks(&self) {
        self.relay.hold();
    }

    pub fn release_webhooks_newest_first(&self) {
        self.relay.release_newest_first();
    }

    /// With dice, webhooks are lost, doubled and delayed at random.
    pub fn set_webhook_storm(&self, dice: Option<Dice>) {
        self.relay.set_storm(dice);
    }

    pub fn stormy_deliveries(&self) -> Deliveries {
        self.relay.tally()
    }

    /// Keeps the owner.
    pub async fn rename(&self, name: &str) {
        self.site.rename(name).await;
    }

    pub async fn set_bot_role(&self, role: Role) {
        self.site.set_bot_role(role).await;
    }

    /// Adds a webhook that is switched off, sends only pushes, and has the wrong secret.
    pub async fn add_broken_webhook(&self, url: &str) {
        self.site.add_broken_webhook(url).await;
    }
}
