//! What a report says about a project besides its changes: errors, warnings, checks and outputs.

use std::hash::Hash;

use itertools::Itertools;

use super::fit::{Node, Omission, Priority};
use super::markdown::shorten;
use super::page::{Writer, item};
use super::wording::{count, wrap};
use super::{ProjectReport, since};
use crate::plan::{Diagnostic, FailedCheck, Output, Plan, Severity};

/// A fence does not wrap, and the engine writes each paragraph as one line.
const DETAIL_WIDTH: usize = 100;

/// The one-line notes that every one of several projects has.
pub fn shared_notes(projects: &[ProjectReport]) -> Vec<&String> {
    let [first, others @ ..] = projects else { return Vec::new() };
    let is_shared = |note: &&String| !others.is_empty() && others.iter().all(|other| other.notes.contains(note));
    // A longer one may hold a fence, which has to start its line.
    first.notes.iter().filter(|note| !note.trim_end().contains('\n')).filter(is_shared).collect()
}

pub fn of_project<'a>(project: &ProjectReport, shared_notes: &[&String], writer: &mut Writer) -> Vec<Node<'a>> {
    let mut nodes = Vec::new();
    if let Some(caveat) = project.plan.as_ref().and_then(|plan| caveat(plan, writer)) {
        nodes.push(writer.parts.optional(Priority::Note, Omission::Note, caveat));
    }
    nodes.extend(notes(project.notes.iter().filter(|note| !shared_notes.contains(note)), writer));
    let failed_checks = project.plan.iter().flat_map(|plan| &plan.failed_checks);
    let unreported = failed_checks.filter(|check| !is_reported(check, &project.diagnostics));
    let all: Vec<Diagnostic> =
        project.diagnostics.iter().cloned().chain(unreported.map(|check| as_diagnostic(check, project))).collect();
    nodes.push(diagnostics(&all, writer));
    if let (Some(plan), Some(previous), false) = (&project.plan, &project.previous, project.done) {
        nodes.push(since::previous_plan(plan, previous, writer));
    }
    nodes.push(outputs(&project.outputs, writer));
    nodes
}

/// Trusted paragraphs.
pub fn notes<'a, 'n>(notes: impl IntoIterator<Item = &'n String>, writer: &mut Writer) -> Vec<Node<'a>> {
    let paragraphs = notes.into_iter().map(|note| format!("{}\n\n", note.trim_end()));
    paragraphs.map(|paragraph| writer.parts.optional(Priority::Note, Omission::Note, paragraph)).collect()
}

fn caveat(plan: &Plan, writer: &Writer) -> Option<String> {
    let (label, meaning) = if plan.errored {
        ("This plan is incomplete.", "Planning failed partway, so changes may be missing and it cannot be applied.")
    } else if plan.is_partial {
        ("This plan is partial.", "Terraform left other changes for a later plan.")
    } else {
        return None;
    };
    Some(format!("{} {meaning}\n\n", writer.style.alarm(label)))
}

/// The event stream repeats a failed check as a diagnostic, with its place in the source.
fn is_reported(check: &FailedCheck, diagnostics: &[Diagnostic]) -> bool {
    let is_quoted = |message: &String| diagnostics.iter().any(|diagnostic| diagnostic.detail.contains(message));
    !check.messages.is_empty() && check.messages.iter().all(is_quoted)
}

fn as_diagnostic(check: &FailedCheck, project: &ProjectReport) -> Diagnostic {
    let errored = project.plan.as_ref().is_some_and(|plan| plan.errored);
    Diagnostic {
        severity: if errored { Severity::Error } else { Severity::Warning },
        address: Some(check.address.clone()),
        ..Diagnostic::error("Check failed", check.messages.join("\n"))
    }
}

/// Errors, then warnings. One that repeats for each instance of a block is shown once.
pub fn diagnostics<'a>(diagnostics: &[Diagnostic], writer: &mut Writer) -> Node<'a> {
    fn identity(one: &Diagnostic) -> impl Eq + Hash {
        (one.severity, &one.summary, &one.detail, &one.file, one.line)
    }
    let occurrences = diagnostics.iter().counts_by(identity);
    let distinct =
        diagnostics.iter().unique_by(|one| identity(one)).sorted_by_key(|one| one.severity != Severity::Error);
    let nodes =
        distinct.flat_map(|one| diagnostic(&one.redacted(writer.secrets), occurrences[&identity(one)] - 1, writer));
    Node::Sequence(nodes.collect())
}

fn diagnostic<'a>(diagnostic: &Diagnostic, repeats: usize, writer: &mut Writer) -> Vec<Node<'a>> {
    let style = writer.style;
    let (label, priority) = match diagnostic.severity {
        Severity::Error => (style.alarm("Error:"), Priority::Error),
        Severity::Warning => (style.strong("Warning:"), Priority::Warning),
    };
    let summary = style.code(&diagnostic.summary);
    let mut head = format!("{label} {summary}");
    if let Some(address) = &diagnostic.address {
        head += &format!(" in {}", style.code(address));
    }
    if let Some(file) = &diagnostic.file {
        let line = diagnostic.line.map(|line| format!(":{line}")).unwrap_or_default();
        head += &format!(" at {}", style.code(&format!("{file}{line}")));
    }
    if repeats > 0 {
        head += &format!(", and {}", count(repeats, "more time"));
    }
    let mut nodes = vec![writer.parts.optional(priority, Omission::Diagnostic, head + "\n\n")];

    // Providers put whole API errors in the summary, which is then too long for its line.
    let cut_summary = summary.contains('…').then(|| wrap(&diagnostic.summary, DETAIL_WIDTH));
    let source = diagnostic.snippet.as_ref().zip(diagnostic.line).map(|(snippet, first)| {
        let numbered = snippet.lines().enumerate();
        numbered.map(|(offset, line)| format!("{:>4}: {line}\n", first.saturating_add(offset))).collect()
    });
    let paragraphs = [cut_summary, source, Some(wrap(diagnostic.detail.trim_end(), DETAIL_WIDTH))];
    let detail = paragraphs.into_iter().flatten().filter(|text| !text.is_empty()).join("\n");
    if !detail.is_empty() {
        let shown = shorten(&detail, writer.longest_part);
        let mut omission = Some(Omission::DiagnosticDetail);
        if shown != detail {
            writer.parts.note_omitted(Omission::DiagnosticDetail);
            omission = None;
        }
        nodes.push(writer.parts.optional(priority, omission, style.verbatim(&shown)));
    }
    nodes
}

pub fn outputs<'a>(outputs: &[Output], writer: &mut Writer) -> Node<'a> {
    let style = writer.style;
    let items = outputs.iter().map(|output| {
        let output = output.redacted(writer.secrets);
        let value = match (output.url(), &output.value) {
            (Some(url), _) => style.link(url),
            (None, None) => "sensitive, not shown".to_owned(),
            (None, Some(serde_json::Value::String(text))) if !text.is_empty() => style.code(text),
            (None, Some(_)) => style.code(&output.json().unwrap_or_default()),
        };
        writer.parts.optional(
            Priority::Name,
            Omission::Output,
            item(&format!("{}: {value}", style.code(&output.name)), false),
        )
    });
    let items = items.collect();
    writer.labelled(&style.strong("Outputs:"), items, false)
}
