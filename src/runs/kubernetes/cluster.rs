//! The calls to the Kubernetes API. They are all that furrow's role must allow.

use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::diagnosis::PodState;
use super::manifest;
use crate::config::Kubernetes;

const TIMEOUT: Duration = Duration::from_secs(15);
/// A typo in the pod template is then an error, and is not dropped.
const STRICT: &str = "fieldValidation=Strict";

pub struct Cluster {
    pub settings: Kubernetes,
    /// From `KUBECONFIG`, or the service account of furrow's own pod.
    client: OnceCell<kube::Client>,
}

/// The API server's answer to a request that it did not carry out.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Refusal {
    code: u16,
    message: String,
}

/// Whether the same request may succeed later. That includes a quota that other runs are using up.
pub fn may_pass(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(Refusal { code, message }) => matches!(code, 409 | 429 | 500..) || message.contains("exceeded quota"),
        None => matches!(error.downcast_ref(), None | Some(kube::Error::HyperError(_) | kube::Error::Service(_))),
    }
}

fn unless_refused_with(status: u16, reply: Result<Value>) -> Result<Option<Value>> {
    match reply {
        Err(error) if error.downcast_ref().is_some_and(|refusal: &Refusal| refusal.code == status) => Ok(None),
        other => other.map(Some),
    }
}

fn jobs(namespace: &str) -> String {
    format!("/apis/batch/v1/namespaces/{namespace}/jobs")
}

impl Cluster {
    pub fn new(settings: Kubernetes) -> Self {
        Self { settings, client: OnceCell::new() }
    }

    async fn send(&self, method: Method, path: String, body: Option<&Value>) -> Result<Value> {
        let client = self.client.get_or_try_init(kube::Client::try_default).await;
        let client = client.context("furrow has no login for the cluster; run it in a pod, or set KUBECONFIG")?;
        let request = http::Request::builder().method(method).uri(path).header("content-type", "application/json");
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes())?;
        match tokio::time::timeout(TIMEOUT, client.request(request)).await.context("the cluster did not answer")? {
            Err(kube::Error::Api(status)) => Err(Refusal { code: status.code, message: status.message }.into()),
            reply => reply.context("cannot reach the cluster"),
        }
    }

    /// Makes a Job, and then its Secret. Safe to repeat.
    pub(super) async fn create(&self, name: &str, job: &Value, token: &str) -> Result<()> {
        let namespace = &self.settings.namespace;
        let made = match unless_refused_with(
            409,
            self.send(Method::POST, format!("{}?{STRICT}", jobs(namespace)), Some(job)).await,
        )? {
            Some(made) => made,
            None => self.send(Method::GET, format!("{}/{name}", jobs(namespace)), None).await?,
        };
        let secret = manifest::secret(name, made["metadata"]["uid"].as_str().unwrap_or_default(), token);
        let path = format!("/api/v1/namespaces/{namespace}/secrets");
        unless_refused_with(409, self.send(Method::POST, path, Some(&secret)).await).map(drop)
    }

    /// Its pod and its Secret go with it.
    pub(super) async fn delete(&self, namespace: &str, name: &str) -> Result<()> {
        let options = json!({ "propagationPolicy": "Background" });
        unless_refused_with(404, self.send(Method::DELETE, format!("{}/{name}", jobs(namespace)), Some(&options)).await)
            .map(drop)
    }

    /// `pod` is the one that has taken the work, if any has.
    pub(super) async fn look_at(&self, namespace: &str, name: &str, pod: Option<&str>) -> Result<PodState> {
        let list = async |what: &str| {
            let mut list = self.send(Method::GET, format!("/api/v1/namespaces/{namespace}/{what}"), None).await?;
            anyhow::Ok(serde_json::from_value::<Vec<Value>>(list["items"].take()).unwrap_or_default())
        };
        let pods = list(&format!("pods?labelSelector=job-name%3D{name}")).await?;
        if let Some(found) = pods.into_iter().find(|it| pod.is_none_or(|pod| it["metadata"]["name"] == pod)) {
            return Ok(PodState::Exists(found));
        }
        let job = unless_refused_with(404, self.send(Method::GET, format!("{}/{name}", jobs(namespace)), None).await)?;
        // The Job's controller counts a pod that was deleted as failed.
        if pod.is_some() || job.is_none_or(|job| !job["status"]["failed"].is_null()) {
            return Ok(PodState::Gone);
        }
        let events = list(&format!("events?fieldSelector=involvedObject.name%3D{name},reason%3DFailedCreate")).await?;
        Ok(PodState::NoPodYet(events.last().and_then(|event| event["message"].as_str()).map(str::to_owned)))
    }

    /// Tries each call of a run, and changes nothing.
    pub(super) async fn rehearse(&self, name: &str, job: &Value) -> Result<()> {
        let namespace = &self.settings.namespace;
        self.send(Method::POST, format!("{}?{STRICT}&dryRun=All", jobs(namespace)), Some(job)).await?;
        let secret = manifest::secret(name, "0", "");
        self.send(Method::POST, format!("/api/v1/namespaces/{namespace}/secrets?dryRun=All"), Some(&secret)).await?;
        self.send(Method::GET, format!("/api/v1/namespaces/{namespace}/events?limit=1"), None).await?;
        self.look_at(namespace, name, None).await?;
        self.delete(namespace, name).await
    }
}
