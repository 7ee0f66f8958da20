//! Sends the outgoing webhooks: events that are signed according to the Standard Webhooks specification, and Slack
//! messages.
//!
//! Each receiver has its own loop, so one that is down delays no other. An event may be delivered twice, with the same
//! id.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder, StatusCode, redirect};
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Serialize;
use sha2::Sha256;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use super::overview::{OutputInfo, RunInfo, Time};
use super::{Reloader, Service, slack};
use crate::config::{Receiver, WebhookFormat};
use crate::model::Event;
use crate::runtime::{POLL, in_time};
use crate::store::{Delivery, RunRow};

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

/// What to make of an attempt that failed.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Failure {
    MayPass,
    /// The receiver wants nothing at all for this long, if it says.
    RateLimited(Option<Duration>),
    Permanent,
}

/// Keeps a loop going for each receiver that the server file has.
pub async fn run(reloader: Arc<Reloader>) {
    let (mut loops, mut by_name) = (JoinSet::new(), HashMap::<String, AbortHandle>::new());
    let mut news = reloader.news();
    loop {
        let service = reloader.latest();
        by_name.retain(|name, sender| {
            let is_kept = service.config.receivers.iter().any(|receiver| receiver.name == *name);
            if !is_kept {
                sender.abort();
            }
            is_kept
        });
        while loops.try_join_next().is_some() {}
        for Receiver { name, .. } in service.config.receivers.iter() {
            by_name.entry(name.clone()).or_insert_with(|| loops.spawn(send_to(reloader.clone(), name.clone())));
        }
        news.changed().await.ok();
    }
}

async fn send_to(reloader: Arc<Reloader>, webhook: String) {
    let client = Client::builder().user_agent(concat!("furrow/", env!("CARGO_PKG_VERSION")));
    let client = match client.redirect(redirect::Policy::none()).timeout(ANSWER_WITHIN).build() {
        Ok(client) => client,
        Err(error) => return tracing::error!(webhook, "cannot send webhooks: {error}"),
    };
    let warn = |error| tracing::warn!(webhook, "cannot read the outbox: {error}");
    in_time(reloader.latest().store.drop_unclaimed_deliveries(TRIED_FOR * 7)).await.unwrap_or_else(warn);
    loop {
        sleep(deliver_next(&reloader, &client, &webhook).await.map_err(warn).unwrap_or(POLL)).await;
    }
}

/// Returns how long to wait before the next.
async fn deliver_next(reloader: &Arc<Reloader>, client: &Client, webhook: &str) -> Result<Duration> {
    let Some(delivery) = in_time(reloader.latest().store.claim_delivery(webhook)).await? else { return Ok(POLL) };
    let service = reloader.current().await;
    let Some(receiver) = service.config.receivers.iter().find(|own| own.name == webhook) else { return Ok(POLL) };
    let (run, sent) = (delivery.run.0.as_str(), Sender { service: &service, receiver, client }.send(&delivery).await);
    let again = sent.as_ref().err().and_then(|(failure, _)| next_try(&delivery, *failure));
    let result = match (&sent, again) {
        (Ok(()), _) => "delivered",
        (Err((_, error)), Some(wait)) => {
            tracing::warn!(webhook, run, retry_in = ?wait, "cannot deliver a webhook: {error:#}");
            "failed"
        }
        (Err((Failure::Permanent, error)), None) => {
            tracing::error!(webhook, run, "a message is dropped, since Slack refuses it: {error:#}");
            "given_up"
        }
        (Err((_, error)), None) => {
            tracing::error!(webhook, run, "a webhook is dropped after a day of failed attempts: {error:#}");
            "given_up"
        }
    };
    in_time(service.store.settle_delivery(&delivery, again)).await?;
    service.metrics.count_delivery(webhook, result);
    Ok(again.filter(|_| matches!(sent, Err((Failure::RateLimited(_), _)))).unwrap_or_default())
}

struct Sender<'a> {
    service: &'a Service,
    receiver: &'a Receiver,
    client: &'a Client,
}

