//! The diffs of one project: what its plan changes and, apart from that, what changed outside.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::ProjectReport;
use super::diff::{self, Diff};
use super::fit::{Loss, Node, Tier};
use super::markdown::{longest_backtick_run, one_line, shorten};
use super::page::Writer;
use super::wording::{count, subject};
use crate::plan::{Action, Change, Kind, Plan, Secrets};

/// Diffs are worked out once, however often the report is laid out to make it fit.
pub struct Section<'a> {
    project: &'a ProjectReport,
    plan: &'a Plan,
    planned: Vec<(&'a Change, Diff)>,
    drifted: Vec<(&'a Change, String)>,
}

/// A change in its place among the others.
struct Entry<'a> {
    change: &'a Change,
    diff: &'a Diff,
    novelty: Novelty,
    /// How many twins follow it.
    twins: usize,
    /// Whether a blank line comes before it. Outputs stand together.
    stands_apart: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Novelty {
    First,
    /// An earlier instance of its block has the same action.
    Repeat,
    /// It does the very same as the change before it.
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
            (change, diff::planned(change, drift.copied(), secrets))
        });
        let drifted = plan
            .drift()
            .iter()
            .filter_map(|drift| Some((drift, diff::drifted(drift, secrets)?)));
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
            .map(|entry| entry.write(self.project.done, writer))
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
            let (name, body) = (
                name(drift, writer),
                Node::Sequence(vec![Node::Gap, body(text, writer)]),
            );
            let name = writer.parts.optional(Tier::Name, Loss::Drift, name);
            writer
                .parts
                .optional(Tier::BackgroundDiff, Loss::Diff, body)
                .or(name)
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
    fn in_order(&self, folds: bool) -> Vec<Entry<'_>> {
        let (mut firsts, mut blocks) = (HashMap::new(), HashSet::new());
        let mut entries: Vec<(usize, Entry)> = Vec::with_capacity(self.planned.len());
        for (position, (change, diff)) in self.planned.iter().enumerate() {
            let first = if folds {
                *firsts.entry(&diff.likeness).or_insert(position)
            } else {
                position
            };
            let novelty = if let Some((_, earlier)) = entries.get_mut(first) {
                earlier.twins += 1;
                Novelty::Twin
            } else if folds && !blocks.insert((change.block_address(), &change.action)) {
                Novelty::Repeat
            } else {
                Novelty::First
            };
            let stands_apart = entries
                .last()
                .is_none_or(|(_, last)| last.change.kind != Kind::Output);
            entries.push((
                first,
                Entry {
                    change,
                    diff,
                    novelty,
                    twins: 0,
                    stands_apart,
                },
            ));
        }
        entries.sort_by_key(|(first, _)| *first);
        entries.into_iter().map(|(_, entry)| entry).collect()
    }
}

impl<'a> Entry<'a> {
    fn write(&self, is_done: bool, writer: &mut Writer) -> Node<'a> {
        // The overview names these, and accounts for those that it has no room for.
        let is_named_above = self.change.is_destructive() && !is_done;
        let (diff_tier, name_tier) = match (self.novelty, &self.change.action) {
            (Novelty::Twin, _) => return self.name(Tier::RepeatName, writer),
            (Novelty::Repeat, _) if is_named_above => {
                return self.diff(Tier::DestructiveRepeatDiff, writer);
            }
            (Novelty::First, _) if is_named_above => {
                return self.diff(Tier::DestructiveDiff, writer);
            }
            (Novelty::Repeat, _) => (Tier::RepeatDiff, Tier::RepeatName),
            _ if is_done => (Tier::BackgroundDiff, Tier::Name),
            (_, Action::Create | Action::Read | Action::Keep) => (Tier::AdditionDiff, Tier::Name),
            _ => (Tier::UpdateDiff, Tier::Name),
        };
        self.diff(diff_tier, writer)
            .or(self.name(name_tier, writer))
    }

    fn diff(&self, tier: Tier, writer: &mut Writer) -> Node<'a> {
        let mut nodes = Vec::from_iter(self.stands_apart.then_some(Node::Gap));
        nodes.push(body(&self.diff.text, writer));
        if self.twins > 0 {
            nodes.push(
                format!(
                    "    # The same change is made to {}\n",
                    count(self.twins, "more object")
                )
                .into(),
            );
        }
        writer
            .parts
            .optional(tier, Loss::Diff, Node::Sequence(nodes))
    }

    fn name(&self, tier: Tier, writer: &mut Writer) -> Node<'a> {
        let loss = (!self.change.is_destructive()).then_some(Loss::Name);
        let name = match self.novelty {
            Novelty::Twin => format!(
                "    #   {}\n",
                one_line(&subject(self.change, writer.secrets))
            )
            .into(),
            _ => name(self.change, writer),
        };
        writer.parts.optional(tier, loss, name)
    }
}

fn and_more(number: usize) -> String {
    format!(
        "\n    # … and {} not listed\n",
        count(number, "more change")
    )
}

fn name<'a>(change: &Change, writer: &Writer) -> Node<'a> {
    Node::Text(
        writer
            .style
            .diff(diff::mention(change, writer.secrets).into()),
    )
}

fn body<'a>(text: &'a str, writer: &mut Writer) -> Node<'a> {
    let text = clip(text, writer.longest_part);
    if matches!(text, Cow::Owned(_)) {
        writer.parts.lose(Loss::DiffEnd);
    }
    Node::Text(writer.style.diff(text))
}

/// Keeps the first lines of a diff that is too long, and cuts the middle out of very long lines.
fn clip(text: &str, max_chars: usize) -> Cow<'_, str> {
    /// A diff this short is of more use whole or not at all.
    const NEVER_CLIPPED: usize = 1000;
    let max_chars = max_chars.max(NEVER_CLIPPED);
    if text.len() <= max_chars || text.chars().count() <= max_chars {
        return text.into();
    }
    let mut lines = text.lines();
    let mut clipped = String::new();
    while let Some(line) = (clipped.len() < max_chars * 3 / 4)
        .then(|| lines.next())
        .flatten()
    {
        clipped = clipped + &shorten(line, max_chars / 4) + "\n";
    }
    match lines.count() {
        0 => clipped,
        left_out => format!("{clipped}    # … {} left out\n", count(left_out, "line")),
    }
    .into()
}
