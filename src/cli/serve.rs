//! `furrow serve`: checks what it depends on, then runs until it is told to stop.

use std::fs::File;
use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::config::ServerConfig;
use crate::reconcile::Service;
use crate::store::Store;
use crate::{engine, source, web};

pub async fn run(path: &Path) -> Result<ExitCode> {
    let config = ServerConfig::load(path)?;
    let filter = EnvFilter::try_from_env("FURROW_LOG").unwrap_or_else(|_| EnvFilter::new("warn,furrow=info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
    source::check_version()?;
    engine::check(&config)?;
    let store = Store::open(&config.data_dir, config.encryption_key.as_ref()).await?;
    let _sole_use = lock(&config.data_dir)?;
    let listener = TcpListener::bind(config.listen)
        .await
        .with_context(|| format!("cannot listen on {}; free it, or change `listen`", config.listen))?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let service = Service::new(config, store)?;
    let loops = service.start().await?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let stop = async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping once the applies under way have finished; a second signal leaves them to run on");
        tokio::select! { () = loops.drain() => {}, _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    // Webhooks are still stored while it drains.
    tokio::select! {
        served = axum::serve(listener, web::router(service.clone())) => served?,
        () = stop => {}
    }
    Ok(ExitCode::SUCCESS)
}

fn lock(data_dir: &Path) -> Result<File> {
    let file = File::create(data_dir.join("serve.lock"))?;
    file.try_lock().ok().with_context(|| {
        format!("another furrow is serving from {}; stop it, or give this one its own data_dir", data_dir.display())
    })?;
    Ok(file)
}