impl Sender<'_> {
    async fn send(&self, delivery: &Delivery) -> Result<(), (Failure, anyhow::Error)> {
        let request = in_time(self.request(delivery)).await.map_err(|error| (Failure::MayPass, error))?;
        // The URL may hold a secret.
        let mut reply = request.send().await.map_err(|error| (Failure::MayPass, anyhow!(error.without_url())))?;
        let (status, is_slack) = (reply.status(), matches!(self.receiver.format, WebhookFormat::Slack));
        if status.is_success() {
            return Ok(());
        }
        let failure = failure(status, reply.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()), is_slack);
        let body = if is_slack { reply.chunk().await.ok().flatten() } else { None };
        let error = match body.as_deref().and_then(slack::error_code) {
            _ if status.is_redirection() => {
                anyhow!("it answered {status}, and no redirect is followed; correct its `url`")
            }
            Some(code) => anyhow!("it answered {status}, `{code}`"),
            None => anyhow!("it answered {status}"),
        };
        Err((failure, error))
    }

    async fn request(&self, delivery: &Delivery) -> Result<RequestBuilder> {
        let row = self.service.store.run_row(&delivery.run).await?.context("its run is no longer stored")?;
        let request = self.client.post(self.receiver.url.clone());
        let WebhookFormat::Standard(key) = &self.receiver.format else {
            return Ok(request.json(&slack::message(self.service, &row).await?));
        };
        let body = serde_json::to_string(&self.payload(&row).await?)?;
        let (id, now) = (format!("evt_{}", delivery.run), Timestamp::now().as_second());
        Ok(request
            .header("content-type", "application/json")
            .header("webhook-signature", signature(key.expose_secret(), &id, now, &body)?)
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .body(body))
    }

    async fn payload(&self, row: &RunRow) -> Result<Payload> {
        let overview = self.service.overview_of(&row.run.subject.repo).await?;
        let (event, run) = (Event::of(&row.run).context("its run does not produce an event")?, overview.run(row));
        let subject = &row.run.subject;
        let outputs = match row.run.state().filter(|_| event == Event::Apply) {
            Some(state) => overview.outputs_in(state, &subject.repo, Some(subject)).await?,
            None => Vec::new(),
        };
        Ok(Payload { event, timestamp: run.finished_at.unwrap_or(run.created_at), run, outputs })
    }
}

/// Slack answers 4xx for a revoked URL or an archived channel, which no retry mends. Other receivers get their day.
fn failure(status: StatusCode, retry_after: Option<&str>, is_slack: bool) -> Failure {
    match status {
        StatusCode::TOO_MANY_REQUESTS => {
            Failure::RateLimited(retry_after.and_then(|seconds| seconds.trim().parse().ok()).map(Duration::from_secs))
        }
        StatusCode::REQUEST_TIMEOUT => Failure::MayPass,
        _ if is_slack && !status.is_server_error() => Failure::Permanent,
        _ => Failure::MayPass,
    }
}

fn next_try(delivery: &Delivery, failure: Failure) -> Option<Duration> {
    let wait = match failure {
        Failure::Permanent => return None,
        Failure::RateLimited(Some(wait)) => wait,
        Failure::RateLimited(None) | Failure::MayPass => {
            Duration::from_secs(1 << delivery.attempts.saturating_sub(1).min(20))
        }
    };
    (delivery.age < TRIED_FOR).then_some(wait.clamp(Duration::from_secs(1), LONGEST_WAIT))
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
            next_try(&delivery, Failure::MayPass).map(|wait| wait.as_secs())
        };
        assert_eq!([wait(1, 0), wait(2, 0), wait(12, 0)], [Some(1), Some(2), Some(2048)]);
        assert_eq!([wait(13, 1), wait(99, 23), wait(36, 24)], [Some(3600), Some(3600), None]);
    }

    #[test]
    fn a_rate_limit_is_waited_out_and_only_slacks_refusals_are_final() {
        let delivery = Delivery { receiver: String::new(), run: RunId(String::new()), attempts: 3, age: POLL };
        for (status, retry_after, is_slack, seconds) in [
            (429, Some("30"), true, Some(30)),
            (429, Some("0"), false, Some(1)),
            (429, Some("99999999"), true, Some(3600)),
            (429, Some("soon"), true, Some(4)),
            (500, None, true, Some(4)),
            (408, None, true, Some(4)),
            (410, None, false, Some(4)),
            (410, None, true, None),
            (302, None, true, None),
        ] {
            let failure = failure(StatusCode::from_u16(status).unwrap(), retry_after, is_slack);
            assert_eq!(next_try(&delivery, failure), seconds.map(Duration::from_secs), "{status} {retry_after:?}");
        }
    }
}
