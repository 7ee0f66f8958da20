//! Shortens a report to fit its size limit.
//!
//! A report is a tree of text in which some parts are optional. Each optional part has a priority, and as few as
//! possible are omitted. Text is never cut here, so every fence and element stays closed.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Lowest first: that is the order in which parts are omitted. Within one priority, the end of the report goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// The address of an object that shares its diff with many that are listed before it.
    LateDuplicateName,
    /// The diff of a further instance of a block whose first instance is shown.
    RepeatDiff,
    RepeatName,
    /// The diff of something already applied, or changed outside the code.
    PastDiff,
    /// The diff of a change that touches nothing that exists.
    AdditionDiff,
    UpdateDiff,
    Legend,
    Name,
    Warning,
    DestructiveRepeatDiff,
    DestructiveDiff,
    Patch,
    Section,
    Row,
    Error,
    Note,
    Replacement,
    Deletion,
    DataLoss,
    /// See [`RESERVES`].
    Reserved,
}

/// The first parts of these priorities, up to 1/N of the limit, are omitted last of all. Otherwise the thousandth
/// deletion would push out the note that says the plan is stale.
const RESERVES: [(Priority, usize); 3] = [(Priority::Note, 5), (Priority::Error, 4), (Priority::Row, 10)];

/// What kind of thing was left out, in the order in which "Shortened to fit" lists them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    DestructiveName,
    Command,
    Finding,
    FindingDetail,
    Diff,
    DiffEnd,
    Name,
    Section,
    Row,
    Diagnostic,
    DiagnosticDetail,
    Note,
    Drift,
    Difference,
    Output,
}

pub type Omissions = BTreeMap<Omission, usize>;

#[derive(derive_more::From)]
pub enum Node<'a> {
    #[from(String)]
    Text(Cow<'a, str>),
    /// A blank line, unless it would be the first line of its group.
    Gap,
    Sequence(Vec<Node<'a>>),
    Optional(Box<Optional<'a>>),
    Group(Box<Group<'a>>),
}

pub struct Optional<'a> {
    part: usize,
    content: Node<'a>,
    fallback: Option<Node<'a>>,
}

impl<'a> Optional<'a> {
    /// `is_omitted` has a flag for each part, or is empty if nothing is omitted.
    fn choose(&self, is_omitted: &[bool]) -> Option<&Node<'a>> {
        if is_omitted.get(self.part) == Some(&true) { self.fallback.as_ref() } else { Some(&self.content) }
    }
}

/// Children between an opening and a closing text. If all children are omitted, so are those texts.
pub struct Group<'a> {
    around: [String; 2],
    children: Vec<Node<'a>>,
    /// Makes a last line from the number of omitted children.
    and_more: Option<fn(usize) -> String>,
}

impl<'a> Node<'a> {
    pub const NOTHING: Self = Self::Text(Cow::Borrowed(""));

    pub fn group(around: [String; 2], children: Vec<Self>) -> Self {
        Self::Group(Box::new(Group { around, children, and_more: None }))
    }

    pub fn list(around: [String; 2], children: Vec<Self>, and_more: fn(usize) -> String) -> Self {
        Self::Group(Box::new(Group { around, children, and_more: Some(and_more) }))
    }

    /// Whether it shows nothing, even when no part is omitted.
    pub fn is_empty(&self) -> bool {
        !self.shows(&[])
    }

    fn shows(&self, is_omitted: &[bool]) -> bool {
        match self {
            Self::Text(text) => !text.is_empty(),
            Self::Gap => false,
            Self::Sequence(nodes) => nodes.iter().any(|node| node.shows(is_omitted)),
            Self::Optional(optional) => optional.choose(is_omitted).is_some_and(|node| node.shows(is_omitted)),
            Self::Group(group) => group.children.iter().any(|node| node.shows(is_omitted)),
        }
    }

    /// The length of this node, not counting optional nodes and groups inside it.
    fn own_chars(&self) -> usize {
        match self {
            Self::Text(text) => text.chars().count(),
            Self::Sequence(nodes) => nodes.iter().map(Self::own_chars).sum(),
            Self::Gap | Self::Optional(_) | Self::Group(_) => 0,
        }
    }

    /// Sets what to show instead if this optional node is omitted.
    pub fn or(mut self, fallback: Self) -> Self {
        if let Self::Optional(optional) = &mut self {
            optional.fallback = Some(fallback);
        }
        self
    }
}

struct Part {
    priority: Priority,
    omission: Option<Omission>,
    chars: usize,
}

/// All the optional parts of a report.
pub struct Parts {
    limit: usize,
    /// How many characters the parts of each priority take.
    filled: BTreeMap<Priority, usize>,
    parts: Vec<Part>,
    /// What was left out while writing, such as the end of a long diff.
    already_omitted: Omissions,
}

