//! One installation of furrow: its files, its process and its store.

use std::cell::RefCell;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use sqlx::{AnyConnection, Connection};
use tempfile::TempDir;

use super::Settings;
use crate::hosts::{Host, until};

pub struct Service {
    dir: TempDir,
    env: Vec<(String, String)>,
    process: RefCell<Option<Child>>,
}

fn furrow() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_furrow"));
    command.env("NO_PROXY", "127.0.0.1").stdin(Stdio::null());
    command
}

impl Service {
    pub fn new(host: &Host, settings: Settings) -> Self {
        let dir = TempDir::with_prefix("furrow-test-").unwrap();
        let Settings { server, repo, env } = settings;
        let config = format!(
            "listen = \"127.0.0.1:0\"\ndata_dir = \"data\"\nworkers = 2\n{server}\n{}[[repo]]\nmatch \
             = \"forge/{}\"\n{repo}\n",
            host.forge_toml(),
            host.repo_path()
        );
        std::fs::write(dir.path().join("furrow.toml"), config).unwrap();
        let extra = env.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        Self { dir, env: host.forge_env().into_iter().chain(extra).collect(), process: RefCell::default() }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = furrow();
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
    }

    /// `kill -9`.
    pub fn kill(&self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(self.process.borrow().as_ref().unwrap()), Signal::TERM).unwrap();
    }

    pub fn has_ended(&self) -> bool {
        self.process.borrow_mut().as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn url(&self) -> String {
        self.log().rsplit("listening on ").next().unwrap().lines().next().unwrap().to_owned()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.dir.path().join("log")).unwrap_or_default()
    }

    /// Edits the server file, for the next start.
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
    pub async fn rows(&self, query: &'static str) -> Vec<String> {
        sqlx::any::install_default_drivers();
        let url = format!("sqlite://{}?mode=ro", self.data_dir().join("furrow.db").display());
        let mut connection = AnyConnection::connect(&url).await.unwrap();
        sqlx::query_scalar(query).fetch_all(&mut connection).await.unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("furrow's log:\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
