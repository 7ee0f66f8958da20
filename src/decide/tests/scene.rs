//! A small repository in memory: `prod` is standing, and `web` is a preview. Pull request 1 changes both.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::decide::desired::Pass;
use crate::decide::{self, Decision, Environment, Facts, Locator, PendingCommand, ProjectTree, PullFacts, Records};
use crate::model::*;
use crate::plan::Counts;

pub const PULL: PullNumber = PullNumber(1);

pub struct Scene {
    pub facts: Facts,
    pub records: Records,
}

impl Scene {
    /// Nothing has been planned yet.
    pub fn new() -> Self {
        Self::with_rules(|_| {})
    }

    pub fn with_rules(change: fn(&mut Rules)) -> Self {
        let tree = |branch, version| {
            let projects = [("prod", false), ("web", true)].map(|(name, ephemeral)| {
                let mut rules = Rules::defaults(ephemeral);
                change(&mut rules);
                let workspace = if ephemeral { "pr-{pr}" } else { DEFAULT_WORKSPACE }.into();
                project(Entry { ephemeral, workspace, rules, ..Entry::discovered(name) }, Some(version))
            });
            tree(Some(PULL), branch, version, projects.into())
        };
        let pull = Pull {
            number: PULL,
            labels: Vec::new(),
            pipeline: None,
            fork: None,
            state: PullState::Open,
            draft: false,
            author: Some(writer()),
            head: sha(2),
            head_branch: "feature".into(),
            foreign: false,
            base_branch: "main".into(),
            updated_at: Timestamp::UNIX_EPOCH,
        };
        let facts = Facts {
            pull: Some(PullFacts { pull, trusted: true }),
            base: Some(tree("main", 1)),
            proposed: Some(Ok(tree("feature", 2))),
            writers: [writer().id].into(),
            ..Facts::new(
                repo().subject(Topic::Pull(PULL)),
                settings(),
                tree("main", 1),
                Timestamp::UNIX_EPOCH,
                Digest::of(&0),
            )
        };
        Self { facts, records: Records::default() }
    }

    /// Both plans are made, and wait under one id.
    pub fn planned() -> Self {
        Self::new().settled()
    }

    /// Both plans are applied, and the pull request holds the lock on `prod`.
    pub fn applied() -> Self {
        let mut scene = Self::planned();
        scene.say("apply {id}");
        scene.settled()
    }

    /// Makes passes, and lets every run succeed, until nothing is left to run.
    pub fn settled(mut self) -> Self {
        while !self.decide().writes.runs.is_empty() || self.records.runs.iter().any(Run::is_active) {
            self.finish(Verdict::Succeeded);
        }
        self
    }

    /// Makes one pass, and stores what it decided.
    pub fn decide(&mut self) -> Decision {
        (self.facts.seed, self.facts.now) = (Digest::of(&self.facts.seed), self.facts.now + Period::seconds(1));
        let decision = decide::decide(&self.facts, self.records.clone());
        let (records, writes) = (&mut self.records, &decision.writes);
        records.subject_state = decision.subject_state.clone();
        records.runs.extend(writes.runs.iter().map(|queued| queued.run.clone()));
        records.environments.retain(|id, _| writes.dropped.iter().all(|dropped| dropped.state_id != *id));
        records.environments.extend(writes.environments.iter().map(|it| (it.state_id.clone(), it.clone())));
        records.locks.retain(|id, _| !writes.locks_freed.contains(id));
        records.locks.extend(writes.locks_taken.iter().cloned());
        let unanswered = writes.commands.iter().filter(|request| request.state != CommandState::Answered);
        self.facts.commands = unanswered.cloned().map(PendingCommand::from).collect();
        decision
    }

    /// Ends every active run. A plan adds or destroys one object, and an apply does what its plan says.
    pub fn finish(&mut self, verdict: Verdict) {
        for run in self.records.runs.iter_mut().filter(|run| run.is_active()) {
            let (destroy, is_plan) = (run.operation.planned().is_none_or(|plan| plan.destroy), run.as_plan().is_some());
            let counts = Counts { create: usize::from(!destroy), delete: usize::from(destroy), ..Counts::default() };
            let changes = Changes {
                digest: Digest::of(&destroy),
                counts,
                empty: false,
                destructive: destroy,
                objects: Vec::new(),
            };
            let plan =
                PlanResult { changes: (verdict == Verdict::Succeeded).then_some(changes), ..PlanResult::default() };
            run.outcome = Some(Outcome {
                prepared: true,
                state: Some(StateSummary {
                    resource_count: usize::from(destroy == is_plan),
                    ..StateSummary::default()
                }),
                result: is_plan.then(|| OperationResult::Plan(Box::new(plan))),
                ..Outcome::new(verdict, self.facts.now)
            });
            let environments = &mut self.records.environments;
            let after = environments.remove(&run.state_id).and_then(|before| decide::after_run(before, run));
            environments.extend(after.map(|after| (run.state_id.clone(), after)));
        }
    }

