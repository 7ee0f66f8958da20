mod patterns;

use std::collections::BTreeSet;

use super::*;
use crate::config::PROJECTS_FILE_LIMIT;
use crate::model::{Approve, FindingKind, Moment, OutputRef};

fn read(text: &str) -> Result<Option<Vec<Entry>>, ConfigError> {
    let projects = Projects::read(&File::decode("furrow.yaml", text.as_bytes(), PROJECTS_FILE_LIMIT)?)?;
    let (settings, has_file, files_matching) = (&Default::default(), &|_: &str| true, &|_: &str| [].into());
    let layout = Layout {
        modules: vec![],
        roots: vec![],
        units: [].into(),
        has_file,
        files_matching,
        settings,
        is_servers_file: false,
    };
    projects.list(&layout)?;
    Ok(projects.items.as_ref().map(|_| projects.plain().map(|(_, entry)| entry.clone()).collect()))
}

fn only(item: &str) -> Entry {
    read(&format!("projects:\n  - {item}\n")).unwrap().unwrap().remove(0)
}

#[test]
fn the_example_loads_however_it_was_saved() {
    let text = include_str!("../../../../config/furrow.yaml");
    let entries = read(text).unwrap().unwrap();
    assert!(entries.iter().any(|entry| entry.ephemeral));
    assert_eq!(
        read(&format!("\u{feff}{}", text.replace('\n', " \r\n").replace(": ", ":\u{a0}"))).unwrap().unwrap(),
        entries
    );
}

#[test]
fn a_file_without_projects_leaves_them_to_discovery() {
    for text in ["", "# nothing yet\n", "projects:\n", "{}"] {
        assert_eq!(read(text), Ok(None), "{text:?}");
    }
    assert_eq!(read("projects: []"), Ok(Some(Vec::new())));
}

#[test]
fn defaults_follow_the_kind_of_project() {
    assert_eq!(only("{dir: ./infra/web/}"), Entry::discovered("infra/web"));
    let preview = only("{dir: app, ephemeral: True, approve: 'Auto '}");
    assert_eq!(preview.workspace, "pr-{pr}");
    assert_eq!(
        preview.rules,
        Rules { approve: Approve::Auto, approve_teardown: Approve::Auto, ..Rules::defaults(true) }
    );
}

#[test]
fn a_state_address_for_each_pull_request_needs_no_workspace() {
    let preview =
        only("{dir: app, ephemeral: true, backend_config: {retry_max: 3, address: 'https://s.example/{pr}'}}");
    assert_eq!(preview.workspace, "default");
    assert_eq!(preview.backend_config, ["address=https://s.example/{pr}", "retry_max=3"]);
}

