//! Fingerprints of changes, and the digest of a plan.
//!
//! Digests are stored and compared across releases, so their encoding is written out here instead of using `Hash`, and
//! must not change. Secrets are part of their input, so they are never shown.

use sha2::{Digest, Sha256};

use super::{Action, Change, Kind, Value, Values};

pub fn fingerprint(change: &Change, values: &Values) -> [u8; 32] {
    let mut hash = Sha256::new();
    // To record that an object is gone is not to delete it.
    text(&mut hash, if change.drift.is_some() { b'r' } else { b'a' }, &change.address);
    match &change.action {
        Action::Unknown(words) => text(&mut hash, b'?', words),
        action => text(&mut hash, b'!', action.symbol()),
    }
    let details = [(b'p', &change.previous_address), (b'd', &change.deposed), (b'i', &change.import_id)];
    for (tag, detail) in details {
        if let Some(detail) = detail {
            text(&mut hash, tag, detail);
        }
    }
    value(&mut hash, &values.before);
    value(&mut hash, &values.after);
    hash.finalize().into()
}

/// Hashes what the change does, but not which object it is done to. It is never stored, so it can rely on `Debug`.
pub fn diff_hash(change: &Change, values: &Values) -> [u8; 32] {
    let Change { type_name, action, reason, previous_address, import_id, replace_paths, .. } = change;
    let name = (change.kind != Kind::Resource).then_some(&change.name);
    let mut hash = Sha256::new();
    text(
        &mut hash,
        b'a',
        &format!("{:?}", (type_name, name, action, reason, previous_address, import_id, replace_paths)),
    );
    difference(&mut hash, &values.before, &values.after);
    hash.finalize().into()
}

fn difference(hash: &mut Sha256, before: &Value, after: &Value) {
    match (before, after) {
        (_, Value::Unknown) => value(hash, after),
        (Value::Object(old), Value::Object(new)) => {
            hash.update(b"(");
            for (name, gone) in old.iter().filter(|(name, _)| !new.contains_key(*name)) {
                text(hash, b'-', name);
                value(hash, gone);
            }
            for (name, attribute) in new.iter().filter(|(name, value)| old.get(*name) != Some(value)) {
                text(hash, b'~', name);
                difference(hash, before.get(name), attribute);
            }
            hash.update(b")");
        }
        (Value::List(old), Value::List(new)) if old.len() == new.len() => {
            hash.update(b"(");
            for (old, new) in old.iter().zip(new) {
                if old == new { hash.update(b"=") } else { difference(hash, old, new) }
            }
            hash.update(b")");
        }
        _ => {
            hash.update(b">");
            value(hash, before);
            value(hash, after);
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

fn value(hash: &mut Sha256, of: &Value) {
    match of {
        Value::Null => hash.update(b"0"),
        Value::Unknown => hash.update(b"u"),
        Value::Bool(flag) => hash.update(if *flag { b"t" } else { b"f" }),
        Value::Number(digits) => text(hash, b'n', digits),
        Value::String(string) => text(hash, b's', string),
        Value::List(items) => {
            hash.update(b"[");
            items.iter().for_each(|item| value(hash, item));
            hash.update(b"]");
        }
        Value::Object(attributes) => {
            hash.update(b"{");
            for (name, attribute) in attributes {
                text(hash, b'k', name);
                value(hash, attribute);
            }
            hash.update(b"}");
        }
        Value::Sensitive { value: hidden, marked } => {
            hash.update(if *marked { b"M" } else { b"m" });
            value(hash, hidden);
        }
    }
}

fn text(hash: &mut Sha256, tag: u8, text: &str) {
    hash.update([tag]);
    hash.update((text.len() as u64).to_le_bytes());
    hash.update(text);
}
