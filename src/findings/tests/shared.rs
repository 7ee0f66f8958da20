//! What a fix may do to the plan of a project that it was not made for.

use std::collections::HashSet;

use serde_json::json;

use crate::findings::harm;
use crate::plan::{Plan, Secrets, fixtures};

/// Each change is `ACTION ADDRESS`, or `ACTION ADDRESS FROM` if it is moved. The action `import` only imports.
fn plan(changes: &str) -> Plan {
    fixtures::plan_of(changes.split_terminator("; ").map(|change| {
        let words: Vec<&str> = change.split(' ').collect();
        let mut entry = match words[0] {
            "import" => fixtures::resource(words[1], "no-op", json!({ "importing": { "id": "i" } })),
            action => fixtures::resource(words[1], action, json!({})),
        };
        entry["previous_address"] = words.get(2).copied().into();
        entry
    }))
}

#[test]
fn a_fix_may_only_take_changes_away_or_delete_what_left_its_list() {
    for (now, fixed, removed, is_harmless) in [
        ("", "no-op a.b[\"x\"] a.b[0]", None, true),
        ("update a.c", "update a.c", None, true),
        ("create a.new; delete a.old", "update a.new a.old", None, true),
        ("update a.b[1]; delete a.b[2]", "delete a.b[1]", Some("a.b[1]"), true),
        ("update a.b[1]; update a.b[2]", "delete a.b[1]; create a.b[\"x\"]", Some("a.b[1]"), true),
        ("update a.b[1]; delete a.b[2]", "delete a.b[1]", None, false),
        ("", "delete a.b[0]; create a.b[\"x\"]", None, false),
        ("", "update a.b[\"x\"] a.b[0]", None, false),
        ("update a.c", "delete,create a.c", None, false),
        ("", "create a.b[2]", None, false),
        ("", "forget a.c", None, false),
        ("create a.c", "import a.c", None, false),
    ] {
        let sets = [&HashSet::from_iter(removed), &HashSet::new()];
        let found = harm::check(Some(&plan(now)), &plan(fixed), sets, &Secrets::default());
        assert_eq!(found.is_ok(), is_harmless, "{now} / {fixed}");
    }
}
