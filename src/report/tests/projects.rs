//! Reports on several projects, on a plan that follows another, and the blocks for short replies.

use insta::assert_snapshot;
use serde_json::json;

use super::{assert_has, assert_lacks, project, report};
use crate::plan::fixtures::{bytes, plan_of, recorded, resource};
use crate::plan::{Diagnostic, Events, Output, Plan, Secrets, Severity, State};
use crate::report::{self, ProjectReport};

fn applied(name: &str, plan: &str) -> ProjectReport {
    ProjectReport { done: true, state: Some("applied".into()), ..project(name, recorded(plan)) }
}

fn prevent_destroy() -> Vec<Diagnostic> {
    Events::read(&bytes("errored.tofu.plan.events.jsonl"), &Secrets::default()).diagnostics
}

#[test]
fn applied_failed_and_waiting_projects_share_a_report() {
    let outputs = vec![
        Output { name: "url".into(), value: Some("https://pr-7.example.com/".into()), exact: None },
        Output { name: "zones".into(), value: Some(json!(["a", "b"])), exact: None },
        Output { name: "token".into(), value: None, exact: None },
    ];
    let mut report = report([
        ProjectReport { outputs, ..applied("network", "replace-destroy-first.tofu") },
        ProjectReport {
            name: "db".into(),
            state: Some("failed".into()),
            diagnostics: prevent_destroy(),
            ..ProjectReport::default()
        },
        ProjectReport {
            notes: vec!["Its state is kept by furrow.".into()],
            ..project("web", recorded("tainted.tofu"))
        },
        project("dns", recorded("no-changes.tofu")),
    ]);
    report.notes.push("Planned for commit `0123abc`.".into());
    assert_snapshot!(report.markdown(usize::MAX));
}

#[test]
fn once_all_is_applied_the_headline_is_in_the_past() {
    let comment = report([applied("web", "mixed.tofu")]).markdown(usize::MAX);
    assert_has(&comment, " · 1 created, 1 updated, 2 replaced, 1 deleted for good, 1 output changed\n");
    assert_lacks(&comment, "<details open>");
}

#[test]
fn what_was_applied_does_not_pass_for_the_work_of_a_project_that_has_no_plan_yet() {
    let preview = ProjectReport { name: "preview".into(), state: Some("planning".into()), ..ProjectReport::default() };
    let mut report = report([applied("web", "mixed.tofu"), preview]);
    report.title = "Planning".into();
    assert_has(&report.markdown(usize::MAX), "### Planning\n");
}

#[test]
fn a_note_on_every_project_is_said_once() {
    let noted = |name, notes: &[&str]| ProjectReport {
        notes: notes.iter().map(ToString::to_string).collect(),
        ..project(name, recorded("update.tofu"))
    };
    let comment = report([noted("a", &["Same."]), noted("b", &["Same."])]).markdown(usize::MAX);
    assert_has(&comment, "For each project: Same.\n\n<details");
    assert_lacks(&comment, "####");

    let comment = report([noted("a", &["Same."]), noted("b", &["Same.", "Own."])]).markdown(usize::MAX);
    assert_has(&comment, "For each project: Same.\n\n#### `b`\n\nOwn.\n\n#### Changes\n\n<details");
}

#[test]
fn a_plan_that_failed_early_does_not_read_as_no_changes() {
    let comment = report([project("web", recorded("errored-empty.tofu"))]).markdown(usize::MAX);
    assert_has(&comment, "### Plan `3f9a1c2e` · incomplete\n");
    assert_has(&comment, "Size must be positive.");
}

#[test]
fn a_push_is_summed_up_by_what_differs() {
    let update =
        |address, size| resource(address, "update", json!({ "before": { "size": 1 }, "after": { "size": size } }));
    let previous =
        plan_of([update("vm.same", 2), update("vm.bigger", 2), update("vm.worse", 2), update("vm.spared", 2)]);
    let plan = plan_of([
        update("vm.same", 2),
        update("vm.bigger", 3),
        resource("vm.worse", "delete,create", json!({})),
        resource("vm.extra", "create", json!({})),
    ]);
    let since = |previous| {
        let comment =
            report([ProjectReport { previous: Some(previous), ..project("web", plan.clone()) }]).markdown(usize::MAX);
        comment.split("\n\n").find(|paragraph| paragraph.starts_with("**Since")).unwrap().to_owned()
    };
    assert_eq!(since(plan.clone()), "**Since the previous plan:** nothing differs.");
    assert_eq!(
        since(previous),
        "**Since the previous plan:** 4 differences; 1 change as before.\n\
         - `vm.worse`: now **replace** `-/+`, was update\n\
         - `vm.bigger`: differs in `size`\n\
         - `vm.extra`: new in this plan (create)\n\
         - `vm.spared`: no longer in the plan (was update)"
    );
}

