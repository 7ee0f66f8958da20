//! A real PostgreSQL server. It ends when it is dropped, or when the test process does.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::sync::OnceCell;

use crate::hosts::until;

pub const DATABASE_PASSWORD: &str = "db-pass-7c1e09";
const NOBODY: u32 = 65534;

/// Waits for the end of its input, which comes however the test process exits.
const JANITOR: &str = r#"
    cat
    [ ! -f "$1/data/postmaster.pid" ] || "$2/pg_ctl" kill QUIT "$(head -n 1 "$1/data/postmaster.pid")"
    sleep 1
    rm -rf "$1"
"#;

/// furrow logs in with its password. The tests and the engine need none.
const ACCESS: &str = "host all furrow 127.0.0.1/32 password\nhost all admin 127.0.0.1/32 trust\n";

/// What the engine's `pg` backend would make, so that a test can look before any run has.
const STATE_TABLES: &str = "CREATE SCHEMA terraform_remote_state; CREATE SEQUENCE global_states_id_seq AS bigint;
    CREATE TABLE terraform_remote_state.states (
        id bigint NOT NULL DEFAULT nextval('global_states_id_seq') PRIMARY KEY, name text UNIQUE, data text);
    CREATE UNIQUE INDEX states_by_name ON terraform_remote_state.states (name)";

pub struct Postgres {
    home: PathBuf,
    programs: PathBuf,
    port: u16,
    databases: AtomicUsize,
    _janitor: Child,
}

impl Postgres {
    /// The one that all tests share that do not stop it.
    pub async fn shared() -> Arc<Self> {
        static SERVER: OnceCell<Arc<Postgres>> = OnceCell::const_new();
        SERVER.get_or_init(Self::new).await.clone()
    }

    /// One that the test may stop and start.
    pub async fn new() -> Arc<Self> {
        let home = tempfile::TempDir::with_prefix("furrow-postgres-").unwrap().keep();
        give_away(&home);
        let programs = programs();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, "sh"]).args([&home, &programs]).process_group(0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { home, programs, port, databases: 0.into(), _janitor: janitor };

        server.run("initdb", &["--no-sync", "--username=admin", "--encoding=UTF8", "--locale=C"]).await;
        server.write("pg_hba.conf", ACCESS);
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\n\
             max_connections = 300\nshared_buffers = 32MB\ndynamic_shared_memory_type = mmap\n"
        );
        server.write("postgresql.conf", &settings);
        server.start().await;
        server.execute("postgres", &format!("CREATE ROLE furrow LOGIN PASSWORD '{DATABASE_PASSWORD}'")).await;
        Arc::new(server)
    }

    pub async fn start(&self) {
        self.run("pg_ctl", &["start", "--no-wait", "--log=log"]).await;
        until("PostgreSQL starts", async || PgConnection::connect(&self.admin_url("postgres")).await.ok()).await;
    }

    /// As a crash does: with no checkpoint, and no word to its clients.
    pub async fn stop(&self) {
        self.run("pg_ctl", &["stop", "--mode=immediate"]).await;
    }

    pub async fn restart(&self) {
        self.stop().await;
        self.start().await;
    }

    /// From now on furrow gets in only over TLS. Returns the certificate, which is for `127.0.0.1`.
    pub async fn require_tls(&self) -> PathBuf {
        let mut openssl = unprivileged("openssl");
        openssl.args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db".split(' '));
        openssl.args(["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]);
        let made = openssl.args(["-keyout", "server.key", "-out", "server.crt"]).current_dir(self.data()).output();
        assert!(made.as_ref().unwrap().status.success(), "{made:?}");
        self.write("pg_hba.conf", &ACCESS.replacen("host", "hostssl", 1));
        self.write("postgresql.auto.conf", "ssl = on\n");
        self.restart().await;
        self.data().join("server.crt")
    }

    /// Makes an empty database that furrow owns, and returns its name.
    pub async fn database(&self) -> String {
        let name = format!("db{}", self.databases.fetch_add(1, Ordering::SeqCst));
        self.execute("postgres", &format!("CREATE DATABASE {name} OWNER furrow")).await;
        name
    }

    /// Makes a database for one root's states, and returns its name.
    pub async fn state_database(&self) -> String {
        let name = self.database().await;
        self.execute(&name, STATE_TABLES).await;
        name
    }

    /// With furrow's login.
    pub fn url(&self, database: &str) -> String {
        format!("postgres://furrow:{DATABASE_PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    pub fn admin_url(&self, database: &str) -> String {
        format!("postgres://admin@127.0.0.1:{}/{database}?sslmode=disable", self.port)
    }

    pub async fn execute(&self, database: &str, statements: &str) {
        let mut connection = PgConnection::connect(&self.admin_url(database)).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(statements.to_owned())).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    }

    /// A database as plain SQL, which [`Self::restore`] takes on any version of PostgreSQL.
    pub async fn dump(&self, database: &str) -> String {
        let (file, url) = (format!("{database}.dump.sql"), self.admin_url(database));
        self.run("pg_dump", &["--inserts", "--no-owner", "--no-privileges", "--file", &file, &url]).await;
        // Comments, psql's own commands and session settings differ between versions.
        let is_portable = |line: &&str| !["--", "\\", "SET "].iter().any(|start| line.starts_with(start));
        fs::read_to_string(self.home.join(file)).unwrap().split_inclusive('\n').filter(is_portable).collect()
    }

    /// Fills an empty database. furrow owns what is made.
    pub async fn restore(&self, database: &str, dump: &str) {
        self.execute(database, &format!("SET ROLE furrow;\n{dump}")).await;
    }

    /// The directory of its files.
    pub fn data(&self) -> PathBuf {
        self.home.join("data")
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.data().join(name), text).unwrap();
    }

    /// One of the server's own programs, in a directory that it may write to.
    pub async fn run(&self, program: &str, args: &[&str]) {
        let mut command = unprivileged(self.programs.join(program));
        command.args(args).current_dir(&self.home).env("PGDATA", self.data()).process_group(0);
        let output = tokio::process::Command::from(command).output().await.unwrap();
        let log = fs::read_to_string(self.home.join("log")).unwrap_or_default();
        assert!(output.status.success(), "{program}: {output:?}\n{log}");
    }
}

/// PostgreSQL refuses to run as root.
fn unprivileged(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", env::var_os("PATH").unwrap()).current_dir("/").stdin(Stdio::null());
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn give_away(path: &Path) {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

fn programs() -> PathBuf {
    let initdb = env::split_paths(&env::var_os("PATH").unwrap())
        .find_map(|dir| dir.join("initdb").canonicalize().ok())
        .expect("these tests need PostgreSQL's `initdb` on PATH");
    let runs = unprivileged(&initdb).arg("--version").output().is_ok_and(|output| output.status.success());
    assert!(runs, "{} must be where the user `nobody` can run it", initdb.display());
    initdb.parent().unwrap().to_owned()
}
