//! Fingerprints of changes, and the digest of a plan.
//!
//! Digests are stored and compared across releases, so their encoding is written out here instead of using `Hash`, and
//! must not change. Secrets are part of their input, so they are never shown.

use std::hash::{Hash, Hasher};

use sha2::{Digest, Sha256};

use super::{Action, Change, Kind, Value, Values};

/// The input of a hash is gathered first, which is faster than feeding it byte by byte. Most take no more than this.
const USUAL_BYTES: usize = 1000;

pub fn fingerprint(change: &Change, values: &Values) -> [u8; 32] {
    let mut input = Vec::with_capacity(USUAL_BYTES);
    // To record that an object is gone is not to delete it.
    text(&mut input, if change.drift.is_some() { b'r' } else { b'a' }, &change.address);
    match &change.action {
        Action::Unknown(words) => text(&mut input, b'?', words),
        action => text(&mut input, b'!', action.symbol()),
    }
    let details = [(b'p', &change.previous_address), (b'd', &change.deposed), (b'i', &change.import_id)];
    for (tag, detail) in details {
        if let Some(detail) = detail {
            text(&mut input, tag, detail);
        }
    }
    value(&mut input, &values.before);
    value(&mut input, &values.after);
    Sha256::digest(input).into()
}

/// Hashes what the change does, but not which object it is done to. It is never stored, so it can rely on `Hash`.
pub fn diff_hash(change: &Change, values: &Values) -> [u8; 32] {
    let Change { type_name, action, reason, previous_address, import_id, replace_paths, .. } = change;
    let name = (change.kind != Kind::Resource).then_some(&change.name);
    let mut input = Vec::with_capacity(USUAL_BYTES);
    (type_name, name, action, reason, previous_address, import_id, replace_paths).hash(&mut Appender(&mut input));
    difference(&mut input, &values.before, &values.after);
    Sha256::digest(input).into()
}

/// Gathers the bytes that `Hash` writes, which differ for any two values that differ.
struct Appender<'a>(&'a mut Vec<u8>);

impl Hasher for Appender<'_> {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("only the bytes are used")
    }
}

fn difference(input: &mut Vec<u8>, before: &Value, after: &Value) {
    match (before, after) {
        (_, Value::Unknown) => value(input, after),
        (Value::Object(old), Value::Object(new)) => {
            input.push(b'(');
            for (name, sides) in old.beside(new) {
                match sides {
                    [Some(gone), None] => {
                        text(input, b'-', name);
                        value(input, gone);
                    }
                    [old, Some(new)] if old != Some(new) => {
                        text(input, b'~', name);
                        difference(input, old.unwrap_or(&Value::Null), new);
                    }
                    _ => {}
                }
            }
            input.push(b')');
        }
        (Value::List(old), Value::List(new)) if old.len() == new.len() => {
            input.push(b'(');
            for (old, new) in old.iter().zip(new) {
                if old == new { input.push(b'=') } else { difference(input, old, new) }
            }
            input.push(b')');
        }
        _ => {
            input.push(b'>');
            value(input, before);
            value(input, after);
        }
    }
}

pub fn of_plan<'a>(changes: impl Iterator<Item = &'a Change>, errored: bool) -> String {
    let mut fingerprints: Vec<_> = changes.map(|change| &change.fingerprint).collect();
    fingerprints.sort_unstable();
    let mut hash = Sha256::new();
    hash.update([u8::from(errored)]);
    fingerprints.into_iter().for_each(|fingerprint| hash.update(fingerprint));
    hex::encode(hash.finalize())
}

fn value(input: &mut Vec<u8>, of: &Value) {
    match of {
        Value::Null => input.push(b'0'),
        Value::Unknown => input.push(b'u'),
        Value::Bool(flag) => input.push(if *flag { b't' } else { b'f' }),
        Value::Number(digits) => text(input, b'n', digits),
        Value::String(string) => text(input, b's', string),
        Value::List(items) => {
            input.push(b'[');
            items.iter().for_each(|item| value(input, item));
            input.push(b']');
        }
        Value::Object(attributes) => {
            input.push(b'{');
            for (name, attribute) in attributes.iter() {
                text(input, b'k', name);
                value(input, attribute);
            }
            input.push(b'}');
        }
        Value::Sensitive { value: hidden, marked } => {
            input.push(if *marked { b'M' } else { b'm' });
            value(input, hidden);
        }
    }
}

fn text(input: &mut Vec<u8>, tag: u8, text: &str) {
    let mut head = [tag; 9];
    head[1..].copy_from_slice(&(text.len() as u64).to_le_bytes());
    input.extend_from_slice(&head);
    input.extend_from_slice(text.as_bytes());
}
