//! The one real Gitea that all tests of a process share. It ends when the process does.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::super::relay::loopback_client;
use super::super::{BOT, until};

/// The site's administrator, who owns the organisations.
pub const OWNER: &str = "owner";
pub const PASSWORD: &str = "test-pass-word-1";
const NOBODY: u32 = 65534;

/// Reads a process group's id, and waits for the end of its input, which comes when the test
/// process exits, however it exits.
const JANITOR: &str = r#"
    group=$(cat)
    [ -z "$group" ] || kill -s KILL -- "-$group"
    rm -rf "$1" || { sleep 1; rm -rf "$1"; }
"#;

const START: &str = r#"
    ./gitea -c app.ini migrate &&
    ./gitea -c app.ini admin user create --admin --username "$1" --password "$2" \
        --email owner@example.test --must-change-password=false &&
    exec ./gitea -c app.ini web
"#;

pub struct Server {
    pub url: String,
    tokens: HashMap<&'static str, String>,
    _janitor: Child,
}

impl Server {
    pub async fn shared() -> &'static Self {
        static SERVER: OnceCell<Server> = OnceCell::const_new();
        SERVER.get_or_init(Self::start).await
    }

    pub fn token(&self, user: &str) -> &str {
        &self.tokens[user]
    }

    async fn start() -> Self {
        let home = tempfile::TempDir::with_prefix("furrow-gitea-").unwrap().keep();
        let janitor = shell(JANITOR).arg(&home).stdin(Stdio::piped()).spawn().unwrap();

        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let mut gitea = launch(&home, port);
        write!(janitor.stdin.as_ref().unwrap(), "{}", gitea.id()).unwrap();

        let client = loopback_client();
        until("Gitea starts", async || {
            if let Some(status) = gitea.try_wait().unwrap() {
                let log = fs::read_to_string(home.join("output")).unwrap();
                panic!("Gitea ended with {status}:\n{log}");
            }
            let reply = client.get(format!("{url}/api/healthz")).send().await;
            reply.ok()?.error_for_status().ok()
        })
        .await;

        Self { tokens: create_accounts(&client, &url).await, url, _janitor: janitor }
    }
}

/// In a process group of its own, so that Ctrl-C leaves the cleaning up to the janitor.
fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, "sh"]).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    shell
}

fn launch(home: &Path, port: u16) -> Child {
    // A copy, because `nobody` may be unable to reach the original. Made by another process,
    // because a file that one of our threads has open for writing cannot be run.
    let copied = Command::new("install").args([installed_gitea(), home.join("gitea")]).status();
    assert!(copied.unwrap().success());
    fs::write(home.join("app.ini"), settings(home, port)).unwrap();
    let output = fs::File::create(home.join("output")).unwrap();

    let mut gitea = shell(START);
    gitea
        .args([OWNER, PASSWORD])
        .current_dir(home)
        .env_clear()
        .env("PATH", env::var_os("PATH").unwrap())
        .env("HOME", home)
        .stdout(output.try_clone().unwrap())
        .stderr(output);
    // Gitea refuses to run as root.
    if rustix::process::geteuid().is_root() {
        for path in [home, &home.join("app.ini")] {
            std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        gitea.uid(NOBODY).gid(NOBODY).env("USER", "nobody");
    }
    gitea.spawn().unwrap()
}

fn installed_gitea() -> PathBuf {
    env::split_paths(&env::var_os("PATH").unwrap())
        .map(|dir| dir.join("gitea"))
        .find(|path| path.is_file())
        .expect("these tests need `gitea` on PATH")
}

fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// Pages are small, so that a handful of items needs several.
fn settings(home: &Path, port: u16) -> String {
    format!(
        "WORK_PATH={}
[server]
HTTP_ADDR=127.0.0.1
HTTP_PORT={port}
ROOT_URL=http://127.0.0.1:{port}/
DISABLE_SSH=true
OFFLINE_MODE=true
LFS_START_SERVER=true
[database]
DB_TYPE=sqlite3
SQLITE_JOURNAL_MODE=WAL
SQLITE_TIMEOUT=30000
[security]
INSTALL_LOCK=true
PASSWORD_HASH_ALGO=pbkdf2_v1
[api]
MAX_RESPONSE_ITEMS=5
DEFAULT_PAGING_NUM=5
[webhook]
ALLOWED_HOST_LIST=loopback
DELIVER_TIMEOUT=60
[cron.update_checker]
ENABLED=false
[actions]
ENABLED=false
[indexer]
ISSUE_INDEXER_TYPE=db
[queue]
TYPE=channel
[log]
LEVEL=warn
",
        home.display()
    )
}

async fn create_accounts(client: &reqwest::Client, url: &str) -> HashMap<&'static str, String> {
    let mut tokens = HashMap::new();
    for user in [OWNER, BOT, "dev", "lead", "reader", "outsider"] {
        if user != OWNER {
            let account = json!({
                "username": user,
                "email": format!("{user}@example.test"),
                "password": PASSWORD,
                "must_change_password": false,
            });
            post(client, url, OWNER, "/admin/users", account).await;
        }
        // The bot gets no more than the manual asks for.
        let scopes: &[&str] = match user {
            BOT => &["write:repository", "write:issue", "read:user", "read:organization"],
            _ => &["all"],
        };
        tokens.insert(user, create_token(client, url, user, "tests", scopes).await);
    }
    tokens
}

pub async fn create_token(client: &reqwest::Client, url: &str, user: &str, name: &str, scopes: &[&str]) -> String {
    let token =
        post(client, url, user, &format!("/users/{user}/tokens"), json!({ "name": name, "scopes": scopes })).await;
    token["sha1"].as_str().unwrap().to_owned()
}

async fn post(client: &reqwest::Client, url: &str, user: &str, path: &str, body: Value) -> Value {
    let request = client.post(format!("{url}/api/v1{path}")).basic_auth(user, Some(PASSWORD)).json(&body);
    request.send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
}
