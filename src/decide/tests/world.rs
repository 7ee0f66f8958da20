//! A forge and a store in memory, which hold the promises after every step.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::cloud::{Cloud, Luck};
use super::scene::{project, repo, settings, sha, writer};
use crate::decide::{
    self, Environment, Facts, PendingCommand, PlanBlocker, ProjectTree, PullFacts, Records, Writes, branch, lifecycle,
};
use crate::model::*;

const PULL: PullNumber = PullNumber(1);

#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub auto: bool,
    pub auto_teardown: bool,
    /// Of `core`.
    pub destroy_on_delete: bool,
    pub delete_state: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Event {
    /// One pass over every subject.
    Pass,
    /// One of the runs under way ends.
    Finish(usize, Luck),
    /// Passes and lucky runs, until nothing is running.
    Settle,
    /// A writer approves the current plan.
    Approve,
    Say(&'static str),
    Push {
        web: bool,
        parses: bool,
    },
    PushToMain {
        core: bool,
    },
    Set {
        open: bool,
    },
    Wait(u64),
    LoseState {
        index: usize,
        replaced: bool,
    },
}

/// A number for a commit, and whether it has the project that comes and goes.
type Commit = (u64, bool);

pub struct World {
    pub cloud: Cloud,
    pub environments: BTreeMap<StateId, Environment>,
    setup: Setup,
    now: Timestamp,
    counter: u64,
    open: bool,
    head: Commit,
    parses: bool,
    main: Commit,
    main_as_seen: Commit,
    was_ever_deleted: bool,
    subjects: BTreeMap<Topic, Records>,
    /// States that have no record for a good reason: a writer's word, or a verified destroy.
    released: BTreeSet<StateId>,
}

impl World {
    pub fn new(setup: Setup) -> Self {
        let mut world = Self {
            cloud: Cloud::default(),
            environments: BTreeMap::new(),
            setup,
            now: Timestamp::UNIX_EPOCH,
            counter: 1,
            open: true,
            head: (1, true),
            parses: true,
            main: (1, true),
            main_as_seen: (0, false),
            was_ever_deleted: false,
            subjects: [(Topic::Pull(PULL), Records::default())].into(),
            released: BTreeSet::new(),
        };
        world.undergo(Event::Pass);
        world
    }

    pub fn undergo(&mut self, event: Event) {
        self.now = self.now + Period::seconds(1);
        match event {
            Event::Pass => {
                self.pass_over_main();
                self.topics().into_iter().for_each(|topic| self.pass(topic));
            }
            Event::Finish(index, luck) => self.finish(index, luck),
            Event::Settle => self.settle(),
            Event::Approve => {
                for topic in self.topics() {
                    if let Some(plan_set) = &self.subjects[&topic].subject_state.plan_set {
                        self.say(&topic, format!("apply {}", plan_set.id));
                    }
                }
            }
            Event::Say(line) => self.say(&Topic::Pull(PULL), line.to_owned()),
            Event::Push { web, parses } => (self.head, self.parses) = ((self.next(), web), parses),
            Event::PushToMain { core } => {
                self.main = (self.next(), core);
                self.was_ever_deleted |= !core;
            }
            Event::Set { open } => self.open = open,
            Event::Wait(seconds) => self.now = self.now + Period::seconds(seconds),
            Event::LoseState { index, replaced } => {
                // Nobody could notice the loss of what was never seen.
                let is_known =
                    |it: &&Environment| it.last_seen.resource_count > 0 && it.writer.is_none() && !it.unverified;
                if let Some(environment) = self.environments.values().nth(index).filter(is_known) {
                    self.cloud.places.get_mut(&environment.state_id).unwrap().lose_state(replaced);
                }
            }
        }
        self.hold_that_nothing_is_forgotten();
    }

    fn hold_that_nothing_is_forgotten(&self) {
        for (state_id, place) in self.cloud.places.iter().filter(|(state_id, _)| !self.released.contains(state_id)) {
            let environment = self.environments.get(state_id);
            assert!(environment.is_some() || !place.has_workspace, "{place:?} has no record");
            let is_counted = environment.is_some_and(Environment::may_hold_resources);
            assert!(is_counted || (place.resources == 0 && !place.has_orphans), "{place:?} passes for empty");
        }
    }

    fn hold_that_a_destroy_is_called_for(&self, run: &Run) {
        let is_deletion = self.setup.destroy_on_delete && self.was_ever_deleted;
        assert!(run.source.ephemeral || is_deletion, "a standing project is destroyed by omission");
        for dependant in self.environments.values().filter(|other| other.depends_on.contains(&run.state_id)) {
            let left = self.cloud.places.get(&dependant.state_id).map_or(0, |place| place.resources);
            assert!(left == 0 || self.released.contains(&dependant.state_id), "it is destroyed before its dependant");
        }
    }

    fn settle(&mut self) {
        for _ in 0..20 {
            self.undergo(Event::Pass);
            if self.active().is_empty() {
                return;
            }
            while !self.active().is_empty() {
                self.undergo(Event::Finish(0, Luck::Good));
            }
        }
        panic!("it never comes to rest: {:#?}", self.active());
    }

    /// The runs that may start: those of one subject on one state take turns.
    fn active(&self) -> Vec<Run> {
        let mut busy = BTreeSet::new();
        let runs = self.subjects.values().flat_map(|records| &records.runs).filter(|run| run.is_active());
        runs.filter(|run| busy.insert((&run.subject.topic, &run.state_id))).cloned().collect()
    }

    fn finish(&mut self, index: usize, luck: Luck) {
        let active = self.active();
        let Some(mut run) = active.get(index % active.len().max(1)).cloned() else { return };
        run.outcome = Some(self.cloud.run(&run, luck, self.now));
        if let Some(environment) = self.environments.remove(&run.state_id) {
            match lifecycle::after_run(environment, &run) {
                Some(after) => drop(self.environments.insert(run.state_id.clone(), after)),
                None if self.released.contains(&run.state_id) => {}
                None => {
                    let place = &self.cloud.places[&run.state_id];
                    assert!(place.resources == 0 && !place.has_orphans, "the record of {place:?} is dropped");
                    self.released.extend((!self.setup.delete_state).then(|| run.state_id.clone()));
                }
            }
        }
        let runs = &mut self.subjects.get_mut(&run.subject.topic).unwrap().runs;
        runs.iter_mut().filter(|own| own.id == run.id).for_each(|own| *own = run.clone());
    }

    fn say(&mut self, topic: &Topic, line: String) {
        let id = CommentId(self.next());
        let request =
            CommandRequest { id, author: writer(), written_at: self.now, lines: vec![line], state: CommandState::New };
        self.subjects.get_mut(topic).unwrap().commands.push(request);
    }

    fn pass(&mut self, topic: Topic) {
        let seed = Digest::of(&self.next());
        let main = self.tree(self.main, topic.pull(), None);
        let pull = topic.pull().map(|number| Pull {
            number,
            labels: Vec::new(),
            pipeline: None,
            fork: None,
            state: if self.open { PullState::Open } else { PullState::Closed },
            draft: false,
            author: Some(writer()),
            head: sha(self.head.0),
            head_branch: "feature".into(),
            foreign: false,
            base_branch: "main".into(),
            updated_at: self.now,
        });
        let merged = || match self.parses {
            true => Ok(self.tree(self.main, Some(PULL), Some(self.head))),
            false => Err(PlanBlocker::Config("it does not parse".into())),
        };
        let facts = Facts {
            proposed: (pull.is_some() && self.open).then(merged),
            pull: pull.map(|pull| PullFacts { pull, trusted: true }),
            base: Some(main.clone()),
            writers: [writer().id].into(),
            commands: self.subjects[&topic].commands.iter().cloned().map(PendingCommand::from).collect(),
            ..Facts::new(repo().subject(topic.clone()), settings(), main, self.now, seed)
        };
        let records = Records { environments: self.environments.clone(), ..self.subjects[&topic].clone() };
        let decide::Decision { writes, subject_state, .. } = decide::decide(&facts, records);
        let own = self.subjects.get_mut(&topic).unwrap();
        own.subject_state = subject_state;
        own.commands =
            writes.commands.iter().filter(|request| request.state != CommandState::Answered).cloned().collect();
        own.runs.retain(|run| !writes.retired.contains(&run.id));
        own.runs.extend(writes.runs.iter().map(|queued| queued.run.clone()));
        self.save(writes);
    }

    fn pass_over_main(&mut self) {
        let seed = Digest::of(&self.next());
        let tree = self.tree(self.main, None, None);
        let facts = branch::BranchFacts {
            now: self.now,
            seed,
            repo: repo(),
            settings: settings(),
            default: tree.clone(),
            before: Some(self.tree(self.main_as_seen, None, None)),
            steps: vec![branch::Advance { tree, merge: None }],
        };
        self.main_as_seen = self.main;
        let records = Records { environments: self.environments.clone(), ..Records::default() };
        self.save(branch::decide(&facts, &records).writes);
    }

    fn save(&mut self, writes: Writes) {
        for environment in &writes.dropped {
            self.environments.remove(&environment.state_id);
        }
        self.environments.extend(writes.environments.into_iter().map(|it| (it.state_id.clone(), it)));
        let forgotten = writes.audit.into_iter().filter(|entry| entry.action == "forget");
        for state_id in forgotten.filter_map(|entry| entry.state_id) {
            self.cloud.places.entry(state_id.clone()).or_default().has_orphans = false;
            self.released.insert(state_id);
        }
        for run in writes.runs.iter().map(|queued| &queued.run) {
            assert!(self.environments.contains_key(&run.state_id), "a run comes before its record");
            if run.as_apply().is_some_and(|apply| apply.planned.destroy) {
                self.hold_that_a_destroy_is_called_for(run);
            }
        }
        for topic in writes.wake {
            self.subjects.entry(topic).or_default();
        }
    }

    /// `main`, or the merge of `head` into it.
    fn tree(&self, main: Commit, pull: Option<PullNumber>, head: Option<Commit>) -> ProjectTree {
        let projects = vec![
            self.project("core", main.1.then_some(main.0)),
            self.project("db", head.map(|head| head.0)),
            self.project("web", head.filter(|head| head.1).map(|head| head.0)),
        ];
        let (branch, commit) = head.map_or(("main", main.0), |head| ("feature", head.0));
        super::scene::tree(pull, branch, commit, projects)
    }

    fn project(&self, name: &str, version: Option<u64>) -> Project {
        let (setup, ephemeral) = (self.setup, name != "core");
        let approve = |auto| if auto { Approve::Auto } else { Approve::Manual };
        let entry = Entry {
            ephemeral,
            workspace: if ephemeral { "pr-{pr}" } else { "default" }.into(),
            depends_on: (name == "web").then(|| "db".to_owned()).into_iter().collect(),
            rules: Rules {
                approve: approve(setup.auto),
                approve_teardown: approve(setup.auto_teardown),
                on_delete: if ephemeral || setup.destroy_on_delete { OnDelete::Destroy } else { OnDelete::Keep },
                delete_state: setup.delete_state,
                ttl: ephemeral.then_some(Period::seconds(3600)),
                ..Rules::defaults(ephemeral)
            },
            ..Entry::discovered(name)
        };
        project(entry, version)
    }

    fn topics(&self) -> Vec<Topic> {
        self.subjects.keys().cloned().collect()
    }

    fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}
