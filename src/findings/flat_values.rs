//! Flattens an object's values to `path -> text`, so that detectors can compare objects.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use itertools::Itertools;

use crate::plan::{Change, Value};

/// Null, false, zero and empty values are left out, since providers treat them as interchangeable.
#[derive(Default)]
pub struct FlatValues {
    /// The paths and texts of all entries.
    buffer: String,
    /// Each is sorted by path, such as `tags.Name` or `ingress.0.from_port`.
    known: Vec<Entry>,
    unknown: Vec<Entry>,
}

struct Entry {
    path: Range<usize>,
    /// The text follows the path.
    text_end: usize,
    is_string: bool,
    is_sensitive: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scalar<'a> {
    pub text: &'a str,
    pub is_string: bool,
    pub is_sensitive: bool,
}

impl FlatValues {
    pub fn of(value: &Value) -> Self {
        let mut flat = Self { buffer: String::with_capacity(1000), known: Vec::with_capacity(30), unknown: Vec::new() };
        flat.add(&mut String::with_capacity(100), value, false);
        let path = |entry: &Entry| &flat.buffer.as_bytes()[entry.path.clone()];
        for entries in [&mut flat.known, &mut flat.unknown] {
            // A key with a dot can give two values one path. The later value counts.
            entries.sort_by(|one, other| path(one).cmp(path(other)).then(other.text_end.cmp(&one.text_end)));
            entries.dedup_by(|one, other| path(one) == path(other));
        }
        flat
    }

    pub fn before_and_after(change: &Change) -> [Self; 2] {
        let values = change.values();
        [Self::of(&values.before), Self::of(&values.after)]
    }

    fn add(&mut self, path: &mut String, value: &Value, is_sensitive: bool) {
        let mut keep = |text, is_string| {
            let entry = self.write(path, Scalar { text, is_string, is_sensitive });
            self.known.push(entry);
        };
        match value {
            Value::Bool(true) => keep("true", false),
            Value::Number(text) if *text != "0" => keep(text, false),
            // A provider may store a JSON document with other spacing than it was given.
            Value::String(text) if !text.is_empty() => match Value::from_document(text) {
                Some(document) => self.add(path, &document, is_sensitive),
                None => keep(text, true),
            },
            Value::List(items) => {
                let mut step = String::new();
                for (at, item) in items.iter().enumerate() {
                    step.clear();
                    write_decimal(&mut step, at);
                    self.add_inside(path, &step, item, is_sensitive);
                }
            }
            Value::Object(members) => {
                members.iter().for_each(|(name, item)| self.add_inside(path, name, item, is_sensitive))
            }
            Value::Sensitive { value, .. } => self.add(path, value, true),
            Value::Unknown => {
                let entry = self.write(path, Scalar::default());
                self.unknown.push(entry);
            }
            _ => {}
        }
    }

    fn add_inside(&mut self, path: &mut String, step: &str, value: &Value, is_sensitive: bool) {
        let outer = path.len();
        if outer > 0 {
            path.push('.');
        }
        path.push_str(step);
        self.add(path, value, is_sensitive);
        path.truncate(outer);
    }

    fn write(&mut self, path: &str, Scalar { text, is_string, is_sensitive }: Scalar) -> Entry {
        let start = self.buffer.len();
        self.buffer.push_str(path);
        self.buffer.push_str(text);
        Entry { path: start..start + path.len(), text_end: self.buffer.len(), is_string, is_sensitive }
    }

    fn read(&self, entry: &Entry) -> (&str, Scalar<'_>) {
        let Entry { ref path, text_end, is_string, is_sensitive } = *entry;
        (&self.buffer[path.clone()], Scalar { text: &self.buffer[path.end..text_end], is_string, is_sensitive })
    }

    fn path(&self, entry: &Entry) -> &[u8] {
        &self.buffer.as_bytes()[entry.path.clone()]
    }