#[test]
fn one_projects_secret_is_hidden_in_another() {
    let copy = plan_of([resource(r#"vm.a["CANARY-NEW"]"#, "delete", json!({ "before": { "key": "CANARY-NEW" } }))]);
    let other = ProjectReport {
        diagnostics: vec![Diagnostic::error("Bad CANARY-NEW", "CANARY-OLD was refused")],
        outputs: vec![Output {
            name: "copy".into(),
            value: Some("https://example.com/CANARY-NEW".into()),
            exact: None,
        }],
        ..project("web", copy)
    };
    assert_lacks(&report([other, project("vault", recorded("sensitive.tofu"))]).markdown(usize::MAX), "CANARY");
}

#[test]
fn errors_come_first_and_repeats_are_counted() {
    let warning = Diagnostic { severity: Severity::Warning, ..Diagnostic::error("Deprecated", "") };
    assert_eq!(
        report::diagnostics(&[warning.clone(), Diagnostic::error("No", "Because."), warning], 2000),
        "**Error:** `No`\n\n```text\nBecause.\n```\n\n**Warning:** `Deprecated`, and 1 more time"
    );
}

#[test]
fn a_long_error_keeps_both_ends() {
    let block =
        report::diagnostics(&[Diagnostic::error("Failed", format!("first\n{}last", "noise\n".repeat(9000)))], 2000);
    assert!(block.chars().count() <= 2000);
    for part in ["first\n", "last\n```", "Left out: the details of 1 message."] {
        assert_has(&block, part);
    }
}

#[test]
fn a_long_list_of_outputs_says_how_many_are_missing() {
    let outputs: Vec<_> =
        (0..500).map(|n| Output { name: format!("out_{n}"), value: Some(n.into()), exact: None }).collect();
    let block = report::outputs(&outputs, 500);
    assert!(block.chars().count() <= 500);
    assert_has(&block, &format!("- … and {} more", 500 - block.matches("- `out_").count()));
    assert_eq!(report::outputs(&[], 500), "");
}

#[test]
fn a_terminal_gets_colour_only_when_asked() {
    let report = report([project("web", recorded("hostile-values.tofu"))]);
    assert_has(&report.text(true), "\x1b[32m+ ");
    assert_lacks(&report.text(false), "\x1b");
}

#[test]
fn the_table_starts_with_what_hurts() {
    let of = |name, actions| ProjectReport {
        state: Some("planned".into()),
        ..project(name, plan_of([resource("a.b", actions, json!({}))]))
    };
    let table = "| Project | − delete | ± replace | Status | + create | ~ update |\n|---|--:|--:|---|--:|--:|\n\
                 | `c` | 1 | 0 | planned | 0 | 0 |\n| `b` | 0 | 1 | planned | 0 | 0 |\n| `a` | 0 | 0 | planned | 1 | 0 |\n";
    assert_has(&report([of("a", "create"), of("b", "delete,create"), of("c", "delete")]).markdown(usize::MAX), table);
    assert_has(&report([of("a", "create")]).markdown(usize::MAX), "| Project | Status | + create | ~ update |\n");
}

#[test]
fn a_number_keeps_every_digit() {
    let (big, next) = ("123456789012345678901234567890", "123456789012345678901234567891");
    let nested = format!(r#"{{"a":[{big},0.10000000000000000001,1e400,1.50,0.0000001,0.5],"b":"7"}}"#);
    let state = format!(r#"{{"version":4,"outputs":{{"big":{{"value":{big}}},"nested":{{"value":{nested}}}}}}}"#);
    let state = State::read(state.as_bytes(), &Secrets::default()).unwrap();
    let stored: Vec<Output> = serde_json::from_value(json!(state.outputs)).unwrap();
    assert_eq!(report::outputs(&stored, 2000), format!("**Outputs:**\n- `big`: `{big}`\n- `nested`: `{nested}`"));
    assert_lacks(&stored[1].redacted(&Secrets::new([big.into()])).json().unwrap(), &big[..8]);

    let side = |number| format!(r#"{{"n":{number},"list":[{number}],"policy":"{{\"n\":{number}}}"}}"#);
    let change = format!(r#"{{"actions":["update"],"before":{},"after":{}}}"#, side(big), side(next));
    let entries = format!(r#"[{{"address":"a.b","change":{change}}}]"#);
    let plan = format!(r#"{{"format_version":"1.2","resource_changes":{entries},"resource_drift":{entries}}}"#);
    let text = super::comment(Plan::read(plan.as_bytes(), &Secrets::default()).unwrap());
    assert_eq!([big, next].map(|number| text.matches(number).count()), [6, 6], "{text}");
}
