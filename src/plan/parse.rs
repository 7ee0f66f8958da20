//! Turns JSON into a [`Value`] without losing a digit.
//!
//! serde_json rounds any number that is not a 64-bit integer, unless it is read as a `RawValue`. That rescans the text
//! at each level of nesting, so it is used only when the fast path meets such a number.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Attributes, Value};

/// How deep a value may nest, as in serde_json. Everything that walks a value recurses.
const MAX_DEPTH: usize = 128;

impl Value {
    pub(super) fn parse(raw: &RawValue) -> serde_json::Result<Self> {
        Self::parse_valid(raw.get())
    }

    /// `json` is the text of a `RawValue`.
    pub(super) fn parse_valid(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json).or_else(|_| level_by_level(json, 0))
    }
}

fn level_by_level(text: &str, depth: usize) -> serde_json::Result<Value> {
    if depth > MAX_DEPTH {
        return Err(Error::custom(format!("a value nests deeper than the limit of {MAX_DEPTH} levels")));
    }
    let child = |raw: &RawValue| level_by_level(raw.get(), depth + 1);
    match text.as_bytes().first() {
        Some(b'{') => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
            let fields = fields.into_iter().map(|(name, raw)| Ok((name, child(raw)?)));
            fields.collect::<Result<_, _>>().map(Value::Object)
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text)?;
            items.into_iter().map(child).collect::<Result<_, _>>().map(Value::List)
        }
        Some(b'-' | b'0'..=b'9') => Ok(Value::Number(text.to_owned())),
        _ => serde_json::from_str(text),
    }
}

/// The fast path. It refuses any number that would be rounded.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON whose numbers are 64-bit integers")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Number(number.to_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Number(number.to_string()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::String(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, source: A) -> Result<Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(source)).map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        // The engine sorts its keys, and a map is built from sorted keys without searching.
        let mut fields = Vec::new();
        while let Some(field) = source.next_entry()? {
            fields.push(field);
        }
        Ok(Value::Object(Attributes::from_iter(fields)))
    }
}
