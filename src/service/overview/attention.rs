//! What needs somebody: the dashboard's first page.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;

use super::{Overview, Place, Time};
use crate::decide::Environment;
use crate::model::{AwaitedApproval, Subject, Topic, Verdict};
use crate::store::{Filter, WaitingSubject};

const MOST_NAMED: usize = 3;

pub struct Section {
    pub title: &'static str,
    /// Something has gone wrong, and is not merely waiting.
    pub is_alarm: bool,
    /// The oldest first.
    pub items: Vec<Item>,
    pub left_out: usize,
}

pub struct Item {
    pub name: String,
    /// Its page on the dashboard, without the leading slash.
    pub page: String,
    pub place: Place,
    /// Its drift issue's number and page.
    pub issue: Option<(u64, String)>,
    /// What has happened and what to do, in Markdown that has nobody else's text.
    pub words: String,
    pub at: Option<Time>,
}

/// The open drift issues, by their subjects.
type Issues<'a> = HashMap<&'a Subject, (u64, String)>;

impl Overview<'_> {
    /// Only the sections that have something, each with up to `filter.limit` items.
    pub async fn attention(&self, filter: &Filter) -> Result<Vec<Section>> {
        let scope = self.scope_of(filter);
        let (environments, subjects) =
            (self.store.environments_in(&scope).await?, self.store.waiting_subjects(&scope).await?);
        let issues: Issues = subjects.iter().filter_map(|it| Some((&it.subject, self.issue(it)?))).collect();
        let by_id: HashMap<_, _> = environments.iter().map(|it| (&it.state_id, it)).collect();
        let all_locks = Filter { limit: environments.len().max(1), ..Filter::default() };
        let locks =
            self.store.lock_rows(&scope, &all_locks).await?.rows.into_iter().filter(|lock| !lock.is_holder_open);
        let locks = locks.filter_map(|lock| {
            let words = "It was closed with changes that are not rolled back. Apply its rollback there, or comment \
                 `furrow unlock`.";
            Some(self.item(lock.environment.as_ref()?, Some(lock.holder.topic), words.into(), lock.since, &issues))
        });
        let drift = subjects.iter().filter(|it| it.issue.is_some()).filter_map(|it| {
            let Topic::Drift(state_id) = &it.subject.topic else { return None };
            let words = it.approval.as_ref().map_or("Its issue says what is wrong.".to_owned(), |(it, _)| to_apply(it));
            Some(Item { name: self.hide(&by_id.get(state_id)?.label()), ..self.of_subject(it, words) })
        });
        let approvals = subjects.iter().filter(|it| it.subject.topic.pull().is_some()).filter_map(|it| {
            let (approval, _) = it.approval.as_ref()?;
            Some(Item { name: self.hide(&names(&approval.projects)), ..self.of_subject(it, to_apply(approval)) })
        });
        let retried = subjects.iter().filter(|it| it.failures > 0).map(|it| Item {
            at: None,
            ..self.of_subject(it, "furrow keeps trying. The server's log says why it fails.".into())
        });
        let each = |find: fn(&Self, &Environment, &Issues) -> Option<Item>| {
            environments.iter().filter_map(|it| find(self, it, &issues)).collect_vec()
        };
        let sections = [
            ("Failed applies", true, each(Self::failed_apply)),
            ("Failed teardowns", true, each(Self::failed_teardown)),
            ("Left behind by an apply", true, each(Self::left_behind)),
            ("Locks held by closed pull requests", true, locks.collect()),
            ("Could not be processed", true, retried.collect()),
            ("Drift", false, drift.collect()),
            ("Previews about to expire", false, each(Self::expiring)),
            ("Waiting for approval", false, approvals.collect()),
        ];
        let section = |(title, is_alarm, mut items): (_, _, Vec<Item>)| {
            items.sort_by_cached_key(|item| (item.at.map(|at| at.0), item.page.clone()));
            let left_out = items.drain(items.len().min(filter.limit)..).count();
            (!items.is_empty()).then_some(Section { title, is_alarm, items, left_out })
        };
        Ok(sections.into_iter().filter_map(section).collect())
    }

    fn failed_apply(&self, environment: &Environment, issues: &Issues) -> Option<Item> {
        let apply = environment.failed_apply.as_ref().filter(|_| environment.writer.is_none())?;
        let what = match apply.verdict {
            Verdict::Cancelled => "It was cancelled part of the way.",
            Verdict::Interrupted => "Its process died.",
            Verdict::Failed | Verdict::Succeeded => "Its page has the errors.",
        };
        let words = format!("{what} The report has a fresh plan for what is left, or says why there is none.");
        let item = self.item(environment, Some(apply.topic.clone()), words, apply.at, issues);
        Some(Item { page: format!("runs/{}", apply.run), ..item })
    }

    fn failed_teardown(&self, environment: &Environment, issues: &Issues) -> Option<Item> {
        let teardown = environment.teardown().filter(|teardown| teardown.failures > 0)?;
        let words = match teardown.retry_at {
            Some(at) if at > Timestamp::now() => format!("furrow tries again {}.", Time(at).relative()),
            Some(_) => "furrow is trying again.".to_owned(),
            None => "Mend the cause and comment `furrow destroy`, or give up with `furrow forget`.".to_owned(),
        };
        Some(self.item(environment, environment.owner(), words, teardown.since, issues))
    }

    fn left_behind(&self, environment: &Environment, issues: &Issues) -> Option<Item> {
        let words = match (&environment.state_lock, environment.leaks.len()) {
            (Some(_), _) => "Its state is still locked. The report has the `furrow unlock --state` that frees it.",
            (None, 1..) => "Objects may exist that no destroy would remove. The report names them.",
            (None, 0) => return None,
        };
        let topic = environment.failed_apply.as_ref().map(|apply| apply.topic.clone()).or(environment.owner());
        let at = environment.applied.as_ref().map_or(environment.created_at, |applied| applied.at);
        Some(self.item(environment, topic, words.into(), at, issues))
    }

    fn expiring(&self, environment: &Environment, issues: &Issues) -> Option<Item> {
        environment.expiry_warning_at().filter(|at| *at <= Timestamp::now() && !environment.is_tearing_down())?;
        let words = "To keep it, comment `furrow extend 1d`.".into();
        Some(self.item(environment, environment.owner(), words, environment.expires_at()?, issues))
    }

    fn item(
        &self,
        environment: &Environment,
        topic: Option<Topic>,
        words: String,
        at: Timestamp,
        issues: &Issues,
    ) -> Item {
        Item {
            name: self.hide(&environment.label()),
            page: format!("environments/{}", environment.state_id),
            place: self.place(&environment.repo, topic.as_ref().and_then(Topic::pull)),
            issue: topic.and_then(|topic| issues.get(&environment.repo.subject(topic)).cloned()),
            words,
            at: Some(Time(at)),
        }
    }

    fn of_subject(&self, waiting: &WaitingSubject, words: String) -> Item {
        let query =
            form_urlencoded::Serializer::new(String::new()).append_pair("of", &waiting.subject.to_string()).finish();
        Item {
            name: match &waiting.subject.topic {
                Topic::Pull(number) => format!("Pull request {number}"),
                Topic::Branch(name) => format!("Branch {}", self.hide(name)),
                Topic::Drift(_) => "A drift check".to_owned(),
            },
            page: format!("report?{query}"),
            place: self.place_of(&waiting.subject),
            issue: self.issue(waiting),
            words,
            at: waiting.approval.as_ref().map(|(_, since)| Time(*since)),
        }
    }

    fn issue(&self, WaitingSubject { subject, issue, .. }: &WaitingSubject) -> Option<(u64, String)> {
        let number = (*issue)?;
        Some((number.0, self.config.issue_page(&subject.repo.forge, self.paths.get(&subject.repo)?, number)?))
    }
}

fn to_apply(AwaitedApproval { id, is_destructive, .. }: &AwaitedApproval) -> String {
    let warning = if *is_destructive { "**It deletes or replaces something.** " } else { "" };
    format!("{warning}Read the plan, then comment `furrow apply {id}`.")
}

fn names(projects: &[String]) -> String {
    match projects.split_at_checked(MOST_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => projects.join(", "),
    }
}
