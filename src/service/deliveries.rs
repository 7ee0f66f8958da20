//! Sends the outgoing webhooks, signed according to the Standard Webhooks specification.
//!
//! Each receiver has its own loop, so one that is down delays no other. An event may be delivered twice, with the same
//! id.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reqwest::{Client, redirect};
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Serialize;
use sha2::Sha256;
use tokio::task::JoinSet;

use super::Service;
use super::overview::{OutputInfo, RunInfo, Time};
use crate::config::Receiver;
use crate::model::Event;
use crate::runtime::{POLL, in_time};
use crate::store::Delivery;

const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const TRIED_FOR: Duration = Duration::from_secs(24 * 3600);

/// The body of an outgoing webhook.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Event")]
pub struct Payload {
    #[serde(rename = "type")]
    #[schemars(with = "String", extend("enum" = Event::ALL))]
    event: Event,
    /// When the run ended.
    timestamp: Time,
    run: RunInfo,
    /// What an `apply` left in the state.
    outputs: Vec<OutputInfo>,
}

pub fn start(service: &Arc<Service>, loops: &mut JoinSet<()>) -> Result<()> {
    for receiver in service.config.receivers.iter() {
        let client = Client::builder().user_agent(concat!("furrow/", env!("CARGO_PKG_VERSION")));
        let client = client.redirect(redirect::Policy::none()).timeout(ANSWER_WITHIN).build()?;
        loops.spawn(Sender { service: service.clone(), receiver: receiver.clone(), client }.run());
    }
    Ok(())
}

struct Sender {
    service: Arc<Service>,
    receiver: Receiver,
    client: Client,
}

impl Sender {
    async fn run(self) {
        let warn = |error| tracing::warn!(webhook = self.receiver.name, "cannot read the outbox: {error}");
        in_time(self.service.store.drop_unclaimed_deliveries(TRIED_FOR * 7)).await.unwrap_or_else(warn);
        loop {
            if self.deliver_next().await.map_err(warn) != Ok(true) {
                tokio::time::sleep(POLL).await;
            }
        }
    }

    /// Returns whether a delivery was due.
    async fn deliver_next(&self) -> Result<bool> {
        let Service { store, metrics, .. } = &*self.service;
        let webhook = self.receiver.name.as_str();
        let Some(delivery) = in_time(store.claim_delivery(webhook)).await? else { return Ok(false) };
        let run = delivery.run.0.as_str();
        let (result, again) = match (self.send(&delivery).await, next_try(&delivery)) {
            (Ok(()), _) => ("delivered", None),
            (Err(error), Some(wait)) => {
                tracing::warn!(webhook, run, retry_in = ?wait, "cannot deliver a webhook: {error:#}");
                ("failed", Some(wait))
            }
            (Err(error), None) => {
                tracing::error!(webhook, run, "a webhook is dropped after a day of failed attempts: {error:#}");
                ("given_up", None)
            }
        };
        in_time(store.settle_delivery(&delivery, again)).await?;
        metrics.count_delivery(webhook, result);
        Ok(true)
    }

    async fn send(&self, delivery: &Delivery) -> Result<()> {
        let body = serde_json::to_string(&in_time(self.payload(delivery)).await?)?;
        let (id, now) = (format!("evt_{}", delivery.run), Timestamp::now().as_second());
        let request = (self.client.post(self.receiver.url.clone()))
            .header("content-type", "application/json")
            .header("webhook-signature", signature(self.receiver.key.expose_secret(), &id, now, &body)?)
            .header("webhook-id", id)
            .header("webhook-timestamp", now);
        // The URL may hold a secret.
        let status = request.body(body).send().await.map_err(|error| anyhow!(error.without_url()))?.status();
        ensure!(!status.is_redirection(), "it answered {status}, and no redirect is followed; correct its `url`");
        ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }

    async fn payload(&self, delivery: &Delivery) -> Result<Payload> {
        let row = self.service.store.run_row(&delivery.run).await?.context("its run is no longer stored")?;
        let overview = self.service.overview().await?;
        let (event, run) = (Event::of(&row.run).context("its run does not produce an event")?, overview.run(&row));
        let subject = &row.run.subject;
        let outputs = match row.run.state().filter(|_| event == Event::Apply) {
            Some(state) => overview.outputs_in(state, &subject.repo, Some(subject)).await?,
            None => Vec::new(),
        };
        Ok(Payload { event, timestamp: run.finished_at.unwrap_or(run.created_at), run, outputs })
    }
}

fn next_try(delivery: &Delivery) -> Option<Duration> {
    let wait = Duration::from_secs(1 << delivery.attempts.saturating_sub(1).min(20)).min(LONGEST_WAIT);
    (delivery.age < TRIED_FOR).then_some(wait)
}

fn signature(key: &[u8], id: &str, timestamp: i64, body: &str) -> Result<String> {
    let mac = Hmac::<Sha256>::new_from_slice(key)?.chain_update(format!("{id}.{timestamp}.")).chain_update(body);
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RunId;

    #[test]
    fn waits_double_up_to_an_hour_and_end_after_a_day() {
        let wait = |attempts, hours: u64| {
            let age = Duration::from_secs(hours * 3600);
            let delivery = Delivery { receiver: String::new(), run: RunId(String::new()), attempts, age };
            next_try(&delivery).map(|wait| wait.as_secs())
        };
        assert_eq!([wait(1, 0), wait(2, 0), wait(12, 0)], [Some(1), Some(2), Some(2048)]);
        assert_eq!([wait(13, 1), wait(99, 23), wait(36, 24)], [Some(3600), Some(3600), None]);
    }
}
