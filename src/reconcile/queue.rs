//! One pass over a merge queue, which is one subject however many groups come and go in it.
//!
//! A branch's name only says which queue to look at. The groups and their members come from the
//! forge, and the members' statuses from the store, since any writer can post one under any name.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::repository::Repository;
use crate::decide::merge_queue::{self, QueuedPull};
use crate::decide::status_updates;
use crate::forge::{Forge, MergeQueues, QueueEntry, or_default};
use crate::model::{CommitStatus, Status, StatusState, SubjectState, Topic};
use crate::source::Refs;
use crate::store::{Lease, Urgency};

/// How soon a queue is read again. No webhook tells that a member's status has changed.
const WHILE_WAITING: Duration = Duration::from_secs(5);
const WHILE_SETTLED: Duration = Duration::from_secs(30);

fn queue_of<'a>(forge: &dyn Forge, branch: &'a str) -> Option<&'a str> {
    forge.merge_queues()?.queue_of(branch)
}

pub(super) fn is_group(repository: &Repository<'_>, branch: &str) -> bool {
    queue_of(repository.forge, branch).is_some()
}

/// Wakes each queue that has a group's branch, in case its webhooks were lost.
pub(super) async fn wake_all(repository: &Repository<'_>, refs: &Refs) -> Result<()> {
    let names: BTreeSet<_> = refs.branches.keys().filter_map(|branch| queue_of(repository.forge, branch)).collect();
    for name in names {
        let queue = repository.known.key.subject(Topic::Branch(name.to_owned()));
        repository.service.store.wake(&[queue], Urgency::Prompt).await?;
    }
    Ok(())
}

pub(super) async fn pass(repository: &Repository<'_>, lease: &Lease, name: &str) -> Result<Option<Timestamp>> {
    let Repository { service, forge, repo, config, .. } = repository;
    let Some(queues) = forge.merge_queues() else {
        return Ok(None);
    };
    // A pull request into a branch of such a name must not wait for this pass to follow it.
    service.store.remember(lease, &SubjectState::default()).await?;

    let mut members = Vec::new();
    for entry in or_default(queues.entries(repo, name).await)? {
        members.push(member(repository, entry).await?);
    }
    let names = config.settings.status_names();
    let names = &names[..if config.settings.apply_status { 2 } else { 1 }];
    let wanted = merge_queue::statuses(&members, names, forge.pull_sigil());
    publish(repository, queues, lease, &wanted).await?;

    let is_waiting = wanted.is_empty() || wanted.iter().any(|(.., signal)| signal.state == StatusState::Pending);
    Ok((!members.is_empty()).then(|| Timestamp::now() + if is_waiting { WHILE_WAITING } else { WHILE_SETTLED }))
}

async fn member(repository: &Repository<'_>, QueueEntry { pull, head, group }: QueueEntry) -> Result<QueuedPull> {
    let (store, subject) = (&repository.service.store, repository.known.key.subject(Topic::Pull(pull)));
    let on_head = store.posted_statuses(&subject, &head).await?.into_iter().filter(|(commit, ..)| *commit == head);
    let statuses: Vec<_> = on_head.map(|(_, name, signal)| (name, signal)).collect();
    if statuses.is_empty() {
        store.wake(&[subject], Urgency::Prompt).await?;
    }
    Ok(QueuedPull { pull, group, statuses })
}

/// What is still pending on a group that has left the queue is called off.
async fn publish(
    repository: &Repository<'_>,
    queues: &dyn MergeQueues,
    lease: &Lease,
    wanted: &[CommitStatus],
) -> Result<()> {
    let (store, subject) = (&repository.service.store, &lease.subject);
    // The store lists a subject's statuses together with those on one commit, and any will do.
    let posted = store.posted_statuses(subject, &"0".repeat(40).parse()?).await?;
    for labelled in status_updates::to_post(wanted, &[], &posted) {
        let (group, context, signal) = labelled.clone();
        let status = Status { context, state: signal.state, description: signal.description, target_url: None };
        store.check(lease).await?;
        store.mark_unconfirmed(subject, &labelled).await?;
        let is_posted = or_default(queues.set_group_status(&repository.repo, &group, &status).await.map(|()| true))?;
        // A dissolved group's commit may be gone for good.
        if is_posted || !wanted.contains(&labelled) {
            store.mark_posted(subject, &labelled).await?;
        }
    }
    Ok(())
}
