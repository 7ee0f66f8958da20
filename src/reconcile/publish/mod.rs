//! Makes the forge show what a decision says: the report, messages and statuses.
//!
//! A post may take effect although it seems to fail. So each comment carries a hidden marker, and
//! is posted only if the thread, as read at the start of this pass, lacks it.

mod check_runs;
mod merge;
mod statuses;

use std::fmt::Display;

use anyhow::Result;
use jiff::Timestamp;

pub(super) use self::statuses::Which;
use super::observe::Observation;
use super::repository::Repository;
use crate::decide::{self, Decision};
use crate::forge::or_default;
use crate::model::{
    CommandState, Comment, CommentId, Content, Digest, Message, Posted, Published, ReportView, SubjectState, Thread,
    Topic,
};
use crate::service::redaction;
use crate::store::{Lease, Urgency};

const REPORT_MARKER: &str = "<!-- furrow:report -->";
const SECOND_REPORT: &str = "The report was posted twice. The one above is kept up to date.";

pub(super) struct Publisher<'a> {
    pub repository: &'a Repository<'a>,
    pub lease: &'a Lease,
    pub seen: &'a Observation,
    pub decision: &'a Decision,
}

impl Publisher<'_> {
    /// The order matters: a status finishes only after its report is posted, and a reply comes after both.
    /// Returns when a status is next to be posted again.
    pub async fn everything(&self) -> Result<Option<Timestamp>> {
        let store = &self.repository.service.store;
        let mut subject_state = self.decision.subject_state.clone();
        let unsent = store.unsent(&self.lease.subject).await?;
        let (reactions, others): (Vec<_>, Vec<_>) =
            unsent.into_iter().partition(|message| matches!(message.content, Content::Reaction(_)));
        let thread = self.lease.subject.topic.pull().map(Thread::Pull).or(subject_state.issue.map(Thread::Issue));
        if let Some(pull) = self.seen.facts.pull().filter(|pull| pull.pipeline != subject_state.pipeline) {
            store.repost_statuses(&self.lease.subject, Some(&pull.head), self.seen.facts.now).await?;
            subject_state.pipeline = pull.pipeline;
        }
        self.send(thread, &reactions).await?;
        self.statuses(Which::Urgent).await?;
        let posted_at = match (self.decision.subject_state.view.as_ref(), &self.lease.subject.topic) {
            (None, _) => None,
            (Some(view), Topic::Pull(number)) => {
                Some(self.report(Thread::Pull(*number), view, &mut subject_state).await?)
            }
            (Some(view), _) => self.issue(view, &mut subject_state).await?,
        };
        if let Some(at) = posted_at.filter(|_| self.decision.shows_plan_set) {
            let after = self.seen.comments.iter().map(|comment| comment.id).rfind(|id| id.is_comment());
            let after = after.unwrap_or(CommentId(0));
            decide::note_posted(&self.seen.facts, &mut subject_state, Posted { at, after });
        }
        if subject_state != self.decision.subject_state {
            store.remember(self.lease, &subject_state).await?;
        }
        // A comment on a new issue may have come before its number was stored.
        if subject_state.issue.is_some() && subject_state.issue != self.decision.subject_state.issue {
            store.wake(std::slice::from_ref(&self.lease.subject), Urgency::Prompt).await?;
        }
        let next_repost = self.statuses(Which::All).await?;
        self.send(thread, &others).await?;
        self.check_runs(&mut subject_state).await?;
        Ok(next_repost)
    }

    /// Posts or updates the report, and returns when it was last written. A deleted report is posted again, and an
    /// edited one is restored. A duplicate, from a post that landed late, is replaced with a note.
    async fn report(&self, thread: Thread, view: &ReportView, subject_state: &mut SubjectState) -> Result<Timestamp> {
        let Repository { forge, repo, .. } = self.repository;
        let mut reports = self.own_comments().filter(|comment| comment.body.starts_with(REPORT_MARKER));
        let existing = reports.next();
        for second in reports.collect::<Vec<_>>() {
            or_default(forge.edit_comment(repo, thread, second.id, SECOND_REPORT).await.map(drop))?;
        }
        if let Some(comment) =
            existing.filter(|comment| subject_state.published == Some(published(view, &comment.body)))
        {
            return Ok(comment.updated_at);
        }
        let body = self.body(REPORT_MARKER, view).await?;
        let comment = match existing {
            Some(comment) => forge.edit_comment(repo, thread, comment.id, &body).await?,
            None => forge.post_comment(repo, thread, &body).await?,
        };
        subject_state.published = Some(published(view, &comment.body));
        Ok(comment.updated_at)
    }

    /// Opens, updates or closes a drift issue, whose body is the report.
    async fn issue(&self, view: &ReportView, subject_state: &mut SubjectState) -> Result<Option<Timestamp>> {
        let Repository { forge, repo, .. } = self.repository;
        let marker = marker(&self.lease.subject);
        let needs_attention = self.decision.needs_attention;
        let existing = match subject_state.issue {
            Some(number) => or_default(forge.issue(repo, number).await.map(Some))?,
            None if needs_attention == Some(true) => {
                forge.own_issues(repo).await?.into_iter().find(|issue| issue.body.starts_with(&marker))
            }
            None => None,
        };
        let is_answered = self.decision.writes.commands.iter().all(|request| request.state == CommandState::Answered);
        let stays_open = needs_attention != Some(false) || !is_answered;
        let issue = match existing {
            // Otherwise each drift check would edit it twice.
            Some(issue) if !self.decision.shows_plan_set => issue,
            Some(issue) if stays_open && subject_state.published == Some(published(view, &issue.body)) => issue,
            Some(issue) => forge.edit_issue(repo, issue.number, &self.body(&marker, view).await?, stays_open).await?,
            None if needs_attention == Some(true) && self.decision.shows_plan_set => {
                let title = format!("Drift in {}", self.seen.drift_project.replace(['@', '#'], " "));
                forge.open_issue(repo, &title, &self.body(&marker, view).await?).await?
            }
            None => {
                subject_state.issue = None;
                return Ok(None);
            }
        };
        subject_state.issue = Some(issue.number).filter(|_| stays_open);
        subject_state.published = self.decision.shows_plan_set.then(|| published(view, &issue.body));
        Ok(Some(issue.updated_at))
    }

    async fn body(&self, marker: &str, view: &ReportView) -> Result<String> {
        let limit = self.repository.forge.comment_limit() - marker.len() - 1;
        let report = self.repository.service.report_comment(&self.lease.subject, view, limit).await?;
        // It is about to be posted, and may have taken a while to render.
        self.repository.service.store.check(self.lease).await?;
        Ok(format!("{marker}\n{report}"))
    }

    /// A message that the forge refuses is dropped, so that it does not block the others.
    async fn send(&self, thread: Option<Thread>, messages: &[Message]) -> Result<()> {
        let Repository { service, forge, repo, .. } = self.repository;
        for message in messages {
            service.store.check(self.lease).await?;
            let is_posted = |comment: &Comment| comment.body.trim_end().ends_with(&marker(&message.key));
            match (&message.content, thread) {
                (Content::Deployment(deployment), _) => {
                    let mut deployment = deployment.clone();
                    // The URL is an output's value, so it may hold a secret.
                    if let Some(url) = &deployment.url
                        && redaction::hide_in_message(service, &self.lease.subject, url).await? != *url
                    {
                        deployment.url = None;
                    }
                    or_default(forge.show_deployment(repo, &deployment).await)?
                }
                (Content::Reaction(comment), Some(thread)) => {
                    or_default(forge.acknowledge(repo, thread, *comment).await)?
                }
                (Content::Comment(text), Some(thread)) if !self.own_comments().any(is_posted) => {
                    let text = redaction::hide_in_message(service, &self.lease.subject, text.trim_end()).await?;
                    self.repository.post_message(thread, message, &text).await?;
                }
                _ => {}
            }
            service.store.mark_sent(&self.lease.subject, message).await?;
        }
        Ok(())
    }

    fn own_comments(&self) -> impl Iterator<Item = &Comment> {
        self.seen.comments.iter().filter(|comment| comment.author.id == self.repository.bot.id)
    }
}

impl Repository<'_> {
    pub async fn post_message(&self, thread: Thread, message: &Message, text: &str) -> Result<()> {
        let body = format!("{text}\n\n{}", marker(&message.key));
        or_default(self.forge.post_comment(&self.repo, thread, &body).await.map(drop))
    }
}

fn marker(key: impl Display) -> String {
    format!("<!-- furrow:{key} -->")
}

fn published(view: &ReportView, body: &str) -> Published {
    Published { view: Digest::of(view), body: Digest::of(&body) }
}
