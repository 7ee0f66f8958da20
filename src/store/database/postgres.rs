//! Connections to PostgreSQL, and the notifications that replicas send each other through it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use secrecy::{ExposeSecret, SecretString};
use sqlx::any::AnyPoolOptions;
use sqlx::postgres::{PgConnectOptions, PgListener};
use sqlx::{AnyConnection, Connection, Executor};
use tokio::sync::futures::Notified;
use tokio::time::{sleep, timeout};

use super::Dialect;
use super::data_dir::{self, REPLICA_FILE};
use crate::store::{Seal, Store};

/// Each replica has this many for reading, as many for writing, and one that listens.
const CONNECTIONS: u32 = 4;
const TIMEOUT: Duration = Duration::from_secs(10);
/// A listener reconnects after this long without a notification, in case its connection is dead.
const LISTENER_IDLE_LIMIT: Duration = Duration::from_secs(300);

/// A replica that is paused or cut off in the middle of a transaction must not keep its locks.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s'; SET tcp_user_timeout = '20s';
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = 'warning'; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

impl Store {
    /// The replica's name is in `data_dir`, so that it knows its own runs when it comes back.
    pub async fn connect(data_dir: &Path, url: &SecretString, key: &SecretString) -> Result<Self> {
        sqlx::any::install_default_drivers();
        data_dir::make(data_dir)?;
        let replica = data_dir::read_or_create_random(data_dir, REPLICA_FILE, 8)?;
        let database = describe(url)?;
        // Connect once without a pool, which would retry and then report only a timeout.
        let first = timeout(TIMEOUT, AnyConnection::connect(url.expose_secret())).await;
        let first =
            first.map_err(|_| "no answer".to_owned()).and_then(|tried| tried.map_err(|error| error.to_string()));
        first
            .map_err(|cause| anyhow!("cannot connect to {database}: {cause}; check `database_url`"))?
            .close()
            .await
            .ok();

        let pool = || options().connect_lazy(url.expose_secret());
        let store = Self::new(Dialect::Postgres(url.clone()), pool()?, pool()?, Seal::new(key)?, replica);
        // sqlx's errors repeat their causes in their own text.
        store.is_up_to_date().await.map_err(|error| anyhow!("cannot open the store in {database}: {error}"))?;
        Ok(store)
    }

    /// Resolves when any run is next cancelled or abandoned. A notification can be lost, so poll as well.
    pub fn next_cancel(&self) -> Notified<'_> {
        self.cancels.notified()
    }

    /// The same, for the result of any run's pod.
    pub fn next_job_end(&self) -> Notified<'_> {
        self.job_ends.notified()
    }

    /// Calls `on_news` whenever any replica may have queued work. It never returns.
    pub async fn listen(&self, on_news: impl Fn()) {
        let Dialect::Postgres(url) = &self.dialect else {
            return std::future::pending().await;
        };
        loop {
            if let Err(error) = self.receive(url, &on_news).await {
                tracing::debug!("cannot listen for notifications, so polling for work instead: {error}");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }

    async fn receive(&self, url: &SecretString, on_news: &impl Fn()) -> Result<()> {
        let mut listener = PgListener::connect(url.expose_secret()).await?;
        timeout(TIMEOUT, listener.listen("furrow")).await??;
        loop {
            on_news();
            match timeout(LISTENER_IDLE_LIMIT, listener.recv()).await??.payload() {
                "cancel" => self.cancels.notify_waiters(),
                "job" => self.job_ends.notify_waiters(),
                _ => {}
            }
        }
    }
}

fn options() -> AnyPoolOptions {
    AnyPoolOptions::new()
        .max_connections(CONNECTIONS)
        .acquire_timeout(TIMEOUT)
        .after_connect(|connection, _| Box::pin(async move { connection.execute(SETTINGS).await.map(drop) }))
        // Otherwise each connection's buffers would stay as large as the largest blob that it has carried.
        .after_release(|connection, _| {
            connection.shrink_buffers();
            Box::pin(async { Ok(true) })
        })
}

/// Names the database for error messages, without its credentials.
fn describe(url: &SecretString) -> Result<String> {
    let options: PgConnectOptions = url.expose_secret().parse().context("`database_url` cannot be read")?;
    let server = match options.get_socket() {
        Some(socket) => socket.display().to_string(),
        None => format!("{}:{}", options.get_host(), options.get_port()),
    };
    Ok(format!("the PostgreSQL database {:?} at {server}", options.get_database().unwrap_or(options.get_username())))
}
