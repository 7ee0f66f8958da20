//! Checks that a new plan does what a reviewed plan showed, apart from values that were unknown then.

use std::collections::BTreeMap;

use super::{Change, Kind, Plan, Value};

impl Plan {
    /// Whether it does what `approved` does. A sensitive output may differ, since it may be the login itself.
    pub fn does_the_same_as(&self, approved: &Self) -> bool {
        let fingerprints = |plan: &Self| {
            let counts = |change: &&Change| match change.kind {
                Kind::DataSource => false,
                Kind::Output => !change.wholly_sensitive,
                Kind::Resource | Kind::Invocation => true,
            };
            let mut all: Vec<_> = plan.work().filter(counts).map(|change| change.fingerprint).collect();
            all.sort_unstable();
            all
        };
        !self.errored && fingerprints(self) == fingerprints(approved)
    }

    /// Whether it makes the changes of `shown`, where a value that was unknown there matches any.
    pub fn refines(&self, shown: &Plan) -> bool {
        let (own, shown) = (by_object(self), by_object(shown));
        own.len() == shown.len()
            && own.iter().all(|(object, change)| shown.get(object).is_some_and(|old| fulfils(change, old)))
    }
}

/// Data sources are skipped: one that was deferred to the apply may be read during the later plan.
fn by_object(plan: &Plan) -> BTreeMap<(&str, Option<&str>), &Change> {
    let changes = plan.work().filter(|change| change.kind != Kind::DataSource);
    changes.map(|change| ((change.address.as_str(), change.deposed.as_deref()), change)).collect()
}

fn fulfils(new: &Change, shown: &Change) -> bool {
    let (values, promised) = (new.values(), shown.values());
    (&new.action, &new.previous_address, &new.import_id) == (&shown.action, &shown.previous_address, &shown.import_id)
        && new.drift == shown.drift
        && values.before == promised.before
        && matches(&values.after, &promised.after)
}

fn matches(value: &Value, promised: &Value) -> bool {
    match (value.unmarked(), promised.unmarked()) {
        (_, Value::Unknown) => true,
        (value @ Value::Object(ours), promised @ Value::Object(theirs)) => {
            ours.keys().chain(theirs.keys()).all(|name| matches(value.get(name), promised.get(name)))
        }
        (Value::List(ours), Value::List(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(value, promised)| matches(value, promised))
        }
        (value, promised) => value == promised,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use crate::plan::{Plan, Secrets};

    fn creating(after: Json, unknown: Json) -> Plan {
        let change = json!({ "actions": ["create"], "before": null, "after": after, "after_unknown": unknown });
        let resource = json!({ "address": "a.b", "mode": "managed", "type": "a", "name": "b", "change": change });
        let plan = json!({ "format_version": "1.2", "planned_values": {}, "resource_changes": [resource] });
        Plan::read(plan.to_string().as_bytes(), &Secrets::default()).unwrap()
    }

    #[test]
    fn only_what_was_unknown_may_differ() {
        let shown = creating(json!({ "size": 1 }), json!({ "vpc": true }));
        let known = creating(json!({ "size": 1, "vpc": "vpc-1" }), json!({}));
        assert!(known.refines(&shown));
        assert!(!shown.refines(&known));
        assert!(!creating(json!({ "size": 2, "vpc": "vpc-1" }), json!({})).refines(&shown));
        assert!(!creating(json!({ "size": 1, "vpc": "vpc-1", "public": true }), json!({})).refines(&shown));
    }
}
