//! The diffs of one project: what its plan changes and, separately, its drift.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use super::ProjectReport;
use super::diff;
use super::fit::{Node, Omission, Priority};
use super::markdown::{longest_backtick_run, one_line, shorten};
use super::page::Writer;
use super::wording::{count, subject};
use crate::plan::{Action, Change, Drift, Kind, Plan, Secrets};

/// After this many, the addresses that share a diff are the first thing that a report leaves out.
const EARLY_DUPLICATES: usize = 10;

/// The title and the first paragraph of each list of what a refresh found.
const CHANGED_OUTSIDE: [&str; 2] = [
    "Changed outside the code",
    "These resources have drifted from the state since the last apply. The plan may undo that.",
];
const FILLED_IN: [&str; 2] = [
    "Newly reported by the provider",
    "These attributes have no value in the state. That is usual after a provider upgrade, though someone may also have \
     set them.",
];
const TO_RECORD: [&str; 2] =
    ["To record in the state", "Applying this plan writes these differences to the state. It changes no resource."];
const RECORDED: [&str; 2] = ["Recorded in the state", "These differences were written to the state."];

pub struct Section<'a> {
    project: &'a ProjectReport,
    plan: &'a Plan,
    planned: Vec<LazyDiff<'a>>,
    drifted: Vec<LazyDiff<'a>>,
    filled_in: Vec<LazyDiff<'a>>,
}

/// A diff is computed only if there may be room for it, and only once however often the report is laid out.
struct LazyDiff<'a> {
    change: &'a Change,
    text: LazyCell<String, Box<dyn FnOnce() -> String + 'a>>,
}

/// One change in the list of diffs.
struct Entry<'a, 'plan> {
    diff: &'a LazyDiff<'plan>,
    occurrence: Occurrence,
    /// How many identical changes follow it.
    duplicates: usize,
    /// Whether a blank line comes before it. There is none between outputs.
    has_gap_before: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Occurrence {
    First,
    /// An earlier instance of its block has the same action.
    Repeat,
    /// It is the Nth duplicate of an earlier change, counting from 1.
    Duplicate(usize),
}

impl<'a> Section<'a> {
    pub fn new(project: &'a ProjectReport, plan: &'a Plan, secrets: &'a Secrets) -> Self {
        let lazy = |change, write: Box<dyn FnOnce() -> String + 'a>| LazyDiff { change, text: LazyCell::new(write) };
        let drift: HashMap<_, _> = plan.drift.iter().map(|drift| ((&drift.address, &drift.deposed), drift)).collect();
        let planned = plan.changes.iter().map(|change| {
            let drift = drift.get(&(&change.address, &change.deposed)).copied();
            lazy(change, Box::new(move || diff::planned(change, drift, secrets)))
        });
        let [drifted, filled_in] = [&plan.drift, &plan.filled_in].map(|found| {
            found.iter().map(|drift| lazy(drift, Box::new(move || diff::drifted(drift, secrets)))).collect()
        });
        Self { project, plan, planned: planned.collect(), drifted, filled_in }
    }

    /// The lines of the diffs that are not applied yet.
    pub fn lines_to_review(&self) -> impl Iterator<Item = &str> {
        self.planned.iter().filter(|_| !self.project.done).flat_map(|diff| diff.text.lines())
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
        let entries = self.in_order(writer.shares_diffs).into_iter();
        let entries = entries.map(|entry| entry.write(self.project.done, writer)).collect();
        let fence = Node::list(fence_for(&self.planned, writer), entries, and_more);
        let summary = format!("{}\n\n", counts.summary_line());
        let details =
            Node::group(writer.style.collapsible(&title, is_open && !self.project.done), vec![fence, summary.into()]);
        writer.parts.optional(Priority::Section, Omission::Section, details)
    }

    /// What the refresh found. It is folded, unless recording it is what the plan is for.
    pub fn drift(&self, is_alone: bool, writer: &mut Writer) -> Node<'_> {
        let words = match (self.plan.is_refresh_only, self.project.done) {
            (false, _) => CHANGED_OUTSIDE,
            (true, false) => TO_RECORD,
            (true, true) => RECORDED,
        };
        let lists = [(words, &self.drifted), (FILLED_IN, &self.filled_in)];
        Node::Sequence(lists.map(|(words, diffs)| self.found(words, diffs, is_alone, writer)).into())
    }

