//! A state's output, redacted, in the form that is stored and shown.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Secrets, Value};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    /// `None` if the output is sensitive. Copies of secrets are hidden. A number that would be rounded here is a
    /// string of its digits.
    pub value: Option<Json>,
    /// The value as JSON text, if it has such a number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exact: Option<String>,
}

impl Output {
    pub(super) fn new(name: &str, value: Option<&Value>, secrets: &Secrets) -> Self {
        let (text, value) = (value.map(|value| to_text(value, secrets)), value.map(|value| to_json(value, secrets)));
        let exact = text.filter(|text| Some(text) != value.as_ref().map(Json::to_string).as_ref());
        Self { name: secrets.redact(name), value, exact }
    }

    /// The value as JSON, with each number as the engine wrote it.
    pub fn json(&self) -> Option<String> {
        self.exact.clone().or_else(|| self.value.as_ref().map(Json::to_string))
    }

    /// The value, if it is an http(s) URL that is safe to link: no credentials, nothing to escape.
    pub fn url(&self) -> Option<&str> {
        let url = self.value.as_ref()?.as_str()?;
        let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"))?;
        let is_plain = rest.starts_with(|c: char| c.is_ascii_alphanumeric())
            && rest.chars().all(|c| c.is_ascii_alphanumeric() || "-._~:/?#&=%+,".contains(c));
        (is_plain && url.len() <= 2000).then_some(url)
    }

    pub fn redacted(&self, secrets: &Secrets) -> Self {
        let json = self.json();
        let value = json.as_ref().and_then(|json| Value::parse(serde_json::from_str(json).ok()?).ok());
        Self::new(&self.name, value.as_ref(), secrets)
    }
}

fn to_json(value: &Value, secrets: &Secrets) -> Json {
    match value {
        Value::Null | Value::Unknown | Value::Sensitive { .. } => Json::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => secrets.redact(text).into(),
        Value::Number(digits) => {
            let shown = secrets.redact(digits);
            shown.parse().ok().map(Json::Number).filter(|number| *number.to_string() == shown).unwrap_or(shown.into())
        }
        Value::List(items) => items.iter().map(|item| to_json(item, secrets)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (secrets.redact(key), to_json(field, secrets))).collect()
        }
    }
}

fn to_text(value: &Value, secrets: &Secrets) -> String {
    let field = |(key, field): (&str, _)| format!("{}:{}", Json::from(secrets.redact(key)), to_text(field, secrets));
    match value {
        Value::Number(digits) if secrets.redact(digits) == *digits => (*digits).to_owned(),
        Value::List(items) => format!("[{}]", items.iter().map(|item| to_text(item, secrets)).join(",")),
        Value::Object(fields) => format!("{{{}}}", fields.iter().map(field).join(",")),
        _ => to_json(value, secrets).to_string(),
    }
}
