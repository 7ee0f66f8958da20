//! Renders a project's findings with their fixes, and the diagram of the order of destruction.

use std::borrow::Cow;

use super::fit::{Node, Omission, Priority};
use super::markdown::{self, mermaid_text};
use super::page::Writer;
use super::section::clip;
use super::style::Style;
use super::wording::count;
use super::{ProjectReport, remarks};
use crate::model::{DestroyOrder, Finding, Fix, Prose};

/// A patch with more lines than this starts collapsed.
const LONGEST_OPEN_PATCH: usize = 60;

pub fn of_project<'a>(project: &ProjectReport, public_url: Option<&str>, writer: &mut Writer) -> Vec<Node<'a>> {
    let analysis = &project.analysis;
    let mut nodes = Vec::new();
    for finding in &analysis.findings {
        let mut parts = vec![explanation(finding, public_url, writer).into()];
        if !project.done {
            parts.extend(match &finding.fix {
                Some(fix) => proven(finding, fix, writer),
                None => vec![unproven(finding, analysis.needs_proof, writer).into()],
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

fn proven<'a>(finding: &Finding, fix: &Fix, writer: &mut Writer) -> Vec<Node<'a>> {
    let style = writer.style;
    let offer = format!(
        "{} {} furrow has planned it. Without the fix: {}. With it: {}. To commit it, comment {}\n\n",
        style.strong("Fix:"),
        sentences(&fix.summary, writer),
        fix.now.map_or_else(|| "the plan fails".to_owned(), |counts| counts.in_brief()),
        fix.fixed.in_brief(),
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
