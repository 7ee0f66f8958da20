//! One repository for the length of a pass: its forge, its rules and its mirror.

use std::sync::{Arc, PoisonError};

use anyhow::Result;
use jiff::Timestamp;

use super::{Service, blocking};
use crate::config::RepoConfig;
use crate::decide::Tip;
use crate::forge::Forge;
use crate::model::{Checkout, Memory, PullNumber, Repo, RepoKey, SeenTip, Sha, Topic, User};
use crate::source::{Mirror, ProjectsFile, Refs, Scan};
use crate::store::KnownRepo;

/// What all passes over one repository share.
pub(super) struct Shared {
    mirror: Mirror,
    /// Two pull requests can have one head, so their statuses are worked out one at a time.
    pub statuses: tokio::sync::Mutex<()>,
}

pub(super) struct Repository<'a> {
    pub service: &'a Service,
    pub forge: &'a dyn Forge,
    pub bot: &'a User,
    pub known: KnownRepo,
    pub repo: Repo,
    pub config: &'a RepoConfig,
    pub shared: Arc<Shared>,
}

impl<'a> Repository<'a> {
    /// `None` if the server file no longer covers it.
    pub async fn open(service: &'a Service, key: &RepoKey) -> Result<Option<Self>> {
        let known = service.store.repo(key).await?;
        let Some(connection) = service.forges.get(&key.forge) else {
            return Ok(None);
        };
        let (repo, bot) = tokio::try_join!(connection.forge.repo(key.id, &known.path), connection.forge.identity())?;
        if repo.path != known.path {
            service.store.know_repo(key, &repo.path).await?;
        }
        let Some(config) = service.config.repo(&key.forge, &repo.path) else {
            return Ok(None);
        };
        let mirror = || Mirror::new(service.config.data_dir.join("mirrors").join(format!("{key}.git")));
        let mut all = service.repositories.lock().unwrap_or_else(PoisonError::into_inner);
        let shared = all
            .entry(key.clone())
            .or_insert_with(|| Arc::new(Shared { mirror: mirror(), statuses: Default::default() }))
            .clone();
        Ok(Some(Self {
            service,
            forge: connection.forge.as_ref(),
            bot: connection.bot.get_or_init(|| bot),
            known,
            repo,
            config,
            shared,
        }))
    }

    pub async fn git<T: Send + 'static>(&self, work: impl FnOnce(&Mirror) -> Result<T> + Send + 'static) -> Result<T> {
        let shared = self.shared.clone();
        blocking(move || work(&shared.mirror)).await
    }

    pub async fn fetch(&self, pull: Option<PullNumber>) -> Result<Refs> {
        let remote = self.forge.git_remote(&self.repo).await?;
        let pull_ref = pull.map(|number| self.forge.pull_ref(number));
        self.git(move |mirror| mirror.fetch(&remote, pull_ref.as_deref())).await
    }

    pub async fn is_ancestor(&self, ancestor: &Sha, of: &Sha) -> Result<bool> {
        let (ancestor, of) = (ancestor.clone(), of.clone());
        self.git(move |mirror| Ok(mirror.is_ancestor(&ancestor, &of))).await
    }

    pub async fn has(&self, commit: &Sha) -> Result<bool> {
        let commit = commit.clone();
        self.git(move |mirror| Ok(mirror.has(&commit))).await
    }

    pub async fn scan(&self, id: &Sha, instead: Option<ProjectsFile>) -> Result<Arc<Scan>> {
        let (id, engines) = (id.clone(), self.config.policy.engines.clone());
        self.git(move |mirror| mirror.scan(&id, &engines, instead.as_ref())).await
    }

    /// A branch's projects. If its `furrow.yaml` does not parse, the last valid one holds.
    pub async fn tip(&self, branch: &str, commit: &Sha, pull: Option<PullNumber>) -> Result<Tip> {
        let own = self.scan(commit, None).await?;
        let valid = match &own.projects {
            Ok(_) => own.clone(),
            Err(_) => match self.service.store.projects_file(&self.known.key).await? {
                Some(last_valid) => self.scan(commit, Some(ProjectsFile(last_valid))).await?,
                None => own.clone(),
            },
        };
        let mut tip = Tip::new(&self.known.key, pull, branch, commit, valid.projects.clone().unwrap_or_default());
        tip.common = valid.common.clone();
        tip.sound = own.projects.is_ok();
        tip.strays = own.strays.clone();
        Ok(tip)
    }

    /// The default branch's projects. `None` while the repository is empty.
    pub async fn default_tip(&self, refs: &Refs, pull: Option<PullNumber>) -> Result<Option<Tip>> {
        let (store, branch) = (&self.service.store, &self.repo.default_branch);
        let Some(commit) = refs.branches.get(branch) else {
            return Ok(None);
        };
        let scan = self.scan(commit, None).await?;
        if scan.projects.is_ok() && store.projects_file(&self.known.key).await?.as_ref() != Some(&scan.file.0) {
            store.keep_projects_file(&self.known.key, &scan.file.0).await?;
        }
        self.follow(refs, branch).await?;
        self.tip(branch, commit, pull).await.map(Some)
    }

    /// Follows a branch from now on. What was merged into it before is taken as it stands.
    pub async fn follow(&self, refs: &Refs, branch: &str) -> Result<()> {
        let tip = refs.branches.get(branch).map(|commit| SeenTip { commit: commit.clone(), at: Timestamp::now() });
        self.service
            .store
            .follow(&self.known.key.subject(Topic::Branch(branch.to_owned())), &Memory { tip, ..Memory::default() })
            .await
    }

    /// One that is over the limit is left out, and the run that needs it says so.
    pub async fn store_sources(&self, sources: &[Checkout]) -> Result<()> {
        let distinct: std::collections::BTreeMap<_, _> =
            sources.iter().map(|checkout| (&checkout.id, checkout)).collect();
        for (id, checkout) in distinct {
            if !self.service.store.keep_source(id).await? {
                let checkout = checkout.clone();
                if let Some(archive) = self.git(move |mirror| mirror.snapshot(&checkout)).await? {
                    self.service.store.add_source(id, archive).await?;
                }
            }
        }
        Ok(())
    }
}
