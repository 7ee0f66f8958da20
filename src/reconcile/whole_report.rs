//! Fills a view with its stored plans: cut to fit for a comment, or whole behind a link.

use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use jiff::Timestamp;

use super::{Service, blocking};
use crate::config::ServerConfig;
use crate::model::{Period, RunId, Subject, View};
use crate::plan::{Plan, Secrets};
use crate::report::{ProjectReport, Report};
use crate::store::Store;

const LINK_LIFE: Period = Period::days(30);

pub(super) async fn comment(service: &Service, subject: &Subject, view: &View, limit: usize) -> Result<String> {
    let mut report = load(&service.config, &service.store, view).await?;
    report.whole_report = Some(format!("on the server, where `furrow report {subject}` prints it"));
    if let Some(url) = link(service, subject)?.filter(|_| view.projects.iter().any(|project| !project.logs.is_empty()))
    {
        report.footer = format!("{}\n\n[Whole report and logs]({url})", report.footer).trim_start().to_owned();
        report.whole_report = Some("at the link below".to_owned());
    }
    blocking(move || Ok(report.markdown(limit))).await
}

/// The report as plain text, with nothing left out, and then its runs' logs.
pub async fn whole_report(
    config: &ServerConfig,
    store: &Store,
    subject: &Subject,
    colour: bool,
) -> Result<Option<String>> {
    let Some(view) = store.memory(subject).await?.view else {
        return Ok(None);
    };
    let report = load(config, store, &view).await?;
    let mut text = blocking(move || Ok(report.text(colour))).await?;
    let logs: Vec<_> =
        view.projects.iter().flat_map(|project| project.logs.iter().map(move |run| (project, run))).collect();
    for (project, run) in logs {
        let log = store.log(run).await?;
        let printable = |character: char| !character.is_control() || matches!(character, '\n' | '\t');
        text.push_str(&format!("\n\nLog of run {run}, {:?}\n\n", project.name));
        text.extend(log.chars().filter(|character| printable(*character)));
    }
    Ok(Some(text))
}

pub(super) async fn load(config: &ServerConfig, store: &Store, view: &View) -> Result<Report> {
    let hide = |notes: &[String]| notes.iter().map(|note| config.secrets.redact(note)).collect();
    let mut report = Report {
        title: view.title.clone(),
        notes: hide(&view.notes),
        footer: view.footer.clone(),
        public_url: config.public_url.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned()),
        ..Report::default()
    };
    for project in &view.projects {
        let mut known = config.secrets.clone();
        project.hidden.iter().for_each(|value| known.add_json(&value.json));
        let previous = read_plan(store, project.previous.as_ref(), &known).await?;
        report.projects.push(ProjectReport {
            name: project.name.clone(),
            state: project.state.clone(),
            why: project.why.clone(),
            notes: hide(&project.notes),
            plan: read_plan(store, project.plan.as_ref(), &known).await?,
            previous,
            done: project.done,
            diagnostics: project.diagnostics.clone(),
            outputs: project.outputs.clone(),
            insight: project.insight.clone(),
        });
    }
    Ok(report)
}

/// `None` also once a teardown has deleted it.
pub(super) async fn plan(config: &ServerConfig, store: &Store, run: Option<&RunId>) -> Result<Option<Plan>> {
    read_plan(store, run, &config.secrets).await
}

async fn read_plan(store: &Store, run: Option<&RunId>, known: &Secrets) -> Result<Option<Plan>> {
    let Some(run) = run else { return Ok(None) };
    let (json, known) = (store.blob(&run.plan_json()).await?, known.clone());
    blocking(move || Ok(json.map(|json| Plan::read(&json, &known)).transpose()?)).await
}

/// A link that opens one subject's report, for a time, to whoever has it. `None` without `public_url`.
pub(super) fn link(service: &Service, subject: &Subject) -> Result<Option<String>> {
    let Some(url) = &service.config.public_url else {
        return Ok(None);
    };
    let token =
        service.store.seal().close("link", &(subject.to_string(), (Timestamp::now() + LINK_LIFE).as_second()))?;
    Ok(Some(format!("{}/reports/{}", url.as_str().trim_end_matches('/'), BASE64_URL_SAFE_NO_PAD.encode(token))))
}

/// The subject of a link that furrow made and that has not expired.
pub fn linked_subject(store: &Store, token: &str) -> Option<Subject> {
    let (subject, expires): (String, i64) =
        store.seal().open("link", &BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    subject.parse().ok().filter(|_| Timestamp::now().as_second() < expires)
}
