//! Makes a report fit its limit.
//!
//! A report is a tree of text in which some parts are optional. The optional parts are ranked, and
//! as few as possible are shed. Text is never cut here, so every fence and element stays closed.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The order of shedding, first to last. Within a tier, the end of the report goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// The address of an object that shares a diff with many listed before it.
    FarTwinName,
    /// The diff of a further instance of a block whose first instance is shown.
    RepeatDiff,
    RepeatName,
    /// The diff of something already applied, or changed outside the code.
    BackgroundDiff,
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

/// The first parts of these tiers, up to one in so many characters of the limit, are shed last of
/// all. Otherwise the thousandth deletion would push out the note that says the plan is stale.
const RESERVES: [(Tier, usize); 3] = [(Tier::Note, 5), (Tier::Error, 4), (Tier::Row, 10)];

/// What the reader loses with a part, in the order in which the report owns up to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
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

pub type Losses = BTreeMap<Loss, usize>;

pub enum Node<'a> {
    Text(Cow<'a, str>),
    /// A blank line, unless it would be the first line of its group.
    Gap,
    Sequence(Vec<Node<'a>>),
    Optional(Box<Optional<'a>>),
    Group(Box<Group<'a>>),
}

pub struct Optional<'a> {
    part: usize,
    kept: Node<'a>,
    shed: Option<Node<'a>>,
}

/// Children between an opening and a closing text. It vanishes with its last child.
pub struct Group<'a> {
    around: [String; 2],
    children: Vec<Node<'a>>,
    /// A line for the end, given how many children vanished.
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

    /// Whether it shows nothing, even when no part is shed.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Text(text) => text.is_empty(),
            Self::Gap => true,
            Self::Sequence(nodes) => nodes.iter().all(Self::is_empty),
            Self::Optional(optional) => optional.kept.is_empty(),
            Self::Group(group) => group.children.iter().all(Self::is_empty),
        }
    }

    /// The characters that go with this node, and with no optional node inside it.
    fn own_chars(&self) -> usize {
        match self {
            Self::Text(text) => text.chars().count(),
            Self::Sequence(nodes) => nodes.iter().map(Self::own_chars).sum(),
            Self::Gap | Self::Optional(_) | Self::Group(_) => 0,
        }
    }

    /// What to show once this optional node is shed.
    pub fn or(mut self, stand_in: Self) -> Self {
        if let Self::Optional(optional) = &mut self {
            optional.shed = Some(stand_in);
        }
        self
    }
}

impl From<String> for Node<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

struct Part {
    tier: Tier,
    loss: Option<Loss>,
    chars: usize,
}

/// The register of a report's optional parts.
pub struct Parts {
    limit: usize,
    /// How many characters each tier holds.
    filled: BTreeMap<Tier, usize>,
    parts: Vec<Part>,
    /// What is lost even if no part is shed.
    already_lost: Losses,
}

impl Parts {
    pub fn new(limit: usize) -> Self {
        Self { limit, filled: BTreeMap::new(), parts: Vec::new(), already_lost: Losses::new() }
    }

    /// Whether a further part of this tier is sure to be shed, and so need not even be written.
    /// This is what keeps a huge plan quick.
    pub fn is_full(&self, tier: Tier) -> bool {
        self.filled.get(&tier).is_some_and(|chars| *chars > self.limit)
    }

    pub fn optional<'a>(&mut self, tier: Tier, loss: impl Into<Option<Loss>>, kept: impl Into<Node<'a>>) -> Node<'a> {
        let kept = kept.into();
        let chars = kept.own_chars();
        if chars < self.limit {
            *self.filled.entry(tier).or_default() += chars;
        }
        self.parts.push(Part { tier, loss: loss.into(), chars });
        Node::Optional(Box::new(Optional { part: self.parts.len() - 1, kept, shed: None }))
    }

    pub fn lose(&mut self, loss: Loss) {
        *self.already_lost.entry(loss).or_default() += 1;
    }

    /// The report with nothing shed, if that fits.
    pub fn whole(&self, report: &Node, ending: impl Fn(&Losses) -> String) -> Option<String> {
        render(report, &ending(&self.already_lost), &vec![false; self.parts.len()], self.limit)
    }

    /// The fullest report that fits, if any does. `ending` says what was left out.
    pub fn fit(mut self, report: &Node, ending: impl Fn(&Losses) -> String) -> Option<String> {
        let limit = self.limit;
        self.reserve();
        let mut order: Vec<usize> = (0..self.parts.len()).collect();
        // A part that could not fit by itself goes first, so that nothing is shed for its sake.
        order.sort_unstable_by_key(|&at| (self.parts[at].chars < limit, self.parts[at].tier, Reverse(at)));
        let shedding = |number: usize| {
            let mut is_shed = vec![false; order.len()];
            let mut losses = self.already_lost.clone();
            for &part in &order[..number] {
                is_shed[part] = true;
                if let Some(loss) = self.parts[part].loss {
                    *losses.entry(loss).or_default() += 1;
                }
            }
            render(report, &ending(&losses), &is_shed, limit)
        };
        let mut best = shedding(order.len())?;
        let (mut fewest, mut enough) = (0, order.len());
        while fewest < enough {
            let middle = fewest.midpoint(enough);
            match shedding(middle) {
                Some(text) => (best, enough) = (text, middle),
                None => fewest = middle + 1,
            }
        }
        Some(best)
    }

    fn reserve(&mut self) {
        let limit = self.limit;
        for (tier, share) in RESERVES {
            let mut room = limit / share;
            for part in self.parts.iter_mut().filter(|part| part.tier == tier && part.chars < limit) {
                let Some(left) = room.checked_sub(part.chars) else {
                    break;
                };
                (room, part.tier) = (left, Tier::Reserved);
            }
        }
    }
}

fn render(report: &Node, ending: &str, is_shed: &[bool], limit: usize) -> Option<String> {
    let mut page = Page { text: String::new(), room: limit, group_start: 0, is_shed };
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
    is_shed: &'a [bool],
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
            Node::Optional(optional) => self.choose(optional).map_or(Some(()), |node| self.write(node)),
            Node::Group(group) => {
                let vanished = group.children.iter().filter(|child| !self.shows(child)).count();
                if vanished == group.children.len() {
                    return Some(());
                }
                self.push(&group.around[0])?;
                self.group_start = self.text.len();
                group.children.iter().try_for_each(|child| self.write(child))?;
                if let Some(and_more) = group.and_more.filter(|_| vanished > 0) {
                    self.push(&and_more(vanished))?;
                }
                self.push(&group.around[1])
            }
        }
    }

    fn choose<'n, 'a>(&self, optional: &'n Optional<'a>) -> Option<&'n Node<'a>> {
        if self.is_shed[optional.part] { optional.shed.as_ref() } else { Some(&optional.kept) }
    }

    fn shows(&self, node: &Node) -> bool {
        match node {
            Node::Text(text) => !text.is_empty(),
            Node::Gap => false,
            Node::Sequence(nodes) => nodes.iter().any(|node| self.shows(node)),
            Node::Optional(optional) => self.choose(optional).is_some_and(|node| self.shows(node)),
            Node::Group(group) => group.children.iter().any(|node| self.shows(node)),
        }
    }
}
