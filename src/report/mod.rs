//! Turns plans into the report that reviewers read, as a comment or for a terminal. No I/O.
//!
//! A report redacts every secret of its plans, escapes untrusted text, and fits its size limit. Text that is called
//! *trusted* here is not escaped: build it with [`markdown`].

mod by_project;
mod commands;
mod diff;
mod findings;
mod fit;
mod json;
mod legend;
pub mod markdown;
mod overview;
mod page;
mod remarks;
mod section;
mod since;
mod stateful;
mod style;
#[cfg(test)]
mod tests;
mod wording;

use self::fit::{Node, Omission, Omissions};
pub use self::json::json;
use self::page::Writer;
use self::section::Section;
use self::style::Style;
pub use self::wording::count;
use crate::model::Analysis;
use crate::plan::{Diagnostic, Output, Plan, Secrets};

/// The diffs start collapsed if they have more lines than this in total.
const LONGEST_OPEN_DIFF: usize = 300;

#[derive(Default)]
pub struct Report {
    /// Trusted, such as "Plan `3f9a1c2e`". The headline follows it.
    pub title: String,
    /// Trusted paragraphs under the heading.
    pub notes: Vec<String>,
    pub projects: Vec<ProjectReport>,
    /// Trusted. It is kept however much the report is shortened.
    pub footer: String,
    /// A trusted link or command, to follow "The whole report: " when the report is shortened.
    pub whole_report: Option<String>,
    /// The server's URL, for links to its manual.
    pub public_url: Option<String>,
    /// Secrets to redact in addition to those of the plans.
    pub secrets: Secrets,
    /// Leaves out all that follows the table, and with it every value and address.
    pub is_summary: bool,
}

#[derive(Default)]
pub struct ProjectReport {
    /// Untrusted. A report on a single plan may leave it empty.
    pub name: String,
    /// A short trusted label, such as "applied".
    pub state: Option<String>,
    /// Why it was planned: one trusted line that is safe in a table cell, such as "`main.tf` changed".
    pub why: Option<String>,
    /// Trusted paragraphs.
    pub notes: Vec<String>,
    pub plan: Option<Plan>,
    /// The plan that this one replaces, for "Since the previous plan".
    pub previous: Option<Plan>,
    /// Already applied. Its diff is collapsed, and the headline counts it only once every project is applied.
    pub done: bool,
    /// Its plan is never applied, so the headline counts it only if there is no other.
    pub has_mocks: bool,
    /// Its errors may only mean that another project has to be applied first.
    pub is_waiting: bool,
    pub diagnostics: Vec<Diagnostic>,
    pub outputs: Vec<Output>,
    pub analysis: Analysis,
}

impl Report {
    /// The comment, of at most this many characters.
    pub fn markdown(&self, limit_chars: usize) -> String {
        self.render(Style::Markdown, limit_chars)
    }

    /// The whole report for a terminal.
    pub fn text(&self, colour: bool) -> String {
        self.text_within(colour, usize::MAX)
    }

    pub fn text_within(&self, colour: bool, limit_chars: usize) -> String {
        self.render(Style::Terminal { colour }, limit_chars)
    }

    fn render(&self, style: Style, limit: usize) -> String {
        let secrets = self.secrets();
        let sections: Vec<_> = self.plans().map(|(project, plan)| Section::new(project, plan, &secrets)).collect();
        let write = |writer: &mut Writer| self.write(&sections, writer);
        page::within(limit, style, &secrets, write, |omissions| self.ending(omissions, style))
            .unwrap_or_else(|| self.bare(style, limit))
    }

    /// What one project marks as sensitive may turn up unmarked in another, or in an older plan.
    fn secrets(&self) -> Secrets {
        let mut secrets = self.secrets.clone();
        for project in &self.projects {
            project.plan.iter().chain(&project.previous).for_each(|plan| secrets.merge(&plan.secrets));
        }
        // Project names are never redacted: a reviewer needs them, and they are in the repository anyway.
        secrets.without(&Secrets::new(self.projects.iter().map(|project| project.name.clone())))
    }

