//! Flattens an object's values to `path -> text`, so that detectors can compare objects.

use std::collections::{BTreeMap, BTreeSet};

use crate::plan::{Change, Value};

/// Null, false, zero and empty values are left out, since providers treat them as interchangeable.
#[derive(Default)]
pub struct FlatValues {
    /// By path, such as `tags.Name` or `ingress.0.from_port`.
    pub known: BTreeMap<String, Scalar>,
    pub unknown: BTreeSet<String>,
}

pub struct Scalar {
    pub text: String,
    pub is_string: bool,
    pub is_sensitive: bool,
}

impl FlatValues {
    pub fn of(value: &Value) -> Self {
        let mut flat = Self::default();
        flat.add("", value, false);
        flat
    }

    pub fn before_and_after(change: &Change) -> [Self; 2] {
        let values = change.values();
        [Self::of(&values.before), Self::of(&values.after)]
    }

    fn add(&mut self, path: &str, value: &Value, is_sensitive: bool) {
        let inside = |step: &str| if path.is_empty() { step.to_owned() } else { format!("{path}.{step}") };
        let mut keep = |text: &str, is_string| {
            self.known.insert(path.to_owned(), Scalar { text: text.to_owned(), is_string, is_sensitive });
        };
        match value {
            Value::Bool(true) => keep("true", false),
            Value::Number(text) if text != "0" => keep(text, false),
            // A provider may store a JSON document with other spacing than it was given.
            Value::String(text) if !text.is_empty() => match Value::from_document(text) {
                Some(document) => self.add(path, &document, is_sensitive),
                None => keep(text, true),
            },
            Value::List(items) => {
                items.iter().enumerate().for_each(|(at, item)| self.add(&inside(&at.to_string()), item, is_sensitive));
            }
            Value::Object(members) => {
                members.iter().for_each(|(name, item)| self.add(&inside(name), item, is_sensitive))
            }
            Value::Sensitive { value, .. } => self.add(path, value, true),
            Value::Unknown => drop(self.unknown.insert(path.to_owned())),
            _ => {}
        }
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.known.get(path).map(|scalar| scalar.text.as_str())
    }

    pub fn is_unknown(&self, path: &str) -> bool {
        let mut outer = path.match_indices('.').map(|(at, _)| &path[..at]).chain([path]);
        outer.any(|path| self.unknown.contains(path))
    }

    /// The paths at which these planned values are known to differ from an object's.
    pub fn differences<'a>(&'a self, object: &'a Self) -> impl Iterator<Item = &'a str> {
        let set = self.known.iter().filter(|(path, scalar)| object.text(path) != Some(&scalar.text));
        let unset = object.known.iter().filter(|(path, _)| !self.known.contains_key(*path) && !self.is_unknown(path));
        set.chain(unset).map(|(path, _)| path.as_str())
    }
}

/// The top-level argument or block of a path: `tags` for `tags.Name`.
pub fn argument(path: &str) -> &str {
    path.split('.').next().unwrap_or(path)
}

/// Whether the attribute looks like the object's name, such as `name`, `tags.Name` or `bucket`.
pub fn is_a_name(path: &str) -> bool {
    let last = path.rsplit('.').next().unwrap_or(path).to_lowercase();
    last.ends_with("name") || matches!(last.as_str(), "bucket" | "identifier" | "login")
}

/// Values that differ only in digits, such as `web-1` and `web-2`, may come from `count.index`.
pub fn differ_beyond_digits(one: Option<&str>, other: Option<&str>) -> bool {
    let [one, other] = [one, other].map(|text| text.unwrap_or_default().chars().filter(|c| !c.is_ascii_digit()));
    one.ne(other)
}
