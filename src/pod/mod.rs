//! `furrow pod`: the process in a run's pod. It takes one run from furrow, starts a runner for it as the service does on
//! its own machine, and sends back what that leaves.
//!
//! It redacts nothing and decides nothing, and it goes on while no replica answers. Its own output is the pod's log, so
//! it never prints the engine's.

mod client;
mod inputs;
pub mod protocol;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use self::client::{Client, Refused};
use self::protocol::{Ending, Live, Orders, RESULT_LIMIT, Report, Work};
use crate::identity::Grant;
use crate::model::{Printed, Stream};
use crate::plan::{MAX_BYTES, Secrets};
use crate::runner::{EVENTS_AT_ONCE, Launch, RunDir, RunInputs, collect_files};
use crate::runtime::{POLL, blocking};

/// The runner refuses to start later than this after it was allowed to.
const PERMISSION: Duration = Duration::from_secs(60);

struct Pod {
    client: Arc<Client>,
    work: Work,
    inputs: RunInputs,
    dir: RunDir,
    /// The engine is to be interrupted, for whatever reason.
    must_stop: AtomicBool,
    is_terminating: AtomicBool,
    /// How much of the event stream furrow has.
    events_sent: AtomicU64,
    /// What furrow was last told, and every secret seen so far.
    told: Mutex<Live>,
}

pub async fn run() -> Result<()> {
    let client = Arc::new(Client::new()?);
    let (mut work, files) = Work::unpack(&client.take().await?)?;
    let mut terminate = signal(SignalKind::terminate())?;
    let inputs = inputs::prepare(&mut work, files, &client).await?;
    let pod = Arc::new(Pod {
        dir: RunDir::new(&work.settings.data_dir, &work.spec),
        told: Mutex::new(Live { given: inputs.credentials.secrets.clone(), ..Live::default() }),
        must_stop: false.into(),
        is_terminating: false.into(),
        events_sent: 0.into(),
        client,
        work,
        inputs,
    });
    let on_signal = async {
        terminate.recv().await;
        [&pod.is_terminating, &pod.must_stop].iter().for_each(|flag| flag.store(true, SeqCst));
    };
    // A provider cache on a shared volume has nobody else to keep it small.
    let data_dir = pod.work.settings.data_dir.clone();
    tokio::task::spawn_blocking(move || collect_files(&data_dir));
    let beside = async { tokio::join!(on_signal, pod.follow(), pod.renew_identity(), pod.pass_stop_on()) };
    // The reports end here, so a pod that cannot deliver its result counts as silent.
    let packed = tokio::select! { packed = pod.execute() => packed?, _ = beside => unreachable!("they never end") };
    ensure!(
        packed.len() <= RESULT_LIMIT,
        "the run's output is over the limit of {} MB, compressed",
        RESULT_LIMIT >> 20
    );
    pod.client.send_result(packed).await
}

impl Pod {
    /// Returns the packed result.
    async fn execute(self: &Arc<Self>) -> Result<Vec<u8>> {
        let pod = self.clone();
        let error = blocking(move || pod.launch()).await.err().map(|error| format!("{error:#}"));
        let was_terminated = self.is_terminating.load(SeqCst);
        if was_terminated {
            // furrow can learn the reason only while the pod exists.
            let report = Report { is_terminating: true, ..Report::default() };
            timeout(5 * POLL, self.client.ask::<Orders>("report", &report)).await.ok();
        }
        let pod = self.clone();
        blocking(move || {
            let Self { work, inputs, dir, told, .. } = &*pod;
            let mut leftovers = dir.leftovers(&work.spec, &work.settings, &inputs.credentials)?;
            leftovers.given.merge(&told.lock().given);
            Ending { error, was_terminated, leftovers }.pack(dir)
        })
        .await
    }

    fn launch(&self) -> Result<()> {
        let launch = Launch::new(&self.work.settings, &self.work.spec, &self.inputs)?;
        let may_start = || {
            let is_allowed =
                !self.must_stop.load(SeqCst) && Handle::current().block_on(self.client.ask("begin", &()))?;
            ensure!(is_allowed, "the run was called off before it began");
            Ok(SystemTime::now() + PERMISSION)
        };
        match &self.work.task.trial {
            Some(trial) => launch.trial(trial),
            None => launch.execute(may_start),
        }
    }

    /// Again and again, since the runner's directory may not be there yet.
    async fn pass_stop_on(&self) {
        loop {
            if self.must_stop.load(SeqCst) {
                self.dir.cancel().ok();
            }
            sleep(POLL / 10).await;
        }
    }

    async fn follow(self: &Arc<Self>) {
        loop {
            sleep(POLL).await;
            let pod = self.clone();
            let report = async { self.client.ask("report", &blocking(move || pod.news()).await?).await };
            let must_stop = match report.await {
                Ok(Orders { cancel }) => cancel,
                Err(error) => error.downcast_ref().is_some_and(|refused: &Refused| refused.is_gone),
            };
            self.must_stop.fetch_or(must_stop, SeqCst);
        }
    }

    fn news(&self) -> Result<Report> {
        let Self { work: Work { spec, settings, task, .. }, inputs, dir, .. } = self;
        let mut report = Report { is_terminating: self.is_terminating.load(SeqCst), ..Report::default() };
        if task.trial.is_some() {
            return Ok(report);
        }
        let offset = self.events_sent.load(SeqCst);
        let mut events = if offset < MAX_BYTES as u64 { dir.events(offset)? } else { Vec::new() };
        let whole_lines = events.iter().rposition(|byte| *byte == b'\n').map(|last| last + 1);
        events.truncate(whole_lines.unwrap_or(if events.len() as u64 == EVENTS_AT_ONCE { events.len() } else { 0 }));
        self.events_sent.fetch_add(events.len() as u64, SeqCst);

        let (printed, mut told) = (dir.printed(spec), self.told.lock());
        if printed != told.printed || !events.is_empty() {
            let variables = &inputs.credentials.variables;
            // Searching the source is slow, and finds something new only after another program has run.
            let streams = |printed: &[Printed]| Vec::<Stream>::from_iter(printed.iter().map(|it| it.stream));
            let found = match spec.operation.as_apply().is_some() && streams(&printed) != streams(&told.printed) {
                true => dir.secrets_so_far(spec, variables),
                false => Secrets::default(),
            };
            told.found.merge(&found);
            told.given.merge(&RunDir::secrets_in_files(settings, variables));
            told.printed = printed;
            report.live = Some(told.clone());
        }
        report.events = (!events.is_empty()).then(|| (offset, BASE64_STANDARD.encode(events)));
        Ok(report)
    }

    async fn renew_identity(&self) {
        let Some(Grant { renewal, .. }) = &self.inputs.identity else { return };
        loop {
            sleep(*renewal).await;
            let grant: Result<Option<Grant>> = self.client.ask("identity", &()).await;
            let renewed = grant.and_then(|grant| {
                Ok(grant.iter().try_for_each(|it| self.dir.renew_identity(&self.work.spec.id, it))?)
            });
            renewed.unwrap_or_else(|error| eprintln!("cannot renew the run's identity: {error:#}"));
        }
    }
}
