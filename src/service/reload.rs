//! Keeps the current [`Service`], and replaces it on SIGHUP or when a secret's file changes.
//!
//! What cannot be used is refused with a line in the log, and the last good settings stay.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Error, Result};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use super::Service;
use super::metrics::{SECRET_FILE, SERVER_FILE};
use crate::model::Digest;
use crate::runner;
use crate::runtime::{POLL, blocking, in_time};

pub struct Reloader {
    server_file: PathBuf,
    latest: watch::Sender<Arc<Service>>,
    /// Signalled when a pass may decide otherwise than before.
    news: watch::Sender<()>,
    /// Held while the service is replaced.
    checks: Arc<Mutex<Checks>>,
}

#[derive(Default)]
struct Checks {
    /// When the last read of the secret files began.
    began: Option<Instant>,
    /// What each unusable file held, so that it is refused once.
    refused: BTreeMap<PathBuf, Digest>,
}

impl Reloader {
    pub fn new(server_file: &Path, service: Service) -> Arc<Self> {
        Arc::new(Self {
            server_file: server_file.to_owned(),
            latest: watch::Sender::new(Arc::new(service)),
            news: watch::Sender::new(()),
            checks: Arc::default(),
        })
    }

    /// For work that uses no secret. It reads no file.
    pub fn latest(&self) -> Arc<Service> {
        self.latest.borrow().clone()
    }

    /// The service with the secrets that its files hold now. Callers that wait together share one read.
    pub async fn current(self: &Arc<Self>) -> Arc<Service> {
        if self.latest().config.has_secret_files() {
            let asked = Instant::now();
            let mut checks = self.checks.clone().lock_owned().await;
            if checks.began < Some(asked) {
                let reloader = self.clone();
                tokio::task::spawn_blocking(move || reloader.rotate(&mut checks)).await.ok();
            }
        }
        self.latest()
    }

    /// Changes when the settings do, unless all that changed is a secret that no pass depends on.
    pub fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    /// Reads the server file and all that it names, and checks them as at start.
    pub async fn reload(&self) {
        let (path, former) = (self.server_file.clone(), self.latest());
        let loaded = blocking(move || {
            let config = former.config.reloaded(&path)?;
            runner::check(&config).map(|()| config)
        });
        let (loaded, mut checks) = (loaded.await, self.checks.lock().await);
        let running = self.latest();
        let next = loaded.and_then(|config| running.with_config(config));
        running.metrics.count_reload(SERVER_FILE, next.is_ok());
        match next {
            Ok(next) => {
                *checks = Checks::default();
                self.latest.send_replace(Arc::new(next));
                self.news.send_replace(());
                tracing::info!("reloaded the server file");
            }
            Err(error) => {
                tracing::error!("the reload is refused, and the old settings stay: {}", shown(&running, &error));
            }
        }
    }

    /// Notices a rotation that nothing has used yet, and wakes the subjects that new settings may concern.
    pub async fn watch(self: Arc<Self>) {
        let (mut news, mut must_wake) = (self.news(), false);
        loop {
            must_wake |= timeout(POLL, news.changed()).await.is_ok();
            let service = self.current().await;
            if must_wake {
                let woken = in_time(service.store.wake_for_new_settings()).await;
                must_wake =
                    woken.inspect_err(|error| tracing::warn!("cannot wake the pull requests: {error}")).is_err();
                service.wake_loops();
            }
        }
    }

    /// Takes each changed file by itself, so that a bad one holds no other back.
    fn rotate(&self, checks: &mut Checks) {
        checks.began = Some(Instant::now());
        let running = self.latest();
        let digest = |read: &Result<SecretString, String>| Digest::of(&read.as_ref().map(ExposeSecret::expose_secret));
        let mut changed = running.config.changed_secret_files();
        checks.refused.retain(|path, held| changed.get(path).is_some_and(|read| digest(read) == *held));
        if changed.len() > checks.refused.len() {
            // A directory of secrets may have been swapped half way through, which would part a key from its id.
            changed = running.config.changed_secret_files();
        }
        let (mut service, mut rotated) = (running.clone(), Vec::new());
        for (path, read) in changed {
            let held = digest(&read);
            if checks.refused.get(&path) == Some(&held) {
                continue;
            }
            let config = read.map_err(Error::msg).and_then(|secret| Ok(service.config.with_secret(&path, secret)?));
            let next = config.and_then(|config| service.with_config(config));
            running.metrics.count_reload(SECRET_FILE, next.is_ok());
            match next {
                Ok(next) => {
                    service = Arc::new(next);
                    rotated.push(path);
                }
                Err(error) => {
                    let why = shown(&service, &error);
                    tracing::error!("the last good secret from {} stays in use: {why}", path.display());
                    checks.refused.insert(path, held);
                }
            }
        }
        if !rotated.is_empty() {
            self.latest.send_replace(service.clone());
            self.news.send_if_modified(|()| service.config.has_other_credentials(&running.config));
            rotated.iter().for_each(|path| tracing::info!("read a new secret from {}", path.display()));
        }
    }
}

fn shown(service: &Service, error: &Error) -> String {
    service.config.secrets.redact(&format!("{error:#}"))
}