    fn find<'e>(&self, entries: &'e [Entry], path: &str) -> Option<&'e Entry> {
        let at = entries.binary_search_by(|entry| self.path(entry).cmp(path.as_bytes()));
        at.ok().map(|at| &entries[at])
    }

    /// In the order of their paths.
    pub fn known(&self) -> impl Iterator<Item = (&str, Scalar<'_>)> {
        self.known.iter().map(|entry| self.read(entry))
    }

    pub fn unknown(&self) -> impl Iterator<Item = &str> {
        self.unknown.iter().map(|entry| self.read(entry).0)
    }

    pub fn scalar(&self, path: &str) -> Option<Scalar<'_>> {
        self.find(&self.known, path).map(|entry| self.read(entry).1)
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.scalar(path).map(|scalar| scalar.text)
    }

    pub fn is_unknown(&self, path: &str) -> bool {
        let mut outer = path.bytes().positions(|byte| byte == b'.').map(|at| &path[..at]).chain([path]);
        !self.unknown.is_empty() && outer.any(|path| self.find(&self.unknown, path).is_some())
    }

    /// Each path that either knows, with this one's value and the other's.
    pub fn beside<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a str, [Option<Scalar<'a>>; 2])> {
        let (mut ours, mut theirs) = (self.known.as_slice(), other.known.as_slice());
        std::iter::from_fn(move || {
            let order = match (ours, theirs) {
                ([one, ..], [two, ..]) => self.path(one).cmp(other.path(two)),
                ([], _) => Ordering::Greater,
                (_, []) => Ordering::Less,
            };
            let one = if order.is_le() { ours.split_off_first().map(|entry| self.read(entry)) } else { None };
            let two = if order.is_ge() { theirs.split_off_first().map(|entry| other.read(entry)) } else { None };
            Some((one.or(two)?.0, [one.map(|(_, scalar)| scalar), two.map(|(_, scalar)| scalar)]))
        })
    }

    /// The paths at which these planned values are known to differ from an object's.
    pub fn differences<'a>(&'a self, object: &'a Self) -> impl Iterator<Item = &'a str> {
        let differs = |(path, sides): &(&str, [Option<Scalar>; 2])| match sides {
            [Some(planned), found] => found.is_none_or(|found| found.text != planned.text),
            [None, _] => !self.is_unknown(path),
        };
        self.beside(object).filter(differs).map(|(path, _)| path)
    }

    pub fn pack(&self) -> PackedValues {
        let (mut texts, mut numbers, mut previous) =
            (String::with_capacity(self.buffer.len()), Vec::with_capacity(4 * self.known.len() + 8), "");
        for number in [self.buffer.len(), self.known.len(), self.unknown.len()] {
            write_number(&mut numbers, number);
        }
        for (path, scalar) in self.known.iter().chain(&self.unknown).map(|entry| self.read(entry)) {
            let shared = path.bytes().zip(previous.bytes()).take_while(|(one, other)| one == other).count();
            let shared = path.floor_char_boundary(shared);
            let flags = usize::from(scalar.is_string) << 1 | usize::from(scalar.is_sensitive);
            for number in [shared, path.len() - shared, scalar.text.len() << 2 | flags] {
                write_number(&mut numbers, number);
            }
            texts.push_str(&path[shared..]);
            texts.push_str(scalar.text);
            previous = path;
        }
        PackedValues { texts: texts.as_str().into(), numbers: numbers.as_slice().into() }
    }
}

/// [`FlatValues`] in about the size of their JSON, for a detector that keeps those of every object in a plan.
pub struct PackedValues {
    /// For each entry, what its path does not share with the one before, and then its text.
    texts: Box<str>,
    /// Three totals, and then three lengths for each entry.
    numbers: Box<[u8]>,
}

impl PackedValues {
    pub fn unpack(&self) -> FlatValues {
        let (mut texts, mut numbers) = (&*self.texts, self.numbers.iter());
        let mut next = || read_number(&mut numbers);
        let (mut buffer, counts, mut previous) = (String::with_capacity(next()), [next(), next()], 0);
        let mut entry = |_| {
            let (start, shared, rest, flagged) = (buffer.len(), next(), next(), next());
            let own;
            (own, texts) = texts.split_at(rest + (flagged >> 2));
            buffer.extend_from_within(previous..previous + shared);
            buffer.push_str(own);
            previous = start;
            let (is_string, is_sensitive) = (flagged & 2 != 0, flagged & 1 != 0);
            Entry { path: start..start + shared + rest, text_end: buffer.len(), is_string, is_sensitive }
        };
        let [known, unknown] = counts.map(|count| (0..count).map(&mut entry).collect());
        FlatValues { buffer, known, unknown }
    }
}

fn write_decimal(text: &mut String, number: usize) {
    if number >= 10 {
        write_decimal(text, number / 10);
    }
    text.push(char::from(b'0' + (number % 10) as u8));
}

/// Seven bits to a byte, lowest first. The eighth says that more follow.
fn write_number(bytes: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn read_number(bytes: &mut std::slice::Iter<u8>) -> usize {
    match bytes.next().map_or(0, |byte| usize::from(*byte)) {
        last @ ..0x80 => last,
        more => more & 0x7f | read_number(bytes) << 7,
    }
}

/// The top-level argument or block of a path: `tags` for `tags.Name`.
pub fn argument(path: &str) -> &str {
    path.bytes().position(|byte| byte == b'.').map_or(path, |at| &path[..at])
}

/// Whether the attribute looks like the object's name, such as `name`, `tags.Name` or `bucket`.
pub fn is_a_name(path: &str) -> bool {
    let last = path.bytes().rposition(|byte| byte == b'.').map_or(path, |at| &path[at + 1..]);
    let is_lowercase = last.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    let last = if is_lowercase { Cow::Borrowed(last) } else { last.to_lowercase().into() };
    last.ends_with("name") || matches!(&*last, "bucket" | "identifier" | "login")
}

/// Values that differ only in digits, such as `web-1` and `web-2`, may come from `count.index`.
pub fn differ_beyond_digits(one: Option<&str>, other: Option<&str>) -> bool {
    let [one, other] = [one, other].map(|text| text.unwrap_or_default().chars().filter(|c| !c.is_ascii_digit()));
    one.ne(other)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::fixtures::{plan_of, resource};

    #[test]
    fn packing_loses_nothing() {
        let long = "x".repeat(20_000);
        let after =
            json!({ "a": { "b": 1 }, "a.b": 2, "é": long, "è": true, "key": "k", "list": Vec::from_iter(0..12) });
        let marks = json!({ "after": after, "after_unknown": { "later": true }, "after_sensitive": { "key": true } });
        let flat = FlatValues::of(&plan_of([resource("a.b", "create", marks)]).changes[0].values().after);
        let unpacked = flat.pack().unpack();
        assert!(unpacked.known().eq(flat.known()) && unpacked.unknown().eq(["later"]));
        assert_eq!(["a.b", "list.0", "list.10"].map(|path| unpacked.text(path)), [Some("2"), None, Some("10")]);
        assert_eq!(unpacked.scalar("key"), Some(Scalar { text: "k", is_string: true, is_sensitive: true }));
    }
}
