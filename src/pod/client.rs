//! A pod's requests to furrow. Each is safe to repeat, and is repeated for as long as no replica answers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::body::Bytes;
use axum::response::{IntoResponse, Response};
use backon::{ExponentialBuilder, Retryable};
use http::StatusCode;
use percent_encoding::percent_decode;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::protocol::{NAME_VARIABLE, REFUSAL_HEADER, SECRET_DIR, TARGET_HEADER, TOKEN_FILE, Take, URL_VARIABLE};
use crate::runner::{GitRequest, Refusals, streamed};
use crate::runtime::random_seed;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A replica can vanish without closing its connections. Work and results are large, and get longer.
const TIMEOUT: Duration = Duration::from_secs(20);
const LONG_TIMEOUT: Duration = Duration::from_secs(600);
/// A pod that has no work yet holds nothing, so it gives up, and says why.
const PATIENCE_AT_START: Duration = Duration::from_secs(90);
/// Long enough for a restart of every replica.
const PATIENCE_OF_GIT: Duration = Duration::from_secs(600);

/// furrow has refused: trying again would not help.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Refused {
    pub is_gone: bool,
    text: String,
}

fn waits() -> ExponentialBuilder {
    let waits =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_delay(Duration::from_secs(3));
    waits.with_jitter().without_max_times()
}

pub struct Client {
    http: reqwest::Client,
    pub url: String,
    pub key: String,
}

impl Client {
    pub fn new() -> Result<Self> {
        let url = std::env::var(URL_VARIABLE).context("`furrow pod` is started by furrow's Jobs, not by hand")?;
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        Ok(Self { http: http.connect_timeout(CONNECT_TIMEOUT).build()?, url, key: random_seed()?.0 })
    }

    /// Returns the packed work.
    pub async fn take(&self) -> Result<Bytes> {
        let token =
            std::fs::read_to_string(format!("{SECRET_DIR}/{TOKEN_FILE}")).context("cannot read the Job's token")?;
        let take = serde_json::to_vec(&Take { pod: std::env::var(NAME_VARIABLE)?, key: self.key.clone() })?;
        let taken = self.send(("take", &token), take.into(), LONG_TIMEOUT, Some(PATIENCE_AT_START)).await;
        taken.map_err(|error| match error.is::<Refused>() {
            true => error,
            false => error.context("cannot reach furrow; check `url` under [kubernetes], and the network policy"),
        })
    }

    pub async fn ask<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        let reply = self.send((route, &self.key), serde_json::to_vec(body)?.into(), TIMEOUT, None).await?;
        Ok(serde_json::from_slice(&reply)?)
    }

    pub async fn send_result(&self, packed: Vec<u8>) -> Result<()> {
        self.send(("result", &self.key), packed.into(), LONG_TIMEOUT, None).await.map(drop)
    }

    async fn send(
        &self,
        (route, token): (&str, &str),
        body: Bytes,
        limit: Duration,
        patience: Option<Duration>,
    ) -> Result<Bytes> {
        let attempt = || async {
            let request = self.http.post(format!("{}/{route}", self.url)).bearer_auth(token).timeout(limit);
            let reply = request.header("content-type", "application/json").body(body.clone()).send().await?;
            match reply.status() {
                status if status.is_success() => Ok(reply.bytes().await?),
                StatusCode::PAYLOAD_TOO_LARGE => {
                    let text = "a proxy refuses the run's output as too large; set `url` under [kubernetes] to furrow's Service";
                    Err(Refused { is_gone: false, text: text.into() }.into())
                }
                // Any other status may come from a proxy, or from a replica of another version.
                status @ (StatusCode::GONE | StatusCode::UNPROCESSABLE_ENTITY) => {
                    Err(Refused { is_gone: status == StatusCode::GONE, text: reply.text().await? }.into())
                }
                status => Err(anyhow!("{} answered {status}", reply.url())),
            }
        };
        let began = std::time::Instant::now();
        let may_repeat =
            |error: &anyhow::Error| !error.is::<Refused>() && patience.is_none_or(|it| began.elapsed() < it);
        let log = |error: &anyhow::Error, _| eprintln!("waiting for furrow: {error:#}");
        attempt.retry(waits()).when(may_repeat).notify(log).await
    }

    /// Passes a request of git's on to furrow's module proxy.
    pub async fn forward(self: Arc<Self>, git: GitRequest, refusals: Refusals) -> Response {
        // The project's code chooses the target. As a header it cannot lead to another of the pod's routes.
        let attempt = || async {
            let request =
                self.http.request(git.method.clone(), format!("{}/git", self.url)).headers(git.headers.clone());
            let reply =
                request.header(TARGET_HEADER, &git.target).bearer_auth(&self.key).body(git.body.clone()).send().await?;
            if reply.status() == StatusCode::SERVICE_UNAVAILABLE { reply.error_for_status() } else { Ok(reply) }
        };
        let sent = attempt.retry(waits().with_total_delay(Some(PATIENCE_OF_GIT))).await;
        let Ok(reply) = sent else { return (StatusCode::BAD_GATEWAY, "furrow could not be reached\n").into_response() };
        let refused = reply.headers().get_all(REFUSAL_HEADER).into_iter();
        refusals.lock().extend(refused.map(|text| percent_decode(text.as_bytes()).decode_utf8_lossy().into_owned()));
        let passed = reply.headers().iter().filter(|(name, _)| ["content-type", "location"].contains(&name.as_str()));
        let headers = http::HeaderMap::from_iter(passed.map(|(name, value)| (name.clone(), value.clone())));
        (reply.status(), headers, streamed(reply)).into_response()
    }
}
