//! What a refresh found: in an ordinary plan, and in a refresh-only one.

use serde_json::{Value as Json, json};

use super::{assert_has, assert_lacks, comment, project, report};
use crate::plan::Plan;
use crate::plan::fixtures::{plan, plan_of, recorded, resource};
use crate::report::ProjectReport;

const CHANGED: &str = "Changed outside the code";
const FILLED_IN: &str = "Newly reported by the provider";

/// A refresh finds that `x` is no longer `before`. With `planned`, the plan then sets it to that.
fn drifting(before: Json, after: Json, planned: Option<Json>) -> Plan {
    let update = |old, new| {
        resource("a.b", "update", json!({ "before": { "id": "1", "x": old }, "after": { "id": "1", "x": new } }))
    };
    let changes = Vec::from_iter(planned.map(|planned| update(after.clone(), planned)));
    plan(json!({ "resource_drift": [update(before, after)], "resource_changes": changes }))
}

#[test]
fn only_what_somebody_changed_is_said_to_be_changed() {
    for (before, after, planned, title) in [
        (json!(null), json!({}), None, None),
        (json!([]), json!(null), None, None),
        (json!(null), json!(false), None, None),
        (json!(0), json!(null), None, None),
        (json!(null), json!({ "create": null }), None, None),
        (json!(null), json!(false), Some(json!(true)), None),
        (json!([{ "port": 1 }]), json!([{ "port": 1, "ipv6": false, "cidrs": [] }]), None, None),
        (json!(null), json!("eu-west-1"), None, Some(FILLED_IN)),
        (json!([]), json!([{ "enabled": false }]), None, Some(FILLED_IN)),
        (json!([{ "port": 1 }]), json!([{ "port": 1, "mode": "auto" }]), None, Some(FILLED_IN)),
        (json!(null), json!("by hand"), Some(json!(null)), Some(CHANGED)),
        (json!({ "team": "a" }), json!({ "team": "a", "owner": "b" }), None, Some(CHANGED)),
        (json!([]), json!([{ "port": 22 }]), None, Some(CHANGED)),
        (json!([{ "enabled": false }]), json!([]), None, Some(CHANGED)),
        (json!([{ "a": 1 }, { "a": 2 }]), json!([{ "a": 1, "b": "x" }, { "a": 2, "b": "x" }]), None, Some(FILLED_IN)),
        (json!([{ "a": 1 }, { "a": 2, "b": "x" }]), json!([{ "a": 2, "b": "x" }, { "a": 3 }]), None, Some(CHANGED)),
        (json!(false), json!(true), None, Some(CHANGED)),
        (json!(true), json!(null), None, Some(CHANGED)),
        (json!(30), json!(0), None, Some(CHANGED)),
    ] {
        let text = comment(drifting(before.clone(), after.clone(), planned));
        assert_eq!(
            Vec::from_iter([CHANGED, FILLED_IN].into_iter().filter(|it| text.contains(it))),
            title.as_slice(),
            "{before} {after}"
        );
        assert_eq!(text.contains("outside the code"), title == Some(CHANGED), "{text}");
    }
}

#[test]
fn real_drift_is_shown_without_the_new_attributes_beside_it() {
    let (before, after) =
        (json!({ "days": 30, "skip": null, "region": null }), json!({ "days": 7, "skip": false, "region": "eu" }));
    let text = comment(plan(
        json!({ "resource_drift": [resource("a.b", "update", json!({ "before": before, "after": after }))] }),
    ));
    let (changed, filled_in) = text.split_once(FILLED_IN).unwrap();
    assert_has(changed, "days = 30 -> 7");
    assert_has(filled_in, "region = \"eu\"");
    assert!(!changed.contains("region") && !text.contains("skip") && !filled_in.contains("->"), "{text}");
}

#[test]
fn a_refresh_only_plan_shows_all_that_it_records() {
    for engine in ["tofu", "terraform"] {
        let text = comment(recorded(&format!("drift-refresh-only.{engine}")).refresh_only());
        assert_has(&text, " · 1 to record in the state");
        assert_has(&text, "<details open><summary>To record in the state: 1 resource</summary>");
        assert_has(&text, "# local_file.conf has been deleted");
        assert_lacks(&text, "Deleted for good");
    }
    let refresh = |after| drifting(json!(null), after, None).refresh_only();
    let noise = ProjectReport { previous: Some(refresh(json!(0))), ..project("web", refresh(json!({}))) };
    let text = report([noise]).markdown(usize::MAX);
    assert_has(&text, "x  = {}");
    assert_has(&text, "`a.b`: differs in `x`");
}

#[test]
fn only_a_refresh_only_plan_counts_its_drift_as_work() {
    let (ordinary, nothing) = (drifting(json!(null), json!({}), None), plan_of([]));
    assert!(ordinary.is_empty() && ordinary.digest() == nothing.digest() && nothing.refresh_only().is_empty());
    let (one, other) = (ordinary.refresh_only(), drifting(json!(null), json!([]), None).refresh_only());
    assert!(!one.is_empty() && one.digest() != other.digest() && !one.refines(&other) && !one.does_the_same_as(&other));

    let gone = resource("a.b", "delete", json!({ "before": { "id": "1" } }));
    let (recording, deleting) = (plan(json!({ "resource_drift": [gone] })).refresh_only(), plan_of([gone]));
    assert!(!recording.is_destructive() && recording.digest() != deleting.digest() && !deleting.refines(&recording));
}
