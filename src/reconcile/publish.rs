//! Makes the forge show what a decision says: the report, messages and statuses.
//!
//! A post may take effect although it seems to fail. So each comment carries a hidden marker, and
//! is posted only if the thread, as read at the start of this pass, lacks it.

use anyhow::Result;
use jiff::Timestamp;

use super::repository::Repository;
use crate::decide::{self, Decision, Facts, status_updates};
use crate::forge::or_default;
use crate::model::{
    CommandState, Comment, CommentId, Content, Digest, Message, Posted, Published, PullState, ReportView, Status,
    StatusState, SubjectState, Thread, Topic,
};
use crate::service::{links, redaction, whole_report};
use crate::store::{Lease, Urgency};

const REPORT_MARKER: &str = "<!-- furrow:report -->";
const SECOND_REPORT: &str = "The report was posted twice. The one above is kept up to date.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Which {
    /// The statuses that must not wait for the report.
    Urgent,
    All,
}

pub(super) struct Publisher<'a> {
    pub repository: &'a Repository<'a>,
    pub lease: &'a Lease,
    pub facts: &'a Facts,
    pub comments: &'a [Comment],
    pub decision: &'a Decision,
}

impl Publisher<'_> {
    /// A status finishes only once its report is up, and a reply comes once both are.
    /// `project` names a drift issue.
    pub async fn everything(&self, project: Option<&str>) -> Result<()> {
        let store = &self.repository.service.store;
        let mut subject_state = self.decision.subject_state.clone();
        let unsent = store.unsent(&self.lease.subject).await?;
        let (reactions, others): (Vec<_>, Vec<_>) =
            unsent.into_iter().partition(|message| matches!(message.content, Content::Reaction(_)));
        let thread = self
            .facts
            .pull
            .as_ref()
            .map(|facts| Thread::Pull(facts.pull.number))
            .or(subject_state.issue.map(Thread::Issue));
        self.send(thread, &reactions).await?;
        self.statuses(Which::Urgent).await?;
        let posted_at = match (self.decision.subject_state.view.as_ref(), &self.lease.subject.topic) {
            (None, _) => None,
            (Some(view), Topic::Pull(number)) => {
                Some(self.report(Thread::Pull(*number), view, &mut subject_state).await?)
            }
            (Some(view), _) => self.issue(view, project.unwrap_or_default(), &mut subject_state).await?,
        };
        if let Some(at) = posted_at.filter(|_| self.decision.shows_plan_set) {
            let after = self.comments.last().map_or(CommentId(0), |comment| comment.id);
            decide::note_posted(self.facts, &mut subject_state, Posted { at, after });
        }
        if subject_state != self.decision.subject_state {
            store.remember(self.lease, &subject_state).await?;
        }
        // A comment on a new issue may have come before its number was stored.
        if subject_state.issue.is_some() && subject_state.issue != self.decision.subject_state.issue {
            store.wake(std::slice::from_ref(&self.lease.subject), Urgency::Prompt).await?;
        }
        self.statuses(Which::All).await?;
        self.send(thread, &others).await
    }

    /// Returns when the report was last written. A deleted one is posted again, and one that
    /// someone else edited is put right. A second one comes of a post that landed late.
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
    async fn issue(
        &self,
        view: &ReportView,
        project: &str,
        subject_state: &mut SubjectState,
    ) -> Result<Option<Timestamp>> {
        let Repository { forge, repo, .. } = self.repository;
        let marker = format!("<!-- furrow:{} -->", self.lease.subject);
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
            // Each check would otherwise edit it twice.
            Some(issue) if !self.decision.shows_plan_set => issue,
            Some(issue) if stays_open && subject_state.published == Some(published(view, &issue.body)) => issue,
            Some(issue) => forge.edit_issue(repo, issue.number, &self.body(&marker, view).await?, stays_open).await?,
            None if needs_attention == Some(true) && self.decision.shows_plan_set => {
                let title = format!("Drift in {}", project.replace(['@', '#'], " "));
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
        let report = whole_report::comment(self.repository.service, &self.lease.subject, view, limit).await?;
        // It is about to be posted, and may have taken a while to render.
        self.repository.service.store.check(self.lease).await?;
        Ok(format!("{marker}\n{report}"))
    }

    /// A message that the forge refuses outright is given up, so that it holds up no other.
    async fn send(&self, thread: Option<Thread>, messages: &[Message]) -> Result<()> {
        let Repository { service, forge, repo, .. } = self.repository;
        for message in messages {
            service.store.check(self.lease).await?;
            let marker = format!("<!-- furrow:{} -->", message.key);
            match (&message.content, thread) {
                (Content::Deployment(deployment), _) => {
                    let deployment = redaction::hide_in_deployment(service, &self.lease.subject, deployment).await?;
                    or_default(forge.show_deployment(repo, &deployment).await)?
                }
                (Content::Reaction(comment), Some(thread)) => {
                    or_default(forge.acknowledge(repo, thread, *comment).await)?
                }
                (Content::Comment(text), Some(thread))
                    if !self.own_comments().any(|comment| comment.body.trim_end().ends_with(&marker)) =>
                {
                    let text = redaction::hide_in_message(service, &self.lease.subject, text.trim_end()).await?;
                    let body = format!("{text}\n\n{marker}");
                    or_default(forge.post_comment(repo, thread, &body).await.map(drop))?;
                }
                _ => {}
            }
            service.store.mark_sent(&self.lease.subject, message).await?;
        }
        Ok(())
    }

    pub async fn statuses(&self, which: Which) -> Result<()> {
        let Some(pull) = self.facts.pull.as_ref().map(|facts| &facts.pull) else {
            return Ok(());
        };
        let Repository { service, forge, repo, .. } = self.repository;
        let (store, subject) = (&service.store, &self.lease.subject);
        let mut own = self.decision.statuses.clone();
        if which == Which::Urgent && own.iter().all(|(.., signal)| signal.state != StatusState::Pending) {
            return Ok(());
        }
        // Two pull requests can have one head.
        store.take_status_turn(self.lease, &pull.head).await?;
        let parting = if pull.state == PullState::Open { Vec::new() } else { std::mem::take(&mut own) };
        store.want_statuses(subject, &own).await?;
        let (wanted, posted) =
            tokio::try_join!(store.wanted_statuses(subject, &pull.head), store.posted_statuses(subject, &pull.head))?;
        for labelled in status_updates::to_post(&wanted, &parting, &posted) {
            let (commit, context, signal) = &labelled;
            if which == Which::Urgent && !status_updates::is_urgent(&labelled, &posted) {
                continue;
            }
            let Decision { subject_state, writes, .. } = self.decision;
            let target_url = links::to(service, subject, subject_state.view.as_ref(), &writes.runs)?;
            let status = Status {
                context: context.clone(),
                state: signal.state,
                description: signal.description.clone(),
                target_url,
            };
            store.check(self.lease).await?;
            store.mark_unconfirmed(subject, &labelled).await?;
            // One that is refused is tried again at the next pass, when the token may have been mended.
            if or_default(forge.set_status(repo, pull, commit, &status).await.map(|()| true))? {
                store.mark_posted(subject, &labelled).await?;
            }
        }
        Ok(())
    }

    fn own_comments(&self) -> impl Iterator<Item = &Comment> {
        self.comments.iter().filter(|comment| comment.author.id == self.repository.bot.id)
    }
}

fn published(view: &ReportView, body: &str) -> Published {
    Published { view: Digest::of(view), body: Digest::of(&body) }
}
