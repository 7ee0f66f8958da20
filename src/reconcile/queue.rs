//! One pass over a merge queue, which is one subject however many groups come and go in it.
//!
//! A branch's name only identifies the queue. The groups and their members come from the forge. The members' statuses
//! come from the store, since any writer can post a status under any name.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::repository::Repository;
use crate::decide::merge_queue::{self, QueuedPull};
use crate::decide::status_updates;
use crate::forge::{QueueEntry, or_default};
use crate::model::{StatusState, SubjectState, Topic};
use crate::source::Refs;
use crate::store::{Lease, Urgency};

/// How soon a queue is read again. No webhook tells that a member's status has changed.
const WHILE_WAITING: Duration = Duration::from_secs(5);
const WHILE_SETTLED: Duration = Duration::from_secs(30);

/// The queue that a merge group's branch belongs to. `None` for an ordinary branch.
pub(super) fn queue_of<'a>(repository: &Repository<'_>, branch: &'a str) -> Option<&'a str> {
    repository.forge.merge_queues()?.queue_of(branch)
}

/// Wakes each queue that has a group's branch, in case its webhooks were lost.
pub(super) async fn wake_all(repository: &Repository<'_>, refs: &Refs) -> Result<()> {
    let names: BTreeSet<_> = refs.branches.keys().filter_map(|branch| queue_of(repository, branch)).collect();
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
    // Clear the last seen commit, so that a pull request into a branch with such a name does not wait for this pass.
    service.store.remember(lease, &SubjectState::default()).await?;

    let mut members = Vec::new();
    for entry in or_default(queues.entries(repo, name).await)? {
        members.push(member(repository, entry).await?);
    }
    let names = config.settings.status_names();
    let names = &names[..if config.settings.apply_status { 2 } else { 1 }];
    let wanted = merge_queue::statuses(&members, names, forge.pull_sigil());

    // This also lists every status that the subject has posted, so any commit will do. Those that are still pending on
    // a group that has left the queue are cancelled.
    let posted = service.store.posted_statuses(&lease.subject, &"0".repeat(40).parse()?).await?;
    for update in status_updates::to_post(&wanted, &[], &posted) {
        let status = repository.begin_status(lease, &update, None).await?;
        let is_posted = or_default(queues.set_group_status(repo, &update.0, &status).await.map(|()| true))?;
        // The commit of a group that has left the queue may be gone, so its status is not retried.
        if is_posted || !wanted.contains(&update) {
            service.store.mark_posted(&lease.subject, &update).await?;
        }
    }

    let is_waiting = wanted.is_empty() || wanted.iter().any(|(.., value)| value.state == StatusState::Pending);
    Ok((!members.is_empty()).then(|| Timestamp::now() + if is_waiting { WHILE_WAITING } else { WHILE_SETTLED }))
}

async fn member(repository: &Repository<'_>, QueueEntry { pull, head, group }: QueueEntry) -> Result<QueuedPull> {
    let (store, subject) = (&repository.service.store, repository.known.key.subject(Topic::Pull(pull)));
    let on_head = store.posted_statuses(&subject, &head).await?.into_iter().filter(|(commit, ..)| *commit == head);
    let statuses: Vec<_> = on_head.map(|(_, name, value)| (name, value)).collect();
    if statuses.is_empty() {
        store.wake(&[subject], Urgency::Prompt).await?;
    }
    Ok(QueuedPull { pull, group, statuses })
}
