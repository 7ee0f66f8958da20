//! Renders a project's findings with their fixes, and the diagram of the order of destruction.

use std::borrow::Cow;

use itertools::Itertools;

use super::fit::{Node, Omission, Priority};
use super::markdown::{self, mermaid_text};
use super::page::Writer;
use super::section::clip;
use super::style::Style;
use super::wording::count;
use super::{ProjectReport, remarks};
use crate::model::{DestroyOrder, Finding, Fix, Obstacle, Prose, ProvenOn, Reach};
use crate::plan::Counts;

/// A patch with more lines than this starts collapsed.
const LONGEST_OPEN_PATCH: usize = 60;

pub fn of_project<'a>(project: &ProjectReport, public_url: Option<&str>, writer: &mut Writer) -> Vec<Node<'a>> {
    let analysis = &project.analysis;
    let mut nodes = Vec::new();
    for finding in &analysis.findings {
        let mut parts = vec![explanation(finding, public_url, writer).into()];
        if !project.done {
            let reach = analysis.reach.iter().find(|(kind, _)| *kind == finding.kind).map(|(_, reach)| reach);
            parts.extend(match (&finding.fix, reach) {
                (Some(fix), Some(Reach::Proven(projects))) => proven(finding, fix, projects, writer),
                (Some(fix), _) => proven(finding, fix, &[], writer),
                (None, Some(Reach::ShownUnder(project))) => {
                    vec![format!("One fix has to serve several projects: see {}.\n\n", writer.code(project)).into()]
                }
                (None, Some(Reach::Stopped { project, obstacle })) => {
                    vec![withheld(project, obstacle, writer).into(), unproven(finding, false, writer).into()]
                }
                (None, _) => vec![unproven(finding, analysis.needs_proof, writer).into()],
            });
            parts.extend(alternative(finding, writer));
        }
        nodes.push(writer.parts.optional(Priority::Note, Omission::Finding, Node::Sequence(parts)));
    }
    nodes.extend(remarks::notes(if project.done { &analysis.next_steps } else { &analysis.notes }, writer));
    if let Some(order) = analysis.destroy_order.as_ref().filter(|_| !project.done) {
        let diagram = diagram(order, writer);
        nodes.push(writer.parts.optional(Priority::Legend, Omission::Note, diagram));
    }
    nodes
}

fn sentences(prose: &Prose, writer: &Writer) -> String {
    prose.render(|code| writer.code(code))
}

fn explanation(finding: &Finding, public_url: Option<&str>, writer: &Writer) -> String {
    let (style, name) = (writer.style, finding.kind.name());
    let title = style.alarm(&style.code(name));
    let title = match (public_url.map(|url| format!("{url}/manual/findings#{name}")), style) {
        (Some(url), Style::Markdown) => format!("[{title}](<{url}>)"),
        (Some(url), _) => format!("{title} ({url})"),
        (None, _) => format!("{title} (see {})", style.code(&format!("docs/findings.md#{name}"))),
    };
    let cases: String = finding.cases.iter().map(|case| sentences(case, writer) + "\n\n").collect();
    format!("⚠️ {title}: {cases}")
}

fn unproven(finding: &Finding, is_being_proven: bool, writer: &Writer) -> String {
    let pending = if is_being_proven { " furrow is testing a fix, and will add it here if it works." } else { "" };
    format!("{} {}{pending}\n\n", writer.style.strong("Advice (not tested):"), sentences(&finding.advice, writer))
}

fn withheld(project: &str, obstacle: &Obstacle, writer: &Writer) -> String {
    let code = |text: &String| writer.code(text);
    let saying = |error: &Option<String>| error.as_ref().map(|it| format!(" ({})", code(it))).unwrap_or_default();
    let why = match obstacle {
        Obstacle::NoOpenPull => "furrow plans other projects for a fix only in an open pull request".to_owned(),
        Obstacle::Untrusted => "No writer has allowed this commit to be planned".to_owned(),
        Obstacle::NoState => "furrow cannot locate or use its state".to_owned(),
        Obstacle::NoInputs => "The outputs that it takes from other projects are not available".to_owned(),
        Obstacle::Cancelled => "Its trial was cancelled".to_owned(),
        Obstacle::RunFailed => "Its trial could not be run".to_owned(),
        Obstacle::OtherVersion(path) => format!("Its checkout does not have {} as the fix expects it", code(path)),
        Obstacle::PlanFails(error) => format!("Its plan fails even without the fix{}", saying(error)),
        Obstacle::FixFails(error) => format!("Its trial plan with the fix failed{}", saying(error)),
        Obstacle::Harms(addresses) => {
            format!("The fix would add changes to its plan, for {}", addresses.iter().map(code).join(", "))
        }
        Obstacle::NoKeys => {
            "The items of its list are sensitive, unknown or not distinct, so they cannot be keys".into()
        }
        Obstacle::OtherMove(address) => format!(
            "It needs another `moved` block for {} than its directory already gets, and all the projects on a \
             directory share those blocks",
            code(address)
        ),
        Obstacle::Disturbed => "The edits for the other projects clash with its own, or change its plan".to_owned(),
        Obstacle::Unwritable => "The blocks that it needs are too many, or its root cannot be edited".to_owned(),
        Obstacle::DestroyPlan => "Its plan is a destroy, which ignores `removed` blocks".to_owned(),
        Obstacle::SecretId(address) => format!("{} has no id that is safe to commit", code(address)),
        Obstacle::NotImported(address, error) => format!(
            "No id that furrow tried imports the same object as {} without replacing it{}",
            code(address),
            saying(error)
        ),
        Obstacle::PartOfBlock(block) => format!(
            "A `removed` block forgets a whole resource that has left the source, and not all of {} goes",
            code(block)
        ),
    };
    let (heading, project) = (writer.style.strong("No fix is offered:"), writer.code(project));
    format!("{heading} it would affect {project}, and could not be proven there. {why}.\n\n")
}

