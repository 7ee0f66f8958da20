//! Findings from plan JSON alone: recorded plans, and made-up ones in the layouts of real providers.

use std::path::Path;

use serde_json::{Value as Json, json};

use super::{assert_says, comment, names};
use crate::findings::of_plan;
use crate::model::Analysis;
use crate::plan::{Plan, Secrets, block_address, fixtures};

#[test]
fn of_all_recorded_plans_only_the_subnets_have_a_finding() {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    let mut dirs = vec![fixtures::directory()];
    if shared.exists() {
        dirs.extend([shared.join("plans"), shared.join("public-plans")]);
    } else {
        eprintln!("there is no ../shared, so only the project's own plans are checked");
    }
    let files = dirs.iter().flat_map(|dir| dir.read_dir().unwrap()).map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "json")) {
        let analysis = of_plan(&Plan::read(&std::fs::read(&file).unwrap(), &Secrets::default()).unwrap());
        if file.file_name().unwrap().to_string_lossy().starts_with("aws.") {
            assert_eq!(names(&analysis), ["index-shift"]);
            assert_says(
                &analysis,
                &[
                    "`alpha` was removed from the `count` list of `aws_subnet.node`",
                    "`beta` (1 → 0) and `gamma` (2 → 1)",
                ],
            );
        } else {
            assert_eq!(names(&analysis), [""; 0], "{}", file.display());
        }
    }
}

fn analysis(before: &[(String, Json)], after: &[(String, Json)]) -> Analysis {
    of_plan(&plan(before, after))
}

/// The plan from one set of objects to another, as a provider with computed attributes makes it. A
/// change of `zone` or `cidr` forces a replacement, and the string `?` is an unknown value.
pub fn plan(before: &[(String, Json)], after: &[(String, Json)]) -> Plan {
    let mut objects = std::collections::BTreeMap::<&String, [Option<&Json>; 2]>::new();
    for (side, all) in [before, after].into_iter().enumerate() {
        all.iter().for_each(|(address, values)| objects.entry(address).or_default()[side] = Some(values));
    }
    let mut arguments = std::collections::BTreeMap::new();
    let changes = objects.into_iter().enumerate().map(|(number, (address, [old, new]))| {
        let actions = match (old, new) {
            (None, _) => "create",
            (_, None) => "delete",
            _ if old == new => "no-op",
            (Some(old), Some(new)) if ["zone", "cidr"].iter().any(|key| old[key] != new[key]) => "delete,create",
            _ => "update",
        };
        let block = block_address(address);
        arguments.extend(new.map(|new| (block.clone(), new.clone())));
        let stored = |values: &Json| {
            let mut values = values.clone();
            (values["id"], values["region"]) =
                (format!("i-{}", "abcdefghij".repeat(number % 7 + 1)).into(), "eu-west-1".into());
            values["arn"] = format!("arn:aws:{number:x}z").into();
            values
        };
        let mut unknown = json!({ "id": actions.contains("create"), "arn": actions.contains("create") });
        for (name, _) in new.iter().flat_map(|new| new.as_object().unwrap()).filter(|(_, value)| *value == "?") {
            unknown[name] = true.into();
        }
        let change = json!({ "before": old.map(stored), "after": new.map(stored), "after_unknown": unknown });
        let mut entry = fixtures::resource(address, actions, change);
        entry["type"] = block.rsplit('.').nth(1).into();
        entry
    });
    let changes: Vec<Json> = changes.collect();
    // A block's address can stand for the calls that lead to it.
    let resources: Vec<_> =
        arguments.iter().map(|(block, set)| json!({ "address": block, "expressions": set })).collect();
    let existing: Vec<_> =
        before.iter().map(|(address, values)| json!({ "address": address, "depends_on": values["needs"] })).collect();
    fixtures::plan(json!({
        "resource_changes": changes,
        "configuration": { "root_module": { "resources": resources } },
        "prior_state": { "values": { "root_module": { "resources": existing } } },
    }))
}

fn counted(items: &str, values: impl Fn(usize, &str) -> Json) -> Vec<(String, Json)> {
    let present = items.split(' ').enumerate().filter(|(_, item)| *item != "_");
    present.map(|(index, item)| (format!("aws_instance.node[{index}]"), values(index, item))).collect()
}

#[test]
fn counted_instances() {
    type Layout = fn(usize, &str) -> Json;
    let named: Layout =
        |index, item| json!({ "tags": { "Name": item, "Index": index }, "zone": (["a", "b", "c"][index % 3]) });
    let nested: Layout =
        |_, item| json!({ "disk": [{ "label": item, "size": 8 }], "policy": json!({ "for": item }).to_string() });
    let sized: Layout = |index, item| json!({ "name": (["api", "db", "web"][index]), "size": item });
    let bare: Layout = |_, item| json!({ "cidr": item });
    let numbered: Layout = |index, item| json!({ "name": format!("{item}-{:02}", index + 1) });
    let cases = [
        (named, "ana ben cho", "ana cho", "index-shift"),
        (named, "ana ben cho", "cho ana ben", "index-shift"),
        (named, "ana ben cho", "ben cho dev", "index-shift"),
        (named, "ana", "ben ana", "index-shift"),
        (named, "ana _ cho dev", "ana cho dev", "index-shift"),
        (nested, "ana ben cho", "ben cho", "index-shift"),
        (numbered, "ana ben cho", "ana cho", "index-shift"),
        (bare, "10.0.1.0 10.0.2.0 10.0.3.0", "10.0.2.0 10.0.3.0", "index-shift"),
        (bare, "n0 n1 n2", "n1 n2", "index-shift"),
        (bare, "ana _ cho", "ana cho", "index-hole"),
        (numbered, "vm _ _ vm vm", "vm vm vm", "index-hole"),
        (bare, "ana _ cho", "ana ben", ""),
        (named, "ana ben", "ana ben cho", ""),
        (named, "ana ben cho", "ana ana cho", ""),
        (numbered, "old old old", "new new", ""),
        (sized, "small large", "large", ""),
        (sized, "small large", "large small", ""),
        (sized, "small medium large", "medium large huge", ""),
        (nested, "small large", "large huge", ""),
        (bare, "vm-0 vm-1 vm-2", "vm-1 vm-2 vm-3", ""),
        (bare, "10.0.1.0 10.0.2.0", "10.0.2.0 10.0.3.0", ""),
    ];
    for (layout, old, new, expected) in cases {
        assert_eq!(names(&analysis(&counted(old, layout), &counted(new, layout))).concat(), expected, "{old} to {new}");
    }
}

