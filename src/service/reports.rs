//! Builds a report from a stored view and its plans: shortened for a comment, or complete for a page or the terminal.

use anyhow::Result;

use super::Service;
use super::links::Links;
use super::redaction::{except_names, names_in};
use crate::config::ServerConfig;
use crate::model::{CheckText, ProjectCheck, ProjectView, ReportView, RunId, Subject};
use crate::plan::Secrets;
use crate::report::{ProjectReport, Report};
use crate::runs::stored_plan;
use crate::runtime::blocking;
use crate::store::Store;

pub const WITHHELD: &str =
    "Details are shown once every project is planned, since one plan may mark as sensitive what another does not.";

/// Reads one subject's reports. It needs no running service, so the command line uses it too.
pub struct Reports<'a> {
    pub config: &'a ServerConfig,
    pub store: &'a Store,
    pub subject: &'a Subject,
}

impl Service {
    pub fn reports<'a>(&'a self, subject: &'a Subject) -> Reports<'a> {
        Reports { config: &self.config, store: &self.store, subject }
    }

    /// The report in Markdown, shortened to `limit`, with directions to the complete one.
    pub async fn report_comment(&self, subject: &Subject, view: &ReportView, limit: usize) -> Result<String> {
        let report = self.linked_report(subject, view).await?;
        blocking(move || Ok(report.markdown(limit))).await
    }

    /// The same, for each project apart. `None` while the report may show no values.
    pub async fn check_texts(
        &self,
        subject: &Subject,
        view: &ReportView,
        checks: Vec<ProjectCheck>,
        limit: usize,
    ) -> Result<Option<Vec<CheckText>>> {
        let report = self.linked_report(subject, view).await?;
        blocking(move || Ok((!report.is_summary).then(|| report.by_project(&checks, limit)))).await
    }

    async fn linked_report(&self, subject: &Subject, view: &ReportView) -> Result<Report> {
        let mut report = self.reports(subject).current(view).await?;
        report.whole_report = Some(format!("on the server, where `furrow report {subject}` prints it"));
        let has_runs = view.projects.iter().any(|project| !project.logs.is_empty());
        if let Some(links) = Links::of(self, subject).await?.filter(|_| has_runs) {
            let url = links.to_report()?;
            report.footer = format!("{}\n\n[Whole report and logs]({url})", report.footer).trim_start().to_owned();
            report.whole_report = Some("at the link below".to_owned());
        }
        Ok(report)
    }
}

