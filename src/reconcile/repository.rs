//! One repository for the length of a pass: its forge, its rules and its mirror.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::Reconciler;
use super::tree_cache::{Names, TreeKey};
use crate::config::RepoConfig;
use crate::decide::{Locator, ProjectTree, Records};
use crate::forge::Forge;
use crate::model::{
    Checkout, Entry, KnownRoots, OverLimit, Project, PullNumber, Repo, RepoKey, SeenTip, Sha, StateId, SubjectState,
    Topic, Unsupported, User,
};
use crate::report::markdown::code;
use crate::runner::engine_versions;
use crate::runtime::blocking;
use crate::source::{Mirror, ProjectsFile, Refs, Scan, mirror_dir};
use crate::store::{KnownRepo, SourceWriter};

pub(super) struct Repository<'a> {
    pub service: &'a Reconciler,
    pub forge: &'a dyn Forge,
    pub bot: &'a User,
    pub known: KnownRepo,
    pub repo: Repo,
    pub config: &'a RepoConfig,
    mirror: Arc<Mirror>,
    /// Read when it is first needed, which is after the pass has read its runs.
    known_roots: Mutex<Option<Arc<KnownRoots>>>,
}

/// Whom a tree is read for.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    /// Ephemeral projects are located as they are for this pull request.
    pub pull: Option<PullNumber>,
    /// The default branch, which has the rules. `None` for a commit of that branch.
    pub default: Option<&'a ProjectTree>,
    /// They tell whether the state of a new directory was another project's.
    pub records: Option<&'a Records>,
}

impl<'a> Repository<'a> {
    /// `None` if the server file does not cover it. Pass `seen` to use a cached copy of the forge's answer.
    pub async fn open(service: &'a Reconciler, key: &RepoKey, seen: Option<&Repo>) -> Result<Option<Self>> {
        let known = service.store.repo(key).await?;
        let Some(connection) = service.forges.get(&key.forge) else {
            return Ok(None);
        };
        let read = async {
            match seen {
                Some(repo) => Ok(repo.clone()),
                None => connection.forge.repo(key.id, &known.path).await,
            }
        };
        let (repo, bot) = tokio::try_join!(read, connection.forge.identity())?;
        if seen.is_none() {
            service.snapshots.put_repo(key, &repo);
        }
        if repo.path != known.path && seen.is_none() {
            service.store.add_repo(key, &repo.path).await?;
        }
        if repo.is_public != known.is_public && seen.is_none() {
            service.store.set_public(key, repo.is_public).await?;
        }
        let Some(config) = service.config.repo(&key.forge, &repo.path) else {
            tracing::warn!(
                "{} matches no [[repo]], so its pull requests and environments are left alone; if it was renamed, \
                 change `match`",
                repo.path
            );
            return Ok(None);
        };
        let (forge, bot) = (connection.forge.as_ref(), connection.bot.get_or_init(|| bot));
        let new_mirror = || Arc::new(Mirror::new(mirror_dir(&service.config.data_dir, key)));
        let mirror = service.mirrors.lock().entry(key.clone()).or_insert_with(new_mirror).clone();
        Ok(Some(Self { service, forge, bot, known, repo, config, mirror, known_roots: Mutex::default() }))
    }

