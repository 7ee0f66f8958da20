//! An attribute's value, with the engine's "unknown" and "sensitive" masks folded into it.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde_json::Value as Json;
use serde_json::value::RawValue;

pub type Attributes = BTreeMap<String, Value>;

/// An unredacted value. Plan JSON has no schema, so a set is a `List` and a block is an `Object`.
#[derive(Clone, Default, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::EnumTryAs)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    /// The digits as the engine wrote them, since its numbers have arbitrary precision.
    Number(String),
    String(String),
    List(Vec<Value>),
    Object(Attributes),
    /// Known only after the apply.
    Unknown,
    Sensitive {
        value: Box<Value>,
        /// False if it is hidden only because its counterpart in the change is marked.
        marked: bool,
    },
}

impl Value {
    /// The structure of a string that holds a JSON object or array.
    pub fn from_document(text: &str) -> Option<Self> {
        if !text.trim_start().starts_with(['{', '[']) {
            return None;
        }
        Self::parse(serde_json::from_str(text).ok()?).ok()
    }

    /// Reads a value together with its masks, of which those that mark nothing are left out.
    pub(super) fn masked(raw: Option<&str>, unknown: Option<&str>, sensitive: Option<&str>) -> serde_json::Result<Self> {
        let mut value = raw.map(Self::parse_valid).transpose()?.unwrap_or_default();
        if let Some(mask) = unknown {
            value.mark_unknown(&serde_json::from_str(mask)?);
        }
        if let Some(mask) = sensitive {
            value.mark_sensitive(&serde_json::from_str(mask)?);
        }
        Ok(value)
    }

    fn mark_unknown(&mut self, mask: &Json) {
        match (mask, &mut *self) {
            (Json::Bool(true), _) => *self = Self::Unknown,
            (Json::Object(masks), Self::Object(attributes)) => {
                for (name, mask) in masks.iter().filter(|(_, mask)| has_mark(mask)) {
                    attributes.entry(name.clone()).or_default().mark_unknown(mask);
                }
            }
            (Json::Array(masks), Self::List(items)) => {
                items.resize(items.len().max(masks.len()), Self::Null);
                items.iter_mut().zip(masks).for_each(|(item, mask)| item.mark_unknown(mask));
            }
            (Json::Object(_), Self::Null) if has_mark(mask) => {
                *self = Self::Object(Attributes::new());
                self.mark_unknown(mask);
            }
            (_, Self::Null) if has_mark(mask) => *self = Self::Unknown,
            _ => {}
        }
    }

    fn mark_sensitive(&mut self, mask: &Json) {
        match (mask, &mut *self) {
            (Json::Object(masks), Self::Object(attributes)) => {
                for (name, mask) in masks {
                    if let Some(attribute) = attributes.get_mut(name) {
                        attribute.mark_sensitive(mask);
                    }
                }
            }
            (Json::Array(masks), Self::List(items)) => {
                items.iter_mut().zip(masks).for_each(|(item, mask)| item.mark_sensitive(mask));
            }
            // The mask is `true`, or its shape does not fit the value. Either way the whole value is hidden.
            _ if has_mark(mask) => self.hide(true),
            _ => {}
        }
    }

    pub(super) fn hide(&mut self, marked: bool) {
        if !matches!(self, Self::Sensitive { .. }) {
            *self = Self::Sensitive { value: Box::new(std::mem::take(self)), marked };
        }
    }

    /// Hides each part of this value that is sensitive in `other`.
    pub(super) fn hide_like(&mut self, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Sensitive { .. }) => self.hide(false),
            (Self::Object(ours), Self::Object(theirs)) => {
                for (name, value) in ours {
                    if let Some(counterpart) = theirs.get(name) {
                        value.hide_like(counterpart);
                    }
                }
            }
            (Self::List(ours), Self::List(theirs)) if other.has_sensitive() => {
                // An item that is not sensitive elsewhere in the other list has only changed position.
                let shifted: HashSet<&Self> = theirs.iter().collect();
                for (item, counterpart) in ours.iter_mut().zip(theirs) {
                    if !shifted.contains(item) {
                        item.hide_like(counterpart);
                    }
                }
            }
            _ => {}
        }
    }

    /// The attribute of an object; null if there is none.
    pub fn get(&self, name: &str) -> &Self {
        self.attributes().get(name).unwrap_or(&Self::Null)
    }

    /// The attributes of an object; none for any other value.
    pub fn attributes(&self) -> &Attributes {
        static NONE: Attributes = Attributes::new();
        match self {
            Self::Object(attributes) => attributes,
            _ => &NONE,
        }
    }

    /// The items of a list, or the values of an object.
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let items = match self {
            Self::List(items) => items.as_slice(),
            _ => &[],
        };
        items.iter().chain(self.attributes().values())
    }

    /// The value behind a sensitive mark, or else this value.
    pub fn unmarked(&self) -> &Self {
        match self {
            Self::Sensitive { value, .. } => value,
            _ => self,
        }
    }

    pub fn is_null(&self) -> bool {
        *self.unmarked() == Self::Null
    }

    /// Null or empty. Many providers do not tell the two apart.
    pub fn is_blank(&self) -> bool {
        match self {
            Self::String(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Object(attributes) => attributes.is_empty(),
            _ => self.is_null(),
        }
    }

    /// This value without its blank attributes, at every depth.
    pub fn without_blanks(&self) -> Self {
        match self {
            Self::List(items) => Self::List(items.iter().map(Self::without_blanks).collect()),
            Self::Object(attributes) => Self::Object(
                attributes
                    .iter()
                    .filter(|(_, value)| !value.is_blank())
                    .map(|(name, value)| (name.clone(), value.without_blanks()))
                    .collect(),
            ),
            _ => self.clone(),
        }
    }

    pub fn has_sensitive(&self) -> bool {
        matches!(self, Self::Sensitive { .. }) || self.children().any(Self::has_sensitive)
    }
}

/// Shows only the kind, since even an unmarked value may be a copy of a secret.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.into())
    }
}

/// A cheap check that avoids parsing most masks. It may give a false yes, but never a false no.
pub(super) fn marks_anything(mask: &RawValue) -> bool {
    mask.get().contains("true")
}

fn has_mark(mask: &Json) -> bool {
    match mask {
        Json::Bool(marked) => *marked,
        Json::Array(masks) => masks.iter().any(has_mark),
        Json::Object(masks) => masks.values().any(has_mark),
        _ => false,
    }
}

/// Escapes `${` and `%{`, so that HCL does not read them as the start of a template.
pub fn escape_templates(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}
