//! Values that fit on one line, written as HCL with their secrets hidden.

use crate::plan::{HIDDEN, Secrets, Value};

pub const UNKNOWN: &str = "(known after apply)";

/// The longest list or map that is written on one line.
const INLINE_CHARS: usize = 60;

/// `None` for a value that reads better over several lines.
pub fn inline(value: &Value, secrets: &Secrets) -> Option<String> {
    let (open, close) = match value {
        Value::List(items) if !items.is_empty() => ("[", "]"),
        Value::Object(attributes) if !attributes.is_empty() => ("{ ", " }"),
        _ => return scalar(value, secrets),
    };
    let mut names = value.attributes().keys();
    let mut line = String::new();
    for child in value.children() {
        line += if line.is_empty() { open } else { ", " };
        if let Some(name) = names.next() {
            line = line + &key(name, secrets) + " = ";
        }
        line += &scalar(child, secrets)?;
        if line.len() > INLINE_CHARS {
            return None;
        }
    }
    Some(line + close)
}

fn scalar(value: &Value, secrets: &Secrets) -> Option<String> {
    Some(match value {
        Value::Null => "null".to_owned(),
        Value::Bool(flag) => flag.to_string(),
        Value::Number(digits) => secrets.redact(digits),
        Value::Unknown => UNKNOWN.to_owned(),
        Value::Sensitive { .. } => HIDDEN.to_owned(),
        Value::List(items) if items.is_empty() => "[]".to_owned(),
        Value::Object(attributes) if attributes.is_empty() => "{}".to_owned(),
        Value::List(_) | Value::Object(_) => return None,
        Value::String(text) => match secrets.redact(text) {
            shown if shown == HIDDEN && *text != HIDDEN => shown,
            shown if is_multi_line(&shown) || document(text, secrets).is_some() => return None,
            shown => quote(&shown),
        },
    })
}

/// Parses a string that holds JSON. `None` if a secret spans several JSON tokens, because it would not be recognised
/// once they are split up.
pub fn document<'a>(text: &'a str, secrets: &Secrets) -> Option<Value<'a>> {
    let document = Value::from_document(text).filter(|document| !document.is_blank())?;
    let shown = secrets.redact(text);
    (shown == text || Value::from_document(&shown).is_some()).then_some(document)
}

pub fn is_multi_line(text: &str) -> bool {
    text.trim_end_matches('\n').contains('\n')
}

pub fn key(name: &str, secrets: &Secrets) -> String {
    let name = secrets.redact(name);
    let is_bare = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare { name } else { quote(&name) }
}

/// Control characters are escaped later, with the rest of the line.
pub fn quote(redacted: &str) -> String {
    format!("\"{}\"", redacted.replace('\\', "\\\\").replace('"', "\\\"").replace('\t', "\\t"))
}
