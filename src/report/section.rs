//! The diffs of one project: what its plan changes and, apart from that, what changed outside.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::ProjectReport;
use super::diff::{self, Diff};
use super::fit::{Loss, Node, Tier};
use super::markdown::{longest_backtick_run, shorten};
use super::page::Writer;
use super::wording::count;
use crate::plan::{Action, Change, Kind, Plan, Secrets};

/// Diffs are worked out once, however often the report is laid out to make it fit.
pub struct Section<'a> {
    project: &'a ProjectReport,
    plan: &'a Plan,
    planned: Vec<(&'a Change, Diff)>,
    drifted: Vec<(&'a Change, String)>,
}

/// How a change stands to those before it.
#[derive(Clone, Copy, PartialEq)]
enum Novelty {
    First,
    /// An earlier instance of its block has the same action.
    Repeat,
    /// It does the very same as the change just before it.
    Twin,
}

impl<'a> Section<'a> {
    pub fn new(project: &'a ProjectReport, plan: &'a Plan, secrets: &Secrets) -> Self {
        let drift: HashMap<&str, &Change> = plan
            .drift()
            .iter()
            .map(|drift| (drift.address.as_str(), drift))
            .collect();
        let planned = plan.changes().iter().map(|change| {
            let drift = drift
                .get(change.address.as_str())
                .filter(|_| change.deposed.is_none());
            let mut diff = diff::planned(change, drift.copied(), secrets);
            if change.kind != Kind::Output {
                diff.text.reserve_exact(1);
                diff.text.push('\n');
            }
            (change, diff)
        });
        let drifted = plan
            .drift()
            .iter()
            .filter_map(|drift| Some((drift, diff::drifted(drift, secrets)? + "\n")));
        Self {
            project,
            plan,
            planned: planned.collect(),
            drifted: drifted.collect(),
        }
    }

    /// The lines of diff that wait for a review.
    pub fn lines_to_review(&self) -> usize {
        if self.project.done {
            0
        } else {
            self.planned
                .iter()
                .map(|(_, diff)| diff.text.lines().count())
                .sum()
        }
    }

    pub fn changes(&self, is_open: bool, is_alone: bool, writer: &mut Writer) -> Node<'_> {
        if self.planned.is_empty() {
            return String::new().into();
        }
        let counts = self.plan.counts();
        let mut title = match self.project.name.as_str() {
            "" => "Changes".to_owned(),
            name => writer.style.title_code(&writer.secrets.redact(name)),
        };
        if !is_alone {
            title = title
                + " · "
                + &if self.project.done {
                    counts.past_headline()
                } else {
                    counts.headline()
                };
        }
        let entries = self.in_order(writer.folds).into_iter();
        let entries = entries
            .map(|(change, diff, novelty)| self.entry(change, diff, novelty, writer))
            .collect();
        let backticks = self
            .planned
            .iter()
            .map(|(_, diff)| longest_backtick_run(&diff.text))
            .max();
        let fence = Node::list(
            writer.style.diff_fence(backticks.unwrap_or(0)),
            entries,
            and_more,
        );
        let summary = format!("{}\n\n", counts.summary_line());
        let folded = Node::group(
            writer.style.fold(&title, is_open && !self.project.done),
            vec![fence, summary.into()],
        );
        writer.parts.optional(Tier::Section, Loss::Section, folded)
    }

    pub fn drift(&self, is_alone: bool, writer: &mut Writer) -> Node<'_> {
        let mut title = format!(
            "Changed outside the code: {}",
            count(self.drifted.len(), "resource")
        );
        if !is_alone {
            title = title
                + " in "
                + &writer
                    .style
                    .title_code(&writer.secrets.redact(&self.project.name));
        }
        let entries = self.drifted.iter().map(|(drift, text)| {
            let name = line(diff::mention(drift, "", writer.secrets), writer);
            let name = writer.parts.optional(Tier::Name, Loss::Drift, name);
            body(text, Tier::BackgroundDiff, writer).or(name)
        });
        let entries = entries.collect();
        let backticks = self
            .drifted
            .iter()
            .map(|(_, text)| longest_backtick_run(text))
            .max();
        let [open_fence, close_fence] = writer.style.diff_fence(backticks.unwrap_or(0));
        let [open_fold, close_fold] = writer.style.fold(&title, false);
        let meaning = "The engine found these changes already made. The plan may undo them.\n\n";
        Node::list(
            [open_fold + meaning + &open_fence, close_fence + &close_fold],
            entries,
            and_more,
        )
    }

    /// The engine's order, except that when folding, twins follow the first of their kind.
    fn in_order(&self, folds: bool) -> Vec<(&Change, &Diff, Novelty)> {
        let (mut firsts, mut blocks) = (HashMap::new(), HashSet::new());
        let mut entries = Vec::with_capacity(self.planned.len());
        for (position, (change, diff)) in self.planned.iter().enumerate() {
            let first = if folds {
                *firsts.entry(&diff.likeness).or_insert(position)
            } else {
                position
            };
            let novelty = if first != position {
                Novelty::Twin
            } else if folds && !blocks.insert((change.block_address(), &change.action)) {
                Novelty::Repeat
            } else {
                Novelty::First
            };
            entries.push((first, (*change, diff, novelty)));
        }
        entries.sort_by_key(|(first, _)| *first);
        entries.into_iter().map(|(_, entry)| entry).collect()
    }

    fn entry<'d>(
        &self,
        change: &Change,
        diff: &'d Diff,
        novelty: Novelty,
        writer: &mut Writer,
    ) -> Node<'d> {
        // The overview has named it, and accounts for it if it cannot.
        let is_named_above = change.is_destructive() && !self.project.done;
        let name = |remark, tier, writer: &mut Writer| {
            let loss = if change.is_destructive() {
                None
            } else {
                Some(Loss::Name)
            };
            let name = line(diff::mention(change, remark, writer.secrets), writer);
            writer.parts.optional(tier, loss, name)
        };
        let (diff_tier, name_tier) = match (novelty, &change.action) {
            (Novelty::Twin, _) => return name(" # the same change", Tier::RepeatName, writer),
            (Novelty::Repeat, _) if is_named_above => {
                return body(&diff.text, Tier::DestructiveRepeatDiff, writer);
            }
            (Novelty::First, _) if is_named_above => {
                return body(&diff.text, Tier::DestructiveDiff, writer);
            }
            (Novelty::Repeat, _) => (Tier::RepeatDiff, Tier::RepeatName),
            _ if self.project.done => (Tier::BackgroundDiff, Tier::Name),
            (_, Action::Create | Action::Read | Action::Keep) => (Tier::AdditionDiff, Tier::Name),
            _ => (Tier::UpdateDiff, Tier::Name),
        };
        let name = name("", name_tier, writer);
        body(&diff.text, diff_tier, writer).or(name)
    }
}

