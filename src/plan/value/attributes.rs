//! The attributes of an object, sorted by name.
//!
//! They are a vector, since a large plan has millions: a tree takes much longer to build, walk and free.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::Value;

type Attribute<'a> = (Cow<'a, str>, Value<'a>);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Attributes<'a>(Vec<Attribute<'a>>);

impl<'a> Attributes<'a> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(own, _)| (**own).cmp(name))
    }

    pub fn get(&self, name: &str) -> Option<&Value<'a>> {
        self.position(name).ok().map(|at| &self.0[at].1)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value<'a>> {
        self.position(name).ok().map(|at| &mut self.0[at].1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value<'a>)> {
        self.0.iter().map(|(name, value)| (&**name, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &mut Value<'a>)> {
        self.0.iter_mut().map(|(name, value)| (&**name, value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| &**name)
    }

    pub fn values(&self) -> impl Iterator<Item = &Value<'a>> {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Value) -> bool) {
        self.0.retain(|(name, value)| keep(name, value));
    }

    /// With their names as they are held, which are cheap to clone.
    pub fn entries(&self) -> &[Attribute<'a>] {
        &self.0
    }

    /// Adds as null each of these that it lacks.
    pub fn add_missing(&mut self, names: impl Iterator<Item = Cow<'a, str>>) {
        let missing = names.filter(|name| self.position(name).is_err()).map(|name| (name, Value::Null));
        let mut missing: Vec<_> = missing.collect();
        if !missing.is_empty() {
            missing.append(&mut self.0);
            *self = missing.into();
        }
    }

    /// Each name that either has, in order, with this one's value and the other's.
    pub fn beside<'s>(
        &'s self,
        other: &'s Self,
    ) -> impl Iterator<Item = (&'s Cow<'a, str>, [Option<&'s Value<'a>>; 2])> {
        let (mut ours, mut theirs) = (self.entries(), other.entries());
        std::iter::from_fn(move || {
            let order = match (ours, theirs) {
                ([(one, _), ..], [(other, _), ..]) => one.cmp(other),
                ([], _) => Ordering::Greater,
                (_, []) => Ordering::Less,
            };
            let one = if order.is_le() { ours.split_off_first() } else { None };
            let other = if order.is_ge() { theirs.split_off_first() } else { None };
            Some((&one.or(other)?.0, [one.map(|(_, value)| value), other.map(|(_, value)| value)]))
        })
    }
}

/// Of two with one name, the later counts.
impl<'a> From<Vec<Attribute<'a>>> for Attributes<'a> {
    fn from(mut all: Vec<Attribute<'a>>) -> Self {
        // The engine sorts its keys.
        if !all.is_sorted_by(|one, next| one.0 < next.0) {
            all.reverse();
            all.sort_by(|one, other| one.0.cmp(&other.0));
            all.dedup_by(|one, other| one.0 == other.0);
        }
        Self(all)
    }
}

impl<'a> FromIterator<Attribute<'a>> for Attributes<'a> {
    fn from_iter<I: IntoIterator<Item = Attribute<'a>>>(all: I) -> Self {
        Vec::from_iter(all).into()
    }
}
