//! Posts the commit statuses that differ from those on record, and those that the forge may have lost.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::Publisher;
use crate::decide::{Decision, status_updates};
use crate::forge::{ForgeError, or_default};
use crate::model::{CommitStatus, PullState, Status, StatusLink, StatusState};
use crate::reconcile::repository::Repository;
use crate::service::{links, redaction};
use crate::store::Lease;

/// A post that got no answer may still land, on top of a newer one. It is assumed to have done so by then.
const LATEST_LANDING: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Which {
    /// The statuses that must not wait for the report.
    Urgent,
    All,
}

impl Publisher<'_> {
    /// Returns when one is next to be posted again.
    pub async fn statuses(&self, which: Which) -> Result<Option<Timestamp>> {
        let Some(pull) = self.seen.facts.pull() else { return Ok(None) };
        let Repository { service, forge, repo, .. } = self.repository;
        let (store, subject) = (&service.store, &self.lease.subject);
        let mut own = self.decision.statuses.clone();
        if which == Which::Urgent && own.iter().all(|(.., value)| value.state != StatusState::Pending) {
            return Ok(None);
        }
        // Two pull requests can have one head.
        store.take_status_turn(self.lease, &pull.head).await?;
        let on_close = if pull.state == PullState::Open { Vec::new() } else { std::mem::take(&mut own) };
        store.want_statuses(subject, &own).await?;
        let (wanted, posted, reposts) = tokio::try_join!(
            store.wanted_statuses(subject, &pull.head),
            store.posted_statuses(subject, &pull.head),
            store.reposts(subject, &pull.head)
        )?;
        let (due, later): (Vec<_>, Vec<_>) = reposts.into_iter().partition(|(.., at)| *at <= Timestamp::now());
        let repost_of = |(commit, context, _): &CommitStatus| due.iter().find(|it| (&it.0, &it.1) == (commit, context));
        let (doubted, shown): (Vec<_>, Vec<_>) = posted.iter().cloned().partition(|it| repost_of(it).is_some());

        let Decision { subject_state, writes, .. } = self.decision;
        for update in status_updates::with_reposts(status_updates::to_post(&wanted, &on_close, &posted), doubted) {
            if which == Which::Urgent && !status_updates::is_urgent(&update, &shown) {
                continue;
            }
            let target_url = match &update.2.link {
                StatusLink::Report => {
                    links::of_status(service, subject, subject_state.view.as_ref(), &writes.runs).await?
                }
                // The URL is an output's value, so it may hold a secret.
                StatusLink::Preview(Some(url)) => {
                    Some(redaction::hide_in_message(service, subject, url).await?).filter(|shown| shown == url)
                }
                StatusLink::Preview(None) => None,
            };
            let status = self.repository.begin_status(self.lease, &update, target_url).await?;
            let answer = forge.set_status(repo, pull, &update.0, &status).await;
            if let Err(ForgeError::Unavailable(_)) = answer {
                store.repost_statuses(subject, Some(&update.0), Timestamp::now() + LATEST_LANDING).await?;
            }
            // A refused status is tried again at the next pass, when the token may have been fixed.
            if or_default(answer.map(|()| true))? {
                store.mark_posted(subject, &update).await?;
            }
            if let Some(repost) = repost_of(&update) {
                store.mark_reposted(subject, repost).await?;
            }
        }
        Ok(later.into_iter().map(|(.., at)| at).min())
    }
}

impl Repository<'_> {
    /// Checks the lease, records that the status is about to change, and returns what to send to the forge.
    pub async fn begin_status(
        &self,
        lease: &Lease,
        update: &CommitStatus,
        target_url: Option<String>,
    ) -> Result<Status> {
        self.service.store.check(lease).await?;
        self.service.store.mark_unconfirmed(&lease.subject, update).await?;
        let (_, context, value) = update.clone();
        Ok(Status { context, state: value.state, description: value.description, target_url })
    }
}
