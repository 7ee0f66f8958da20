//! An attribute's value, with the engine's "unknown" and "sensitive" masks folded into it.

mod attributes;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde_json::value::RawValue;

pub use self::attributes::Attributes;

/// An unredacted value. Plan JSON has no schema, so a set is a `List` and a block is an `Object`.
#[derive(Clone, Default, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::EnumTryAs)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    /// The digits as the engine wrote them, since its numbers have arbitrary precision.
    Number(&'a str),
    String(Cow<'a, str>),
    List(Vec<Value<'a>>),
    Object(Attributes<'a>),
    /// Known only after the apply.
    Unknown,
    Sensitive {
        value: Box<Value<'a>>,
        /// False if it is hidden only because its counterpart in the change is marked.
        marked: bool,
    },
}

impl<'a> Value<'a> {
    /// The structure of a string that holds a JSON object or array.
    pub fn from_document(text: &'a str) -> Option<Self> {
        if !text.trim_start().starts_with(['{', '[']) {
            return None;
        }
        Self::parse(serde_json::from_str(text).ok()?).ok()
    }

    /// Reads a value together with its masks, of which those that mark nothing are left out.
    pub(super) fn masked(
        raw: Option<&'a str>,
        unknown: Option<&'a str>,
        sensitive: Option<&'a str>,
    ) -> serde_json::Result<Self> {
        let mut value = raw.map(Self::parse_valid).transpose()?.unwrap_or_default();
        if let Some(mask) = unknown {
            value.mark_unknown(&Self::parse_valid(mask)?);
        }
        if let Some(mask) = sensitive {
            value.mark_sensitive(&Self::parse_valid(mask)?);
        }
        Ok(value)
    }

    fn mark_unknown(&mut self, mask: &Self) {
        match (mask, &mut *self) {
            (Self::Bool(true), _) => *self = Self::Unknown,
            (Self::Object(masks), Self::Object(attributes)) => {
                let marked = Vec::from_iter(masks.entries().iter().filter(|(_, mask)| has_mark(mask)));
                attributes.add_missing(marked.iter().map(|(name, _)| name.clone()));
                for (name, mask) in marked {
                    attributes.get_mut(name).into_iter().for_each(|attribute| attribute.mark_unknown(mask));
                }
            }
            (Self::List(masks), Self::List(items)) => {
                items.resize(items.len().max(masks.len()), Self::Null);
                items.iter_mut().zip(masks).for_each(|(item, mask)| item.mark_unknown(mask));
            }
            (Self::Object(_), Self::Null) if has_mark(mask) => {
                *self = Self::Object(Attributes::new());
                self.mark_unknown(mask);
            }
            (_, Self::Null) if has_mark(mask) => *self = Self::Unknown,
            _ => {}
        }
    }

    fn mark_sensitive(&mut self, mask: &Self) {
        match (mask, &mut *self) {
            (Self::Object(masks), Self::Object(attributes)) => {
                for (name, mask) in masks.iter() {
                    if let Some(attribute) = attributes.get_mut(name) {
                        attribute.mark_sensitive(mask);
                    }
                }
            }
            (Self::List(masks), Self::List(items)) => {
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
                for (name, value) in ours.iter_mut() {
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
    pub fn attributes(&self) -> &Attributes<'a> {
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
        matches!(self.unmarked(), Self::Null)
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
                    .entries()
                    .iter()
                    .filter(|(_, value)| !value.is_blank())
                    .map(|(name, value)| (name.clone(), value.without_blanks()))
                    .collect(),
            ),
            _ => self.clone(),
        }
    }

    pub fn has_sensitive(&self) -> bool {
        match self {
            Self::List(items) => items.iter().any(Self::has_sensitive),
            Self::Object(attributes) => attributes.values().any(Self::has_sensitive),
            _ => matches!(self, Self::Sensitive { .. }),
        }
    }
}

/// Shows only the kind, since even an unmarked value may be a copy of a secret.
impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.into())
    }
}

/// A cheap check that avoids parsing most masks. It may give a false yes, but never a false no.
pub(super) fn marks_anything(mask: &RawValue) -> bool {
    mask.get().contains("true")
}

fn has_mark(mask: &Value) -> bool {
    match mask {
        Value::Bool(marked) => *marked,
        Value::List(masks) => masks.iter().any(has_mark),
        Value::Object(masks) => masks.values().any(has_mark),
        _ => false,
    }
}

/// Escapes `${` and `%{`, so that HCL does not read them as the start of a template.
pub fn escape_templates(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}

/// An HCL string literal for this text. JSON's would not do, since HCL has no `\b` or `\f`.
pub fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ if c.is_ascii_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    escape_templates(&format!("\"{}\"", String::from_iter(text.chars().map(escape))))
}
