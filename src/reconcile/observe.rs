//! Reads the facts of a pull request or a drift issue from the forge, git and the store.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::random_seed;
use super::repository::Repository;
use crate::command::{self, Origin, Verb};
use crate::decide::statuses::{APPLY, PLAN};
use crate::decide::{Facts, Obstacle, PullFacts, Review, Tip};
use crate::forge::{self, ForgeError};
use crate::model::{Comment, Mergeability, Order, Pull, PullState, Records, Sha, Stage, Thread, Topic, User};
use crate::source::{Merge, Refs};
use crate::store::{Inbox, Lease, Urgency};

/// The passes, some seconds in all, before a pull request without its branch counts as closed.
const TRIES_FOR_A_BRANCH: u32 = 4;

pub(super) struct Observation {
    pub facts: Facts,
    pub records: Records,
    pub inbox: Inbox,
    pub comments: Vec<Comment>,
}

/// `None` if a merged pull request must wait for its base branch's pass, which then wakes it.
pub(super) async fn observe(repository: &Repository<'_>, lease: &Lease) -> Result<Option<Observation>> {
    let subject = &lease.subject;
    let Repository { service, forge, repo, .. } = repository;
    let store = &service.store;
    // Comments come first, so that every other fact is at least as new as each command.
    let (comments, mut pull) = match subject.topic {
        Topic::Pull(number) => {
            (forge.comments(repo, Thread::Pull(number)).await?, Some(forge.pull(repo, number).await?))
        }
        _ => match store.memory(subject).await?.issue {
            Some(issue) => (or_default(forge.comments(repo, Thread::Issue(issue)).await)?, None),
            None => (Vec::new(), None),
        },
    };
    let number = pull.as_ref().map(|pull| pull.number);
    let refs = repository.fetch(number).await?;
    if let Some(pull) = &mut pull {
        correct(pull, &refs, lease.failures)?;
        repository.follow(&refs, &pull.base_branch).await?;
        if awaits_its_branch(repository, pull, &refs).await? {
            return Ok(None);
        }
    }
    let (mut records, inbox) = store.records(subject).await?;
    records.orders.extend(comments.iter().filter_map(|comment| new_order(repository, &inbox, comment)));

    let default = repository.default_tip(&refs, number).await?.context("the default branch has no commit")?;
    let base_branch = match (&pull, &subject.topic) {
        (Some(pull), _) => Some(&pull.base_branch),
        (None, Topic::Drift(address)) => {
            records.environments.get(address).and_then(|environment| environment.tracked.as_ref())
        }
        (None, _) => None,
    };
    let base = match base_branch.and_then(|name| refs.branches.get_key_value(name)) {
        Some((name, _)) if *name == default.branch => Some(default.clone()),
        Some((name, commit)) => Some(repository.tip(name, commit, number).await?),
        None => None,
    };
    let mut facts = Facts {
        now: Timestamp::now(),
        seed: random_seed()?,
        subject: subject.clone(),
        policy: repository.config.policy.clone(),
        sigil: forge.pull_sigil(),
        pull: None,
        default,
        base,
        proposed: None,
        writers: BTreeSet::new(),
        rights_unread: None,
        review: Review::UNREAD,
    };
    for order in &records.orders {
        if !facts.writers.contains(&order.author.id)
            && can_write(repository, &order.author, &mut facts.rights_unread).await?
        {
            facts.writers.insert(order.author.id);
        }
    }
    if let Some(pull) = pull {
        let trusted = is_trusted(repository, &pull, &mut facts.rights_unread).await?;
        // A forge stops following the branch of a closed pull request, and `--from head` must not.
        let newest = refs.branches.get(&pull.head_branch).filter(|_| trusted && pull.state != PullState::Open);
        let latest = Pull { head: newest.unwrap_or(&pull.head).clone(), ..pull.clone() };
        facts.proposed = proposed(repository, &latest, facts.base.as_ref(), &records.orders).await?;
        if may_need_review(&facts, &records) {
            facts.review = review(repository, &pull, facts.base.as_ref(), &mut facts.rights_unread).await?;
        }
        facts.pull = Some(PullFacts { trusted, pull });
    }
    facts.now = Timestamp::now();
    Ok(Some(Observation { facts, records, inbox, comments }))
}

/// The forge's idea of a pull request lags a push and a branch's deletion. Git's does not.
fn correct(pull: &mut Pull, refs: &Refs, tries: u32) -> Result<()> {
    match refs.branches.get(&pull.head_branch) {
        _ if pull.state != PullState::Open => {}
        _ if pull.foreign => {
            ensure!(refs.pull.as_ref() == Some(&pull.head), "the forge has not caught up with the latest push")
        }
        Some(tip) => pull.head = tip.clone(),
        // A merge or a rename also takes the branch away, a moment before the forge tells of it.
        None => {
            ensure!(
                tries >= TRIES_FOR_A_BRANCH,
                "the head branch is gone, and the forge has not closed the pull request yet"
            );
            pull.state = PullState::Closed;
        }
    }
    Ok(())
}

