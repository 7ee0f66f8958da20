//! Works out the facts of a pull request or a drift issue, from what the forge shows, the mirror and the store.

mod triggers;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::repository::{Repository, View};
use super::rights;
use super::snapshot_cache::ForgeSnapshot;
use crate::command::{self, Origin, Verb};
use crate::decide::{Facts, PendingCommand, PlanBlocker, ProjectTree, PullFacts, Records, ServerInputs};
use crate::forge::or_default;
use crate::model::{
    CommandRequest, CommandState, Comment, Digest, OverLimit, Pull, PullState, RunId, Sha, Thread, Topic,
};
use crate::runs::stored_plan;
use crate::runtime::random_seed;
use crate::source::{Merge, Refs};
use crate::store::{Inbox, Lease, Opened, Urgency};

pub(super) struct Observation {
    pub facts: Facts,
    pub inbox: Inbox,
    pub comments: Vec<Comment>,
    /// The project that a drift issue is about. Empty for a pull request.
    pub drift_project: String,
}

/// `None` if a merged pull request must wait for its base branch's pass, which then wakes it.
pub(super) async fn observe(
    repository: &Repository<'_>,
    lease: &Lease,
    snapshot: &ForgeSnapshot,
    comments: Vec<Comment>,
    opened: Option<&mut Opened>,
) -> Result<Option<(Observation, Records)>> {
    let subject = &lease.subject;
    let Repository { service, forge, .. } = repository;
    let (store, refs) = (&service.store, &snapshot.refs);
    let pull = snapshot.pull.as_ref().map(|facts| &facts.pull);
    let number = pull.map(|pull| pull.number);
    if let Some(pull) = pull {
        repository.follow(refs, &pull.base_branch).await?;
        if awaits_its_branch(repository, pull, refs).await? {
            return Ok(None);
        }
    }
    let (mut records, inbox) = store.records_after(subject, opened).await?;
    if let Some(thread) = number.map(Thread::Pull).or(records.subject_state.issue.map(Thread::Issue)) {
        for comment in &comments {
            records.commands.extend(new_command(repository, &inbox, thread, comment).await?);
        }
    }
    if records.commands.iter().any(|request| !request.id.is_comment()) {
        records.commands.sort_by_key(|request| request.written_at);
    }

    let default = repository.default_tree(refs, number).await?.context("the default branch has no commit")?;
    let drifted = match &subject.topic {
        Topic::Drift(state_id) => records.environments.get(state_id),
        _ => None,
    };
    let drift_project = drifted.map(|environment| environment.project.clone()).unwrap_or_default();
    let base_branch = pull.map(|pull| &pull.base_branch).or_else(|| drifted?.tracked.as_ref());
    let base = match base_branch.and_then(|name| refs.branches.get_key_value(name)) {
        Some((name, _)) if *name == default.branch => Some(default.clone()),
        Some((name, commit)) => Some(
            repository
                .tree(name, commit, View { pull: number, default: Some(&default), records: Some(&records) })
                .await?,
        ),
        None => None,
    };
    let settings = repository.config.settings.clone();
    let mut facts = Facts {
        server_inputs: server_inputs(repository),
        sigil: forge.pull_sigil(),
        pull: snapshot.pull.clone(),
        base,
        rights_unread: snapshot.rights_unread.clone(),
        refined: refined(repository, &records).await?,
        pushed_a_script: pushed_a_script(repository, pull, &records).await?,
        commands: std::mem::take(&mut records.commands).into_iter().map(PendingCommand::from).collect(),
        ..Facts::new(subject.clone(), settings, default, Timestamp::now(), random_seed()?)
    };
    if let Some(PullFacts { pull, trusted }) = &snapshot.pull {
        // A forge stops following the branch of a closed pull request, and `--from head` must not.
        let newest = refs.branches.get(&pull.head_branch).filter(|_| *trusted && pull.state != PullState::Open);
        let latest = Pull { head: newest.unwrap_or(&pull.head).clone(), ..pull.clone() };
        facts.proposed = proposed(repository, &latest, &mut facts, &records).await?;
        triggers::read(repository, &mut facts, &records.subject_state).await?;
        if rights::may_need_review(&facts, &records, snapshot.freshness) {
            facts.review = rights::review(repository, pull, &mut facts).await?;
        }
    }
    rights::of_authors(repository, &mut facts, &records).await?;
    let trees = [&facts.default].into_iter().chain(&facts.base).chain(facts.proposed.iter().flatten());
    records.foreign = repository.foreign(trees, &records).await?;
    facts.now = Timestamp::now();
    Ok(Some((Observation { facts, inbox, comments, drift_project }, records)))
}

