//! The real binary, with the real engine and git, between a forge and a pretend cloud.
//!
//! The store is SQLite, or PostgreSQL under `FURROW_TEST_STORE=postgres`. Runs are local, or Jobs under
//! `FURROW_TEST_EXECUTOR=kubernetes`.

mod backends;
mod balancer;
mod cloud;
mod cluster;
mod disk;
mod postgres;
pub mod processes;
mod pull;
mod service;
mod tls;

use std::process::Output;
use std::sync::Arc;

pub use backends::BackedHost;
pub use cloud::Cloud;
pub use cluster::{Cluster, runs_are_jobs, shared_with_runs};
pub use disk::Disk;
pub use postgres::{DATABASE_PASSWORD, Postgres};
pub use pull::Pull;
pub use service::{KEY, Service};
pub use tls::behind_tls;

use crate::hosts::{Files, Kind, loopback_client, until};

/// Makes a test for each forge out of an `async fn(Kind)` of the same name.
macro_rules! on_every_forge {
    ($($conversation:ident),+ $(,)?) => {$(
        mod $conversation {
            use crate::hosts::Kind;

            #[tokio::test]
            async fn gitea() {
                super::$conversation(Kind::Gitea).await;
            }

            #[tokio::test]
            async fn github() {
                super::$conversation(Kind::GitHub).await;
            }

            #[tokio::test]
            async fn gitlab() {
                super::$conversation(Kind::GitLab).await;
            }
        }
    )+};
}

/// What a test adds to the server file, and to furrow's environment.
#[derive(Default, Clone, Copy)]
pub struct Settings<'a> {
    /// Top-level keys. Without a `sweep_interval`, only webhooks move things on.
    pub server: &'a str,
    /// Keys of the `[[repo]]` table, and tables under it.
    pub repo: &'a str,
    pub env: &'a [(&'a str, &'a str)],
}

pub struct World {
    /// The first replica, and in most tests the only one.
    pub service: Service,
    others: Vec<Service>,
    balancer: Option<String>,
    pub host: BackedHost,
    pub cluster: Option<Cluster>,
}

impl World {
    pub async fn start(kind: Kind, files: Files<'_>) -> Self {
        Self::start_with(kind, files, Settings::default()).await
    }

    pub async fn start_with(kind: Kind, files: Files<'_>, settings: Settings<'_>) -> Self {
        match std::env::var("FURROW_TEST_STORE").as_deref() {
            Ok("postgres") => Self::start_replicas(Postgres::shared().await, 1, kind, files, settings).await,
            Ok("sqlite" | "") | Err(_) if runs_are_jobs() => {
                let world = Self::on(BackedHost::start(kind, files, Some(Postgres::shared().await)).await, settings);
                world.restart().await;
                world
            }
            Ok("sqlite" | "") | Err(_) => Self::start_on_sqlite(kind, files, settings).await,
            Ok(other) => panic!("FURROW_TEST_STORE is `sqlite` or `postgres`, not {other:?}"),
        }
    }

    /// For a test that is about SQLite, or about locally kept state.
    pub async fn start_on_sqlite(kind: Kind, files: Files<'_>, settings: Settings<'_>) -> Self {
        let world = Self::before_first_start(kind, files, settings).await;
        world.restart().await;
        world
    }

    /// furrow has no store yet and gets no webhooks, until [`Self::restart`]. Roots are pushed as they are written.
    pub async fn before_first_start(kind: Kind, files: Files<'_>, settings: Settings<'_>) -> Self {
        Self::on(BackedHost::start(kind, files, None).await, settings)
    }

    fn on(host: BackedHost, settings: Settings<'_>) -> Self {
        let (service, cluster) = (Service::new(&host, settings), runs_are_jobs().then(Cluster::new));
        cluster.iter().for_each(|cluster| service.use_cluster(cluster));
        Self { service, others: Vec::new(), balancer: None, host, cluster }
    }

