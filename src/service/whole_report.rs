//! Fills a view with its stored plans: cut to fit for a comment, or whole behind a link.

use anyhow::Result;

use super::redaction::{except_names, names_in};
use super::{Service, links};
use crate::config::ServerConfig;
use crate::model::{ProjectView, ReportView, RunId, Subject};
use crate::plan::Secrets;
use crate::report::{ProjectReport, Report};
use crate::runs::stored_plan;
use crate::runtime::blocking;
use crate::store::Store;

pub const WITHHELD: &str =
    "Details are shown once every project is planned, since one plan may mark as sensitive what another does not.";

pub async fn comment(service: &Service, subject: &Subject, view: &ReportView, limit: usize) -> Result<String> {
    let mut report = current(&service.config, &service.store, subject, view).await?;
    report.whole_report = Some(format!("on the server, where `furrow report {subject}` prints it"));
    let has_runs = view.projects.iter().any(|project| !project.logs.is_empty());
    if let Some(url) = links::to(service, subject, Some(view), &[])?.filter(|_| has_runs) {
        report.footer = format!("{}\n\n[Whole report and logs]({url})", report.footer).trim_start().to_owned();
        report.whole_report = Some("at the link below".to_owned());
    }
    blocking(move || Ok(report.markdown(limit))).await
}

impl Service {
    /// The comment, with nothing left out.
    pub async fn whole_markdown(&self, subject: &Subject) -> Result<Option<String>> {
        let Some(view) = self.store.subject_state(subject).await?.view else { return Ok(None) };
        let report = current(&self.config, &self.store, subject, &view).await?;
        blocking(move || Ok(Some(report.markdown(usize::MAX)))).await
    }
}

/// The report as plain text, with nothing left out, and then its runs' logs.
pub async fn whole_report(
    config: &ServerConfig,
    store: &Store,
    subject: &Subject,
    colour: bool,
) -> Result<Option<String>> {
    let Some(view) = store.subject_state(subject).await?.view else {
        return Ok(None);
    };
    let report = current(config, store, subject, &view).await?;
    let (mut secrets, is_summary) = (report.secrets.clone(), report.is_summary);
    let mut text = blocking(move || Ok(report.text(colour))).await?;
    if is_summary {
        return Ok(Some(text));
    }
    secrets.merge(&secrets_of(config, store, &view).await?);
    let logs: Vec<_> =
        view.projects.iter().flat_map(|project| project.logs.iter().map(move |run| (project, run))).collect();
    for (project, run) in logs {
        text.push_str(&format!("\n\nLog of run {run}, {:?}\n\n", project.name));
        text.push_str(&secrets.redact(&without_controls(&log(store, run).await?)));
    }
    Ok(Some(text))
}

/// A finished run's log, or the steps so far of one that is running.
async fn log(store: &Store, run: &RunId) -> Result<String> {
    Ok(match store.progress_of(run).await? {
        Some(progress) => format!("The run is under way. Its latest steps:\n{}\n", progress.lines.join("\n")),
        None => String::from_utf8_lossy(&store.blob(&run.log()).await?.unwrap_or_default()).into_owned(),
    })
}

pub fn without_controls(text: &str) -> String {
    text.chars().filter(|character| !character.is_control() || matches!(character, '\n' | '\t')).collect()
}

/// A subject's report as it stands. A comment cannot be taken back, so it shows no value while a
/// plan that may mark it is still being made.
async fn current(config: &ServerConfig, store: &Store, subject: &Subject, view: &ReportView) -> Result<Report> {
    // Asked first: a run's secrets are stored before its end is.
    let is_summary = view.projects.len() > 1 && store.planning_since(subject, None).await?.is_some();
    let mut report = Report { is_summary, ..load(config, store, subject, view).await? };
    report.notes.extend(is_summary.then(|| WITHHELD.to_owned()));
    Ok(report)
}

pub async fn load(config: &ServerConfig, store: &Store, subject: &Subject, view: &ReportView) -> Result<Report> {
    let shows_values = |project: &ProjectView| {
        project.plan.is_some() || !project.diagnostics.is_empty() || !project.outputs.is_empty()
    };
    let unshown = if view.projects.iter().any(shows_values) { view.unshown.as_slice() } else { &[] };
    load_hiding(config, store, subject, view, &secrets_in(store, unshown, &config.secrets).await?).await
}

/// Hides `secrets`, and all that the repository's runs have shown.
pub async fn load_hiding(
    config: &ServerConfig,
    store: &Store,
    subject: &Subject,
    view: &ReportView,
    secrets: &Secrets,
) -> Result<Report> {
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
        let previous = stored_plan(store, &known, project.previous.as_ref()).await?;
        report.projects.push(ProjectReport {
            name: project.name.clone(),
            state: project.state.clone(),
            why: project.why.clone(),
            notes: hide(&project.notes),
            plan: stored_plan(store, &known, project.plan.as_ref()).await?,
            previous,
            done: project.done,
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

/// All that a report hides. What one of its plans marks as sensitive may be unmarked in another.
pub async fn secrets_of(config: &ServerConfig, store: &Store, view: &ReportView) -> Result<Secrets> {
    let known = with_inputs(&config.secrets, view);
    let shown = view.projects.iter().flat_map(|project| project.plan.iter().chain(&project.previous));
    secrets_in(store, &shown.chain(&view.unshown).cloned().collect::<Vec<_>>(), &known).await
}

async fn secrets_in(store: &Store, plans: &[RunId], known: &Secrets) -> Result<Secrets> {
    let mut secrets = known.clone();
    for run in plans {
        stored_plan(store, known, Some(run)).await?.iter().for_each(|plan| secrets.merge(&plan.secrets));
    }
    Ok(secrets)
}

fn with_inputs(secrets: &Secrets, view: &ReportView) -> Secrets {
    let mut known = secrets.clone();
    view.projects.iter().flat_map(|project| &project.hidden).for_each(|value| known.add_json(&value.json));
    known
}
