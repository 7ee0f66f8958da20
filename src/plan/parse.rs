//! Turns JSON into a [`Value`] that borrows its texts, without losing a digit.
//!
//! serde_json checks the syntax and decodes escapes. It cannot build the value, since it rounds any number that is not
//! a 64-bit integer.

use std::borrow::Cow;

use serde::de::Error;
use serde_json::Result;
use serde_json::value::RawValue;

use super::Value;

/// How deep a value may nest, as in serde_json. Everything that walks a value recurses.
const MAX_DEPTH: usize = 128;

impl<'a> Value<'a> {
    pub(super) fn parse(raw: &'a RawValue) -> Result<Self> {
        Self::parse_valid(raw.get())
    }

    /// `json` is the text of a `RawValue`.
    pub(super) fn parse_valid(json: &'a str) -> Result<Self> {
        Parser { json, at: 0 }.value(0)
    }
}

struct Parser<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Result<Value<'a>> {
        if depth > MAX_DEPTH {
            return Err(Error::custom(format!("a value nests deeper than the limit of {MAX_DEPTH} levels")));
        }
        Ok(match self.next_token() {
            Some(b'"') => Value::String(self.string()?),
            Some(b'[') => {
                let mut items = Vec::new();
                self.at += 1;
                while !self.passes_end() {
                    items.push(self.value(depth + 1)?);
                }
                Value::List(items)
            }
            Some(b'{') => {
                let mut attributes = Vec::new();
                self.at += 1;
                while !self.passes_end() {
                    attributes.push((self.string()?, self.value(depth + 1)?));
                }
                Value::Object(attributes.into())
            }
            _ => match self.word() {
                "null" => Value::Null,
                "true" => Value::Bool(true),
                "false" => Value::Bool(false),
                "" => return Err(Error::custom("expected a value")),
                digits => Value::Number(digits),
            },
        })
    }

    /// Moves to the first byte of the next token. In valid JSON, commas and colons say no more than spaces do.
    fn next_token(&mut self) -> Option<u8> {
        loop {
            match *self.json.as_bytes().get(self.at)? {
                ..=b' ' | b',' | b':' => self.at += 1,
                first => return Some(first),
            }
        }
    }

    /// Moves past the end of a list or an object, if that comes next.
    fn passes_end(&mut self) -> bool {
        let is_end = matches!(self.next_token(), Some(b']' | b'}'));
        self.at += usize::from(is_end);
        is_end
    }

    fn word(&mut self) -> &'a str {
        let start = self.at;
        while let Some(b'0'..=b'9' | b'a'..=b'z' | b'E' | b'+' | b'-' | b'.') = self.json.as_bytes().get(self.at) {
            self.at += 1;
        }
        &self.json[start..self.at]
    }

    fn string(&mut self) -> Result<Cow<'a, str>> {
        let (bytes, start) = (self.json.as_bytes(), self.at);
        let (mut end, mut has_escapes) = (start + 1, false);
        loop {
            match bytes.get(end) {
                Some(b'"') => break,
                Some(b'\\') => (end, has_escapes) = (end + 2, true),
                Some(_) => end += 1,
                None => return Err(Error::custom("expected a string")),
            }
        }
        self.at = end + 1;
        match has_escapes {
            true => serde_json::from_str(&self.json[start..=end]).map(Cow::Owned),
            false => Ok(Cow::Borrowed(&self.json[start + 1..end])),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::Value as Json;

    use super::*;

    fn expected(json: &Json, value: &Value) -> bool {
        match (json, value) {
            (Json::Null, Value::Null) => true,
            (Json::Bool(one), Value::Bool(other)) => one == other,
            (Json::Number(one), Value::Number(other)) => one.to_string() == *other,
            (Json::String(one), Value::String(other)) => one == other,
            (Json::Array(one), Value::List(other)) => {
                one.len() == other.len() && one.iter().zip(other).all(|(one, other)| expected(one, other))
            }
            (Json::Object(one), Value::Object(other)) => {
                one.len() == other.len() && one.iter().all(|(name, one)| expected(one, value.get(name)))
            }
            _ => false,
        }
    }

    fn any_json() -> impl Strategy<Value = Json> {
        let text = || r#"["\\,:\]} aé\n\x01😀]{0,4}"#;
        let leaves = prop_oneof![
            any::<Option<bool>>().prop_map(Json::from),
            any::<i64>().prop_map(Json::from),
            any::<f64>().prop_map(Json::from),
            text().prop_map(Json::from),
        ];
        leaves.prop_recursive(3, 12, 4, move |inner| {
            let members = prop::collection::vec((text(), inner.clone()), 0..4).prop_map(Json::from_iter);
            prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Json::from), members]
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_reads_what_serde_json_writes(json in any_json()) {
            for text in [format!("{json}"), format!("{json:#}")] {
                prop_assert!(expected(&json, &Value::parse_valid(&text).unwrap()), "{text}");
            }
        }
    }

    #[test]
    fn keys_are_sorted_and_the_later_of_two_counts() {
        let value = Value::parse_valid(r#"{"b": 1, "\u0061": -1.50E+3, "b": 3}"#).unwrap();
        assert!(value.attributes().iter().eq([("a", &Value::Number("-1.50E+3")), ("b", &Value::Number("3"))]));
    }
}
