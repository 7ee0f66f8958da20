//! The top of a report: the headline, the table of counts, and the list of what is deleted or replaced.

use std::cmp::Reverse;

use itertools::Itertools;

use super::fit::{Node, Omission, Priority};
use super::page::{Writer, item};
use super::style::Style;
use super::wording::{self, count};
use super::{ProjectReport, Report, stateful};
use crate::plan::{Change, Counts, Plan, Severity};

type Column = (&'static str, fn(&Counts) -> usize);

/// These come straight after the name, since a phone shows only the first columns. Each is shown only if it has any.
const DESTRUCTIVE_COLUMNS: [Column; 3] = [
    ("− delete", |counts| counts.delete),
    ("± replace", |counts| counts.replace),
    ("unknown", |counts| counts.unknown),
];

const COLUMNS: [Column; 2] = [("+ create", |counts| counts.create), ("~ update", |counts| counts.update)];

/// Shown only when some project has any.
const RARE_COLUMNS: [Column; 5] = [
    ("import", |counts| counts.import),
    ("move", |counts| counts.moved),
    ("forget", |counts| counts.forget),
    ("invoke", |counts| counts.invoke),
    ("record", |counts| counts.record),
];

impl Report {
    /// Whether there are plans, and all have been applied.
    fn is_all_applied(&self) -> bool {
        self.plans().next().is_some() && self.plans().all(|(project, _)| project.done)
    }

    pub(super) fn plans(&self) -> impl Iterator<Item = (&ProjectReport, &Plan)> {
        self.projects.iter().filter_map(|project| Some((project, project.plan.as_ref()?)))
    }

    /// The plans that the headline counts: those still to apply, or all if none is left.
    fn counted(&self) -> impl Iterator<Item = (&ProjectReport, &Plan)> {
        let is_all_applied = self.is_all_applied();
        let has_real = self.plans().any(|(project, _)| !project.done && !project.has_mocks);
        self.plans().filter(move |(project, _)| is_all_applied || !(project.done || (project.has_mocks && has_real)))
    }

    pub(super) fn counts(&self) -> Counts {
        self.counted().map(|(_, plan)| plan.counts()).sum()
    }

    pub(super) fn heading(&self) -> String {
        let mut parts = vec![self.title.clone()];
        if self.plans().next().is_some() {
            let counts = self.counts();
            // One that waits for an upstream has errors too.
            let failed = self.projects.iter().filter(|it| it.failed_without_plan() && !it.is_waiting).count();
            let is_incomplete = self.counted().any(|(_, plan)| plan.errored);
            if is_incomplete {
                parts.push("incomplete".to_owned());
            }
            // A plan that failed before it found any change must not read as "no changes".
            let is_unknown = is_incomplete && counts.is_empty();
            // The title may be about a project that has no plan yet, and these counts would be mistaken for that
            // project's.
            let is_misleading = self.is_all_applied() && self.plans().count() < self.projects.len();
            if !is_unknown && !is_misleading {
                parts.push(if self.is_all_applied() { counts.past_headline() } else { counts.headline() });
            }
            if failed > 0 {
                parts.push(format!("{} failed", count(failed, "project")));
            }
        }
        parts.retain(|part| !part.is_empty());
        parts.join(" · ")
    }

    /// A report on one project has a table only if there is a plan, and the table would show a name or a count.
    pub(super) fn has_table(&self) -> bool {
        match self.projects.as_slice() {
            [] => false,
            [only] => only.plan.as_ref().is_some_and(|plan| {
                let mut columns = DESTRUCTIVE_COLUMNS.iter().chain(&COLUMNS).chain(&RARE_COLUMNS);
                !only.name.is_empty() || columns.any(|(_, of)| of(&plan.counts()) > 0)
            }),
            _ => true,
        }
    }
}

impl ProjectReport {
    /// Whether its apply would delete anything, and whether it would replace anything.
    fn harm(&self) -> (bool, bool) {
        let counts = self.plan.as_ref().filter(|_| !self.done).map(Plan::counts).unwrap_or_default();
        (counts.delete + counts.unknown > 0, counts.replace > 0)
    }

    fn failed_without_plan(&self) -> bool {
        self.plan.is_none() && self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}

pub fn table<'a>(report: &Report, writer: &mut Writer) -> Node<'a> {
    let style = writer.style;
    let all: Counts = report.plans().map(|(_, plan)| plan.counts()).sum();
    let is_used = |(_, of): &&Column| of(&all) > 0;
    let destructive = Vec::from_iter(DESTRUCTIVE_COLUMNS.iter().filter(is_used));
    let others = Vec::from_iter(COLUMNS.iter().chain(RARE_COLUMNS.iter().filter(is_used)));
    let has_names = report.projects.len() > 1 || report.projects.iter().any(|project| !project.name.is_empty());
    let has_states = report.projects.iter().any(|project| project.state.is_some());
    let has_whys = report.projects.iter().any(|project| project.why.is_some());
    let row = |name: String, [state, why]: [&str; 2], numbers: &dyn Fn(&Column) -> String| -> Vec<String> {
        let mut cells = Vec::from_iter(has_names.then_some(name));
        cells.extend(destructive.iter().map(|column| numbers(column)));
        cells.extend(has_states.then(|| state.to_owned()));
        cells.extend(others.iter().map(|column| numbers(column)));
        cells.extend(has_whys.then(|| why.to_owned()));
        cells
    };

    let mut rows = vec![row("Project".to_owned(), ["Status", "Planned because"], &|(title, _)| (*title).to_owned())];
    for project in report.projects.iter().sorted_by_cached_key(|project| Reverse(project.harm())) {
        let counts = project.plan.as_ref().map(Plan::counts);
        let name = style.cell(&writer.secrets.redact(&project.name));
        let number = |(_, of): &Column| counts.map(|counts| of(&counts).to_string()).unwrap_or_default();
        rows.push(row(name, [&project.state, &project.why].map(|words| words.as_deref().unwrap_or_default()), &number));
    }
    if report.plans().count() > 1 {
        let label = match report.counted().count() < report.plans().count() {
            true if report.projects.iter().any(|project| project.has_mocks) => "To apply now",
            true => "Still to apply",
            false => "Total",
        };
        let total = report.counts();
        rows.push(row(label.to_owned(), [""; 2], &|(_, of)| of(&total).to_string()));
    }

    let is_number = row(String::new(), [""; 2], &|_| "0".to_owned()).into_iter().map(|cell| !cell.is_empty());
    let lines = lay_out(&rows, &Vec::from_iter(is_number), style);
    let project_rows = 1..=report.projects.len();
    let nodes = lines.into_iter().enumerate().map(|(at, line)| {
        if report.projects.len() > 1 && project_rows.contains(&at) {
            writer.parts.optional(Priority::Row, Omission::Row, line)
        } else {
            line.into()
        }
    });
    Node::Sequence(nodes.chain(["\n".to_owned().into()]).collect())
}

/// One string for each row. Columns of numbers are aligned right, and the others left.
fn lay_out(rows: &[Vec<String>], is_number: &[bool], style: Style) -> Vec<String> {
    if style == Style::Markdown {
        let mut lines: Vec<String> = rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
        let rules = (0..rows[0].len()).map(|column| if is_number[column] { "--:|" } else { "---|" });
        lines[0] += &format!("|{}\n", rules.collect::<String>());
        return lines;
    }
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if is_number[column] { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        });
        cells.collect::<Vec<_>>().join("   ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// For each destructive action: its symbol, the label of its list, what a replacement means for whoever uses the
/// resource, and its priority in a report that is too long.
const DESTRUCTIVE_ACTIONS: [(&str, &str, Option<&str>, Priority); 4] = [
    ("-", "Deleted for good:", None, Priority::Deletion),
    ("?", "Unknown action, treated as destructive:", None, Priority::Deletion),
    ("-/+", "Replaced, destroyed first:", Some("unavailable in between"), Priority::Replacement),
    ("+/-", "Replaced, created first:", Some("old and new overlap"), Priority::Replacement),
];

/// Names each deletion and replacement with its cause, those that hold data first.
pub fn destructive_changes<'a>(report: &Report, writer: &mut Writer) -> Node<'a> {
    let style = writer.style;
    let paragraphs = DESTRUCTIVE_ACTIONS.into_iter().map(|(symbol, label, effect, priority)| {
        let mut found: Vec<_> = report
            .counted()
            .flat_map(|(project, plan)| plan.changes.iter().map(move |change| (project, change)))
            .filter(|(_, change)| change.is_destructive() && change.action.symbol() == symbol)
            .map(|(project, change)| (project, change, stateful::kind_of(change)))
            .collect();
        found.sort_by_key(|(.., data)| data.is_none());
        let is_single = found.len() == 1;
        let effect = effect.map(|effect| format!(", {effect} ({})", style.code(symbol))).unwrap_or_default();
        let mut label = style.alarm(label);
        if !is_single {
            label += &format!(" {}{effect}", count(found.len(), "resource"));
        }
        let items = found.into_iter().map(|(project, change, data)| {
            let priority = if data.is_some() { Priority::DataLoss } else { priority };
            if writer.parts.is_full(priority) {
                writer.parts.note_omitted(Omission::DestructiveName);
                return Node::NOTHING;
            }
            let mut text = describe(change, (report.projects.len() > 1).then_some(project), writer);
            if is_single {
                text += &effect;
            }
            if let Some(data) = data {
                text += &format!(" ⚠️ {}", style.alarm(&format!("holds data: {data}")));
            }
            writer.parts.optional(priority, Omission::DestructiveName, item(&text, is_single))
        });
        let items = items.collect();
        writer.labelled(&label, items, is_single)
    });
    Node::Sequence(paragraphs.collect())
}

fn describe(change: &Change, project: Option<&ProjectReport>, writer: &Writer) -> String {
    let mut text = writer.style.code(&wording::subject(change, writer.secrets));
    if let Some(project) = project {
        text += &format!(" in {}", writer.code(&project.name));
    }
    if let Some(cause) = wording::cause(change, writer.style, writer.secrets) {
        text += &format!(" ({cause})");
    }
    text
}
