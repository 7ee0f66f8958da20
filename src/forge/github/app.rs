//! A GitHub App: finds and remembers the installation that reaches each repository.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;

use super::transport::Octo;
use crate::forge::github_like::{RepoApi, wire};
use crate::forge::rest::{Rest, encode};
use crate::forge::{ForgeError, Result};

pub struct App {
    /// Authenticates as the App itself, as `api` does.
    own: Arc<Octo>,
    api: Rest,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// One for each installation, so that its repositories share a token.
    by_id: HashMap<u64, Arc<Octo>>,
    by_repo_path: HashMap<String, Arc<Octo>>,
}

#[derive(Deserialize)]
struct Installation {
    id: u64,
    app_slug: String,
    suspended_at: Option<String>,
}

impl App {
    pub fn new(own: Arc<Octo>, api: Rest) -> Self {
        Self { own, api, known: Mutex::default() }
    }

    pub async fn installed_on(&self, repo_path: &str) -> Result<Arc<Octo>> {
        let known = self.known.lock().by_repo_path.get(repo_path).cloned();
        if let Some(octo) = known.filter(|octo| !octo.is_uninstalled()) {
            return Ok(octo);
        }
        let repo = RepoApi::new(&self.api, repo_path).rest;
        let octo = self.act_as(&repo.get("/installation").await?)?;
        let by_repo_path = &mut self.known.lock().by_repo_path;
        by_repo_path.insert(repo_path.to_owned(), Arc::clone(&octo));
        Ok(octo)
    }

    /// Returns whether an installation was known.
    pub fn forget(&self, repo_path: &str) -> bool {
        self.known.lock().by_repo_path.remove(repo_path).is_some()
    }

    /// The account that the App writes as. Only an installation may look it up, but any will do.
    pub async fn bot(&self) -> Result<wire::User> {
        let installations: Vec<Installation> = self.api.get("/app/installations").await?;
        let installation = installations
            .iter()
            .find(|installation| installation.suspended_at.is_none())
            .ok_or_else(|| ForgeError::Refused("the App is not installed anywhere".into()))?;
        let login = encode(&format!("{}[bot]", installation.app_slug));
        let api = self.api.via(self.act_as(installation)?);
        api.get(&format!("/users/{login}")).await
    }

    fn act_as(&self, installation: &Installation) -> Result<Arc<Octo>> {
        let fresh = self.own.installation(installation.id)?;
        let by_id = &mut self.known.lock().by_id;
        by_id.retain(|_, octo| !octo.is_uninstalled());
        Ok(Arc::clone(by_id.entry(installation.id).or_insert(fresh)))
    }
}
