//! Sorts what a refresh found into what somebody changed, what the provider filled in, and noise.
//!
//! `resource_drift` lists every difference between the state and the refreshed object. After a provider upgrade that
//! includes each new attribute, and plan JSON does not say which are new.

use super::{Value, Values};

/// The kind of difference between the state and an object that a refresh found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drift {
    /// A value in the state has changed, or the plan takes a new one away again.
    Changed,
    /// An attribute got its first value. A newer provider does that, but so can a person.
    FilledIn,
    /// Any difference at all, which a refresh-only plan writes to the state.
    Recorded,
}

/// Whether a drifted object has changed, and whether it has attributes that were filled in.
pub fn kinds(Values { before, after }: &Values, planned: Option<&Value>) -> [bool; 2] {
    let stored = before.without_blanks();
    [Drift::Changed, Drift::FilledIn].map(|kind| sift(kind, before, after, planned, true).without_blanks() != stored)
}

/// The values of a drifted object, with only the differences of this `kind`.
pub fn narrow<'a>(kind: Drift, Values { before, after }: &Values<'a>, planned: Option<&Value>) -> Values<'a> {
    Values { before: before.without_blanks(), after: sift(kind, before, after, planned, true).without_blanks() }
}

/// `before`, with its differences of this `kind` from `after`. `planned` is what the plan makes of the same value.
fn sift<'a>(kind: Drift, before: &Value<'a>, after: &Value<'a>, planned: Option<&Value>, is_block: bool) -> Value<'a> {
    match (before, after) {
        _ if before == after => before.clone(),
        (Value::Object(old), Value::Object(new)) => {
            let attribute = |name: &str, [old, new]: [Option<&Value<'a>>; 2]| match (old, new) {
                // An upgrade adds attributes to a block, but no key to a map such as `tags`.
                (None, Some(added)) if !is_block && !is_unset(added) => {
                    if kind == Drift::Changed {
                        added.clone()
                    } else {
                        Value::Null
                    }
                }
                _ => {
                    let [old, new] = [old, new].map(|side| side.unwrap_or(&Value::Null));
                    sift(kind, old, new, planned.map(|it| it.get(name)), false)
                }
            };
            Value::Object(old.beside(new).map(|(name, sides)| (name.clone(), attribute(name, sides))).collect())
        }
        (Value::List(old), Value::List(new)) if old.len() == new.len() => {
            let planned = planned.and_then(Value::try_as_list_ref).filter(|items| items.len() == new.len());
            let by_position = |kind| {
                let item = |(at, (old, new))| sift(kind, old, new, planned.map(|items| &items[at]), true);
                Value::List(old.iter().zip(new).enumerate().map(item).collect())
            };
            // A change reorders a set, so its members can then no longer be paired.
            match (old.len() > 1).then(|| by_position(Drift::Changed)) {
                Some(changed) if changed.without_blanks() != before.without_blanks() => {
                    if kind == Drift::Changed { after } else { before }.clone()
                }
                Some(changed) if kind == Drift::Changed => changed,
                _ => by_position(kind),
            }
        }
        _ if classify(before.unmarked(), after.unmarked(), planned) == Some(kind) => after.clone(),
        _ => before.clone(),
    }
}

/// `None` for noise, such as null against an empty list.
fn classify(before: &Value, after: &Value, planned: Option<&Value>) -> Option<Drift> {
    // A block that is new to the schema is an empty list in the upgraded state.
    let is_default_block = |block: &Value| matches!(block, Value::Object(_)) && block.children().all(is_unset);
    let is_new = before.is_null()
        || (before.is_blank() && matches!(after, Value::List(blocks) if blocks.iter().all(is_default_block)));
    if before == after || (is_unset(before) && is_unset(after) && (before.is_null() || after.is_blank())) {
        None
    } else if is_new && !planned.is_some_and(is_unset) {
        Some(Drift::FilledIn)
    } else {
        Some(Drift::Changed)
    }
}

/// Whether it is what providers store for an attribute that nobody has set.
fn is_unset(value: &Value) -> bool {
    match value.unmarked() {
        Value::Bool(flag) => !flag,
        Value::Number(digits) => *digits == "0",
        Value::Object(attributes) => attributes.values().all(Value::is_null),
        other => other.is_blank(),
    }
}
