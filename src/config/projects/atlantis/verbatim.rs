//! Reads workflows as loose data, but keeps each value that a program gets as it is typed: `012` and `1.30` are text.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess};
use serde_json::{Map, Value};

use crate::config::projects::yaml::List;

#[derive(Default)]
pub(super) struct Workflows(pub BTreeMap<String, Value>);

struct Node(Value);

impl<'de> Deserialize<'de> for Workflows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let nodes = BTreeMap::<String, Node>::deserialize(deserializer)?;
        Ok(Self(nodes.into_iter().map(|(name, node)| (name, node.0)).collect()))
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Value::Null))
    }
}

impl<'de> de::Visitor<'de> for Node {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a workflow's stages and steps")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self, E> {
        Ok(Self(flag.into()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self, E> {
        Ok(Self(number.into()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self, E> {
        Ok(Self(number.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        std::iter::from_fn(|| items.next_element::<Self>().transpose())
            .map(|it| Ok(it?.0))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        let mut map = Map::new();
        while let Some(key) = members.next_key::<String>()? {
            let value = match key.as_str() {
                "value" => members.next_value::<Option<String>>()?.into(),
                "extra_args" => members.next_value::<List<String>>()?.0.into(),
                _ => members.next_value::<Self>()?.0,
            };
            map.insert(key, value);
        }
        Ok(Self(map.into()))
    }
}