    /// Starts `count` replicas at once, each with its own `data_dir`, on a new database of `server`.
    /// Roots without a backend keep their states in the shared server, which never stops.
    pub async fn start_replicas(
        server: Arc<Postgres>,
        count: usize,
        kind: Kind,
        files: Files<'_>,
        settings: Settings<'_>,
    ) -> Self {
        let host = BackedHost::start(kind, files, Some(Postgres::shared().await)).await;
        let database = (server.clone(), server.database().await);
        let mut others: Vec<Service> = (0..count).map(|_| Service::new(&host, settings)).collect();
        others.iter().for_each(|replica| replica.use_database(database.clone()));
        let cluster = runs_are_jobs().then(Cluster::new);
        others.iter().for_each(|replica| cluster.iter().for_each(|cluster| replica.use_cluster(cluster)));
        futures_util::future::join_all(others.iter().map(Service::start)).await;
        let balancer = balancer::balance(others.iter().map(|replica| replica.door.clone()).collect()).await;
        host.deliver_to(&format!("{balancer}/webhooks/forge"));
        Self { service: others.remove(0), others, balancer: Some(balancer), host, cluster }
    }

    /// The first is [`Self::service`].
    pub fn replicas(&self) -> Vec<&Service> {
        [&self.service].into_iter().chain(&self.others).collect()
    }

    /// Where webhooks go.
    pub fn webhook_url(&self) -> String {
        format!("{}/webhooks/forge", self.balancer.clone().unwrap_or_else(|| self.service.url()))
    }

    /// Kills furrow if it is running, and starts it.
    pub async fn restart(&self) {
        self.service.start().await;
        self.host.deliver_to(&self.webhook_url());
    }

    /// Pushes `files` on a new branch, and opens a pull request into `main`.
    pub async fn open(&self, branch: &str, files: Files<'_>) -> Pull<'_> {
        let head = self.host.push(branch, files).await;
        Pull::new(self, self.host.open_pull(branch, "main").await, branch, head)
    }

    /// Brings `files` into `main` as a user does: plan, apply, merge.
    pub async fn deploy(&self, branch: &str, files: Files<'_>) -> Pull<'_> {
        let pull = self.open(branch, files).await;
        pull.apply().await;
        pull.merge().await;
        pull.status_becomes("furrow/apply", "success").await;
        until("its locks free", async || self.service.rows("SELECT address FROM locks").await.is_empty().then_some(()))
            .await;
        pull
    }

    pub async fn cli(&self, args: &[&str]) -> Output {
        self.service.cli(args).await
    }

    /// What a command prints that must succeed.
    pub async fn succeeds(&self, args: &str) -> String {
        let output = self.cli(&args.split(' ').collect::<Vec<_>>()).await;
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub async fn envs(&self) -> String {
        self.succeeds("envs").await
    }

    pub async fn envs_show(&self, text: &str) -> String {
        until(&format!("furrow envs shows {text:?}"), async || {
            Some(self.envs().await).filter(|list| list.contains(text))
        })
        .await
    }

    pub async fn nothing_is_left(&self) {
        self.envs_show("There are no environments").await;
    }

    /// Waits until furrow has no pass due and no run going, after which a test may assert that
    /// something did not happen. Wait first for a sign that furrow has heard of the last act.
    pub async fn at_rest(&self) {
        let busy = "SELECT subject FROM subjects WHERE lease_until IS NOT NULL OR due_at <= (SELECT now FROM \
             clock) UNION ALL SELECT id FROM runs WHERE status <> 'finished'";
        until("furrow comes to rest", async || self.service.rows(busy).await.is_empty().then_some(())).await;
    }

    /// The page behind a report's link, or `None` if it is not found.
    pub async fn follow_link(&self, report: &str) -> Option<String> {
        let path = report
            .split("[Whole report and logs](https://furrow.example.com")
            .nth(1)
            .unwrap()
            .split(')')
            .next()
            .unwrap();
        let page = loopback_client().get(self.service.url() + path).send().await.unwrap();
        if page.status() == 404 { None } else { Some(page.error_for_status().unwrap().text().await.unwrap()) }
    }

    /// The audit trail, oldest first, as `actor action project: verdict`.
    pub async fn audit(&self) -> Vec<String> {
        let rows = "SELECT actor || ' ' || action || ' ' || COALESCE(project, '-') || ': ' || COALESCE(refusal, \
             'allowed') FROM audit ORDER BY at, position";
        self.service.rows(rows).await
    }
}

/// Forges stamp comments in whole seconds, so only one from an earlier second counts as older.
pub async fn next_second() {
    let start = jiff::Timestamp::now().as_second();
    until("the next second", async || (jiff::Timestamp::now().as_second() > start).then_some(())).await;
}

/// Fails unless `text` has every one of `parts`.
#[track_caller]
pub fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

#[track_caller]
pub fn lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} should not be in:\n{text}");
    }
}
