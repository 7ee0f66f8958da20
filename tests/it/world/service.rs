//! One replica of furrow: its files, its process and its store.

use std::cell::RefCell;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use tempfile::TempDir;

use super::balancer::Door;
use super::{Cluster, Postgres, Settings};
use crate::hosts::{Host, until};

pub struct Service {
    dir: TempDir,
    program: RefCell<PathBuf>,
    env: Vec<(String, String)>,
    process: RefCell<Option<Child>>,
    database: RefCell<Option<Database>>,
    pub(super) door: Door,
}

/// A server, and the name of a database on it.
pub type Database = (Arc<Postgres>, String);

pub const KEY: &str = "5e1f0c7a9b3d2e4f60718293a4b5c6d7e8f9000112233445566778899aabbccd";

impl Service {
    pub fn new(host: &Host, settings: Settings) -> Self {
        let dir = TempDir::with_prefix("furrow-test-").unwrap();
        let Settings { server, repo, env } = settings;
        // Without a mirror of the test's own, a download would go to the engine's makers.
        let downloads = if server.contains("downloads") { "" } else { "downloads.enabled = false\n" };
        let config = format!(
            "listen = \"127.0.0.1:0\"\ndata_dir = \"data\"\nworkers = 2\n{downloads}{server}\n{}[[repo]]\nmatch \
             = \"forge/{}\"\n{repo}\n",
            host.forge_toml(),
            host.repo_path()
        );
        std::fs::write(dir.path().join("furrow.toml"), config).unwrap();
        let extra = env.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        let env = host.forge_env().into_iter().chain(extra).collect();
        let program =
            RefCell::new(std::env::var_os("FURROW_BIN").unwrap_or(env!("CARGO_BIN_EXE_furrow").into()).into());
        Self { dir, program, env, process: RefCell::default(), database: RefCell::default(), door: Door::default() }
    }

    /// Adds `database_url` and `encryption_key` to the server file, for the next start. They name
    /// the files `database_url` and `encryption_key` beside it.
    pub fn use_database(&self, database: Database) {
        std::fs::write(self.dir.path().join("database_url"), database.0.url(&database.1)).unwrap();
        std::fs::write(self.dir.path().join("encryption_key"), KEY).unwrap();
        let keys = "\ndatabase_url = { file = \"database_url\" }\nencryption_key = { file = \"encryption_key\" }";
        self.reconfigure("\n[[forge]]", &format!("{keys}\n[[forge]]"));
        self.database.replace(Some(database));
    }

    /// Makes its runs Jobs, from the next start on. Their template is the file `pod.yaml`.
    pub fn use_cluster(&self, cluster: &Cluster) {
        self.put("pod.yaml", &Cluster::template(serde_json::json!({}), serde_json::json!({})));
        self.reconfigure("\nworkers = ", &format!("\n{}workers = ", cluster.serve(&self.door)));
    }

    /// Another build of furrow, for the next start.
    pub fn use_program(&self, program: PathBuf) {
        self.program.replace(program);
    }

    pub fn database(&self) -> Option<Database> {
        self.database.borrow().clone()
    }