    pub async fn git<T: Send + 'static>(&self, work: impl FnOnce(&Mirror) -> Result<T> + Send + 'static) -> Result<T> {
        let mirror = self.mirror.clone();
        blocking(move || work(&mirror)).await
    }

    pub async fn fetch(&self, pull: Option<PullNumber>) -> Result<Refs> {
        let remote = self.forge.git_remote(&self.repo).await?;
        let pull_ref = pull.map(|number| self.forge.pull_ref(number));
        self.git(move |mirror| mirror.fetch(&remote, pull_ref.as_deref())).await
    }

    pub async fn is_ancestor(&self, ancestor: &Sha, of: &Sha) -> Result<bool> {
        let (ancestor, of) = (ancestor.clone(), of.clone());
        self.git(move |mirror| mirror.is_ancestor(&ancestor, &of)).await
    }

    pub async fn has(&self, commit: &Sha) -> Result<bool> {
        let commit = commit.clone();
        self.git(move |mirror| mirror.has(&commit)).await
    }

    pub async fn scan(&self, id: &Sha, instead: Option<ProjectsFile>) -> Result<Arc<Scan>> {
        let (id, server) = (id.clone(), self.service.config.clone());
        let mut settings = server.scan_settings(&self.known.key.forge, &self.repo, self.config);
        self.git(move |mirror| {
            settings.engines.versions = engine_versions(&server, &settings.engines);
            mirror.scan(&id, &Arc::new(settings), instead.as_ref())
        })
        .await
    }

    /// A branch's projects. If its `furrow.yaml` does not parse, the last valid one is used.
    pub async fn tree(&self, branch: &str, commit: &Sha, view: View<'_>) -> Result<ProjectTree> {
        let own = self.scan_branch(branch, commit).await?;
        let valid = match &own.projects {
            Ok(_) => own.clone(),
            Err(_) => match self.service.store.projects_file(&self.known.key).await? {
                Some(last_valid) => self.scan(commit, Some(ProjectsFile(last_valid))).await?,
                None => own.clone(),
            },
        };
        let mut tree = self.locate(&valid, None, branch, commit, view).await?;
        if valid.projects.is_err() && !Arc::ptr_eq(&valid, &own) {
            // There were rules, and they are not known now.
            let instead = "It does not give the default branch's projects and their rules: correct it there.".into();
            let key = Unsupported { key: own.file.name().to_owned(), instead, blocks: true };
            Arc::make_mut(&mut tree.common).rules.unsupported.insert(key);
        }
        tree.has_valid_config = own.projects.is_ok();
        tree.unlisted_roots = own.unlisted_roots.clone();
        Ok(tree)
    }

    /// Locates a scan's projects. `origin` is the pull request whose code they are.
    pub async fn locate(
        &self,
        scan: &Arc<Scan>,
        origin: Option<PullNumber>,
        branch: &str,
        commit: &Sha,
        View { pull, default, records }: View<'_>,
    ) -> Result<ProjectTree> {
        let (store, repo) = (&self.service.store, &self.known.key);
        let has_previews = scan.projects.iter().flatten().any(|project| project.entry.ephemeral);
        let mut cached = self.known_roots.lock().await;
        loop {
            let known = match cached.take() {
                Some(known) => known,
                None => Arc::new(store.known_roots(repo).await?),
            };
            let key = TreeKey {
                scan: Arc::downgrade(scan),
                server: Arc::downgrade(&self.service.config),
                default: default.map(|tree| Arc::downgrade(&tree.located)),
                known: known.clone(),
                names: Names {
                    repo: (repo.clone(), self.repo.path.clone()),
                    origin,
                    pull: pull.filter(|_| has_previews),
                    branch: branch.to_owned(),
                    commit: commit.clone(),
                },
            };
            if let Some(tree) = self.service.trees.get(&key) {
                *cached = Some(known);
                return Ok(tree.for_pull(pull));
            }
            let (by_patterns, reads_records) = (self.by_patterns(scan, default).await?, AtomicBool::new(false));
            let mut tree = {
                let is_anothers = |state_id: &StateId, entry: &Entry| {
                    reads_records.store(true, Ordering::Relaxed);
                    records.and_then(|it| it.environments.get(state_id)).is_some_and(|it| it.is_of_another(entry))
                };
                let locator = Locator {
                    repo,
                    pull,
                    default: default.map(|tree| tree as _),
                    by_patterns: &by_patterns,
                    is_anothers: &is_anothers,
                    credentials: &|key| self.config.credentials_table(key),
                    has_identity: &|key| self.config.identity(key).is_some(),
                    allow_steps: self.config.settings.allow_steps,
                    allows_local_state: self.config.settings.allows_local_state,
                    variable: &|key, env, name| self.service.config.plan_variable(self.config, key, env, name),
                    known: &known,
                    now: Timestamp::now(),
                };
                ProjectTree::new(locator, origin, branch, commit, scan.projects.clone().unwrap_or_default())
            };
            let locations = tree.located.iter().filter_map(|located| located.location.as_ref().ok());
            let claims: Vec<_> = locations.filter_map(|it| Some((it.claims.clone()?, it.address.clone()))).collect();
            if claims.is_empty() {
                *cached = Some(known);
                (tree.id, tree.common, tree.unlisted_roots) =
                    (scan.tree.clone(), scan.common.clone(), scan.unlisted_roots.clone());
                tree.file = scan.file.0.as_slice().into();
                if !reads_records.into_inner() {
                    self.service.trees.put(key, &tree);
                }
                return Ok(tree);
            }
            store.claim_former_ids(repo, &claims).await?;
        }
    }

    /// The projects that the default branch's patterns give the tree of `scan`, whatever its own file says.
    async fn by_patterns(&self, scan: &Scan, default: Option<&ProjectTree>) -> Result<Vec<Project>> {
        let Some(file) = default.filter(|default| default.common.has_patterns).map(|default| &default.file) else {
            return Ok(Vec::new());
        };
        let projects = match scan.file.0 == **file {
            true => scan.projects.clone(),
            false => self.scan(&scan.tree, Some(ProjectsFile(file.to_vec()))).await?.projects.clone(),
        };
        Ok(projects.unwrap_or_default())
    }

    async fn scan_branch(&self, branch: &str, commit: &Sha) -> Result<Arc<Scan>> {
        self.scan(commit, None).await.map_err(|error| match error.downcast() {
            Ok(OverLimit(why)) => OverLimit(format!("on the branch {}, {why}", code(branch))).into(),
            Err(other) => other,
        })
    }

    /// The default branch's projects. `None` while the repository is empty.
    pub async fn default_tree(&self, refs: &Refs, pull: Option<PullNumber>) -> Result<Option<ProjectTree>> {
        let (store, branch) = (&self.service.store, &self.repo.default_branch);
        let Some(commit) = refs.branches.get(branch) else {
            return Ok(None);
        };
        let scan = self.scan_branch(branch, commit).await?;
        if scan.projects.is_ok() && store.projects_file(&self.known.key).await?.as_ref() != Some(&scan.file.0) {
            store.keep_projects_file(&self.known.key, &scan.file.0).await?;
        }
        self.follow(refs, branch).await?;
        self.tree(branch, commit, View { pull, default: None, records: None }).await.map(Some)
    }

    /// Starts tracking a branch, unless it is tracked already. Earlier merges into it are not processed.
    pub async fn follow(&self, refs: &Refs, branch: &str) -> Result<()> {
        let tip = refs.branches.get(branch).map(|commit| SeenTip { commit: commit.clone(), at: Timestamp::now() });
        let subject = self.known.key.subject(Topic::Branch(branch.to_owned()));
        self.service.store.follow(&subject, &SubjectState { tip, ..SubjectState::default() }).await
    }

    /// The states in these trees that another repository has a record of.
    pub async fn foreign(
        &self,
        trees: impl Iterator<Item = &ProjectTree>,
        records: &Records,
    ) -> Result<BTreeSet<StateId>> {
        let unrecorded =
            trees.flat_map(ProjectTree::state_ids).filter(|state_id| !records.environments.contains_key(*state_id));
        self.service.store.foreign(&self.known.key, unrecorded.cloned().collect()).await
    }

    /// Stores the source archives that the store lacks. One that is over the size limit is skipped, and its run reports
    /// that.
    pub async fn store_sources(&self, sources: &[Checkout]) -> Result<()> {
        let store = &self.service.store;
        let mut missing = store.missing_sources(sources.iter().map(|checkout| checkout.id.clone()).collect()).await?;
        let checkouts: Vec<Checkout> =
            sources.iter().filter(|checkout| missing.remove(&checkout.id)).cloned().collect();
        if checkouts.is_empty() {
            return Ok(());
        }
        let mut writer = SourceWriter::new(store);
        self.git(move |mirror| {
            mirror.snapshots(&checkouts, &mut writer, |writer, checkout, is_whole| {
                writer.end(is_whole.then_some(&checkout.id))
            })?;
            writer.commit()
        })
        .await
    }
}