fn server_inputs(repository: &Repository<'_>) -> ServerInputs {
    let (server, repo) = (repository.service.config.clone(), repository.config.clone());
    // A pass asks for each project many times, and most projects share their credentials.
    let by_table = Mutex::new(HashMap::new());
    Arc::new(move |source, project| {
        let (key, mut by_table) = (source.credentials_key(project), by_table.lock());
        let variables = by_table.entry(repo.credentials_table(key)).or_insert_with(|| server.plan_inputs(&repo, key));
        let engine = source.binary.as_ref().and_then(|name| server.engines.get(name)).map(|engine| &engine.path);
        let inputs = (variables.is_some() || engine.is_some()).then(|| Digest::of(&(variables, engine)));
        // An apply has the name that its plan had, and a cloud goes by that name.
        repo.identity(key).map(|_| Digest::of(&(&inputs, key.known))).or(inputs)
    })
}

async fn pushed_a_script(repository: &Repository<'_>, pull: Option<&Pull>, records: &Records) -> Result<bool> {
    let new_head = pull.filter(|pull| pull.state == PullState::Open).map(|pull| pull.head.clone());
    let heads = records.subject_state.head.clone().zip(new_head);
    let may_run_one = records.runs.iter().any(|run| run.is_active() || !run.commands().is_empty());
    match heads.filter(|(old, new)| old != new && may_run_one) {
        Some((old, new)) => repository.git(move |mirror| mirror.may_differ_in_a_script(&old, &new)).await,
        None => Ok(false),
    }
}

/// Whether a merged pull request must wait for its base branch's pass, which decides what is left to apply and by whom.
async fn awaits_its_branch(repository: &Repository<'_>, pull: &Pull, refs: &Refs) -> Result<bool> {
    let PullState::Merged { commit } = &pull.state else {
        return Ok(false);
    };
    let store = &repository.service.store;
    let branch = repository.known.key.subject(Topic::Branch(pull.base_branch.clone()));
    let seen = store.subject_state(&branch).await?.tip.map(|tip| tip.commit);
    let is_seen = match (&seen, refs.branches.get(&pull.base_branch)) {
        (Some(seen), Some(tip)) => {
            seen == tip || repository.is_ancestor(commit.as_ref().unwrap_or(&pull.head), seen).await?
        }
        _ => true,
    };
    if !is_seen {
        store.wake(&[branch], Urgency::Prompt).await?;
    }
    Ok(!is_seen)
}

