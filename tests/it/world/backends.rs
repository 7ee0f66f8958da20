//! On PostgreSQL furrow keeps no state, so the roots that a test pushes are given a `pg` backend.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use sqlx::{Connection, PgConnection};

use super::Postgres;
use crate::hosts::{DELETE, Files, Host, Kind};

/// Under these, the tests keep files that roots call or link to.
const NO_ROOTS: [&str; 3] = ["modules", "lib", "common"];

/// A [`Host`] whose pushes add the backends, if there is a server for them.
pub struct BackedHost {
    host: Host,
    backends: Backends,
}

struct Backends {
    server: Option<Arc<Postgres>>,
    /// By directory: the file that gets the block, and the database that it names.
    roots: RefCell<BTreeMap<String, (String, String)>>,
    /// The files in which a test has written a backend of its own, and their directories.
    own: RefCell<BTreeMap<String, String>>,
    /// Terragrunt writes the backends.
    has_units: Cell<bool>,
}

fn borrowed(files: &[(String, String)]) -> Vec<(&str, &str)> {
    files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect()
}

fn dir_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(dir, _)| dir)
}

fn is_configuration(path: &str) -> bool {
    [".tf", ".tofu", ".tf.json"].iter().any(|ending| path.ends_with(ending))
}

fn add_backend(path: &str, text: &mut String, url: &str) {
    if path.ends_with(".json") {
        let mut file: serde_json::Value = serde_json::from_str(text).unwrap();
        file["terraform"]["backend"]["pg"]["conn_str"] = url.into();
        *text = file.to_string();
    } else {
        let block = format!("\nterraform {{\n  backend \"pg\" {{\n    conn_str = \"{url}\"\n  }}\n}}\n");
        text.push_str(&if text.contains("\r\n") { block.replace('\n', "\r\n") } else { block });
    }
}

impl Backends {
    /// As with kept state, each directory has a state of its own.
    async fn add(&self, files: Files<'_>) -> Vec<(String, String)> {
        let mut files: Vec<_> = files.iter().map(|(path, text)| ((*path).to_owned(), (*text).to_owned())).collect();
        self.has_units.update(|it| {
            it || files.iter().any(|(path, text)| path.ends_with(".hcl") && text.contains("remote_state"))
        });
        let Some(server) = self.server.as_ref().filter(|_| !self.has_units.get()) else { return files };
        for (path, text) in &files {
            match text.contains("backend \"") {
                true => self.own.borrow_mut().insert(path.clone(), dir_of(path).to_owned()),
                false => self.own.borrow_mut().remove(path),
            };
        }
        let deleted: Vec<_> = files.iter().filter(|(_, text)| text == DELETE).map(|(path, _)| path.clone()).collect();
        files.sort_by_key(|(path, _)| !path.contains("main."));
        for (path, text) in files.iter_mut().filter(|(path, text)| is_configuration(path) && text != DELETE) {
            let dir = dir_of(path).to_owned();
            if dir.split('/').any(|part| NO_ROOTS.contains(&part)) || self.own.borrow().values().any(|own| *own == dir)
            {
                continue;
            }
            if !self.roots.borrow().contains_key(&dir) {
                let database = server.state_database().await;
                self.roots.borrow_mut().entry(dir.clone()).or_insert((path.clone(), database));
            }
            let mut roots = self.roots.borrow_mut();
            let (carrier, database) = roots.get_mut(&dir).unwrap();
            // The block goes along when its file is renamed.
            if deleted.contains(carrier) {
                carrier.clone_from(path);
            }
            if carrier == path {
                add_backend(path, text, &server.admin_url(database));
            }
        }
        files
    }
}

impl BackedHost {
    pub async fn start(kind: Kind, files: Files<'_>, server: Option<Arc<Postgres>>) -> Self {
        let backends =
            Backends { server, roots: RefCell::default(), own: RefCell::default(), has_units: Cell::default() };
        Self { host: Host::start(kind, &borrowed(&backends.add(files).await)).await, backends }
    }

    pub async fn push(&self, branch: &str, files: Files<'_>) -> String {
        self.host.push(branch, &borrowed(&self.backends.add(files).await)).await
    }

    pub async fn force_push(&self, branch: &str, files: Files<'_>) -> String {
        self.host.force_push(branch, &borrowed(&self.backends.add(files).await)).await
    }

    pub async fn push_to_fork(&self, branch: &str, files: Files<'_>) -> String {
        self.host.push_to_fork(branch, &borrowed(&self.backends.add(files).await)).await
    }

    pub async fn open_fork_pull(&self, branch: &str, files: Files<'_>) -> u64 {
        self.host.open_fork_pull(branch, &borrowed(&self.backends.add(files).await)).await
    }

    /// The workspaces, other than `default`, that those backends hold.
    pub async fn workspaces(&self) -> Vec<String> {
        let databases: Vec<String> = self.backends.roots.borrow().values().map(|(_, name)| name.clone()).collect();
        let mut found = Vec::new();
        for database in databases {
            let url = self.backends.server.as_ref().unwrap().admin_url(&database);
            let names = sqlx::query_scalar("SELECT name FROM terraform_remote_state.states WHERE name <> 'default'");
            let names: Vec<String> = names.fetch_all(&mut PgConnection::connect(&url).await.unwrap()).await.unwrap();
            found.extend(names);
        }
        found
    }
}

impl Deref for BackedHost {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}
