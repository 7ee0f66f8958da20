//! What is still done for a pull request whose pass cannot get as far as a decision.

use anyhow::Result;
use jiff::Timestamp;

use super::Reconciler;
use super::repository::Repository;
use crate::decide::{Facts, ProjectTree, Unreadable, Writes, decide_offline};
use crate::forge::ForgeError;
use crate::model::{Content, Message, OverLimit, PullState, StatusState, StatusValue, Thread};
use crate::runtime::random_seed;
use crate::store::Lease;

/// Expires or tears down the previews of a pull request that is over a limit, or that was deleted from the forge.
/// Returns when they are next due.
pub(super) async fn manage_previews(
    service: &Reconciler,
    lease: &Lease,
    is_over_limit: bool,
) -> Result<Option<Timestamp>> {
    let (store, subject) = (&service.store, &lease.subject);
    let known = store.repo(&subject.repo).await?;
    let served = service.forges.get(&known.key.forge).zip(service.config.repo(&known.key.forge, &known.path));
    let (Some((connection, config)), Some(number)) = (served, subject.topic.pull()) else { return Ok(None) };
    let (records, _) = store.records(subject).await?;
    if records.environments.values().all(|environment| environment.pull != Some(number)) {
        return Ok(None);
    }
    let read = async { connection.forge.pull(&connection.forge.repo(known.key.id, &known.path).await?, number).await };
    let why = match read.await {
        Err(ForgeError::NotFound(_)) => Unreadable::Deleted,
        Ok(pull) if is_over_limit => Unreadable::OverLimit { is_closed: pull.state != PullState::Open },
        other => return Ok(other.map(|_| None)?),
    };
    let Some(commit) = records.environments.values().find_map(|own| Some(own.source.as_ref()?.commit.clone())) else {
        return Ok(None);
    };
    let tree = ProjectTree::unread(&commit);
    let facts = Facts::new(subject.clone(), config.settings.clone(), tree, Timestamp::now(), random_seed()?);
    let (writes, again) = decide_offline(&facts, records, why);
    store.commit_without_report(lease, &writes).await?;
    service.wake_loops();
    Ok(again)
}

/// Tells an open pull request, once, which limit stops its passes, and fails its status. The next successful pass
/// corrects the status.
pub(super) async fn report_limit(service: &Reconciler, lease: &Lease, limit: &OverLimit) -> Result<()> {
    let (store, subject) = (&service.store, &lease.subject);
    let Some(number) = subject.topic.pull() else { return Ok(()) };
    let Some(repository) = Repository::open(service, &subject.repo, None).await? else { return Ok(()) };
    let Repository { forge, repo, config, .. } = &repository;
    let pull = forge.pull(repo, number).await?;
    if pull.state != PullState::Open {
        return Ok(());
    }
    let text =
        format!("**Not planned.** furrow cannot go on with this pull request: {limit}. No command is read until then.");
    let message = Message::new(("limit", &text, &pull.head), Content::Comment(text.clone()));
    store.commit_without_report(lease, &Writes { messages: vec![message.clone()], ..Writes::default() }).await?;
    if store.unsent(subject).await?.contains(&message) {
        store.check(lease).await?;
        repository.post_message(Thread::Pull(number), &message, &text).await?;
        store.mark_sent(subject, &message).await?;
    }
    let [context, _] = config.settings.status_names();
    let update =
        (pull.head.clone(), context, StatusValue::new(StatusState::Failure, "The pull request is over a limit"));
    if !store.posted_statuses(subject, &pull.head).await?.contains(&update) {
        let status = repository.begin_status(lease, &update, None).await?;
        forge.set_status(repo, &pull, &pull.head, &status).await?;
        store.mark_posted(subject, &update).await?;
    }
    Ok(())
}
