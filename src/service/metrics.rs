//! Prometheus metrics. No label names a repository, a project or a person.
//!
//! Counters belong to this process. Gauges are read from the store, so all replicas report the same values.

use std::time::Duration;

use anyhow::Result;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::Service;
use super::overview::STATES;
use super::readiness::promptly;
use crate::config::ServerConfig;
use crate::forge::{ForgeError, WebhookError};
use crate::model::Run;
use crate::store::Store;

const SECONDS: [f64; 13] = [0.25, 1., 2.5, 5., 10., 30., 60., 120., 300., 600., 1800., 3600., 14400.];
const FORGE_ERRORS: [&str; 5] = ["not_found", "refused", "unauthorized", "rate_limited", "unavailable"];
const WEBHOOK_RESULTS: [&str; 3] = ["authentic", "unauthentic", "malformed"];
const DELIVERY_RESULTS: [&str; 3] = ["delivered", "failed", "given_up"];
/// What a reload has read.
pub const SERVER_FILE: &str = "server";
pub const SECRET_FILE: &str = "secret";

type Labels = [(&'static str, String); 2];

pub struct Metrics {
    run_seconds: Family<Labels, Histogram>,
    forge_errors: Family<Labels, Counter>,
    webhooks: Family<Labels, Counter>,
    deliveries: Family<Labels, Counter>,
    reloads: Family<Labels, Counter>,
}

fn labels(pairs: [(&'static str, &str); 2]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned()))
}

impl Metrics {
    pub(super) fn new() -> Self {
        Self {
            run_seconds: Family::new_with_constructor(|| Histogram::new(SECONDS)),
            forge_errors: Family::default(),
            webhooks: Family::default(),
            deliveries: Family::default(),
            reloads: Family::default(),
        }
    }

    /// Counters start at zero, or an alert on their rise would miss the first event.
    pub fn start_counters(&self, config: &ServerConfig) {
        for (forge, kind) in config.forges.iter().flat_map(|forge| FORGE_ERRORS.map(|kind| (forge, kind))) {
            self.forge_errors(&forge.name, kind);
        }
        for (forge, result) in config.forges.iter().flat_map(|forge| WEBHOOK_RESULTS.map(|result| (forge, result))) {
            self.webhooks(&forge.name, result);
        }
        for (own, result) in config.receivers.iter().flat_map(|own| DELIVERY_RESULTS.map(|result| (own, result))) {
            self.deliveries(&own.name, result);
        }
        for (file, is_applied) in [SERVER_FILE, SECRET_FILE].into_iter().flat_map(|file| [(file, true), (file, false)])
        {
            self.reloads(file, is_applied);
        }
    }

    pub fn count_reload(&self, file: &str, is_applied: bool) {
        self.reloads(file, is_applied).inc();
    }

    pub fn count_run(&self, run: &Run, took: Duration) {
        if let Some(outcome) = &run.outcome {
            let labels = labels([("kind", run.kind()), ("status", outcome.verdict.into())]);
            self.run_seconds.get_or_create(&labels).observe(took.as_secs_f64());
        }
    }

    /// Counts a failure if it came from the forge's API.
    pub fn count_failure(&self, forge: &str, error: &anyhow::Error) {
        let kind = match error.downcast_ref() {
            Some(ForgeError::NotFound(_)) => "not_found",
            Some(ForgeError::Refused(_) | ForgeError::OverLimit(_)) => "refused",
            Some(ForgeError::Unauthorized(_)) => "unauthorized",
            Some(ForgeError::RateLimited(_)) => "rate_limited",
            Some(ForgeError::Unavailable(_)) => "unavailable",
            None => return,
        };
        self.forge_errors(forge, kind).inc();
    }

    pub fn count_webhook(&self, forge: &str, error: Option<&WebhookError>) {
        let result = match error {
            None => "authentic",
            Some(WebhookError::Unauthentic) => "unauthentic",
            Some(WebhookError::Malformed(_)) => "malformed",
        };
        self.webhooks(forge, result).inc();
    }

    pub fn count_delivery(&self, webhook: &str, result: &str) {
        self.deliveries(webhook, result).inc();
    }

    fn forge_errors(&self, forge: &str, kind: &str) -> Counter {
        self.forge_errors.get_or_create_owned(&labels([("forge", forge), ("kind", kind)]))
    }

    fn webhooks(&self, forge: &str, result: &str) -> Counter {
        self.webhooks.get_or_create_owned(&labels([("forge", forge), ("result", result)]))
    }

    fn reloads(&self, file: &str, is_applied: bool) -> Counter {
        let result = if is_applied { "applied" } else { "refused" };
        self.reloads.get_or_create_owned(&labels([("file", file), ("result", result)]))
    }

    fn deliveries(&self, webhook: &str, result: &str) -> Counter {
        self.deliveries.get_or_create_owned(&labels([("webhook", webhook), ("result", result)]))
    }
}

impl Service {
    /// The metrics in the OpenMetrics text format. While the store is down, its gauges are left out.
    pub async fn metrics(&self) -> Result<String> {
        let Metrics { run_seconds, forge_errors, webhooks, deliveries, reloads } = &self.metrics;
        let mut registry = Registry::with_prefix("furrow");
        registry.register("run_duration_seconds", "From a run's start to its stored result", run_seconds.clone());
        registry.register("forge_errors", "Passes and sweeps that failed on a forge API error", forge_errors.clone());
        registry.register("forge_webhooks", "Webhooks that came in", webhooks.clone());
        registry.register("webhook_attempts", "Tries to deliver an outgoing webhook", deliveries.clone());
        registry.register("reloads", "Reloads of the server file, and changes of secret files", reloads.clone());
        let is_up = promptly(add_gauges(&self.store, &mut registry)).await.is_ok();
        registry.register("store_up", "Whether the store answered this scrape", ConstGauge::new(i64::from(is_up)));
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

async fn add_gauges(store: &Store, registry: &mut Registry) -> Result<()> {
    let (tally, environments) = tokio::try_join!(store.tally(), store.environments())?;
    for (name, help, count) in [
        ("runs_queued", "Runs that wait for a worker", tally.queued),
        ("runs_running", "Runs under way", tally.running),
        ("runs_silent", "Runs under way on a replica that no longer answers", tally.unreachable),
        ("subjects_due", "Pull requests and branches that wait for a pass", tally.due),
        ("subjects_failing", "Pull requests and branches whose last pass failed", tally.failing),
        ("locks", "Standing environments that a pull request holds", tally.locks),
        ("webhooks_pending", "Outgoing webhooks that have not been delivered yet", tally.deliveries),
    ] {
        registry.register(name, help, ConstGauge::new(count));
    }
    for (name, help, age) in [
        ("queue_age_seconds", "How long the oldest queued run has waited", tally.queue_age),
        ("subject_age_seconds", "How long the most overdue pull request or branch has waited", tally.due_age),
    ] {
        registry.register(name, help, ConstGauge::new(age.as_secs_f64()));
    }
    let by_state = Family::<[(&str, &str); 1], Gauge>::default();
    for state in STATES {
        let count = environments.iter().filter(|environment| environment.phase() == state).count();
        by_state.get_or_create(&[("state", state)]).set(count.try_into()?);
    }
    registry.register("environments", "Environments by state", by_state);
    let failed = environments.iter().filter(|own| own.teardown().is_some_and(|teardown| teardown.failures > 0));
    registry.register("teardowns_failing", "Environments whose teardown has failed", ConstGauge::new(failed.count()));
    Ok(())
}