#[test]
fn deletions_beside_creations() {
    let objects = |all: Json| all.as_object().unwrap().clone().into_iter().collect::<Vec<_>>();
    let site = |module: &str, name: &str| {
        let (bucket, key) = (format!("{module}.a_bucket.b"), format!("{module}.a_key.k"));
        json!({ bucket: { "bucket": name }, key: { "length": 8 } })
    };
    let rule = |address: &str, port: u16| json!({ address: { "port": port, "protocol": "tcp", "type": "ingress" } });
    let cases = [
        (rule("a_rule.ssh", 22), rule("a_rule.admin", 22), "`a_rule.ssh` → `a_rule.admin`"),
        (rule("a_rule.ssh", 22), rule("module.net.a_rule.ssh", 22), "`a_rule.ssh` → `module.net.a_rule.ssh`"),
        (rule("a_rule.ssh", 22), rule("a_rule.ssh[0]", 22), "`a_rule.ssh` → `a_rule.ssh[0]`"),
        (site("module.s[0]", "blog"), site("module.s[\"x\"]", "blog"), "`module.s[0]` → `module.s[\"x\"]` looks"),
        (
            json!({ "a_policy.a": { "json": "{\"a\": 1, \"b\": \"Allow\"}" } }),
            json!({ "a_policy.b": { "json": "{\"b\":\"Allow\",\"a\":1}" } }),
            "`a_policy.a` → `a_policy.b`",
        ),
        (rule("a_rule.ssh", 22), rule("a_rule.web", 443), ""),
        (rule("a_rule.in[\"ssh\"]", 22), rule("a_rule.in[\"admin\"]", 22), "→ `a_rule.in[\"admin\"]`"),
        (
            json!({ "a_vm.all[\"a\"]": { "size": "small" }, "a_vm.all[\"b\"]": { "size": "small" } }),
            json!({ "a_vm.all[\"a\"]": { "size": "small" }, "a_vm.all[\"c\"]": { "size": "small" } }),
            "",
        ),
        (rule("a_rule.ssh", 22), rule("b_rule.ssh", 22), ""),
        (site("module.shop", "shop"), site("module.docs", "docs"), ""),
        (site("module.s[\"shop\"]", "shop"), site("module.s[\"docs\"]", "docs"), ""),
        (json!({ "a_marker.a": {} }), json!({ "a_marker.b": {} }), ""),
        (
            json!({
                "a_bucket.old": { "bucket": "old" },
                "a_acl.old": { "of": "old", "acl": "private", "needs": ["a_bucket.old"] },
            }),
            json!({ "a_bucket.new": { "bucket": "new" }, "a_acl.new": { "of": "?", "acl": "private", "needs": "?" } }),
            "",
        ),
    ];
    for (old, new, expected) in cases {
        let analysis = analysis(&objects(old), &objects(new));
        assert_eq!(analysis.findings.is_empty(), expected.is_empty(), "{expected}\n{}", comment(&analysis));
        assert_says(&analysis, &[expected]);
    }
}

#[test]
fn a_large_plan_gets_a_short_finding() {
    let items = |from: usize| (from..500).map(|item| format!("user{item}x")).collect::<Vec<_>>().join(" ");
    let user = |_, item: &str| json!({ "name": item });
    let rules =
        |name: &'static str| (0..250).map(move |index| (format!("a_rule.{name}[{index}]"), json!({ "kind": "same" })));
    let [before, after] =
        [(0, "old"), (1, "new")].map(|(from, name)| [counted(&items(from), user), rules(name).collect()].concat());
    let analysis = analysis(&before, &after);
    assert_eq!(names(&analysis), ["index-shift", "rename"]);
    assert_says(&analysis, &["and 495 more", "`a_rule.old` → `a_rule.new` looks", "the 250 existing objects"]);
    assert!(comment(&analysis).len() < 2_000);
}

#[test]
fn the_picture_leaves_out_what_other_arrows_imply() {
    let chain = [
        ("a_net.main", json!([])),
        ("a_vm.web[0]", json!(["a_net.main"])),
        ("a_vm.web[1]", json!(["a_net.main"])),
        ("a_pool.main", json!(["a_net.main", "a_vm.web"])),
        ("a_log.alone", json!([])),
    ];
    let analysis = analysis(&chain.map(|(address, needs)| (address.to_owned(), json!({ "needs": needs }))), &[]);
    assert_eq!(names(&analysis), [""; 0]);
    let picture = r#"```mermaid
flowchart LR
  n0["a_net.main"]
  n1["a_pool.main"]
  n2["a_vm.web ×2"]
  n1 --> n2
  n2 --> n0
```"#;
    assert_says(&analysis, &[picture]);
}
