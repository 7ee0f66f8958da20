//! The diffs of one project: what its plan changes and, apart from that, what changed outside.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use super::ProjectReport;
use super::diff;
use super::fit::{Loss, Node, Tier};
use super::markdown::{longest_backtick_run, one_line, shorten};
use super::page::Writer;
use super::wording::{count, subject};
use crate::plan::{Action, Change, Kind, Plan, Secrets};

/// Past this many, the objects that share a diff are the first thing that a report leaves out.
const NEAR_TWINS: usize = 10;

pub struct Section<'a> {
    project: &'a ProjectReport,
    plan: &'a Plan,
    planned: Vec<LazyDiff<'a>>,
    drifted: Vec<LazyDiff<'a>>,
}

/// A diff is worked out only if there may be room for it, and once however often it is laid out.
struct LazyDiff<'a> {
    change: &'a Change,
    origin: Origin<'a>,
    text: OnceCell<String>,
}

#[derive(Clone, Copy)]
enum Origin<'a> {
    Planned { drift: Option<&'a Change> },
    Outside,
}

/// A change in its place among the others.
struct Entry<'a> {
    diff: &'a LazyDiff<'a>,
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
    /// It does the very same as an earlier change, of which it is this twin, counting from 1.
    Twin(usize),
}

impl<'a> Section<'a> {
    pub fn new(project: &'a ProjectReport, plan: &'a Plan) -> Self {
        let lazy = |change, origin| LazyDiff { change, origin, text: OnceCell::new() };
        let drift: HashMap<_, _> = plan.drift().iter().map(|drift| ((&drift.address, &drift.deposed), drift)).collect();
        let planned = plan.changes().iter().map(|change| {
            lazy(change, Origin::Planned { drift: drift.get(&(&change.address, &change.deposed)).copied() })
        });
        let drifted = plan.drift().iter().map(|drift| lazy(drift, Origin::Outside));
        Self { project, plan, planned: planned.collect(), drifted: drifted.collect() }
    }

    /// The lines of diff that wait for a review.
    pub fn lines_to_review(&self, secrets: &Secrets) -> impl Iterator<Item = &str> {
        self.planned.iter().filter(|_| !self.project.done).flat_map(move |diff| diff.text(secrets).lines())
    }

    pub fn changes(&self, is_open: bool, is_alone: bool, writer: &mut Writer) -> Node<'_> {
        if self.planned.is_empty() {
            return Node::NOTHING;
        }
        let counts = self.plan.counts();
        let name = writer.style.title_code(&writer.secrets.redact(&self.project.name));
        let mut title = match self.project.name.as_str() {
            "" => "Changes".to_owned(),
            _ if is_alone => format!("Changes in {name}"),
            _ => name,
        };
        if !is_alone {
            title = title + " · " + &if self.project.done { counts.past_headline() } else { counts.headline() };
        }
        let entries = self.in_order(writer.folds).into_iter();
        let entries = entries.map(|entry| entry.write(self.project.done, writer)).collect();
        let fence = Node::list(fence_for(&self.planned, writer), entries, and_more);
        let summary = format!("{}\n\n", counts.summary_line());
        let folded = Node::group(writer.style.fold(&title, is_open && !self.project.done), vec![fence, summary.into()]);
        writer.parts.optional(Tier::Section, Loss::Section, folded)
    }

    pub fn drift(&self, is_alone: bool, writer: &mut Writer) -> Node<'_> {
        let mut title = format!("Changed outside the code: {}", count(self.drifted.len(), "resource"));
        if !is_alone {
            title = title + " in " + &writer.style.title_code(&writer.secrets.redact(&self.project.name));
        }
        let entries = self.drifted.iter().map(|diff| {
            let entry = Entry { diff, novelty: Novelty::First, twins: 0, stands_apart: true };
            let name = entry.name(Tier::Name, Some(Loss::Drift), writer);
            entry.diff(Tier::BackgroundDiff, name, writer)
        });
        let entries = entries.collect();
        let [open_fence, close_fence] = fence_for(&self.drifted, writer);
        let [open_fold, close_fold] = writer.style.fold(&title, false);
        let meaning = "These resources have drifted from the state since the last apply. The plan may undo that.\n\n";
        Node::list([open_fold + meaning + &open_fence, close_fence + &close_fold], entries, and_more)
    }

    /// The engine's order, except that when folding, twins follow the first of their kind.
    fn in_order(&self, folds: bool) -> Vec<Entry<'_>> {
        let (mut firsts, mut blocks) = (HashMap::new(), HashSet::new());
        let mut entries: Vec<(usize, Entry)> = Vec::with_capacity(self.planned.len());
        for (position, diff) in self.planned.iter().enumerate() {
            let change = diff.change;
            let first = if folds { *firsts.entry(&change.likeness).or_insert(position) } else { position };
            let novelty = if let Some((_, earlier)) = entries.get_mut(first) {
                earlier.twins += 1;
                Novelty::Twin(earlier.twins)
            } else if folds && !blocks.insert((change.block_address(), &change.action)) {
                Novelty::Repeat
            } else {
                Novelty::First
            };
            let stands_apart = entries.last().is_none_or(|(_, last)| last.diff.change.kind != Kind::Output);
            entries.push((first, Entry { diff, novelty, twins: 0, stands_apart }));
        }
        entries.sort_by_key(|(first, _)| *first);
        entries.into_iter().map(|(_, entry)| entry).collect()
    }
}