fn in_brief(counts: Option<Counts>) -> String {
    let Some(counts) = counts else { return "the plan fails".to_owned() };
    match (counts.import, counts.in_brief()) {
        (0, rest) => rest,
        (number, rest) if rest == Counts::default().in_brief() => format!("{number} imported"),
        (number, rest) => format!("{number} imported, {rest}"),
    }
}

/// One line for each outcome, so that a module's many callers take little room.
fn outcomes(projects: &[ProvenOn], writer: &Writer) -> String {
    let outcome = |one: &ProvenOn| (in_brief(one.now), in_brief(Some(one.fixed)));
    let names = projects.iter().map(|one| (outcome(one), writer.code(&one.project))).into_group_map();
    let line = |outcome: (String, String)| {
        format!("- {}. Without the fix: {}. With it: {}.\n", names[&outcome].join(", "), outcome.0, outcome.1)
    };
    projects.iter().map(outcome).unique().map(line).collect::<String>() + "\n"
}

/// `projects` is empty if the fix concerns no other project.
fn proven<'a>(finding: &Finding, fix: &Fix, projects: &[ProvenOn], writer: &mut Writer) -> Vec<Node<'a>> {
    let style = writer.style;
    let planned = match projects {
        [] => format!(". Without the fix: {}. With it: {}. ", in_brief(fix.now), in_brief(Some(fix.fixed))),
        _ => {
            format!(" for the {} that it affects:\n\n{}", count(projects.len(), "project"), outcomes(projects, writer))
        }
    };
    let offer = format!(
        "{} {} furrow has planned it{planned}To commit it, comment {}\n\n",
        style.strong("Fix:"),
        sentences(&fix.summary, writer),
        style.code(&format!("furrow fix {}", finding.kind.name())),
    );
    let whole = writer.secrets.redact_by_line(&fix.patch);
    let patch = clip(&whole, writer.longest_part);
    let is_clipped = matches!(patch, Cow::Owned(_));
    if is_clipped {
        writer.parts.note_omitted(Omission::FindingDetail);
    }
    let lines = markdown::fenced_lines(&patch);
    let [open_details, close_details] = style.collapsible("Patch", lines.lines().count() <= LONGEST_OPEN_PATCH);
    let [open_fence, close_fence] = style.diff_fence(markdown::longest_backtick_run(&lines));
    let details =
        [open_details, open_fence, style.diff(lines.into()).into_owned(), close_fence, close_details].concat();
    vec![
        offer.into(),
        writer.parts.optional(Priority::Patch, (!is_clipped).then_some(Omission::FindingDetail), details),
    ]
}

/// Commands are shown whole or not at all: half of them would leave a state half moved.
fn alternative<'a>(finding: &Finding, writer: &mut Writer) -> Option<Node<'a>> {
    let words = sentences(finding.alternative.as_ref()?, writer) + "\n\n";
    if finding.commands.is_empty() {
        return Some(words.into());
    }
    let commands = writer.style.verbatim(&writer.secrets.redact(&finding.commands.join("\n")));
    let [open, close] = writer.style.collapsible("Alternative: run commands by hand", false);
    Some(writer.parts.optional(Priority::Warning, Omission::FindingDetail, [open, words, commands, close].concat()))
}

fn diagram(order: &DestroyOrder, writer: &Writer) -> String {
    let label = |block: usize| {
        let (address, objects) = &order.blocks[block];
        let address = markdown::one_line(&writer.secrets.redact(address));
        if *objects > 1 { format!("{address} ×{objects}") } else { address }
    };
    let mut text = writer.style.strong("Order of destruction") + ", first to last along the arrows";
    if order.left_out > 0 {
        text += &format!(" ({} not shown)", count(order.left_out, "more block"));
    }
    text += ":\n\n";
    if writer.style != Style::Markdown {
        text.extend(order.arrows.iter().map(|&(first, then)| format!("    {} -> {}\n", label(first), label(then))));
        return text + "\n";
    }
    text += "```mermaid\nflowchart LR\n";
    text.extend((0..order.blocks.len()).map(|block| format!("  n{block}[\"{}\"]\n", mermaid_text(&label(block)))));
    text.extend(order.arrows.iter().map(|(first, then)| format!("  n{first} --> n{then}\n")));
    text + "```\n\n"
}
