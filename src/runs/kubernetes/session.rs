//! What any replica does for a run's pod. It needs only the store, and not the replica that supervises the run.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::net::unix::pipe;
use tokio_util::io::ReaderStream;

use super::diagnosis::{PodState, why_stopped};
use crate::identity::Grant;
use crate::plan::MAX_BYTES;
use crate::pod::protocol::{Orders, REFUSAL_HEADER, Report, Take, Work};
use crate::runner::{GitRequest, HostSettings, RunInputs};
use crate::runs::Runs;
use crate::runs::credentials::given_secrets;
use crate::runs::handle::RunHandle;
use crate::runs::module_proxy::Proxy;
use crate::store::{Conflict, Job, JobPart};

/// A report without news is stored this often, which is less than the silence at which the cluster is asked.
const HEARTBEAT: Duration = Duration::from_millis(1500);
/// A pod that is being stopped has little time.
const LOOK_TIME: Duration = Duration::from_secs(3);
/// One fetch makes several requests, and each would otherwise ask the forge again who may read what.
const PROXY_LIFE: Duration = Duration::from_secs(300);

type Proxies = HashMap<String, (Instant, Arc<Proxy>)>;
static PROXIES: LazyLock<Mutex<Proxies>> = LazyLock::new(Mutex::default);

/// A pod that has shown its key. A method fails with [`Conflict`] if furrow has no further use for the pod.
pub struct PodSession {
    runs: Runs,
    job: Job,
}

impl PodSession {
    pub async fn open(runs: &Runs, job: &str, key: &str) -> Result<Self> {
        Ok(Self { job: runs.store.job_for_pod(job, key).await?.ok_or(Conflict)?, runs: runs.clone() })
    }

    /// Returns the packed work, to the first pod that shows the Job's token and to no other.
    pub async fn take(runs: &Runs, job: &str, token: &str, Take { pod, key }: &Take) -> Result<Body> {
        runs.store.take_job(job, token, (pod, key)).await?;
        let session = Self::open(runs, job, key).await?;
        ensure!(!session.job.has_begun, Conflict);
        let handle = session.handle().await?;
        let RunInputs { credentials, identity, source, bundle, plan_json, policies } = handle.inputs().await?;
        let (server, spec) = (&runs.config, handle.spec.clone());
        runs.store
            .hear_from_pod(job, &[((JobPart::Given, 0), serde_json::to_vec(&given_secrets(&credentials))?)])
            .await?;
        let work = Work {
            settings: HostSettings::new(server, &spec),
            task: runs.store.job_part(job, JobPart::Task).await?.ok_or(Conflict)?,
            variables: credentials.variables.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            project_env: credentials.project_env.clone(),
            forge: spec.repo_config(server).and(server.forge(&spec.subject.repo.forge)).map(|it| it.url.to_string()),
            identity,
            spec,
        };
        let (reader, writer) = std::io::pipe()?;
        let reader = ReaderStream::new(pipe::Receiver::from_owned_fd(reader.into())?);
        let packing = tokio::task::spawn_blocking(move || {
            let [bundle, plan_json] = [&bundle, &plan_json].map(|bytes| bytes.as_ref().map(|bytes| bytes as _));
            work.pack([Some(&*source), bundle, plan_json, policies.as_deref()], writer)
        });
        // An error breaks the connection off, so the pod does not take a part for the whole.
        let end = async { packing.await?.map(|()| Bytes::new()).map_err(std::io::Error::other) };
        Ok(Body::from_stream(reader.chain(stream::once(end))))
    }

    /// A pod that has sent its result gets no more credentials.
    async fn handle(&self) -> Result<Arc<RunHandle>> {
        ensure!(self.job.ending.is_none(), Conflict);
        RunHandle::new(&self.runs, self.runs.store.run_of_job(&self.job.name).await?).await
    }

    /// The pod may have waited for a node while the server file changed.
    pub async fn begin(&self) -> Result<bool> {
        if !self.job.has_begun {
            self.handle().await?.check_allowed()?;
        }
        self.runs.store.begin_job(&self.job.name).await
    }

    pub async fn identity(&self) -> Result<Option<Grant>> {
        self.handle().await?.grant().await
    }

    pub async fn report(&self, Report { events, live, is_terminating }: Report) -> Result<Orders> {
        let (Runs { store, cluster, .. }, job, mut parts) = (&self.runs, &self.job, Vec::new());
        if let Some((offset, piece)) = events.filter(|(offset, _)| *offset < MAX_BYTES as u64) {
            parts.push(((JobPart::Events, offset), BASE64_STANDARD.decode(piece)?));
        }
        if let Some(live) = live {
            parts.push(((JobPart::Live, 0), serde_json::to_vec(&live)?));
        }
        if is_terminating && store.job_bytes(&job.name, JobPart::Cause).await?.is_none() {
            let seen = async { cluster.as_ref()?.look_at(&job.namespace, &job.name, job.pod.as_deref()).await.ok() };
            let seen = tokio::time::timeout(LOOK_TIME, seen).await.ok().flatten();
            let pod = match seen {
                Some(PodState::Exists(pod)) => pod,
                Some(_) => serde_json::Value::Null,
                None => serde_json::json!({}),
            };
            parts.push(((JobPart::Cause, 0), serde_json::to_vec(&why_stopped(&pod))?));
        }
        if !parts.is_empty() || job.silence >= HEARTBEAT {
            store.hear_from_pod(&job.name, &parts).await?;
        }
        Ok(Orders { cancel: job.is_cancelled })
    }

    pub async fn result(&self, packed: Vec<u8>) -> Result<()> {
        self.runs.store.hear_from_pod(&self.job.name, &[((JobPart::Result, 0), packed)]).await
    }

    pub async fn git(&self, request: GitRequest) -> Result<Response> {
        ensure!(self.job.ending.is_none(), Conflict);
        PROXIES.lock().retain(|_, (made, _)| made.elapsed() < PROXY_LIFE);
        let known = PROXIES.lock().get(&self.job.name).cloned();
        let proxy = match known {
            Some((_, proxy)) => proxy,
            None => {
                let run = self.runs.store.run_of_job(&self.job.name).await?.run;
                let Some(proxy) = Proxy::new(&self.runs, &run).await? else {
                    return Ok(StatusCode::FORBIDDEN.into_response());
                };
                PROXIES.lock().insert(self.job.name.clone(), (Instant::now(), proxy.clone()));
                proxy
            }
        };
        let mut response = proxy.clone().answer(request).await;
        for refusal in std::mem::take(&mut *proxy.refusals.lock()) {
            let text = utf8_percent_encode(&refusal, NON_ALPHANUMERIC).to_string();
            response.headers_mut().append(REFUSAL_HEADER, text.try_into()?);
        }
        Ok(response)
    }
}
