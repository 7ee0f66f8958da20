//! Packs a stopped installation and its forge into an archive, and unpacks one.
//!
//! | In the archive | Is |
//! |---|---|
//! | `data/` | The `data_dir` |
//! | `store.sql`, `states.sql` | On PostgreSQL, dumps of the store and of the roots' `pg` backend |
//! | `forge.bundle` | The repository's branches |
//! | `snapshot.json` | A [`Snapshot`] |

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::hosts::{Kind, Merge, On};
use crate::world::{Postgres, Settings, World};

pub const ADMIN_TOKEN: &str = "admin-token-3f8a61d2";
const DRIFT_INTERVAL: &str = "drift_interval = \"24h\"";

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Sqlite,
    Postgres,
}

impl Store {
    fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
        }
    }

    fn folder(self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores").join(self.name())
    }

    pub fn samples(self) -> Vec<PathBuf> {
        let samples: Vec<PathBuf> = self.folder().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!samples.is_empty());
        samples
    }
}

/// What people saw when the sample was frozen.
#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    frozen_at: Timestamp,
    /// What the release printed for `furrow envs`.
    pub envs: String,
    pub pulls: Vec<PullRecord>,
    pub comments: Vec<CommentRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct PullRecord {
    pub number: u64,
    pub branch: String,
    open: bool,
    merge_commit: Option<String>,
    updated_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct CommentRecord {
    pub id: u64,
    pull: u64,
    author: String,
    body: String,
    created_at: Timestamp,
    updated_at: Timestamp,
}

/// furrow and its forge, with the `data_dir` at a fixed path, because a saved plan names the path of its local state.
pub struct Installation {
    pub world: World,
    home: PathBuf,
    store: Store,
    /// Each file of the archive that is a dump, and its database.
    databases: Vec<(&'static str, String)>,
    /// Keeps other test processes out of `home`.
    _lock: File,
}

impl Installation {
    /// Empty, and not started.
    pub async fn new(store: Store) -> Self {
        let home = Path::new("/tmp/furrow-sample-store").join(store.name());
        fs::create_dir_all(&home).unwrap();
        let lock = File::create(home.with_extension("lock")).unwrap();
        lock.lock().unwrap();
        fs::remove_dir_all(&home).ok();
        fs::create_dir_all(home.join("data")).unwrap();

        let (mut databases, mut backend_url) = (Vec::new(), None);
        if store == Store::Postgres {
            let server = Postgres::shared().await;
            databases = vec![("store.sql", server.database().await), ("states.sql", server.database().await)];
            backend_url = Some(server.admin_url(&databases[1].1));
        }
        // A setting that the engine takes from its environment is no part of a state id, so the port may change.
        let mut env = vec![("ADMIN", ADMIN_TOKEN)];
        env.extend(backend_url.as_deref().map(|url| ("PG_CONN_STR", url)));
        let repo = format!("{DRIFT_INTERVAL}\npass_env = [\"PG_CONN_STR\"]");
        let settings = Settings { server: "admin_token = { env = \"ADMIN\" }", repo: &repo, env: &env };
        let world = World::before_first_start(Kind::GitHub, &[], settings).await;

        let (service, data_dir) = (&world.service, home.join("data"));
        std::os::unix::fs::symlink(&data_dir, service.data_dir()).unwrap();
        service.reconfigure("data_dir = \"data\"", &format!("data_dir = {data_dir:?}"));
        if let Some((_, name)) = databases.first() {
            service.use_database((Postgres::shared().await, name.clone()));
        }
        Self { world, home, store, databases, _lock: lock }
    }

    /// The service must be stopped.
    pub async fn freeze(&self, name: &str) {
        let envs = self.world.envs().await;
        if self.store == Store::Sqlite {
            self.world.service.execute("PRAGMA wal_checkpoint(TRUNCATE)").await;
        }
        for (file, database) in &self.databases {
            fs::write(self.home.join(file), Postgres::shared().await.dump(database).await).unwrap();
        }

        let model = self.world.host.fake().model();
        model.git.run(&["bundle", "create", "--quiet", &self.bundle(), "--branches"]);
        let pulls = model.pulls.iter().map(|pull| PullRecord {
            number: pull.number,
            branch: pull.branch.clone(),
            open: pull.open,
            merge_commit: pull.merge.clone().map(|(_, commit)| commit),
            updated_at: pull.updated_at,
        });
        let comments = model.comments.iter().map(|comment| {
            let On::Pull(pull) = comment.on else { panic!("a sample has no issues") };
            let (author, body) = (comment.author.clone(), comment.body.clone());
            let (created_at, updated_at) = (comment.created_at, comment.updated_at);
            CommentRecord { id: comment.id, pull, author, body, created_at, updated_at }
        });
        let snapshot =
            Snapshot { frozen_at: Timestamp::now(), envs, pulls: pulls.collect(), comments: comments.collect() };
        fs::write(self.home.join("snapshot.json"), serde_json::to_vec_pretty(&snapshot).unwrap()).unwrap();

        fs::create_dir_all(self.store.folder()).unwrap();
        let archive = self.store.folder().join(format!("{name}.tar.gz"));
        self.tar(&archive, &["-cz", "--owner=0", "--group=0", "--numeric-owner", "."]);
    }

    /// Leaves the service stopped, and its store in the release's format.
    pub async fn thaw(&self, sample: &Path) -> Snapshot {
        self.tar(sample, &["-xz", "--no-same-owner"]);
        for (file, database) in &self.databases {
            Postgres::shared().await.restore(database, &fs::read_to_string(self.home.join(file)).unwrap()).await;
        }
        let snapshot: Snapshot = serde_json::from_slice(&fs::read(self.home.join("snapshot.json")).unwrap()).unwrap();
        self.restore_forge(&snapshot).await;
        self.allow_for_age(Timestamp::now().duration_since(snapshot.frozen_at).unsigned_abs()).await;
        snapshot
    }

    async fn restore_forge(&self, snapshot: &Snapshot) {
        let host = &self.world.host;
        host.fake().model().git.run(&["fetch", "--quiet", &self.bundle(), "+refs/heads/*:refs/heads/*"]);
        // A push makes the fake look at its branches.
        host.push("spare", &[]).await;
        for pull in &snapshot.pulls {
            assert_eq!(host.open_pull(&pull.branch, "main").await, pull.number);
        }
        let mut model = host.fake().model();
        for frozen in &snapshot.comments {
            model.comment(On::Pull(frozen.pull), &frozen.author, &frozen.body);
            let comment = model.comments.last_mut().unwrap();
            (comment.id, comment.created_at, comment.updated_at) = (frozen.id, frozen.created_at, frozen.updated_at);
            while model.next_id() < frozen.id {}
        }
        for (pull, frozen) in model.pulls.iter_mut().zip(&snapshot.pulls) {
            (pull.open, pull.updated_at) = (frozen.open, frozen.updated_at);
            pull.merge = frozen.merge_commit.clone().map(|commit| (Merge::Squash, commit));
        }
    }

    /// However old the sample is, none of its history is due for collection, and one drift check is due at once.
    async fn allow_for_age(&self, age: Duration) {
        let (service, millis) = (&self.world.service, age.as_millis());
        for (table, column) in [("runs", "created_at"), ("subjects", "passed_at"), ("blobs", "keep_until")] {
            service.execute(&format!("UPDATE {table} SET {column} = {column} + {millis} WHERE {column} > 0")).await;
        }
        service.reconfigure(DRIFT_INTERVAL, &format!("drift_interval = \"{}s\"", age.as_secs().max(1)));
    }

    fn bundle(&self) -> String {
        self.home.join("forge.bundle").display().to_string()
    }

    fn tar(&self, archive: &Path, args: &[&str]) {
        let status = Command::new("tar").arg("-C").arg(&self.home).arg("-f").arg(archive).args(args).status();
        assert!(status.unwrap().success());
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        self.world.service.kill();
        fs::remove_dir_all(&self.home).ok();
    }
}
