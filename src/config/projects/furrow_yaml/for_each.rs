//! The forms of `for_each`: a path, a list or a map.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};

/// For each value of `{each}`, the values of `{each.NAME}`.
type Items = Vec<(String, BTreeMap<String, String>)>;

#[derive(Clone)]
pub(super) enum ForEach {
    /// A path with `{each}` in it.
    Files(String),
    Items(Items),
}

impl<'de> Deserialize<'de> for ForEach {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::Items(Vec::new()))
    }
}

impl<'de> de::Visitor<'de> for ForEach {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a path in quotes, such as `[dev, prod]` or `\"envs/{each}.tfvars\"`")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(match text.contains(['{', '*', '/', '.']) {
            true => Self::Files(text.to_owned()),
            false => Self::Items(vec![(text.trim().to_owned(), BTreeMap::new())]),
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        let names = Vec::<String>::deserialize(SeqAccessDeserializer::new(items))?;
        Ok(Self::Items(names.iter().map(|name| (name.trim().to_owned(), BTreeMap::new())).collect()))
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Self, A::Error> {
        let items = BTreeMap::<String, Option<_>>::deserialize(MapAccessDeserializer::new(members))?;
        Ok(Self::Items(items.into_iter().map(|(name, members)| (name, members.unwrap_or_default())).collect()))
    }
}
