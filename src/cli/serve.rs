//! `furrow serve`: checks what it depends on, then runs until it is told to stop. SIGHUP reloads its settings.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use crate::config::ServerConfig;
use crate::daemon::Loops;
use crate::service::{Reloader, Service};
use crate::store::{Store, take_data_dir};
use crate::{runner, source, web};

/// How long shutdown waits for HTTP requests that are still in flight.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

pub async fn run(path: &Path) -> Result<()> {
    keep_heap_small();
    // First, so that a SIGHUP during a slow start waits instead of killing the process.
    let mut hangup = signal(SignalKind::hangup())?;
    let config = ServerConfig::load(path)?;
    super::logs::start(config.log_format);
    source::check_version()?;
    runner::check(&config)?;
    let _data_dir_lock = take_data_dir(&config.data_dir)?;
    let store = Store::of(&config).await?.upgraded().await?;
    let listener = web::bind(config.listen)
        .with_context(|| format!("cannot listen on {}; free it, or change `listen`", config.listen))?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // With SIGXFSZ handled, a write past `ulimit -f` fails like one to a full disk, instead of killing the process.
    let _size_limit = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;

    let reloader = Reloader::new(path, Service::new(config, store)?);
    let loops = Loops::start(&reloader).await?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let stop = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!(
            "stopping once running applies have finished; a second signal stops now and leaves them running"
        );
        tokio::select! { () = loops.drain() => {}, _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    // Webhooks are still stored while it drains.
    let drained = std::sync::Arc::new(Notify::new());
    let server = tokio::spawn(web::serve(listener, reloader.clone(), drained.clone().notified_owned()));
    tokio::spawn(async move {
        while hangup.recv().await.is_some() {
            reloader.reload().await;
        }
    });
    stop.await;
    drained.notify_one();
    tokio::time::timeout(SHUTDOWN_GRACE, server).await.ok();
    Ok(())
}

/// By default glibc gives each thread a heap of its own, and keeps large blocks once they are freed.
fn keep_heap_small() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::ffi::c_int;
        unsafe extern "C" {
            safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        }
        const M_MMAP_THRESHOLD: c_int = -3;
        const M_ARENA_MAX: c_int = -8;
        mallopt(M_MMAP_THRESHOLD, 128 << 10);
        mallopt(M_ARENA_MAX, 2);
    }
}