    /// The author comments. `{id}` stands for the current plan id.
    pub fn say(&mut self, line: &str) {
        let id = self.records.subject_state.plan_set.as_ref().map(|plans| plans.id.to_string()).unwrap_or_default();
        self.facts.now = self.facts.now + Period::seconds(1);
        let request = CommandRequest {
            id: CommentId(self.facts.now.as_second().cast_unsigned()),
            author: writer(),
            written_at: self.facts.now,
            lines: vec![line.replace("{id}", &id)],
            state: CommandState::New,
        };
        self.facts.commands.push(request.into());
    }

    pub fn pull(&mut self) -> &mut PullFacts {
        self.facts.pull.as_mut().unwrap()
    }

    pub fn close(&mut self) {
        (self.pull().pull.state, self.facts.proposed) = (PullState::Closed, None);
    }

    pub fn state_id(&self, project: &str) -> StateId {
        self.facts.default.named(project).unwrap().state_id().unwrap().clone()
    }

    pub fn environment(&mut self, project: &str) -> &mut Environment {
        self.records.environments.get_mut(&self.state_id(project)).unwrap()
    }

    pub fn lock_for_another(&mut self, project: &str) {
        self.records.locks.insert(self.state_id(project), PullNumber(9));
    }

    pub fn pass(&self) -> Pass<'_> {
        Pass::new(&self.facts, self.records.clone())
    }
}

/// Any branch but `main` is the pull request's.
pub fn tree(pull: Option<PullNumber>, branch: &str, commit: u64, projects: Vec<Project>) -> ProjectTree {
    let (repo, known) = (repo(), KnownRoots::default());
    let locator = Locator { pull, ..locator(&repo, &known) };
    ProjectTree::new(locator, pull.filter(|_| branch != "main"), branch, &sha(commit), projects)
}

pub fn locator<'a>(repo: &'a RepoKey, known: &'a KnownRoots) -> Locator<'a> {
    Locator {
        repo,
        pull: Some(PULL),
        default: None,
        allow_steps: true,
        allows_local_state: true,
        by_patterns: &[],
        is_anothers: &|_, _| false,
        credentials: &|_| None,
        has_identity: &|_| false,
        variable: &|_, _, _| None,
        known,
        now: Timestamp::UNIX_EPOCH,
    }
}

/// `version` is `None` if its directory holds no configuration.
pub fn project(entry: Entry, version: Option<u64>) -> Project {
    let name = entry.name.clone();
    let root = |version| Root {
        unit: None,
        files: Default::default(),
        follows_commit: false,
        engine: Default::default(),
        unset_variables: Vec::new(),
        reads_workspace: false,
        inputs: Digest::of(&(&name, version)),
        checkout: Checkout { id: BlobId(format!("{name}/{version}")), tree: sha(version), paths: Vec::new() },
        var_files: Vec::new(),
        backend_config: Vec::new(),
        backend: None,
        backend_settings: BTreeMap::new(),
        has_opaque_backend: false,
        has_unread_module: false,
        remote_states: Vec::new(),
        remote_outputs: None,
        blocks: [name.clone()].into(),
        fault: None,
    };
    Project { root: version.map(root).map(Arc::new), entry: Arc::new(entry) }
}

pub fn repo() -> RepoKey {
    RepoKey { forge: "forge".into(), id: RepoId(1) }
}

pub fn writer() -> User {
    User { id: UserId(1), login: "dev".into() }
}

pub fn sha(number: u64) -> Sha {
    format!("{number:040x}").parse().unwrap()
}

pub fn settings() -> RepoSettings {
    RepoSettings {
        engines: Default::default(),
        appliers: Default::default(),
        policy_approvers: Default::default(),
        server_policies: None,
        allow_steps: false,
        command_words: Vec::new(),
        status_prefix: "furrow".into(),
        plan_max_age: Period::seconds(3600),
        allows_local_state: true,
        apply: true,
        apply_status: true,
        automerge: None,
        require: BTreeSet::new(),
        require_ephemeral: BTreeSet::new(),
        require_plan_id: RequirePlanId::Destructive,
        trusted_authors: Vec::new(),
        max_environments: None,
        drift_interval: None,
    }
}
