//! Splits a report into one text for each project, with the errors and findings that belong to a line of code.

use super::{ProjectReport, Report};
use crate::model::{Annotation, CheckText, ProjectCheck, Prose};
use crate::paths;
use crate::plan::{Diagnostic, Secrets, Severity};

impl Report {
    /// The text of each of `checks`, of at most `limit` characters. Each hides the secrets of the whole report.
    pub fn by_project(mut self, checks: &[ProjectCheck], limit: usize) -> Vec<CheckText> {
        let (secrets, mut projects) = (self.secrets(), std::mem::take(&mut self.projects));
        let mut part = Self { secrets, notes: Vec::new(), ..self };
        let text = |check: &ProjectCheck| {
            let own = projects.iter().position(|project| project.name == check.project);
            part.projects = Vec::from_iter(own.map(|index| projects.swap_remove(index)));
            let annotations = part.projects.iter().flat_map(|project| annotations(project, &check.dir, &part.secrets));
            CheckText { annotations: annotations.collect(), markdown: part.markdown(limit) }
        };
        checks.iter().map(text).collect()
    }
}

fn annotations(project: &ProjectReport, dir: &str, secrets: &Secrets) -> Vec<Annotation> {
    let of_diagnostic = |diagnostic: &Diagnostic| {
        let Diagnostic { severity, summary, detail, file, line, .. } = diagnostic.redacted(secrets);
        // A downloaded module is not in the repository.
        let path = paths::join(dir, &file.filter(|file| !file.starts_with(".terraform/"))?)?;
        let message = if detail.is_empty() { summary.clone() } else { detail };
        Some(Annotation { path, line: line?, is_error: severity == Severity::Error, title: summary, message })
    };
    let plain = |prose: &Prose| prose.render(|code| secrets.redact(code));
    let of_findings = project.analysis.findings.iter().filter(|_| !project.done).flat_map(|finding| {
        let name = finding.kind.name();
        let remedy = match finding.fix {
            Some(_) => format!("The comment `furrow fix {name}` commits a fix."),
            None => plain(&finding.advice),
        };
        finding.places.iter().filter_map(move |(case, path, line)| {
            let message = format!("{}\n\n{remedy}", plain(finding.cases.get(*case)?));
            Some(Annotation { path: path.clone(), line: *line, is_error: false, title: name.to_owned(), message })
        })
    });
    let mut all: Vec<_> = of_findings.chain(project.diagnostics.iter().filter_map(of_diagnostic)).collect();
    all.sort_by_key(|annotation| !annotation.is_error);
    all
}