impl LazyDiff<'_> {
    fn text(&self, secrets: &Secrets) -> &str {
        self.text.get_or_init(|| match self.origin {
            Origin::Planned { drift } => diff::planned(self.change, drift, secrets),
            Origin::Outside => diff::drifted(self.change, secrets),
        })
    }
}

impl<'a> Entry<'a> {
    fn write(&self, is_done: bool, writer: &mut Writer) -> Node<'a> {
        let change = self.diff.change;
        // The overview names these, and accounts for those that it has no room for.
        let is_named_above = change.is_destructive() && !is_done;
        let loss = (!change.is_destructive()).then_some(Loss::Name);
        let (diff_tier, name_tier) = match (self.novelty, &change.action) {
            (Novelty::Twin(..=NEAR_TWINS), _) => return self.name(Tier::RepeatName, loss, writer),
            (Novelty::Twin(_), _) => return self.name(Tier::FarTwinName, loss, writer),
            (Novelty::Repeat, _) if is_named_above => (Tier::DestructiveRepeatDiff, None),
            (Novelty::First, _) if is_named_above => (Tier::DestructiveDiff, None),
            (Novelty::Repeat, _) => (Tier::RepeatDiff, Some(Tier::RepeatName)),
            _ if is_done => (Tier::BackgroundDiff, Some(Tier::Name)),
            (_, Action::Create | Action::Read | Action::NoOp) => (Tier::AdditionDiff, Some(Tier::Name)),
            _ => (Tier::UpdateDiff, Some(Tier::Name)),
        };
        let name = name_tier.map_or(Node::NOTHING, |tier| self.name(tier, loss, writer));
        self.diff(diff_tier, name, writer)
    }

    fn diff(&self, tier: Tier, stand_in: Node<'a>, writer: &mut Writer) -> Node<'a> {
        if writer.parts.is_full(tier) {
            writer.parts.lose(Loss::Diff);
            return stand_in;
        }
        let text = clip(self.diff.text(writer.secrets), writer.longest_part);
        if matches!(text, Cow::Owned(_)) {
            writer.parts.lose(Loss::DiffEnd);
        }
        let mut nodes = Vec::from_iter(self.stands_apart.then_some(Node::Gap));
        nodes.push(Node::Text(writer.style.diff(text)));
        if self.twins > 0 {
            nodes.push(format!("    # The same change is made to {}\n", count(self.twins, "more object")).into());
        }
        writer.parts.optional(tier, Loss::Diff, Node::Sequence(nodes)).or(stand_in)
    }

    fn name(&self, tier: Tier, loss: Option<Loss>, writer: &mut Writer) -> Node<'a> {
        if writer.parts.is_full(tier) {
            loss.into_iter().for_each(|loss| writer.parts.lose(loss));
            return Node::NOTHING;
        }
        let change = self.diff.change;
        let name = match self.novelty {
            Novelty::Twin(_) => format!("    #   {}\n", one_line(&subject(change, writer.secrets))),
            _ => diff::mention(change, writer.secrets),
        };
        writer.parts.optional(tier, loss, Node::Text(writer.style.diff(name.into())))
    }
}

/// A fence that outlasts the backticks in every address, and in every diff that was worked out.
fn fence_for(diffs: &[LazyDiff], writer: &Writer) -> [String; 2] {
    let texts = diffs.iter().map(|diff| diff.text.get().unwrap_or(&diff.change.address));
    writer.style.diff_fence(texts.map(|text| longest_backtick_run(text)).max().unwrap_or(0))
}

fn and_more(number: usize) -> String {
    format!("\n    # … and {} not listed\n", count(number, "more change"))
}

/// Keeps the first lines of a diff that is too long, and cuts the middle out of very long lines.
pub fn clip(text: &str, max_chars: usize) -> Cow<'_, str> {
    /// A diff this short is of more use whole or not at all.
    const NEVER_CLIPPED: usize = 1000;
    let max_chars = max_chars.max(NEVER_CLIPPED);
    if text.len() <= max_chars || text.chars().count() <= max_chars {
        return text.into();
    }
    let mut lines = text.lines();
    let mut clipped = String::new();
    while let Some(line) = (clipped.len() < max_chars * 3 / 4).then(|| lines.next()).flatten() {
        clipped = clipped + &shorten(line, max_chars / 4) + "\n";
    }
    match lines.count() {
        0 => clipped,
        left_out => format!("{clipped}    # … {} left out\n", count(left_out, "line")),
    }
    .into()
}
