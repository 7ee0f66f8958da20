//! What holds for any plan, however hostile its text. The seed is fixed.

use comrak::nodes::NodeValue;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use super::{assert_has, assert_lacks, comment, project, report};
use crate::model::{Analysis, DestroyOrder, Finding, FindingKind, Fix, Phrase, Prose};
use crate::plan::fixtures::{plan, plan_of, resource};
use crate::plan::{Counts, Diagnostic, Output, Plan};
use crate::report::{ProjectReport, diff, markdown};

/// Every hostile text has this in it, so that it can be found in the parsed comment.
const TAINT: &str = "EVIL";

const TRICKS: [&str; 32] = [
    "`",
    "```",
    "~~~",
    "\n",
    "\r",
    "\r\n",
    "\n\n",
    " ",
    "\t",
    "|",
    "\\",
    "\\|",
    "\"",
    "**",
    "</details>",
    "</code>",
    "<!--",
    "<img src=x>",
    "[a](b)",
    "@all",
    "/close",
    "\n/merge",
    "furrow apply 0badc0de",
    "\nfurrow unlock",
    "\x1b[2J",
    "\u{202e}",
    "\u{2028}",
    "\0",
    "é🚀",
    "&#96;",
    "# ",
    TAINT,
];

fn hostile() -> impl Strategy<Value = String> + Clone {
    let trick = (select(&TRICKS[..]), prop_oneof![20 => Just(1), 1 => 2..300usize]);
    let tricks = vec(trick.prop_map(|(trick, times)| trick.repeat(times)), 0..5).prop_map(|all| all.concat());
    (tricks.clone(), tricks).prop_map(|(before, after)| before + TAINT + &after)
}

fn value() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        hostile().prop_map(Json::from),
        select(vec![json!(null), json!(true), json!(1), json!(2), json!(""), json!("a\nb"), json!("a\nb\n")]),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let key = prop_oneof![3 => select(vec!["a", "b", "name"]).prop_map(String::from), 1 => hostile()];
        prop_oneof![
            3 => vec(inner.clone(), 0..4).prop_map(Json::from),
            3 => btree_map(key, inner.clone(), 0..4).prop_map(Json::from_iter),
            1 => inner.prop_map(|inner| inner.to_string().into()),
        ]
    })
}

prop_compose! {
    fn change()(
        key in hostile(),
        other in hostile(),
        actions in select(vec![
            "create", "update", "delete", "delete,create", "create,delete", "forget", "no-op", "EVIL`\n",
        ]),
        (before, after) in (value(), value()),
        extras in any::<[bool; 5]>(),
    ) -> Json {
        let mut change =
            json!({ "before": { "x": before }, "after": { "x": after }, "after_unknown": { "id": extras[0] } });
        if actions.contains(',') {
            change["replace_paths"] = json!([["x", other]]);
        }
        if extras[1] {
            change["importing"] = json!({ "id": other });
        }
        let mut entry = resource(&format!("cloud_disk.a[{key}]"), actions, change);
        let fields = ["previous_address", "deposed", "action_reason"];
        for (field, _) in fields.iter().zip(&extras[2..]).filter(|(_, on)| **on) {
            entry[field] = other.clone().into();
        }
        entry
    }
}

prop_compose! {
    fn any_plan()(
        changes in vec(change(), 0..10),
        drift in vec(change(), 0..2),
        text in hostile(),
        output in value(),
        errored: bool,
    ) -> Plan {
        plan(json!({
            "resource_changes": changes,
            "resource_drift": drift,
            "errored": errored,
            "output_changes": { &text: { "actions": ["create"], "after": output } },
            "checks": [{ "status": "fail", "address": { "to_display": text }, "problems": [{ "message": text }] }],
        }))
    }
}

/// What [`hostile_project`] is made from. A failing case prints it, which it could not do with the project.
type Ingredients = (Plan, Option<Plan>, [String; 3], Json, bool);

fn any_project() -> impl Strategy<Value = Ingredients> {
    (
        any_plan(),
        proptest::option::weighted(0.3, any_plan()),
        [hostile(), hostile(), hostile()],
        value(),
        prop::bool::weighted(0.2),
    )
}

fn hostile_project((plan, previous, [name, summary, detail], output, done): Ingredients) -> ProjectReport {
    ProjectReport {
        previous,
        done,
        analysis: analysis_with(&name, &detail),
        notes: vec!["A note. ".repeat(detail.len())],
        outputs: vec![Output { name: summary.clone(), value: Some(output), exact: None }],
        diagnostics: vec![Diagnostic {
            address: Some(name.clone()),
            file: Some(name.clone()),
            line: Some(1),
            snippet: Some(summary.clone()),
            ..Diagnostic::error(summary, detail)
        }],
        ..project(&name, plan)
    }
}

