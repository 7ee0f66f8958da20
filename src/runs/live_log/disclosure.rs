//! Decides how much of a run's output may be shown before it ends. No I/O.
//!
//! Free text, such as a provisioner's output or an object's id, can hold any value. So it is shown only if every secret
//! that the finished log hides is known already.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::{Hook, HookKind, Moment};

/// Each shows what those before it do, and more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disclosure {
    /// The engine's own words about each block. Nothing says what is sensitive until there is a plan.
    Blocks,
    /// With the keys of instances, which the approved plan shows too.
    Instances,
    /// All text from the start of the apply on. An earlier program may print a secret before it hands that to furrow.
    FromApply,
    Everything,
}

#[derive(Deserialize)]
struct Plan<'a> {
    #[serde(borrow, default)]
    resource_changes: Vec<Resource<'a>>,
    #[serde(borrow, default)]
    output_changes: BTreeMap<String, &'a RawValue>,
}

#[derive(Deserialize)]
struct Resource<'a> {
    #[serde(rename = "type")]
    type_name: String,
    /// Parsed one at a time, since a plan can be large.
    #[serde(borrow)]
    change: &'a RawValue,
}

#[derive(Deserialize)]
struct Change {
    actions: Vec<String>,
    #[serde(default)]
    after: Value,
    #[serde(default)]
    after_unknown: Value,
    after_sensitive: Value,
}

impl Disclosure {
    /// `plan` is the JSON of the plan that is applied, if that is known.
    pub fn of_apply(plan: Option<&[u8]>, steps: &[Hook], is_unit: bool) -> Self {
        let sets_a_secret = |step: &&Hook| matches!(step.kind, HookKind::Variable(_) | HookKind::Variables);
        let is_late = steps.iter().filter(sets_a_secret).any(|step| step.moment == Moment::AfterApply)
            || steps.iter().any(|step| step.kind == HookKind::Script);
        if is_late || plan.is_none_or(may_make_secrets) {
            Self::Instances
        } else if is_unit || steps.iter().any(|step| sets_a_secret(&step)) {
            Self::FromApply
        } else {
            Self::Everything
        }
    }

    pub fn shows_text(self) -> bool {
        self >= Self::FromApply
    }
}

/// Whether the state afterwards may mark a value as sensitive that the plan does not have. What cannot be read may.
fn may_make_secrets(plan: &[u8]) -> bool {
    let Ok(plan) = serde_json::from_slice::<Plan>(plan) else { return true };
    let resources = plan.resource_changes.iter().map(|it| (it.change, it.type_name != "terraform_data"));
    let outputs = plan.output_changes.values().map(|change| (*change, false));
    resources.chain(outputs).any(|(change, has_provider)| {
        let Ok(change) = serde_json::from_str::<Change>(change.get()) else { return true };
        let has_new_values = change.actions.iter().any(|it| !matches!(it.as_str(), "no-op" | "delete" | "forget"));
        has_new_values && may_be_new_secret(&change.after, &change.after_unknown, &change.after_sensitive, has_provider)
    })
}

/// `unknown` and `sensitive` have the shape of the value, with `true` at the parts that they mean.
fn may_be_new_secret(after: &Value, unknown: &Value, sensitive: &Value, has_provider: bool) -> bool {
    let part = |after, unknown, sensitive| may_be_new_secret(after, unknown, sensitive, has_provider);
    match sensitive {
        // An older provider may fill in what it planned as null.
        Value::Bool(true) => after.is_null() || has_mark(unknown),
        // The plan does not say whether the provider marks something inside a block that it has yet to compute.
        Value::Array(_) | Value::Object(_) if *unknown == true => has_provider || has_mark(sensitive),
        Value::Array(items) => items.iter().enumerate().any(|(at, item)| part(&after[at], &unknown[at], item)),
        Value::Object(members) => members.iter().any(|(key, member)| part(&after[key], &unknown[key], member)),
        _ => false,
    }
}

fn has_mark(marks: &Value) -> bool {
    match marks {
        Value::Array(items) => items.iter().any(has_mark),
        Value::Object(members) => members.values().any(has_mark),
        mark => *mark == true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_plan_may_make_a_secret_where_a_value_is_unknown_and_may_be_sensitive() {
        let known = json!({ "a": "known" });
        for (kind, action, after, unknown, sensitive, expected) in [
            ("x_y", "create", &known, json!({ "id": true }), json!({ "a": true }), false),
            ("x_y", "create", &known, json!({ "b": true }), json!({ "b": true }), true),
            ("x_y", "read", &json!({ "a": [{}] }), json!({ "a": [{ "b": true }] }), json!({ "a": true }), true),
            ("x_y", "update", &json!({ "a": [{ "b": null }] }), json!({}), json!({ "a": [{ "b": true }] }), true),
            ("x_y", "create", &known, json!({ "auth": true }), json!({ "auth": [] }), true),
            ("terraform_data", "create", &known, json!({ "output": true }), json!({ "output": {} }), false),
            ("x_y", "no-op", &json!({ "a": null }), json!({}), json!({ "a": true }), false),
            ("x_y", "delete", &Value::Null, json!({}), json!(false), false),
        ] {
            let change =
                json!({ "actions": [action], "after": after, "after_unknown": unknown, "after_sensitive": sensitive });
            let plan = json!({ "resource_changes": [{ "type": kind, "change": change }] });
            assert_eq!(may_make_secrets(plan.to_string().as_bytes()), expected, "{plan}");
        }
        let output =
            r#"{"output_changes": {"a": {"actions": ["create"], "after_unknown": true, "after_sensitive": true}}}"#;
        for plan in [output, &output.replace("after_sensitive", "other"), "not JSON"] {
            assert!(may_make_secrets(plan.as_bytes()), "{plan}");
        }
    }

    #[test]
    fn text_waits_for_the_steps_that_may_yet_name_a_secret() {
        use Disclosure::*;
        use HookKind::{Plain, Script, Variable, Variables};
        use Moment::*;
        for (kind, moment, is_unit, expected) in [
            (Plain, AfterApply, false, Everything),
            (HookKind::Value("A".into()), BeforeApply, false, Everything),
            (Plain, BeforeApply, true, FromApply),
            (Variable("A".into()), BeforeApply, false, FromApply),
            (Variables, AfterApply, false, Instances),
            (Script, BeforeApply, false, Instances),
        ] {
            let steps = [Hook { kind, ..Hook::new(moment, "") }];
            assert_eq!(Disclosure::of_apply(Some(b"{}"), &steps, is_unit), expected, "{steps:?}");
        }
        assert_eq!(Disclosure::of_apply(None, &[], false), Instances);
    }
}
