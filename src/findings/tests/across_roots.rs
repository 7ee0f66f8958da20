//! Which objects count as moved between projects, and which id imports them.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::plans::plan;
use super::project::{Files, source};
use crate::findings::{EngineOutput, Evidence, Trial, match_plans, take_part};
use crate::model::{Analysis, Engine, Handover, MatchedPlan, Obstacle, PlanOperation, ProofTask, RunId, StateId};
use crate::plan::{Plan, Secrets, fixtures};

type Objects<'a> = &'a [(&'a str, Json)];

fn plan_of(before: Objects, after: Objects) -> Plan {
    let [before, after] =
        [before, after].map(|all| all.iter().map(|(at, it)| (at.to_string(), it.clone())).collect_vec());
    plan(&before, &after)
}

/// Each plan comes with its root.
fn matched(plans: Vec<(&str, Plan)>) -> Vec<Handover> {
    let side = |(at, (root, plan)): (usize, (&str, Plan))| {
        (MatchedPlan { run: RunId::default(), state_id: StateId(at.to_string()), root: root.to_owned() }, plan)
    };
    match_plans(&plans.into_iter().enumerate().map(side).collect_vec()).handovers
}

#[test]
fn look_alikes_are_not_taken_for_moves() {
    let bucket = |name: &str| [("aws_s3_bucket.logs", json!({ "bucket": name, "acl": "private" }))];
    let (gives, takes) = (|all: Objects| plan_of(all, &[]), |all: Objects| plan_of(&[], all));
    let logs = bucket("logs");
    let edited = [("module.m.aws_s3_bucket.b", json!({ "bucket": "logs", "acl": "public" }))];
    let elsewhere = [("aws_s3_bucket.logs", json!({ "bucket": "logs", "acl": "private", "region": "us-east-1" }))];
    let far = fixtures::plan_of([fixtures::resource(
        "aws_s3_bucket.logs",
        "create",
        json!({ "after": elsewhere[0].1, "after_unknown": { "id": true, "arn": true } }),
    )]);
    let numbers = [("random_password.db", json!({ "length": 16 }))];
    let renamed = [("aws_s3_bucket.other", logs[0].1.clone())];
    for (case, plans, expected) in [
        ("the same", vec![("a", gives(&logs)), ("b", takes(&logs))], "0 → 1"),
        ("edited on the way", vec![("a", gives(&logs)), ("b", takes(&edited))], "0 → 1?"),
        ("another name", vec![("a", gives(&logs)), ("b", takes(&bucket("data")))], ""),
        ("another region", vec![("a", gives(&logs)), ("b", far)], ""),
        ("two workspaces", vec![("a", gives(&logs)), ("a", takes(&logs))], ""),
        ("two takers", vec![("a", gives(&logs)), ("b", takes(&logs)), ("c", takes(&logs))], ""),
        ("two givers", vec![("a", gives(&logs)), ("b", gives(&logs)), ("c", takes(&logs))], ""),
        ("only numbers", vec![("a", gives(&numbers)), ("b", takes(&numbers))], ""),
        ("a rename at home", vec![("a", plan_of(&logs, &renamed)), ("b", takes(&logs))], ""),
    ] {
        let found = matched(plans);
        let show = |it: &Handover| format!("{} → {}{}", it.giver, it.taker, if it.is_in_doubt { "?" } else { "" });
        assert_eq!(found.iter().map(show).join(", "), expected, "{case}");
    }
}

fn queue(id: &str, arn: &str) -> Json {
    json!({ "id": id, "arn": arn, "name": "jobs" })
}

fn change(action: &str, change: Json) -> Json {
    let mut entry = fixtures::resource("x_queue.jobs", action, change);
    entry["type"] = "x_queue".into();
    entry
}

/// Tries to import a queue from a provider that knows it by `accepted`, finds `found`, and plans `action` for it.
fn import(before_sensitive: Json, accepted: &str, found: &Json, action: &str) -> Analysis {
    let stored = queue("q-4711", "arn:q");
    let created = json!({ "after": { "name": "jobs" }, "after_unknown": { "id": true, "arn": true } });
    let taker = fixtures::plan_of([change("create", created)]);
    let giver =
        fixtures::plan_of([change("delete", json!({ "before": stored, "before_sensitive": before_sensitive }))]);
    let objects = matched(vec![("a", giver), ("b", taker.clone())]);
    let files = Files::from([("main.tf".into(), "resource \"x_queue\" \"jobs\" {}\n".into())]);
    let empty = Evidence::read(&EngineOutput::default(), &Secrets::default(), PlanOperation::default(), Engine::Tofu);
    let evidence = Evidence { plan: Some(taker), source: Some(source(Engine::Tofu, &files)), ..empty };
    take_part(&evidence, &ProofTask::Import(objects), &mut |trial| {
        let Trial::Plan { edits, .. } = trial else { unreachable!() };
        let imported = change(action, json!({ "before": found, "after": found, "importing": { "id": accepted } }));
        let plan = match edits[0].after.as_ref().unwrap().contains(&format!("id = \"{accepted}\"")) {
            true => json!({ "format_version": "1.2", "resource_changes": [imported] }),
            false => json!({ "format_version": "1.2", "errored": true }),
        };
        EngineOutput { plan: Some(plan.to_string().into()), ..EngineOutput::default() }
    })
}

#[test]
fn the_trial_picks_the_import_id_and_no_secret_is_tried() {
    let (same, nothing) = (queue("q-4711", "arn:q"), json!({}));
    for (sensitive, accepted, found, action, expected) in [
        (&nothing, "q-4711", &same, "no-op", "imported"),
        (&nothing, "jobs", &same, "update", "imported"),
        // As the AWS provider imports an ECS cluster.
        (&nothing, "jobs", &queue("spelt-otherwise", "arn:q"), "no-op", "imported"),
        (&nothing, "jobs", &queue("q-1", "arn:another"), "no-op", "not imported"),
        (&nothing, "something else", &same, "no-op", "not imported"),
        (&nothing, "q-4711", &same, "delete,create", "not imported"),
        (&json!({ "id": true }), "q-4711", &same, "no-op", "not imported"),
        (&json!({ "id": true, "arn": true, "name": true }), "q-4711", &same, "no-op", "secret"),
    ] {
        let outcome = match *import(sensitive.clone(), accepted, found, action).part.unwrap() {
            Ok(fix) if fix.fixed.import == 1 => "imported",
            Err(Obstacle::NotImported(..)) => "not imported",
            Err(Obstacle::SecretId(_)) => "secret",
            other => panic!("{other:?}"),
        };
        assert_eq!(outcome, expected, "{sensitive} {accepted} {found} {action}");
    }
}

#[test]
fn a_block_is_forgotten_whole_or_not_at_all() {
    let nodes = [0, 1].map(|at| (format!("x_node.n[{at}]"), json!({ "name": format!("node-{at}") })));
    let empty = Evidence::read(&EngineOutput::default(), &Secrets::default(), PlanOperation::default(), Engine::Tofu);
    let evidence =
        Evidence { plan: Some(plan(&nodes, &[])), source: Some(source(Engine::Tofu, &Files::new())), ..empty };
    let task = ProofTask::Forget { edits: Vec::new(), addresses: vec![nodes[0].0.clone()] };
    let part = take_part(&evidence, &task, &mut |_| unreachable!("no trial could help")).part;
    assert_eq!(part.as_deref(), Some(&Err(Obstacle::PartOfBlock("x_node.n".into()))));
}