fn analysis_with(value: &str, text: &str) -> Analysis {
    let prose = Prose(vec![Phrase::Words("About ".into()), Phrase::Code(value.into())]);
    let fix =
        Fix { edits: Vec::new(), patch: text.into(), summary: prose.clone(), now: None, fixed: Counts::default() };
    let finding = |fix| Finding {
        places: Vec::new(),
        kind: FindingKind::Rename,
        cases: vec![prose.clone()],
        advice: prose.clone(),
        alternative: Some(prose.clone()),
        commands: vec![text.into()],
        fix,
    };
    let order = DestroyOrder { blocks: vec![(value.into(), 1), (text.into(), 2)], arrows: vec![(0, 1)], left_out: 0 };
    Analysis { findings: vec![finding(Some(fix)), finding(None)], destroy_order: Some(order), ..Analysis::default() }
}

/// Parses the comment as a forge does, and finds hostile text nowhere but in code.
fn assert_inert(comment: &str) {
    let mut options = comrak::Options::default();
    options.extension.table = true;
    options.extension.strikethrough = true;
    let arena = comrak::Arena::new();
    let mut open_details = 0;
    for node in comrak::parse_document(&arena, comment, &options).descendants() {
        match &node.data.borrow().value {
            NodeValue::Text(text) => {
                assert!(!text.contains(TAINT) && !text.contains(['@', '`']), "{text:?} in:\n{comment}")
            }
            NodeValue::HtmlBlock(html) => {
                let outside_code: String = html
                    .literal
                    .split("<code>")
                    .map(|part| {
                        part.split_once("</code>").map_or(part, |(code, rest)| {
                            assert_lacks(code, "<");
                            rest
                        })
                    })
                    .collect();
                assert_lacks(&outside_code, TAINT);
                open_details += html.literal.matches("<details").count();
                open_details -= html.literal.matches("</details>").count();
            }
            NodeValue::HtmlInline(_) | NodeValue::Link(_) | NodeValue::Image(_) => {
                panic!("markup in:\n{comment}")
            }
            NodeValue::CodeBlock(block) => assert_lacks(&block.literal, "To apply this plan"),
            _ => {}
        }
    }
    assert_eq!(open_details, 0, "{comment}");
    assert!(!comment.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{comment}");
    assert_lacks(comment, "furrow apply 0badc0de");
    for start in ["\n/", "\n@", "\nfurrow"] {
        assert_lacks(comment, start);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_report_fits_and_stays_inert(
        projects in vec(any_project(), 1..4),
        limit in prop_oneof![Just(2000), 2000..20_000usize],
    ) {
        let report = report(projects.into_iter().map(hostile_project));
        let fitted = report.markdown(limit);
        prop_assert!(fitted.chars().count() <= limit);
        prop_assert!(fitted.ends_with(&report.footer));
        assert_has(&fitted, &report.heading());
        assert_has(&fitted, " to destroy");
        assert_inert(&fitted);
        assert_inert(&report.markdown(usize::MAX));
    }

    #[test]
    fn a_span_a_cell_and_a_fence_hold_any_text(text in hostile()) {
        let (code, cell, fence) = (markdown::code(&text), markdown::cell(&text), markdown::fence(&text, &text));
        let mention = markdown::mention(&format!("{text}!"));
        let table = format!("| a | b |\n|---|---|\n| {cell} | c |");
        assert_inert(&format!("a {code} b {mention}\n\n{table}\n\n{fence}\n\nTo apply this plan"));
    }

    #[test]
    fn any_difference_shows_as_a_coloured_line(
        before in value(),
        after in value(),
        type_name in select(vec!["terraform_data", "cloud_vm"]),
    ) {
        let change = json!({ "before": { "id": "a", "x": before }, "after": { "id": "a", "x": after } });
        let plan = plan_of([resource(&format!("{type_name}.a"), "update", change)]);
        let text = diff::planned(&plan.changes[0], None, &plan.secrets);
        let is_coloured = text.lines().skip(2).any(|line| line.starts_with(['+', '-', '!']));
        prop_assert_eq!(is_coloured, before != after, "{}", text);
    }

    #[test]
    fn a_finding_hides_the_secret_of_another_project(secret in hostile()) {
        let secret = secret.replace(TAINT, "") + "CANARY";
        let change = json!({ "after": { "marked": secret }, "after_sensitive": { "marked": true } });
        let other = ProjectReport { analysis: analysis_with(&secret, &secret), ..project("other", plan_of([])) };
        let report = report([project("vault", plan_of([resource("vm.a", "create", change)])), other]);
        assert_has(&report.markdown(usize::MAX), "`furrow fix rename`");
        assert_lacks(&(report.markdown(usize::MAX) + &report.text(false)), "CANARY");
    }

    #[test]
    fn a_copy_of_any_secret_is_hidden(secret in hostile(), around in hostile()) {
        let secret = secret.replace(TAINT, "") + "CANARY";
        let text = format!("{around}{secret}{around}");
        let copies = json!({ "marked": secret, "text": text, "json": json!({ &text: [text] }).to_string() });
        let change = json!({ "after": copies, "after_sensitive": { "marked": true } });
        assert_lacks(&comment(plan_of([resource(&format!("vm.a[{}]", json!(secret)), "create", change)])), "CANARY");
    }
}
