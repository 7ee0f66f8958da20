//! A value of Terragrunt's configuration, as far as it is known without running anything.
//!
//! What depends on an environment variable stays open, since a tree is read before its projects have credentials.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

/// In an outline, it stands for any text.
pub const ANYTHING: char = '\0';
const MOST_OUTLINES: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Term {
    Null,
    Bool(bool),
    /// A number too.
    Text(Arc<str>),
    List(Arc<[Term]>),
    Map(Arc<BTreeMap<String, Term>>),
    /// Only Terragrunt can tell.
    Unknown,
    /// An error, which `try` catches.
    Failed,
    /// `get_env`, with its default.
    Variable(String, Arc<Term>),
    /// These three have a part that is open or unknown.
    Joined(Arc<[Term]>),
    Equal(Arc<[Term; 2]>),
    Choice(Arc<[Term; 3]>),
}

impl<T: AsRef<str>> From<T> for Term {
    fn from(text: T) -> Self {
        Self::Text(text.as_ref().into())
    }
}

impl Term {
    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(items.into_iter().collect())
    }

    pub fn map(members: impl IntoIterator<Item = (String, Self)>) -> Self {
        Self::Map(Arc::new(members.into_iter().collect()))
    }

    pub fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut merged: Vec<Self> = Vec::new();
        let mut text = String::new();
        let pieces = |part| if let Self::Joined(inner) = part { inner.to_vec() } else { vec![part] };
        for part in parts.into_iter().flat_map(pieces) {
            match part {
                Self::Failed => return part,
                Self::Text(more) => text.push_str(&more),
                Self::Bool(flag) => text.push_str(&flag.to_string()),
                open => merged.extend([std::mem::take(&mut text).into(), open]),
            }
        }
        if merged.is_empty() { text.into() } else { Self::Joined(merged.into_iter().chain([text.into()]).collect()) }
    }

    pub fn equal(one: Self, other: Self) -> Self {
        let is_plain = |term: &Self| matches!(term, Self::Null | Self::Bool(_) | Self::Text(_));
        match (&one, &other) {
            (Self::Failed, _) | (_, Self::Failed) => Self::Failed,
            _ if is_plain(&one) && is_plain(&other) => Self::Bool(one == other),
            _ => Self::Equal(Arc::new([one, other])),
        }
    }

    pub fn choice(condition: Self, yes: Self, no: Self) -> Self {
        match condition.as_bool() {
            Some(true) => yes,
            Some(false) => no,
            None if condition == Self::Failed => condition,
            None => Self::Choice(Arc::new([condition, yes, no])),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(flag) = self { Some(*flag) } else { self.as_text()?.parse().ok() }
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        if let Self::List(items) = self { Some(items) } else { None }
    }

    pub fn as_map(&self) -> Option<&BTreeMap<String, Self>> {
        if let Self::Map(members) = self { Some(members) } else { None }
    }

    /// A map's member, or a list's item.
    pub fn get(&self, key: &str) -> Self {
        match self {
            Self::Map(members) => members.get(key).cloned().unwrap_or(Self::Failed),
            Self::List(items) => key.parse().ok().and_then(|at: usize| items.get(at).cloned()).unwrap_or(Self::Failed),
            Self::Choice(parts) => Self::choice(parts[0].clone(), parts[1].get(key), parts[2].get(key)),
            Self::Null | Self::Failed => Self::Failed,
            _ => Self::Unknown,
        }
    }

    /// A block's setting, which is null if the block lacks it.
    pub fn setting(&self, key: &str) -> Self {
        match self {
            Self::Null => Self::Null,
            Self::Map(members) => members.get(key).cloned().unwrap_or(Self::Null),
            _ => Self::Unknown,
        }
    }

    pub fn parts(&self) -> Box<dyn Iterator<Item = &Self> + '_> {
        match self {
            Self::List(parts) | Self::Joined(parts) => Box::new(parts.iter()),
            Self::Map(members) => Box::new(members.values()),
            Self::Variable(_, default) => Box::new(std::iter::once(&**default)),
            Self::Equal(parts) => Box::new(parts.iter()),
            Self::Choice(parts) => Box::new(parts.iter()),
            _ => Box::new(std::iter::empty()),
        }
    }

    pub fn has_unknown(&self) -> bool {
        matches!(self, Self::Unknown | Self::Failed) || self.parts().any(Self::has_unknown)
    }

    /// The value in an environment.
    pub fn resolve(&self, variable: &dyn Fn(&str) -> Option<String>) -> Self {
        let of = |term: &Self| term.resolve(variable);
        match self {
            Self::List(items) => Self::list(items.iter().map(of)),
            Self::Map(members) => Self::map(members.iter().map(|(key, member)| (key.clone(), of(member)))),
            Self::Variable(name, default) => variable(name).map_or_else(|| of(default), Self::from),
            Self::Joined(parts) => Self::joined(parts.iter().map(of)),
            Self::Equal(parts) => Self::equal(of(&parts[0]), of(&parts[1])),
            Self::Choice(parts) => Self::choice(of(&parts[0]), of(&parts[1]), of(&parts[2])),
            plain => plain.clone(),
        }
    }

    /// Each text that it may be, with [`ANYTHING`] for the parts that are not known.
    pub fn outlines(&self) -> Vec<String> {
        let anything = || vec![ANYTHING.to_string()];
        let at_most = |all: Vec<String>| if all.len() > MOST_OUTLINES { anything() } else { all };
        match self {
            Self::Null | Self::Failed | Self::List(_) | Self::Map(_) => Vec::new(),
            Self::Text(text) => vec![text.to_string()],
            Self::Variable(_, default) => at_most([default.outlines(), anything()].concat()),
            Self::Choice(parts) => at_most([parts[1].outlines(), parts[2].outlines()].concat()),
            Self::Joined(parts) => parts.iter().fold(vec![String::new()], |starts, part| {
                let ends = Some(part.outlines()).filter(|ends| starts.len() * ends.len() <= MOST_OUTLINES);
                let ends = ends.unwrap_or_else(anything);
                starts.iter().cartesian_product(&ends).map(|(start, end)| format!("{start}{end}")).collect()
            }),
            Self::Bool(_) | Self::Unknown | Self::Equal(_) => anything(),
        }
    }
}