impl Reports<'_> {
    /// The complete report in Markdown.
    pub async fn markdown(&self) -> Result<Option<String>> {
        let Some(view) = self.store.subject_state(self.subject).await?.view else { return Ok(None) };
        let report = self.current(&view).await?;
        blocking(move || Ok(Some(report.markdown(usize::MAX)))).await
    }

    /// The complete report as plain text, followed by its runs' logs.
    pub async fn text(&self, colour: bool) -> Result<Option<String>> {
        let Some(view) = self.store.subject_state(self.subject).await?.view else { return Ok(None) };
        let report = self.current(&view).await?;
        let (mut secrets, is_summary) = (report.secrets.clone(), report.is_summary);
        let mut text = blocking(move || Ok(report.text(colour))).await?;
        if is_summary {
            return Ok(Some(text));
        }
        secrets.merge(&self.secrets_of(&view).await?);
        for project in &view.projects {
            for run in &project.logs {
                text.push_str(&format!("\n\nLog of run {run}, {:?}\n\n", project.name));
                text.push_str(&secrets.redact(&without_controls(&self.log(run).await?)));
            }
        }
        Ok(Some(text))
    }

    /// A finished run's log, or the progress of one that is running.
    async fn log(&self, run: &RunId) -> Result<String> {
        Ok(match self.store.progress_of(run).await? {
            Some(progress) => format!("The run is under way. Its latest lines:\n{}\n", progress.lines.join("\n")),
            None => String::from_utf8_lossy(&self.store.blob(&run.log()).await?.unwrap_or_default()).into_owned(),
        })
    }

    /// Shows no values while another project is still being planned: that plan may mark one as sensitive, and a posted
    /// comment cannot be unpublished.
    async fn current(&self, view: &ReportView) -> Result<Report> {
        // Check this before loading: a run's secrets are stored before it is marked as finished.
        let is_summary = view.projects.len() > 1 && self.store.planning_since(self.subject, None).await?.is_some();
        let mut report = Report { is_summary, ..self.load(view).await? };
        report.notes.extend(is_summary.then(|| WITHHELD.to_owned()));
        Ok(report)
    }

    pub async fn load(&self, view: &ReportView) -> Result<Report> {
        let shows_values = |project: &ProjectView| {
            project.plan.is_some() || !project.diagnostics.is_empty() || !project.outputs.is_empty()
        };
        let unshown = if view.projects.iter().any(shows_values) { view.unshown.as_slice() } else { &[] };
        self.load_hiding(view, &self.secrets_in(unshown, &self.config.secrets).await?).await
    }

    /// Redacts `secrets`, and every secret that the repository's runs have revealed.
    pub async fn load_hiding(&self, view: &ReportView, secrets: &Secrets) -> Result<Report> {
        let Self { config, store, subject } = self;
        let hide = |notes: &[String]| notes.iter().map(|note| secrets.redact(note)).collect();
        let mut report = Report {
            title: view.title.clone(),
            notes: hide(&view.notes),
            footer: view.footer.clone(),
            public_url: config.public_root().map(str::to_owned),
            ..Report::default()
        };
        let known = with_inputs(secrets, view);
        for project in &view.projects {
            let plan = stored_plan(store, &known, project.plan.as_ref()).await?;
            report.projects.push(ProjectReport {
                name: project.name.clone(),
                state: project.state.clone(),
                why: project.why.clone(),
                notes: hide(&project.notes),
                plan: plan.map(|plan| if project.is_refresh_only { plan.refresh_only() } else { plan }),
                previous: stored_plan(store, &known, project.previous.as_ref()).await?,
                done: project.done,
                has_mocks: project.has_mocks,
                is_waiting: project.is_waiting,
                diagnostics: project.diagnostics.iter().map(|diagnostic| diagnostic.redacted(secrets)).collect(),
                outputs: project.outputs.iter().map(|output| output.redacted(secrets)).collect(),
                analysis: project.analysis.clone(),
            });
        }
        // They stay out of the plans, each of which would hold a copy of them all.
        let remembered = store.secrets(&subject.repo, Some(subject)).await?;
        if remembered.is_empty() {
            return Ok(report);
        }
        blocking(move || {
            let plans = report.projects.iter().filter_map(|project| project.plan.as_ref());
            let names = plans.flat_map(names_in).chain(report.projects.iter().map(|project| project.name.clone()));
            report.secrets = except_names(&remembered, names.chain([report.title.clone()]));
            let notes = report.projects.iter_mut().flat_map(|project| {
                project.notes.iter_mut().chain(&mut project.analysis.notes).chain(&mut project.analysis.next_steps)
            });
            notes.chain(&mut report.notes).for_each(|note| *note = report.secrets.redact(note));
            Ok(report)
        })
        .await
    }

    /// The secrets of all of a view's plans. A value that one plan marks as sensitive may be unmarked in another.
    pub async fn secrets_of(&self, view: &ReportView) -> Result<Secrets> {
        let shown = view.projects.iter().flat_map(|project| project.plan.iter().chain(&project.previous));
        let plans: Vec<_> = shown.chain(&view.unshown).cloned().collect();
        self.secrets_in(&plans, &with_inputs(&self.config.secrets, view)).await
    }

    async fn secrets_in(&self, plans: &[RunId], known: &Secrets) -> Result<Secrets> {
        let mut secrets = known.clone();
        for run in plans {
            stored_plan(self.store, known, Some(run)).await?.iter().for_each(|plan| secrets.merge(&plan.secrets));
        }
        Ok(secrets)
    }
}

pub fn without_controls(text: &str) -> String {
    text.chars().filter(|character| !character.is_control() || matches!(character, '\n' | '\t')).collect()
}

fn with_inputs(secrets: &Secrets, view: &ReportView) -> Secrets {
    let mut known = secrets.clone();
    view.projects.iter().flat_map(|project| &project.hidden).for_each(|value| known.add_json(&value.json));
    known
}