    /// Makes it a new installation.
    pub async fn wipe(&self) {
        self.kill();
        // A git that it started may still be writing.
        until("data_dir is gone", async || std::fs::remove_dir_all(self.data_dir()).ok()).await;
        if self.database().is_some() {
            self.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION furrow").await;
        }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&*self.program.borrow());
        command.env("NO_PROXY", "127.0.0.1").stdin(Stdio::null());
        command.args(args).envs(self.env.clone()).env("FURROW_CONFIG", self.config_file());
        command
    }

    pub async fn cli(&self, args: &[&str]) -> Output {
        tokio::process::Command::from(self.command(args)).output().await.unwrap()
    }

    pub async fn start(&self) {
        self.kill();
        let starts = self.log().matches("listening on").count();
        let log = File::options().create(true).append(true).open(self.dir.path().join("log")).unwrap();
        self.process.replace(Some(self.command(&["serve"]).stderr(log).spawn().unwrap()));
        until("furrow listens", async || {
            assert!(!self.has_ended(), "furrow did not start");
            (self.log().matches("listening on").count() > starts && self.log().ends_with('\n')).then_some(())
        })
        .await;
        *self.door.lock().unwrap() = Some(self.url());
    }

    /// `kill -9`. Its runners live on.
    pub fn kill(&self) {
        *self.door.lock().unwrap() = None;
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn terminate(&self) {
        kill_process(self.pid(), Signal::TERM).unwrap();
    }

    /// Sends SIGHUP, and returns the log's line about it.
    pub async fn reload(&self) -> String {
        let before = self.log().len();
        kill_process(self.pid(), Signal::HUP).unwrap();
        let is_verdict =
            |line: &&str| line.ends_with('\n') && ["reloaded", "reload is"].iter().any(|it| line.contains(it));
        until("furrow reloads", async || self.log()[before..].split_inclusive('\n').find(is_verdict).map(str::to_owned))
            .await
    }

    /// Replaces a file beside the server file, in one step.
    pub fn put(&self, name: &str, text: &str) {
        let draft = self.dir.path().join("draft");
        std::fs::write(&draft, text).unwrap();
        std::fs::rename(draft, self.dir.path().join(name)).unwrap();
    }

    pub async fn logs(&self, text: &str) {
        until(&format!("the log says {text:?}"), async || self.log().contains(text).then_some(())).await;
    }

    /// SIGSTOP. Its runners go on.
    pub fn pause(&self) {
        *self.door.lock().unwrap() = None;
        kill_process(self.pid(), Signal::STOP).unwrap();
    }

    pub fn resume(&self) {
        kill_process(self.pid(), Signal::CONT).unwrap();
        *self.door.lock().unwrap() = Some(self.url());
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.process.borrow().as_ref().unwrap())
    }

    /// Its name in a PostgreSQL store.
    pub fn name(&self) -> String {
        std::fs::read_to_string(self.data_dir().join("replica")).unwrap()
    }

    /// Spares a test the wait for the leases of a replica that is dead or paused.
    pub async fn lapse_leases(&self) {
        for table in ["subjects", "runs"] {
            let own = format!("replica = '{}' AND lease_until IS NOT NULL", self.name());
            self.execute(&format!("UPDATE {table} SET lease_until = 0 WHERE {own}")).await;
        }
        self.execute("UPDATE repos SET sweep_lease_until = 0").await;
    }

    pub fn has_ended(&self) -> bool {
        self.process.borrow_mut().as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn url(&self) -> String {
        self.log().rsplit("listening on ").next().unwrap().split(['\n', '"']).next().unwrap().to_owned()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.dir.path().join("log")).unwrap_or_default()
    }

    /// Edits the server file, for the next start or reload.
    pub fn reconfigure(&self, from: &str, to: &str) {
        let text = std::fs::read_to_string(self.config_file()).unwrap();
        std::fs::write(self.config_file(), text.replace(from, to)).unwrap();
    }

    pub fn config_file(&self) -> PathBuf {
        self.dir.path().join("furrow.toml")
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    /// The first column of a query on the store, which must be text.
    pub async fn rows(&self, query: &str) -> Vec<String> {
        let mut connection = self.connect().await;
        let rows = sqlx::query_scalar(AssertSqlSafe(query.to_owned())).fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows
    }

    /// Changes the store behind furrow's back.
    pub async fn execute(&self, statements: &str) {
        let mut connection = self.connect().await;
        sqlx::raw_sql(AssertSqlSafe(statements.to_owned())).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    }

    async fn connect(&self) -> AnyConnection {
        sqlx::any::install_default_drivers();
        let url = match self.database() {
            Some((server, name)) => server.admin_url(&name),
            None => format!("sqlite://{}", self.data_dir().join("furrow.db").display()),
        };
        AnyConnection::connect(&url).await.unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let ended = self.process.get_mut().as_mut().and_then(|process| process.try_wait().ok()?);
        self.kill();
        let log = self.log();
        if std::thread::panicking() {
            ended.inspect(|status| eprintln!("furrow had ended, with {status}"));
            eprintln!("furrow's log:\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