fn and_more(number: usize) -> String {
    format!("    # … and {number} more\n")
}

fn line<'a>(text: String, writer: &Writer) -> Node<'a> {
    Node::Text(writer.style.diff(text.into()))
}

fn body<'a>(text: &'a str, tier: Tier, writer: &mut Writer) -> Node<'a> {
    let text = clip(text, writer.longest_part);
    if matches!(text, Cow::Owned(_)) {
        writer.parts.lose(Loss::DiffEnd);
    }
    writer
        .parts
        .optional(tier, Loss::Diff, Node::Text(writer.style.diff(text)))
}

/// Keeps the first lines of a diff that is too long, and cuts the middle out of very long lines.
fn clip(text: &str, max_chars: usize) -> Cow<'_, str> {
    /// A diff this short is of more use whole or not at all.
    const NEVER_CLIPPED: usize = 1000;
    let max_chars = max_chars.max(NEVER_CLIPPED);
    if text.len() <= max_chars || text.chars().count() <= max_chars {
        return text.into();
    }
    let mut lines = text.trim_end().lines();
    let mut clipped = String::new();
    while let Some(line) = (clipped.len() < max_chars * 3 / 4)
        .then(|| lines.next())
        .flatten()
    {
        clipped = clipped + &shorten(line, max_chars / 4) + "\n";
    }
    match lines.count() {
        0 => clipped + "\n",
        left_out => format!("{clipped}    # … {} left out\n\n", count(left_out, "line")),
    }
    .into()
}
