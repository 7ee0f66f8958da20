use super::*;
use crate::config::{PROJECTS_FILE_LIMIT, read_projects};

fn read(text: &str) -> Result<Option<Vec<Entry>>, ConfigError> {
    read_projects("furrow.yaml", text.as_bytes()).map(|manifest| manifest.listed)
}

fn only(item: &str) -> Entry {
    read(&format!("projects:\n  - {item}\n")).unwrap().unwrap().remove(0)
}

#[test]
fn the_example_loads_however_it_was_saved() {
    let text = include_str!("../../../config/furrow.yaml");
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
    ]
    .map(|rest| read(&format!("projects:\n  - dir: a\n{rest}\n")).unwrap_err().to_string());
    insta::assert_snapshot!(errors.join("\n"), @r#"
    furrow.yaml, line 4: unknown key `ephemerel`; did you mean `ephemeral`?
    furrow.yaml, line 4: unknown value `automatic`; use one of: manual, auto
    furrow.yaml, line 5: expected a length of time from 1s to 3650d, such as `90s`, `45m`, `12h` or `3d`
    furrow.yaml, line 4: while parsing a block collection, did not find expected '-' indicator; check the indentation, quotes and brackets there
    furrow.yaml, line 3: the key `dir` is missing; add it
    furrow.yaml, line 3: `dir` leaves the repository; give a path from its root
    furrow.yaml, line 3: two projects are named `a`; give one another `name`
    furrow.yaml, line 3: every pull request would share one state; put `{pr}` in `workspace` or `backend_config`
    furrow.yaml, line 3: only an ephemeral project has a `{pr}`; add `ephemeral: true`
    furrow.yaml, line 3: a workspace's name starts with a letter or digit, and holds only those, `-`, `_`, `.` and `{pr}`
    furrow.yaml, line 3: only an ephemeral project expires; remove `ttl`, or add `ephemeral: true`
    furrow.yaml, line 3: `depends_on` names `aa`, which is no project; did you mean `a`?
    furrow.yaml, line 3: `depends_on` goes in a cycle: b → c → b; remove one link
    "#);
}

#[test]
fn an_alias_bomb_and_a_huge_file_are_refused() {
    let mut bomb = String::from("projects:\n  - dir: a\n    watch: &w [x, x, x, x, x, x, x, x]\n");
    bomb.push_str(&format!("    var_files: &v [{}]\n", "y,".repeat(50_000)));
    bomb.extend((0..5_000).map(|n| format!("  - {{dir: d{n}, var_files: *v}}\n")));
    assert!(read(&bomb).is_err());
    assert!(read(&"#".repeat(PROJECTS_FILE_LIMIT + 1)).unwrap_err().message.contains("over the limit of 1 MB"));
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
