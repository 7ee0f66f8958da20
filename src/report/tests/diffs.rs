//! The corners of the diff that the recorded plans do not reach.

use insta::assert_snapshot;
use serde_json::{Value as Json, json};

use super::{assert_has, assert_lacks, comment};
use crate::plan::fixtures::{plan, plan_of, resource};
use crate::report::diff;

/// The lines between the braces of one resource.
fn inside(actions: &str, change: Json) -> String {
    let plan = plan_of([resource("cloud_thing.a", actions, change)]);
    let text = diff::planned(&plan.changes[0], None, &plan.secrets);
    let lines: Vec<&str> = text.lines().skip_while(|line| !line.ends_with('{')).collect();
    lines[1..lines.len() - 1].join("\n")
}

#[test]
fn a_replace_path_is_tagged_as_deep_as_it_can_be_followed() {
    let side = |size, secret| {
        json!({
            "disk": [{ "name": "a", "size": 1 }, { "name": "b", "size": size }],
            "login": { "password": secret },
            "ports": [size],
            "zone": "unchanged",
        })
    };
    assert_snapshot!(inside(
        "delete,create",
        json!({
            "before": side(1, "old"), "after": side(2, "new"), "after_sensitive": { "login": true },
            "replace_paths": [["disk", 1, "size"], ["login", "password"], ["ports", { "a": 1 }], ["zone"], ["absent"]],
        })
    ));
}

#[test]
fn members_are_matched_by_name_and_not_by_position() {
    let variable = |name, value| json!({ "name": name, "value": value });
    assert_snapshot!(inside(
        "update",
        json!({
            "before": { "env": [variable("A", "1"), variable("C", "3"), variable("D", "4")] },
            "after": { "env": [variable("A", "1"), variable("B", "3"), variable("C", "5"), variable("D", "4")] },
        })
    ));
}

#[test]
fn a_long_text_shows_only_the_lines_around_a_change() {
    let text: String = (1..=30).map(|number| format!("line {number}\n")).collect();
    let edited = text.replace("line 15\n", "line fifteen\n");
    assert_snapshot!(inside(
        "update",
        json!({ "before": { "script": text }, "after": { "script": edited.trim_end() } })
    ));
}

#[test]
fn a_change_that_is_easy_to_miss_still_shows() {
    for (before, after, expected) in [
        (json!(["a", "b"]), json!(["b", "a"]), "\n+ "),
        (json!([{ "note": "" }]), json!([{ "note": null }]), r#"note = "" -> null"#),
        (json!("a\nb"), json!("a\nb\n"), "# gains a final newline"),
        (json!("a\nb"), json!("a\r\nb"), r"a\r"),
        (json!(r#"{"a":1}"#), json!(r#"{ "a": 1 }"#), "# the same JSON, formatted differently"),
        (json!("1"), json!(1), r#""1" -> 1"#),
    ] {
        assert_has(&inside("update", json!({ "before": { "x": before }, "after": { "x": after } })), expected);
    }
}

#[test]
fn an_argument_that_is_not_yet_known_stays_in_sight() {
    let unknown = json!({ "a": true, "b": true, "c": true, "d": true, "subnet": true });
    let comment = comment(plan(json!({
        "resource_changes": [resource("cloud_vm.web[0]", "create", json!({ "after": {}, "after_unknown": unknown }))],
        "configuration": { "root_module": {
            "resources": [{ "address": "cloud_vm.web", "expressions": { "subnet": {} } }],
        } },
    })));
    assert_has(&comment, "+       subnet = (known after apply)\n        # 4 more attributes (known after apply)");
}

#[test]
fn copies_of_a_secret_are_hidden_in_every_kind_of_value() {
    let side = |secret: &str| {
        let key = format!("-----BEGIN-----\n{secret}\nab=\n-----END-----");
        json!({
            "secret": [secret, key, r#"{"pin":"123"}"#],
            "url": format!("db://app:{secret}@host"),
            "document": json!({ "password": secret, secret: 1 }).to_string(),
            "script": format!("start\n{key}\nend"),
            "embedded": format!(r#"{{"config":{{"pin":"123"}},"n":{}}}"#, secret.len()),
        })
    };
    let text = inside(
        "update",
        json!({
            "before": side("CANARY\"<old"), "after": side("CANARY\"<newer"), "after_sensitive": { "secret": true },
        }),
    );
    for part in ["CANARY", "ab=", "123"] {
        assert_lacks(&text, part);
    }
    assert_snapshot!(text);
}

#[test]
fn a_short_secret_is_hidden_on_its_unmarked_side_and_in_its_echo() {
    let comment = comment(plan_of([resource(
        "terraform_data.pin",
        "update",
        json!({
            "before": { "input": ["q7x"], "output": ["q7x"] },
            "after": { "input": ["q8x"] },
            "after_unknown": { "output": true },
            "after_sensitive": { "input": [true] },
        }),
    )]));
    assert_lacks(&comment, "q7x");
    assert_lacks(&comment, "q8x");
}

#[test]
fn an_output_that_only_the_state_marks_is_hidden() {
    let comment = comment(plan(json!({
        "output_changes": { "pin": { "actions": ["update"], "before": "q7x", "after": "q8x" } },
        "prior_state": { "values": { "outputs": { "pin": { "sensitive": true, "value": "q7x" } } } },
    })));
    assert_has(&comment, "output \"pin\" = (sensitive value)\n");
}

#[test]
fn invocations_and_unknown_actions_are_shown() {
    assert_snapshot!(comment(plan(json!({
        "resource_changes": [
            resource("cloud_disk.a", "shred", json!({ "before": { "size": 1 }, "after": { "size": 0 } })),
        ],
        "action_invocations": [{
            "address": "action.cloud_reboot.web", "type": "cloud_reboot", "name": "web",
            "config_values": { "force": true }, "config_unknown": { "id": true },
            "lifecycle_action_trigger": {
                "triggering_resource_address": "cloud_vm.web", "action_trigger_event": "AfterUpdate",
            },
        }],
    }))));
}
