//! One run's report and log. They redact at least what its pull request's comment redacts.

use anyhow::Result;
use serde_json::Value;

use super::Service;
use super::redaction::{except_names, names_in};
use super::reports::{WITHHELD, without_controls};
use crate::decide::run_view;
use crate::model::{ReportView, Run};
use crate::plan::Secrets;
use crate::runs::{known_secrets, stored_plan};
use crate::runtime::blocking;

pub struct RunReader<'a> {
    service: &'a Service,
    run: &'a Run,
    current: Option<ReportView>,
    secrets: Secrets,
    /// Details are hidden, because a plan of the same subject that was queued before this one ended is still
    /// unfinished.
    is_withheld: bool,
}

impl Service {
    pub async fn read_run<'a>(&'a self, run: &'a Run) -> Result<RunReader<'a>> {
        let Self { config, store, .. } = self;
        let ended = run.outcome.as_ref().filter(|_| run.as_plan().is_some()).map(|outcome| outcome.finished_at);
        let others = store.planning_since(&run.subject, Some(&run.state_id)).await?;
        let is_withheld = ended.zip(others).is_some_and(|(ended, since)| since <= ended);
        let current = store.subject_state(&run.subject).await?.view;
        let mut secrets = known_secrets(config, store, run).await?;
        if let Some(view) = &current {
            secrets.merge(&self.reports(&run.subject).secrets_of(view).await?);
        }
        Ok(RunReader { service: self, run, current, secrets, is_withheld })
    }
}

impl RunReader<'_> {
    /// The complete report in Markdown.
    pub async fn report(&self) -> Result<String> {
        let view = run_view(self.run, self.current.as_ref());
        let mut report = self.service.reports(&self.run.subject).load_hiding(&view, &self.secrets).await?;
        report.is_summary = self.is_withheld;
        report.notes.extend(self.is_withheld.then(|| WITHHELD.to_owned()));
        for (project, view) in report.projects.iter_mut().zip(&view.projects) {
            let is_gone = view.plan.is_some() && project.plan.is_none();
            project.notes.extend(is_gone.then(|| "Its diff is no longer kept.".to_owned()));
        }
        let secrets = self.secrets.clone();
        blocking(move || Ok(secrets.redact(&report.markdown(usize::MAX)))).await
    }

    pub async fn log(&self) -> Result<String> {
        if self.is_withheld {
            return Ok(format!("{WITHHELD}\n"));
        }
        let (Service { config, store, .. }, run) = (self.service, self.run);
        let mut secrets = store.secrets(&run.subject.repo, Some(&run.subject)).await?;
        let plan = stored_plan(store, &config.secrets, (!secrets.is_empty()).then(|| run.plan_run())).await?;
        secrets = except_names(&secrets, plan.iter().flat_map(names_in));
        secrets.merge(&self.secrets);
        let stored = store.blob(&run.id.log()).await?;
        let read = move || readable(&String::from_utf8_lossy(&stored.unwrap_or_default()));
        blocking(move || Ok(secrets.redact(&without_controls(&read())))).await
    }
}

/// Replaces each of the engine's JSON events with its message.
fn readable(log: &str) -> String {
    let words = |line: &str| {
        let event: Value = serde_json::from_str(line).ok()?;
        let message = event["@message"].as_str()?;
        Some(match event["diagnostic"]["detail"].as_str().filter(|detail| !detail.is_empty()) {
            Some(detail) => format!("{message}\n{detail}"),
            None => message.to_owned(),
        })
    };
    log.lines().map(|line| words(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}
