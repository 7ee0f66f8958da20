//! Parses YAML within limits, and reads values that have several forms, such as `a` for `[a]`.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, MapAccess, SeqAccess};
use serde_saphyr::Spanned;

use crate::config::error::{ConfigError, with_remedy};
use crate::config::file::File;

const MOST_VALUES: usize = 250_000;
const MOST_TEXT: usize = 8 << 20;

pub(in crate::config) fn parse<T: DeserializeOwned>(file: &File) -> Result<T, ConfigError> {
    // Hundreds of projects may merge one template, so many aliases to one anchor are not a sign of an alias bomb.
    let budget = serde_saphyr::budget! {
        enforce_alias_anchor_ratio: false,
        max_nodes: MOST_VALUES,
        max_total_scalar_bytes: MOST_TEXT,
    };
    let options = serde_saphyr::options! { with_snippet: false, budget: budget };
    serde_saphyr::from_str_with_options(&file.text, options).map_err(|error| {
        let text = error.to_string();
        let message = text.rsplit_once(" at line ").map_or(text.as_str(), |(message, _)| message);
        file.error(error.location().map(|at| at.line() as usize), reworded(message))
    })
}

/// Rewords the parser's error in plain terms, with a remedy.
fn reworded(message: &str) -> String {
    if message.contains("budget breached") || message.contains("alias replay") {
        let megabytes = MOST_TEXT >> 20;
        return format!(
            "with its aliases expanded, the file is over the limit of {MOST_VALUES} values, {megabytes} MB or 64 \
             levels; make it smaller"
        );
    }
    if let Some((key, _)) = message.strip_prefix("duplicate mapping key: ").and_then(|rest| rest.rsplit_once(", set")) {
        return format!("the key `{key}` is given twice; remove one");
    }
    let known = [
        ("invalid boolean", "expected `true` or `false`"),
        ("tabs disallowed", "YAML is indented with spaces; replace the tab"),
        ("found a tab", "YAML is indented with spaces; replace the tab"),
        ("invalid i64", "expected a whole number"),
        ("unknown anchor", "this alias has no anchor; define it further up, with `&`, or put the value in quotes"),
        ("expected sequence start", "expected a list; start each item with `- `"),
        ("expected mapping start", "expected keys with values, such as `dir: network`"),
        (
            "expected string scalar",
            "expected one value, not a list or keys; put it in quotes if it has brackets or `: `",
        ),
        ("null into string", "a value is missing; add it, or remove the key"),
        ("multiple YAML documents", "the file holds several documents; remove the `---` between them"),
    ];
    let found = known.into_iter().find(|(sign, _)| message.contains(sign));
    found.map_or_else(|| with_remedy(message), |(_, plain)| plain.to_owned())
}

pub(super) fn line<T>(value: &Spanned<T>) -> usize {
    value.referenced.line() as usize
}

/// Whether a key is there only to hold anchors, by the conventions of Compose and of GitLab CI.
pub(super) fn holds_anchors(key: &str) -> bool {
    key.starts_with("x-") || key.starts_with('.')
}

/// A list, or its only item without the brackets.
#[derive(Clone)]
pub(super) struct List<T>(pub Vec<T>);

impl List<String> {
    pub fn trimmed(self) -> Vec<String> {
        self.0.iter().map(|item| item.trim().to_owned()).collect()
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list, such as `[a, b]`")
    }

    fn visit_unit<E: de::Error>(self) -> Result<List<T>, E> {
        Ok(List::default())
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<List<T>, E> {
        self.visit_str(&flag.to_string())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<List<T>, E> {
        Ok(List(vec![T::deserialize(StrDeserializer::new(text))?]))
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<List<T>, A::Error> {
        Ok(List(vec![T::deserialize(MapAccessDeserializer::new(members))?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<List<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(List)
    }
}

/// A shell command, bare or as `{run: COMMAND}`.
#[derive(Clone)]
pub(super) struct ShellCommand(pub String);

impl<'de> Deserialize<'de> for ShellCommand {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(String::new()))
    }
}

impl<'de> de::Visitor<'de> for ShellCommand {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a shell command, such as `tflint`")
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self, E> {
        Ok(Self(flag.to_string()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        match text.trim() {
            "" => Err(E::invalid_value(de::Unexpected::Str(text), &self)),
            command => Ok(Self(command.to_owned())),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self, A::Error> {
        match (members.next_entry::<String, String>()?, members.next_key::<String>()?) {
            (Some((key, command)), None) if key == "run" => self.visit_str(&command),
            _ => {
                Err(de::Error::custom("write a step as a command, in quotes if it contains `: `, or as `run: COMMAND`"))
            }
        }
    }
}

/// The engine's `-backend-config` arguments, written as a map of settings, a file, or a list.
#[derive(Clone, Default)]
pub(super) struct BackendConfig(pub Vec<String>);

impl<'de> Deserialize<'de> for BackendConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> de::Visitor<'de> for BackendConfig {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of backend settings, a file's path, or a list of files and `key=value` items")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(vec![text.to_owned()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(Self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut settings: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = settings.next_entry::<String, String>()? {
            self.0.push(format!("{key}={value}"));
        }
        self.0.sort();
        Ok(self)
    }
}
