//! What is still done for a pull request whose pass cannot get as far as a decision.

use anyhow::Result;
use jiff::Timestamp;

use super::Reconciler;
use super::repository::Repository;
use crate::decide::{Facts, ProjectTree, Unreadable, Writes, decide_offline};
use crate::forge::{ForgeError, or_default};
use crate::model::{Content, Message, OverLimit, PullState, Status, StatusState, StatusValue, Thread};
use crate::runtime::random_seed;
use crate::store::Lease;

/// Sees to the previews of a pull request that is over a limit, or that the forge no longer has. Returns when they
/// are next due.
pub(super) async fn see_to_previews(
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
    let facts = Facts::new(
        subject.clone(),
        config.settings.clone(),
        ProjectTree::unread(&subject.repo, &commit),
        Timestamp::now(),
        random_seed()?,
    );
    let (writes, again) = decide_offline(&facts, records, why);
    store.commit_without_forge(lease, &writes).await?;
    service.nudge();
    Ok(again)
}

/// Tells an open pull request of the limit that stops its passes, once, and fails its status. The next pass that
/// gets through puts the status right.
pub(super) async fn tell_limit(service: &Reconciler, lease: &Lease, limit: &OverLimit) -> Result<()> {
    let (store, subject) = (&service.store, &lease.subject);
    let Some(number) = subject.topic.pull() else { return Ok(()) };
    let Some(Repository { forge, repo, config, .. }) = Repository::open(service, &subject.repo).await? else {
        return Ok(());
    };
    let pull = forge.pull(&repo, number).await?;
    if pull.state != PullState::Open {
        return Ok(());
    }
    let text =
        format!("**Not planned.** furrow cannot go on with this pull request: {limit}. No command is read until then.");
    let message = Message::new(("limit", &text, &pull.head), Content::Comment(text.clone()));
    store.commit_without_forge(lease, &Writes { messages: vec![message.clone()], ..Writes::default() }).await?;
    if store.unsent(subject).await?.contains(&message) {
        store.check(lease).await?;
        or_default(
            forge
                .post_comment(&repo, Thread::Pull(number), &format!("{text}\n\n<!-- furrow:{} -->", message.key))
                .await
                .map(drop),
        )?;
        store.mark_sent(subject, &message).await?;
    }
    let [context, _] = config.settings.status_names();
    let signal = StatusValue { state: StatusState::Failure, description: "The pull request is over a limit".into() };
    let labelled = (pull.head.clone(), context.clone(), signal.clone());
    if !store.posted_statuses(subject, &pull.head).await?.contains(&labelled) {
        store.mark_unconfirmed(subject, &labelled).await?;
        let status = Status { context, state: signal.state, description: signal.description, target_url: None };
        forge.set_status(&repo, &pull, &pull.head, &status).await?;
        store.mark_posted(subject, &labelled).await?;
    }
    Ok(())
}