impl Parts {
    pub fn new(limit: usize) -> Self {
        Self { limit, filled: BTreeMap::new(), parts: Vec::new(), already_omitted: Omissions::new() }
    }

    /// Whether this priority alone fills the limit, so that further parts need not even be written. That keeps a huge
    /// plan fast.
    pub fn is_full(&self, priority: Priority) -> bool {
        self.filled.get(&priority).is_some_and(|chars| *chars > self.limit)
    }

    pub fn optional<'a>(
        &mut self,
        priority: Priority,
        omission: impl Into<Option<Omission>>,
        content: impl Into<Node<'a>>,
    ) -> Node<'a> {
        let content = content.into();
        let chars = content.own_chars();
        if chars < self.limit {
            *self.filled.entry(priority).or_default() += chars;
        }
        self.parts.push(Part { priority, omission: omission.into(), chars });
        Node::Optional(Box::new(Optional { part: self.parts.len() - 1, content, fallback: None }))
    }

    pub fn note_omitted(&mut self, omission: Omission) {
        *self.already_omitted.entry(omission).or_default() += 1;
    }

    /// The report with nothing omitted, if that fits.
    pub fn whole(&self, report: &Node, ending: impl Fn(&Omissions) -> String) -> Option<String> {
        render(report, &ending(&self.already_omitted), &[], self.limit)
    }

    /// The fullest report that fits, if any does. `ending` says what was left out.
    pub fn fit(mut self, report: &Node, ending: impl Fn(&Omissions) -> String) -> Option<String> {
        let limit = self.limit;
        self.reserve();
        let mut order: Vec<usize> = (0..self.parts.len()).collect();
        // A part that could not fit even alone goes first, so that nothing else is omitted to make room for it.
        order.sort_unstable_by_key(|&at| (self.parts[at].chars < limit, self.parts[at].priority, Reverse(at)));
        let omitting = |number: usize| {
            let mut is_omitted = vec![false; order.len()];
            let mut omissions = self.already_omitted.clone();
            for &part in &order[..number] {
                is_omitted[part] = true;
                if let Some(omission) = self.parts[part].omission {
                    *omissions.entry(omission).or_default() += 1;
                }
            }
            render(report, &ending(&omissions), &is_omitted, limit)
        };
        let mut best = omitting(order.len())?;
        let (mut fewest, mut enough) = (0, order.len());
        while fewest < enough {
            let middle = fewest.midpoint(enough);
            match omitting(middle) {
                Some(text) => (best, enough) = (text, middle),
                None => fewest = middle + 1,
            }
        }
        Some(best)
    }

    fn reserve(&mut self) {
        let limit = self.limit;
        for (priority, share) in RESERVES {
            let mut room = limit / share;
            for part in self.parts.iter_mut().filter(|part| part.priority == priority && part.chars < limit) {
                let Some(left) = room.checked_sub(part.chars) else {
                    break;
                };
                (room, part.priority) = (left, Priority::Reserved);
            }
        }
    }
}

fn render(report: &Node, ending: &str, is_omitted: &[bool], limit: usize) -> Option<String> {
    let mut page = Page { text: String::new(), room: limit, group_start: 0, is_omitted };
    page.write(report)?;
    page.push(ending)?;
    let mut text = page.text;
    text.truncate(text.trim_end().len());
    Some(text)
}

/// Writing stops, with `None`, as soon as the room is used up.
struct Page<'a> {
    text: String,
    room: usize,
    group_start: usize,
    is_omitted: &'a [bool],
}

impl Page<'_> {
    fn push(&mut self, text: &str) -> Option<()> {
        self.room = self.room.checked_sub(text.chars().count())?;
        self.text.push_str(text);
        Some(())
    }

    fn write(&mut self, node: &Node) -> Option<()> {
        match node {
            Node::Text(text) => self.push(text),
            Node::Gap => self.push(if self.text.len() == self.group_start { "" } else { "\n" }),
            Node::Sequence(nodes) => nodes.iter().try_for_each(|node| self.write(node)),
            Node::Optional(optional) => optional.choose(self.is_omitted).map_or(Some(()), |node| self.write(node)),
            Node::Group(group) => {
                let omitted = group.children.iter().filter(|child| !child.shows(self.is_omitted)).count();
                if omitted == group.children.len() {
                    return Some(());
                }
                self.push(&group.around[0])?;
                self.group_start = self.text.len();
                group.children.iter().try_for_each(|child| self.write(child))?;
                if let Some(and_more) = group.and_more.filter(|_| omitted > 0) {
                    self.push(&and_more(omitted))?;
                }
                self.push(&group.around[1])
            }
        }
    }
}