/// The branch's pass decides what a merge leaves to be applied, and by whom.
async fn awaits_its_branch(repository: &Repository<'_>, pull: &Pull, refs: &Refs) -> Result<bool> {
    let PullState::Merged { commit } = &pull.state else {
        return Ok(false);
    };
    let store = &repository.service.store;
    let branch = repository.known.key.subject(Topic::Branch(pull.base_branch.clone()));
    let seen = store.memory(&branch).await?.tip.map(|tip| tip.commit);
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

fn new_order(repository: &Repository, inbox: &Inbox, comment: &Comment) -> Option<Order> {
    let is_new = !inbox.consumed.contains(&comment.id)
        && (comment.created_at >= repository.known.known_since || inbox.announced.contains_key(&comment.id));
    // Any writer can edit anyone's comment, so an edited one says nothing of its author's will.
    if !is_new || comment.author.id == repository.bot.id || comment.updated_at != comment.created_at {
        return None;
    }
    let lines = command::addressed_lines(&comment.body, &repository.bot.login);
    (!lines.is_empty()).then(|| Order {
        id: comment.id,
        author: comment.author.clone(),
        written_at: comment.created_at,
        lines,
        stage: Stage::New,
    })
}

async fn proposed(
    repository: &Repository<'_>,
    pull: &Pull,
    base: Option<&Tip>,
    orders: &[Order],
) -> Result<Option<Result<Tip, Obstacle>>> {
    if pull.state != PullState::Open {
        let needs_head = |order: &Order| {
            command::parse(&order.lines).is_ok_and(|command| command.verb == Verb::Destroy { from: Some(Origin::Head) })
        };
        return match orders.iter().any(needs_head) && repository.has(&pull.head).await? {
            true => tree_of(repository, pull, &pull.head, None).await.map(Some),
            false => Ok(None),
        };
    }
    let Some(base) = base else {
        return Ok(Some(Err(Obstacle::NoBase)));
    };
    let (onto, head) = (base.commit.clone(), pull.head.clone());
    match repository.git(move |mirror| mirror.merge(&onto, &head)).await? {
        Merge::Clean { tree } => tree_of(repository, pull, &tree, Some(&base.commit)).await.map(Some),
        Merge::Conflict { files } => Ok(Some(Err(Obstacle::Conflict(files)))),
    }
}

async fn tree_of(
    repository: &Repository<'_>,
    pull: &Pull,
    tree: &Sha,
    merged_into: Option<&Sha>,
) -> Result<Result<Tip, Obstacle>> {
    let scan = repository.scan(tree, None).await?;
    let projects = scan.projects.clone();
    Ok(projects.map_err(|error| Obstacle::Config(repository.service.config.secrets.redact(&error.to_string()))).map(
        |projects| {
            let mut tip = Tip::new(&repository.known.key, Some(pull.number), &pull.head_branch, &pull.head, projects);
            tip.merged_into = merged_into.cloned();
            tip.strays = scan.strays.clone();
            tip
        },
    ))
}

async fn is_trusted(repository: &Repository<'_>, pull: &Pull, unread: &mut Option<String>) -> Result<bool> {
    let Some(author) = pull.author.as_ref().filter(|_| !pull.foreign) else {
        return Ok(false);
    };
    let is_listed =
        repository.config.policy.trusted_authors.iter().any(|login| login.eq_ignore_ascii_case(&author.login));
    Ok(is_listed || can_write(repository, author, unread).await?)
}

/// `unread` gets the reason if the forge refuses to say.
async fn can_write(repository: &Repository<'_>, user: &User, unread: &mut Option<String>) -> Result<bool> {
    let answer = repository.forge.can_write(&repository.repo, user).await;
    if let Err(ForgeError::Refused(why)) = &answer {
        *unread = Some(why.clone());
    }
    or_default(answer)
}

/// Reviews cost calls, so they are read only if some rule names a requirement and a plan is on hand.
fn may_need_review(facts: &Facts, records: &Records) -> bool {
    let is_named = !facts.policy.require.is_empty()
        || !facts.policy.require_ephemeral.is_empty()
        || facts.default.has_requirements()
        || records.environments.values().any(|environment| !environment.rules.require.is_empty());
    is_named && !records.runs.is_empty()
}

async fn review(
    repository: &Repository<'_>,
    pull: &Pull,
    base: Option<&Tip>,
    unread: &mut Option<String>,
) -> Result<Review> {
    let Repository { forge, repo, bot, .. } = repository;
    let mut review = Review::UNREAD;
    for approver in or_default(forge.approvers(repo, pull, &pull.head).await)? {
        let is_another = approver.id != bot.id && pull.author.as_ref().is_none_or(|author| author.id != approver.id);
        review.approved = review.approved || (is_another && can_write(repository, &approver, unread).await?);
    }
    if let Some(base) = base.filter(|_| pull.state == PullState::Open) {
        review.mergeability = or_default(forge.mergeability(repo, pull, &[PLAN, APPLY]).await.map(Some))?
            .unwrap_or(Mergeability::Unknown);
        review.up_to_date = repository.is_ancestor(&base.commit, &pull.head).await?;
    }
    Ok(review)
}

/// What the forge will not tell counts as a no. What it cannot tell just now fails the pass, which
/// is made again.
pub(super) fn or_default<T: Default>(result: forge::Result<T>) -> Result<T> {
    match result {
        Err(error @ (ForgeError::NotFound(_) | ForgeError::Refused(_))) => {
            tracing::warn!("{error}");
            Ok(T::default())
        }
        other => Ok(other?),
    }
}