    fn found<'s>(
        &self,
        [title, meaning]: [&str; 2],
        diffs: &'s [LazyDiff],
        is_alone: bool,
        writer: &mut Writer,
    ) -> Node<'s> {
        let is_to_review = self.plan.is_refresh_only && !self.project.done;
        let mut title = format!("{title}: {}", count(diffs.len(), "resource"));
        if !is_alone {
            title = title + " in " + &writer.style.title_code(&writer.secrets.redact(&self.project.name));
        }
        let entries = diffs.iter().map(|diff| {
            let entry = Entry { diff, occurrence: Occurrence::First, duplicates: 0, has_gap_before: true };
            let (diff_priority, name_priority) = match diff.change.drift {
                Some(Drift::FilledIn) => (Priority::LateDuplicateName, Priority::RepeatDiff),
                _ if is_to_review => (Priority::UpdateDiff, Priority::Name),
                _ => (Priority::PastDiff, Priority::Name),
            };
            let name = entry.name(name_priority, Some(Omission::Drift), writer);
            entry.diff(diff_priority, name, writer)
        });
        let entries = entries.collect();
        let [open_fence, close_fence] = fence_for(diffs, writer);
        let [open_details, close_details] = writer.style.collapsible(&title, is_to_review);
        let opening = format!("{open_details}{meaning}\n\n{open_fence}");
        Node::list([opening, close_fence + &close_details], entries, and_more)
    }

    /// The engine's order, except that duplicates follow the change whose diff they share.
    fn in_order(&self, shares_diffs: bool) -> Vec<Entry<'_, 'a>> {
        let (mut firsts, mut blocks) = (HashMap::new(), HashSet::new());
        let mut entries: Vec<(usize, Entry)> = Vec::with_capacity(self.planned.len());
        for (position, diff) in self.planned.iter().enumerate() {
            let change = diff.change;
            let first = if shares_diffs { *firsts.entry(&change.diff_hash).or_insert(position) } else { position };
            let occurrence = if let Some((_, earlier)) = entries.get_mut(first) {
                earlier.duplicates += 1;
                Occurrence::Duplicate(earlier.duplicates)
            } else if shares_diffs && !blocks.insert((change.block_address(), &change.action)) {
                Occurrence::Repeat
            } else {
                Occurrence::First
            };
            let has_gap_before = entries.last().is_none_or(|(_, last)| last.diff.change.kind != Kind::Output);
            entries.push((first, Entry { diff, occurrence, duplicates: 0, has_gap_before }));
        }
        entries.sort_by_key(|(first, _)| *first);
        entries.into_iter().map(|(_, entry)| entry).collect()
    }
}

impl<'a> Entry<'a, '_> {
    fn write(&self, is_done: bool, writer: &mut Writer) -> Node<'a> {
        let change = self.diff.change;
        // The overview already lists destructive changes, and counts those that it has no room for.
        let is_named_above = change.is_destructive() && !is_done;
        let omission = (!change.is_destructive()).then_some(Omission::Name);
        let (diff_priority, name_priority) = match (self.occurrence, &change.action) {
            (Occurrence::Duplicate(..=EARLY_DUPLICATES), _) => {
                return self.name(Priority::RepeatName, omission, writer);
            }
            (Occurrence::Duplicate(_), _) => return self.name(Priority::LateDuplicateName, omission, writer),
            (Occurrence::Repeat, _) if is_named_above => (Priority::DestructiveRepeatDiff, None),
            (Occurrence::First, _) if is_named_above => (Priority::DestructiveDiff, None),
            (Occurrence::Repeat, _) => (Priority::RepeatDiff, Some(Priority::RepeatName)),
            _ if is_done => (Priority::PastDiff, Some(Priority::Name)),
            (_, Action::Create | Action::Read | Action::NoOp) => (Priority::AdditionDiff, Some(Priority::Name)),
            _ => (Priority::UpdateDiff, Some(Priority::Name)),
        };
        let name = name_priority.map_or(Node::NOTHING, |priority| self.name(priority, omission, writer));
        self.diff(diff_priority, name, writer)
    }

    fn diff(&self, priority: Priority, fallback: Node<'a>, writer: &mut Writer) -> Node<'a> {
        if writer.parts.is_full(priority) {
            writer.parts.note_omitted(Omission::Diff);
            return fallback;
        }
        let text = clip(&self.diff.text, writer.longest_part);
        if matches!(text, Cow::Owned(_)) {
            writer.parts.note_omitted(Omission::DiffEnd);
        }
        let mut nodes = Vec::from_iter(self.has_gap_before.then_some(Node::Gap));
        nodes.push(Node::Text(writer.style.diff(text)));
        if self.duplicates > 0 {
            nodes.push(format!("    # The same change is made to {}\n", count(self.duplicates, "more object")).into());
        }
        writer.parts.optional(priority, Omission::Diff, Node::Sequence(nodes)).or(fallback)
    }

    fn name(&self, priority: Priority, omission: Option<Omission>, writer: &mut Writer) -> Node<'a> {
        if writer.parts.is_full(priority) {
            omission.into_iter().for_each(|omission| writer.parts.note_omitted(omission));
            return Node::NOTHING;
        }
        let change = self.diff.change;
        let name = match self.occurrence {
            Occurrence::Duplicate(_) => format!("    #   {}\n", one_line(&subject(change, writer.secrets))),
            _ => diff::address_line(change, writer.secrets),
        };
        writer.parts.optional(priority, omission, Node::Text(writer.style.diff(name.into())))
    }
}

/// A fence longer than any run of backticks in the addresses, and in the diffs that were computed.
fn fence_for(diffs: &[LazyDiff], writer: &Writer) -> [String; 2] {
    let texts = diffs.iter().map(|diff| LazyCell::get(&diff.text).unwrap_or(&diff.change.address));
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