/// Whether any of the comments is a command that no pass has read.
pub(super) async fn has_new_command(
    repository: &Repository<'_>,
    inbox: &Inbox,
    thread: Thread,
    comments: &[Comment],
) -> Result<bool> {
    for comment in comments {
        if new_command(repository, inbox, thread, comment).await?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn new_command(
    repository: &Repository<'_>,
    inbox: &Inbox,
    thread: Thread,
    comment: &Comment,
) -> Result<Option<CommandRequest>> {
    let Repository { forge, repo, known, bot, config, .. } = repository;
    let is_new = !inbox.consumed.contains(&comment.id)
        && (comment.created_at >= known.known_since || inbox.announced.contains_key(&comment.id));
    let may_be_edited = !comment.id.is_comment() || comment.updated_at != comment.created_at;
    if !is_new || comment.author.id == bot.id || (may_be_edited && comment.updated_at < known.skipped_until) {
        return Ok(None);
    }
    let lines = command::addressed_lines(&comment.body, &bot.login, &config.settings.command_words);
    if lines.is_empty() {
        return Ok(None);
    }
    // Any writer can edit anyone's comment, so an edited one is not accepted as its author's command.
    let is_original = !may_be_edited
        || (comment.created_at >= known.skipped_until && or_default(forge.is_unedited(repo, thread, comment).await)?);
    Ok(Some(CommandRequest {
        id: comment.id,
        author: comment.author.clone(),
        written_at: comment.created_at,
        lines,
        state: if is_original { CommandState::New } else { CommandState::Edited },
    }))
}

async fn proposed(
    repository: &Repository<'_>,
    pull: &Pull,
    facts: &mut Facts,
    records: &Records,
) -> Result<Option<Result<ProjectTree, PlanBlocker>>> {
    let Facts { base, default, commands, changed_files, .. } = facts;
    let view = View { pull: Some(pull.number), default: Some(default), records: Some(records) };
    if pull.state != PullState::Open {
        let needs_head = |pending: &PendingCommand| pending.verb() == Some(&Verb::Destroy { from: Some(Origin::Head) });
        return match commands.iter().any(needs_head) && repository.has(&pull.head).await? {
            true => tree_of(repository, pull, view, &pull.head, None).await.map(Some),
            false => Ok(None),
        };
    }
    let Some(base) = base else {
        return Ok(Some(Err(PlanBlocker::NoBase)));
    };
    let (onto, head) = (base.commit.clone(), pull.head.clone());
    match repository.git(move |mirror| mirror.merge(&onto, &head)).await {
        Ok(Merge::Clean { tree, changed }) => {
            *changed_files = changed;
            tree_of(repository, pull, view, &tree, Some(base.commit.clone())).await.map(Some)
        }
        Ok(Merge::Conflict { files }) => Ok(Some(Err(PlanBlocker::Conflict(files)))),
        // git gives up on a tree that is far past furrow's own limit.
        Err(error) => match tree_of(repository, pull, view, &pull.head, None).await? {
            Err(limit @ PlanBlocker::Limit(_)) => Ok(Some(Err(limit))),
            _ => Err(error),
        },
    }
}

async fn tree_of(
    repository: &Repository<'_>,
    pull: &Pull,
    view: View<'_>,
    tree: &Sha,
    merged_into: Option<Sha>,
) -> Result<Result<ProjectTree, PlanBlocker>> {
    let scan = match repository.scan(tree, None).await {
        Ok(scan) => scan,
        Err(error) => return Ok(Err(PlanBlocker::Limit(error.downcast::<OverLimit>()?.0))),
    };
    if let Err(error) = &scan.projects {
        return Ok(Err(PlanBlocker::Config(repository.service.config.secrets.redact(&error.to_string()))));
    }
    let mut tree = repository.locate(&scan, view.pull, &pull.head_branch, &pull.head, view).await?;
    tree.merged_into = merged_into;
    Ok(Ok(tree))
}

/// For an apply in progress, the dependants' new plans that only fill in values that the approved plans left unknown.
async fn refined(repository: &Repository<'_>, records: &Records) -> Result<BTreeSet<RunId>> {
    let (config, store) = (&repository.service.config, &repository.service.store);
    let mut refined = BTreeSet::new();
    let started: HashSet<&RunId> = records.runs.iter().filter_map(|run| Some(&run.as_apply()?.plan)).collect();
    let plans = records.runs.iter().filter(|run| run.as_plan().is_some());
    let last_plans: HashMap<_, _> = plans.map(|plan| (&plan.state_id, plan)).collect();
    for request in &records.commands {
        let CommandState::Applying { approved, .. } = &request.state else { continue };
        for (state_id, read) in approved {
            let last = last_plans.get(state_id).filter(|plan| !started.contains(&plan.id));
            let Some(last) = last.filter(|plan| plan.changes_digest().is_some_and(|own| own != read.digest)) else {
                continue;
            };
            let (new, shown) = tokio::try_join!(
                stored_plan(store, &config.secrets, Some(&last.id)),
                stored_plan(store, &config.secrets, Some(&read.run))
            )?;
            refined.extend(new.zip(shown).filter(|(new, shown)| new.refines(shown)).map(|_| last.id.clone()));
        }
    }
    Ok(refined)
}