    fn write<'a>(&self, sections: &'a [Section], writer: &mut Writer) -> Node<'a> {
        let is_alone = self.projects.len() == 1;
        let mut nodes = vec![writer.style.heading(3, &self.heading()).into()];
        nodes.extend(remarks::notes(&self.notes, writer));
        if self.has_table() {
            nodes.push(overview::table(self, writer));
        }
        if self.is_summary {
            return Node::Sequence(nodes);
        }
        nodes.push(overview::destructive_changes(self, writer));
        nodes.push(commands::of(self, writer));
        let shared_notes = remarks::shared_notes(&self.projects);
        let said_once: Vec<_> = shared_notes.iter().map(|note| format!("For each project: {note}")).collect();
        nodes.extend(remarks::notes(&said_once, writer));
        let mut has_project_heading = false;
        for project in &self.projects {
            let remarks = self.remarks_on(project, &shared_notes, writer);
            let heading = self.heading_of(project, writer);
            if is_alone {
                // With no table to list it in, the project is named even if nothing follows.
                nodes.extend([heading.into(), Node::Sequence(remarks)]);
            } else {
                has_project_heading |= !remarks.iter().all(Node::is_empty);
                nodes.push(Node::group([heading, String::new()], remarks));
            }
        }
        let is_open = sections.iter().flat_map(Section::lines_to_review).nth(LONGEST_OPEN_DIFF).is_none();
        let diffs = sections
            .iter()
            .flat_map(|section| [section.changes(is_open, is_alone, writer), section.drift(is_alone, writer)])
            .collect();
        // Without a heading of their own, all diffs would seem to belong to the last project above.
        let opening = if has_project_heading { writer.style.heading(4, "Changes") } else { String::new() };
        nodes.push(Node::group([opening, String::new()], diffs));
        nodes.push(legend::of(self, writer));
        Node::Sequence(nodes)
    }

    /// Empty for a lone project that the table names, or that has no name.
    fn heading_of(&self, project: &ProjectReport, writer: &Writer) -> String {
        if self.projects.len() == 1 && (self.has_table() || project.name.is_empty()) {
            return String::new();
        }
        let state = project.state.as_ref().map(|state| format!(" · {state}")).unwrap_or_default();
        writer.style.heading(4, &(writer.code(&project.name) + &state))
    }

    /// A project's findings, notes, errors and outputs, which go above the diffs.
    fn remarks_on<'a>(&self, project: &ProjectReport, shared_notes: &[&String], writer: &mut Writer) -> Vec<Node<'a>> {
        let why = project.why.as_ref().filter(|_| !self.has_table()).map(|why| format!("Planned because {why}."));
        let mut nodes = remarks::notes(&why, writer);
        nodes.extend(findings::of_project(project, self.public_url.as_deref(), writer));
        nodes.extend(remarks::of_project(project, shared_notes, writer));
        nodes
    }

    fn ending(&self, omissions: Option<&Omissions>, style: Style) -> String {
        let mut ending = String::new();
        if let Some(omissions) = omissions {
            if omissions.contains_key(&Omission::Section) {
                ending = self.counts().summary_line() + "\n\n";
            }
            ending += &page::shortened_notice(omissions, style);
            if let Some(whole_report) = &self.whole_report {
                ending += &format!(" The whole report: {whole_report}");
            }
            ending += "\n\n";
        }
        ending + &self.footer
    }

    /// The last resort, for a limit that hardly holds the title and the footer.
    fn bare(&self, style: Style, limit: usize) -> String {
        let room = limit.saturating_sub(self.footer.chars().count() + "\n\n".len());
        let heading = markdown::shorten(style.heading(3, &self.heading()).trim_end(), room);
        format!("{heading}\n\n{}", self.footer).trim().chars().take(limit).collect()
    }
}

/// A Markdown list of outputs, of at most this many characters. Empty if there are none.
pub fn outputs(outputs: &[Output], limit_chars: usize) -> String {
    block(limit_chars, |writer| remarks::outputs(outputs, writer))
}

/// Errors and warnings as Markdown, of at most this many characters. They must be redacted already.
pub fn diagnostics(diagnostics: &[Diagnostic], limit_chars: usize) -> String {
    block(limit_chars, |writer| remarks::diagnostics(diagnostics, writer))
}

fn block(limit: usize, write: impl Fn(&mut Writer) -> Node<'static>) -> String {
    let ending = |omissions: Option<&Omissions>| {
        omissions.map(|omissions| page::shortened_notice(omissions, Style::Markdown)).unwrap_or_default()
    };
    page::within(limit, Style::Markdown, &Secrets::default(), write, ending).unwrap_or_default()
}