#[test]
fn faults_name_the_line_and_a_remedy() {
    let errors = [
        "  - dir: b\n    ephemerel: true",
        "  - dir: b\n    approve: automatic",
        "  - dir: b\n    ephemeral: true\n    ttl: 3",
        "  - dir: b\n   approve: auto",
        "  - name: b",
        "  - dir: ../b",
        "  - dir: a",
        "  - dir: b\n    ephemeral: true\n    workspace: shared",
        "  - dir: b\n    workspace: pr-{pr}",
        "  - dir: b\n    workspace: -lock=false",
        "  - dir: b\n    ttl: 3d",
        "  - dir: b\n    depends_on: [aa]",
        "  - dir: b\n    depends_on: [c]\n  - dir: c\n    depends_on: [b]",
        "  - {dir: b, depends_on: d}\n  - {dir: c, depends_on: [a, d]}\n  - {dir: d, inputs: {x: e.x}}\n  \
         - {dir: e, depends_on: c}",
        "  - dir: b\n    inputs: {x: aa.id}",
        "  - dir: b\n    inputs: {x: a}",
        "  - dir: b\n    ignore_findings: [index-shfit]",
        "  - dir: b\n    policies: ../policy",
        "  - dir: b\n    steps: {before_plans: x}",
        "  - dir: b\n    steps:\n      before_plan:\n        - echo a: b",
        "  - dir: b\n    ephemeral: maybe",
        "  - dir: b\n    dir: c",
        "  - <<: *nothing",
        "polices: [x]",
        "defaults: &usual {approve: auto}",
    ]
    .map(|rest| read(&format!("projects:\n  - dir: a\n{rest}\n")).unwrap_err().to_string());
    insta::assert_snapshot!(errors.join("\n"), @r#"
    furrow.yaml, line 4: unknown key `ephemerel`; did you mean `ephemeral`?
    furrow.yaml, line 4: unknown value `automatic`; use one of: manual, auto
    furrow.yaml, line 5: expected a length of time from 1s to 3650d, such as `90s`, `45m`, `12h` or `3d`
    furrow.yaml, line 4: while parsing a block collection, did not find expected '-' indicator; check the indentation, quotes and brackets there
    furrow.yaml, line 3: the key `dir` is missing; add it
    furrow.yaml, line 3: `dir` is outside the repository; give a path from the repository's root
    furrow.yaml, line 3: two projects are named `a`; give one another `name`
    furrow.yaml, line 3: every pull request would share one state; put `{pr}` in `workspace` or `backend_config`
    furrow.yaml, line 3: only an ephemeral project can use `{pr}`; add `ephemeral: true`
    furrow.yaml, line 3: `workspace` must start with a letter or digit, and contain only letters, digits, `-`, `_`, `.` and `{pr}`
    furrow.yaml, line 3: only an ephemeral project expires; remove `ttl`, or add `ephemeral: true`
    furrow.yaml, line 3: `depends_on` names `aa`, which is not a project; did you mean `a`?
    furrow.yaml, line 3: `depends_on` has a cycle: b → c → b; remove one dependency
    furrow.yaml, line 5: `depends_on` has a cycle: d → e → c → d; remove one dependency
    furrow.yaml, line 3: `inputs` names `aa`, which is not a project; did you mean `a`?
    furrow.yaml, line 3: `inputs` has `x: a`; write `variable: project.output`, such as `vpc_id: network.vpc_id`
    furrow.yaml, line 4: unknown value `index-shfit`; did you mean `index-shift`?
    furrow.yaml, line 4: `policies` takes files and directories inside the repository, such as `policy`
    furrow.yaml, line 4: unknown key `before_plans`; did you mean `before_plan`?
    furrow.yaml, line 6: write a step as a command, in quotes if it contains `: `, or as `run: COMMAND`
    furrow.yaml, line 4: expected `true` or `false`
    furrow.yaml, line 4: the key `dir` is given twice; remove one
    furrow.yaml, line 3: this alias has no anchor; define it further up, with `&`, or put the value in quotes
    furrow.yaml, line 3: unknown key `polices`; did you mean `policies`?
    furrow.yaml, line 3: unknown key `defaults`; if it only holds an anchor, name it `x-defaults`
    "#);
}

#[test]
fn alias_bombs_and_a_huge_file_are_refused() {
    let wide = format!("projects:\n- {{dir: a, watch: &w [{}]}}\n", "y,".repeat(50_000));
    let long = format!("projects:\n- {{dir: a, watch: &w {}}}\n", "y".repeat(500_000));
    let copies: String = (0..5_000).map(|n| format!("- {{dir: d{n}, var_files: *w}}\n")).collect();
    let level = |n: usize| format!("x-{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    let deep = format!("x-0: &a0 lol\n{}", (0..12).map(level).collect::<String>());
    for bomb in [wide + &copies, long + &copies, deep] {
        let message = read(&bomb).unwrap_err().message;
        assert!(message.starts_with("with its aliases expanded, the file is over the limit"), "{message}");
    }
    assert!(read(&"#".repeat(PROJECTS_FILE_LIMIT + 1)).unwrap_err().message.contains("over the limit of 1 MB"));
}

#[test]
fn a_thousand_projects_can_merge_one_template() {
    let items: String = (0..1000).map(|n| format!("  - <<: *prod\n    dir: p{n}\n")).collect();
    let entries = read(&format!("x-prod: &prod {{dir: none, approve: auto}}\nprojects:\n{items}")).unwrap().unwrap();
    assert_eq!((entries[999].dir.as_str(), entries[999].rules.approve), ("p999", Approve::Auto));
}

#[test]
fn the_published_schema_is_the_code_s() {
    let published = include_str!("../../../../config/furrow.schema.json");
    assert!(schema() == published, "run `furrow validate --schema > config/furrow.schema.json`");
    let schema: serde_json::Value = serde_json::from_str(published).unwrap();
    let keys: BTreeSet<&str> = schema["properties"].as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(keys, TOP_KEYS.into());
    assert_eq!(schema["definitions"]["Project"]["required"], serde_json::json!(["dir"]));
}

#[test]
fn top_level_rules_hold_for_every_project() {
    let text = "
appliers: acme/dev
policies: [./policy/]
ignore_findings: Index_Shift
projects:
  - dir: v1.2/net
  - dir: app
    appliers: [acme/sre]
    policies: /app.rego
    ignore_findings: [rename]
    inputs: {vpc: v1.2/net.vpc_id, zone: v1.2/net.zone}
    steps:
      after_apply: echo done
      before_plan: [tflint, {run: 'false'}, true]
";
    let [net, app] = read(text).unwrap().unwrap().try_into().unwrap();
    assert_eq!((net.rules.appliers.0, app.rules.appliers.0), (vec!["acme/dev".into()], vec!["acme/sre".into()]));
    assert_eq!(Vec::from_iter(app.rules.policies), ["app.rego", "policy"]);
    assert_eq!(app.rules.ignore_findings, [FindingKind::IndexShift, FindingKind::Rename].into());
    assert_eq!(app.depends_on, ["v1.2/net"]);
    assert_eq!(app.inputs["vpc"], OutputRef { project: "v1.2/net".into(), output: "vpc_id".into() });
    let steps: Vec<_> = app.rules.steps.iter().map(|step| (step.moment, step.command.as_str())).collect();
    let before = Moment::BeforePlan;
    assert_eq!(steps, [(before, "tflint"), (before, "false"), (before, "true"), (Moment::AfterApply, "echo done")]);
}
