//! Reading plans, event streams and state.

use serde_json::{Value as Json, json};

use super::events::Summary;
use super::fixtures::{bytes, plan, plan_of, recorded, resource};
use super::*;

fn read(input: impl AsRef<[u8]>) -> Result<Plan, PlanError> {
    Plan::read(input.as_ref(), &Secrets::default())
}

#[test]
fn counts_keep_replacements_apart() {
    let counts = recorded("mixed.tofu").counts();
    let expected = Counts { create: 1, update: 1, replace: 2, delete: 1, outputs: 1, ..Counts::default() };
    assert_eq!(counts, expected);
    assert_eq!(counts.headline(), "2 replacements, 1 deletion for good");
    assert_eq!(Counts { create: 2, ..Counts::default() }.headline(), "2 to create");
    assert_eq!(Counts::default().headline(), "no changes");
}

#[test]
fn stored_counts_outlive_new_fields() {
    let stored: Counts = serde_json::from_str(r#"{"create":2,"from_the_future":1}"#).unwrap();
    assert_eq!(stored, Counts { create: 2, ..Counts::default() });
}

#[test]
fn anything_that_an_apply_would_do_makes_a_plan_not_empty() {
    assert!(recorded("no-changes.tofu").is_empty());
    for name in ["outputs-only", "moved-only", "forget", "import"] {
        let plan = recorded(&format!("{name}.terraform"));
        assert!(!plan.is_empty() && !plan.is_destructive(), "{name}");
    }
    assert!(!plan(json!({ "action_invocations": [{ "address": "action.a.b" }] })).is_empty());
}

#[test]
fn only_a_managed_object_counts_as_existing_already() {
    let has_existing_objects = |mode: &str, actions| {
        let mut entry = resource("a.b", actions, json!({}));
        entry["mode"] = mode.into();
        plan_of([resource("a.new", "create", json!({})), entry]).has_existing_objects
    };
    for actions in ["no-op", "update", "delete,create", "delete", "forget"] {
        assert!(has_existing_objects("managed", actions), "{actions}");
    }
    for (mode, actions) in [("managed", "create"), ("data", "read"), ("data", "no-op"), ("ephemeral", "open")] {
        assert!(!has_existing_objects(mode, actions), "{mode} {actions}");
    }
}

#[test]
fn an_unknown_action_is_destructive() {
    for actions in ["shred", "create,forget", ""] {
        assert!(plan_of([resource("a.b", actions, json!({}))]).is_destructive(), "{actions}");
    }
}

#[test]
fn stored_digests_stay_valid() {
    for (name, digest) in [
        ("mixed", "bf0b637ed8abc93e2bb6f27fd1544a0d9a71ae9fb1269fc64255715f7eb8e4b7"),
        ("nested-values", "6507b11bd9dc930bfc50fb57e894d3aa0db51c884c712193027038f41051ec61"),
        ("sensitive-marking", "0d1ebbe46eeea39fceb8268fb72480674514a4413c944ec7cf21bf0c716c177a"),
    ] {
        assert_eq!(recorded(&format!("{name}.tofu")).digest(), digest, "{name}");
    }
}

#[test]
fn the_digest_follows_the_changes_and_nothing_else() {
    let original: Json = serde_json::from_slice(&bytes("sensitive.tofu.json")).unwrap();
    let digest = |edit: &dyn Fn(&mut Json)| {
        let mut edited = original.clone();
        edit(&mut edited);
        read(serde_json::to_vec_pretty(&edited).unwrap()).unwrap().digest()
    };
    let same = recorded("sensitive.tofu").digest();
    let changes = "resource_changes";
    assert_eq!(same, digest(&|plan| plan["timestamp"] = "2031-01-01T00:00:00Z".into()));
    assert_eq!(same, digest(&|plan| plan[changes].as_array_mut().unwrap().reverse()));
    assert_eq!(same, digest(&|plan| plan[changes].as_array_mut().unwrap().push(resource("a.b", "no-op", json!({})))));

    assert_ne!(same, digest(&|plan| plan[changes][0]["change"]["after"]["content"] = "another secret".into()));
    assert_ne!(same, digest(&|plan| plan[changes][0]["change"]["actions"] = json!(["create", "delete"])));
    assert_ne!(same, digest(&|plan| plan[changes][0]["address"] = "a.b".into()));
    assert_ne!(same, digest(&|plan| plan[changes][0]["previous_address"] = "a.b".into()));
    assert_ne!(same, digest(&|plan| plan["output_changes"]["token"]["after"] = "x".into()));
}

#[test]
fn the_digest_sees_every_digit() {
    let digest = |number| {
        let change = format!(r#"{{"actions":["create"],"after":{number}}}"#);
        read(format!(r#"{{"format_version":"1.2","output_changes":{{"n":{change}}}}}"#)).unwrap().digest()
    };
    assert_ne!(digest("100000000000000000000001"), digest("100000000000000000000002"));
}

#[test]
fn secrets_are_found_wherever_the_plan_marks_them() {
    let marked = |value| json!({ "values": { "key": value }, "sensitive_values": { "key": true } });
    let plan = plan(json!({
        "variables": { "token": { "value": "secret-variable" }, "region": { "value": "public-variable" } },
        "configuration": { "root_module": {
            "variables": { "token": { "sensitive": true, "default": "secret-default" }, "region": {} },
            "module_calls": { "db": {
                "expressions": { "password": { "constant_value": "secret-argument" } },
                "module": { "variables": { "password": { "sensitive": true } } },
            } },
        } },
        "prior_state": { "values": {
            "outputs": { "old": { "sensitive": true, "value": ["secret-output"] } },
            "root_module": { "child_modules": [{ "resources": [marked("secret-state")] }] },
        } },
        "resource_changes": [
            resource("a.idle", "no-op", json!({
                "after": { "key": "secret-idle" }, "after_sensitive": { "key": true },
            })),
            resource("a.marked", "update", json!({
                "before": { "key": "secret-unmarked-side" },
                "after": { "key": "x" }, "after_sensitive": { "key": true },
            })),
        ],
        "resource_drift": [resource("a.b", "delete", json!({ "before": "secret-drift", "before_sensitive": true }))],
        "action_invocations": [{
            "address": "action.a.b", "config_values": { "key": "secret-action" }, "config_sensitive": { "key": true },
        }],
    }));
    for place in ["variable", "default", "argument", "output", "state", "idle", "unmarked-side", "drift", "action"] {
        assert_eq!(plan.secrets.redact(&format!("secret-{place}")), HIDDEN, "{place}");
    }
    assert_eq!(plan.secrets.redact("public-variable"), "public-variable");
}

#[test]
fn debug_output_holds_no_secret() {
    let plan = recorded("sensitive-echo.tofu");
    let printed = format!("{plan:?} {:?} {:?}", &plan.secrets, plan.changes[0].values());
    assert!(!printed.contains("CANARY"), "{printed}");
}

#[test]
fn a_block_address_drops_keys_however_odd() {
    let mut entry = resource("a.b", "create", json!({}));
    entry["address"] = r#"module.m["x\"].[\\"].a.b[0]"#.into();
    assert_eq!(plan_of([entry]).changes[0].block_address(), "module.m.a.b");
}

#[test]
fn each_wrong_input_is_named() {
    let whole = bytes("mixed.tofu.json");
    let cases: [(&[u8], PlanError); 15] = [
        (b"", PlanError::Empty),
        (b"\xef\xbb\xbf \r\n", PlanError::Empty),
        (b"PK\x03\x04\x14\x00", PlanError::BinaryPlan),
        (&bytes("secrets.tofu.state"), PlanError::State),
        (br#"{"format_version":"1.0"}"#, PlanError::State),
        (br#"{"format_version":"1.0","values":{}}"#, PlanError::State),
        (&bytes("errored.tofu.plan.events.jsonl"), PlanError::EventStream),
        (&bytes("mixed.tofu.txt"), PlanError::PlanText),
        (&whole[..500], PlanError::CutOff { bytes: 500 }),
        (br#"{"format_version":"2.0","resource_changes":{}}"#, PlanError::UnknownVersion { major: 2 }),
        (br#"{"format_version":"2.0","resource_changes":[]}"#, PlanError::UnknownVersion { major: 2 }),
        (br#"{"format_version":"1.0","valid":true}"#, PlanError::NotAPlan),
        (b"[1]", PlanError::NotAPlan),
        (b"\xc3\x28", PlanError::NotText),
        (b"{\"\xc3", PlanError::CutOff { bytes: 3 }),
    ];
    for (input, expected) in cases {
        assert_eq!(read(input).unwrap_err(), expected);
    }
    let twice = [&whole[..], &whole[..]].concat();
    assert!(matches!(read(twice), Err(PlanError::NotJson { line: 2, .. })));
}

#[test]
fn a_malformed_change_fails_the_plan_without_being_quoted() {
    let input = r#"{"format_version":"1.2","resource_changes":[{"address":"a.b","change":{"actions":"CANARY"}}]}"#;
    let message = read(input).unwrap_err().to_string();
    assert!(message.contains("`resource_changes[0]`") && !message.contains("CANARY"), "{message}");
}

#[test]
fn endless_nesting_is_refused() {
    let deep = "[".repeat(50_000) + &"]".repeat(50_000);
    let input =
        format!(r#"{{"format_version":"1.2","output_changes":{{"a":{{"actions":["create"],"after":{deep}}}}}}}"#);
    assert!(read(input).unwrap_err().to_string().contains("limit of 128 levels. Flatten"));
}

#[test]
fn every_usual_encoding_reads_the_same() {
    let text = String::from_utf8(bytes("hostile-keys.tofu.json")).unwrap();
    let digest = read(&text).unwrap().digest();
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let marked = format!("\u{feff}{text}");
    assert_eq!(read(&marked).unwrap().digest(), digest);
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(read(utf16(&marked, unit)).unwrap().digest(), digest);
        assert_eq!(read(utf16(&text, unit)).unwrap_err(), PlanError::NotText);
    }
}

#[test]
fn events_give_the_version_and_the_summary() {
    for (engine, version) in [("tofu", "1.11.5"), ("terraform", "1.15.5")] {
        let events = Events::read(&bytes(&format!("mixed.{engine}.apply.events.jsonl")), &Secrets::default());
        assert_eq!(events.engine_version.as_deref(), Some(version));
        assert_eq!(events.summary, Some(Summary { add: 3, change: 1, remove: 3 }));
    }
}

#[test]
fn events_give_redacted_diagnostics_amid_noise() {
    let stream = [b"plain \xff text\n{\"cut\n".to_vec(), bytes("failing-apply.terraform.apply.events.jsonl")].concat();
    let events = Events::read(&stream, &Secrets::new(["disk is full".into()]));
    let [error] = events.diagnostics.as_slice() else { panic!("{events:?}") };
    assert_eq!((error.severity, error.address.as_deref()), (Severity::Error, Some("terraform_data.broken")));
    assert_eq!((error.file.as_deref(), error.line), (Some("main.tf"), Some(7)));
    assert!(error.detail.contains(&format!("Output: {HIDDEN}")), "{}", error.detail);
    assert_eq!(events.summary, None);
}

#[test]
fn state_lists_instances_and_outputs() {
    let state = State::read(&bytes("secrets.tofu.state"), &Secrets::default()).unwrap();
    assert!(state.lineage.is_some());
    assert_eq!(state.resources, [r#"terraform_data.a["k"]"#]);
    assert_eq!(state.outputs[0], Output { name: "s".into(), value: None, exact: None });
    assert_eq!(state.outputs[1].url(), Some("https://example.com/x"));
}

#[test]
fn a_sensitive_attribute_is_hidden_in_an_unmarked_output() {
    let mut state: Json = serde_json::from_slice(&bytes("secrets.tofu.state")).unwrap();
    state["outputs"] = json!({ "leak": { "value": { "url": "db://CANARY-STATE@host", "kind": "string" } } });
    let state = State::read(state.to_string().as_bytes(), &Secrets::default()).unwrap();
    assert_eq!(state.outputs[0].value, Some(json!({ "url": format!("db://{HIDDEN}@host"), "kind": "string" })));
}

#[test]
fn no_state_is_empty_but_a_damaged_one_is_an_error() {
    let read = |input: &[u8]| State::read(input, &Secrets::default());
    let none = read(b"\n").unwrap();
    assert!(none.lineage.is_none() && none.resources.is_empty());
    for damaged in [&bytes("secrets.tofu.state")[..200], b"{}", br#"{"version":3}"#] {
        assert!(matches!(read(damaged), Err(PlanError::BadState(_))));
    }
}

#[test]
fn only_a_plain_url_is_a_link() {
    for text in ["javascript:alert(1)", "https://", "https://u:p@host", "https://a b", "https://a>b", "https://a\n"] {
        assert_eq!(Output { name: "url".into(), value: Some(text.into()), exact: None }.url(), None, "{text}");
    }
}

#[test]
fn a_plan_is_self_contained_only_if_no_provider_has_read_anything_for_it() {
    for (block, object, expected) in [
        ("aws_vpc.new", "terraform_data.a", true),
        ("data.terraform_remote_state.net", "module.m[\"a.b\"].random_pet.a[0]", true),
        ("data.aws_vpc.net", "terraform_data.a", false),
        ("ephemeral.vault_secret.a", "terraform_data.a", false),
        ("aws_vpc.old", "module.random_m.aws_vpc.old", false),
    ] {
        let module = json!({ "module": { "resources": [{ "address": block }] } });
        let plan = plan(json!({
            "resource_changes": [],
            "configuration": { "root_module": { "module_calls": { "m": module } } },
            "prior_state": { "values": { "root_module": { "resources": [{ "address": object }] } } },
        }));
        assert_eq!(plan.is_self_contained(), expected, "{block} {object}");
    }
}
