use super::*;
use crate::config::{PROJECTS_FILE_LIMIT, write_projects};
use crate::model::{Engine, Engines, Moment, Requirement};

fn list(text: &str) -> Result<Vec<Entry>, ConfigError> {
    let layout = Layout {
        modules: vec!["a", "envs/dev", "envs/prod", "envs/prod/child", "old", "old/x"],
        roots: vec!["a", "envs/dev", "envs/prod", "old", "old/x"],
        has_file: &|path| path == "a/env/staging.tfvars",
        engines: &Engines { default: "tofu".into(), named: [("terraform-1.5.7".into(), Engine::Terraform)].into() },
    };
    let (entries, _) =
        Projects::read(&File::decode("atlantis.yaml", text.as_bytes(), PROJECTS_FILE_LIMIT)?)?.list(&layout)?;
    write_projects(&Vec::from_iter(&entries)).expect("`furrow.yaml` can say the same");
    Ok(entries)
}

fn names(text: &str) -> Vec<String> {
    list(text).unwrap().into_iter().map(|entry| entry.name).collect()
}

/// The keys that are named, with a `!` before each that blocks.
fn named(entry: &Entry) -> String {
    let keys = entry.rules.unsupported.iter().map(|key| format!("{}{}", if key.blocks { "!" } else { "" }, key.key));
    keys.collect::<Vec<_>>().join(" ")
}

fn with_workflow(stages: &str) -> Entry {
    list(&format!("projects: [{{dir: a, workspace: staging, workflow: w}}]\nworkflows: {{w: {stages}}}"))
        .unwrap()
        .remove(0)
}

#[test]
fn projects_are_listed_expanded_and_discovered() {
    assert_eq!(names("version: 3"), ["a", "envs/dev", "envs/prod", "old", "old/x"]);
    assert_eq!(names("autodiscover: {mode: Disabled}"), [""; 0]);
    assert_eq!(names("projects: [{dir: 'envs/*'}, {dir: /envs/prod/, name: prod}]"), ["envs/dev", "prod"]);
    assert_eq!(
        names(
            "autodiscover: {mode: enabled, ignore_paths: ['old/**', envs/dev]}\nprojects: [{dir: a, name: envs/prod}]"
        ),
        ["envs/prod", "envs/prod-2"]
    );
    assert_eq!(
        names(
            "projects: [{dir: .}, {dir: ., workspace: qa}, {dir: a, workspace: x}, {dir: a, workspace: y}, \
             {dir: old, workspace: z}]"
        ),
        [".", "qa", "a/x", "a/y", "old"]
    );
}

#[test]
fn a_project_s_keys_are_supported() {
    let text = r"
version: 3
parallel_plan: true
automerge: false
projects:
  - &first
    dir: a
    name: 007
    branch: /^release\/1\.0$/
    terraform_version: v1.5.7
    apply_requirements: [approved, undiverged]
    repo_locks: {mode: on_apply}
    autoplan: {when_modified: ['*.tf', ' ../modules/**.tf', '!/docs/', ..]}
  - {<<: *first, name: b, workspace: staging, execution_order_group: 2}
  - {dir: old, execution_order_group: -1, terraform_distribution: opentofu}
  - {dir: old/x, depends_on: ['007']}
";
    let [first, second, third, fourth] = list(text).unwrap().try_into().unwrap();
    assert_eq!((first.name.as_str(), first.rules.branch.as_deref()), ("007", Some("release/1.0")));
    assert_eq!((first.engine.as_deref(), third.engine.as_deref()), (Some("1.5.7"), Some("tofu")));
    assert_eq!(first.rules.require, [Requirement::Approved, Requirement::UpToDate].into());
    assert_eq!(first.watch, ["./*.tf", "../modules/**/*.tf", "!./docs", "./.."]);
    assert_eq!(named(&first), "");
    assert_eq!((&second.rules, second.var_files), (&first.rules, vec!["env/staging.tfvars".to_owned()]));
    assert_eq!(second.depends_on, ["007", "old", "old/x"]);
    assert_eq!(fourth.depends_on, ["007", "old"]);
}

#[test]
fn a_workflow_gives_var_files_backend_settings_and_steps() {
    let entry = with_workflow(
        r#"{
        apply: {steps: [
            run: ./guard,
            {init: {extra_args: [-backend-config=b.hcl]}},
            apply,
            run: {command: "echo 'x'", shell: bash}]},
        plan: {steps: [
            run: tflint,
            init: {extra_args: [-backend-config, b.hcl, '-backend-config="key=a/${WORKSPACE}"', -input=false]},
            plan: {extra_args: ["-var-file one.tfvars", --var-file=$WORKSPACE.tfvars]},
            show,
            run: {command: infracost, output: hide}]}}"#,
    );
    assert_eq!(named(&entry), "");
    assert_eq!(entry.backend_config, ["b.hcl", "key=a/staging"]);
    assert_eq!(entry.var_files, ["one.tfvars", "staging.tfvars", "env/staging.tfvars"]);
    let steps: Vec<_> = entry.rules.steps.iter().map(|step| (step.moment, step.command.as_str())).collect();
    let expected = [
        (Moment::BeforePlan, "tflint"),
        (Moment::AfterPlan, "exec >/dev/null 2>&1\ninfracost"),
        (Moment::BeforeApply, "./guard"),
        (Moment::AfterApply, r"bash -c 'echo '\''x'\'''"),
    ];
    assert_eq!(steps, expected);
}

#[test]
fn every_other_key_is_named_and_a_restriction_blocks() {
    for (keys, expected) in [
        ("workflow: on-the-server", "!workflow"),
        ("workflow: default", ""),
        ("apply_requirments: [approved]", "!apply_requirments"),
        ("apply_requirements: [policies_passed]", "!apply_requirements"),
        ("plan_requirements: [approved]", "plan_requirements"),
        ("import_requirements: [approved]", "import_requirements"),
        ("branch: '/main|release-.*/'", "!branch"),
        ("branch: /.*/", "branch"),
        ("terraform_version: 1.10", "!terraform_version"),
        ("terraform_version: 1.5.7, terraform_distribution: opentofu", "!terraform_version"),
        ("policy_check: true, custom_policy_check: true", "!custom_policy_check !policy_check"),
        ("autoplan: {enabled: false, when: x}", "autoplan.enabled !autoplan.when"),
        ("repo_locking: false, silence_pr_comments: [plan]", "repo_locking silence_pr_comments"),
        ("depends_on: [gone]", "depends_on"),
    ] {
        assert_eq!(named(&list(&format!("projects: [{{dir: a, {keys}}}]")).unwrap()[0]), expected, "{keys}");
    }
    let top = "automerge: true\nparallel_apply: false\npolicies: {owners: x}\nnew: 1\nx-a: 1\nworkflows: {spare: }";
    assert_eq!(named(&list(top).unwrap()[0]), "automerge !new parallel_apply !policies workflows.spare");
}

#[test]
fn a_workflow_that_does_something_else_blocks() {
    let plan = |steps: &str| format!("{{plan: {{steps: [{steps}]}}}}");
    for (stages, expected) in [
        ("{apply: {steps: []}}".to_owned(), "!workflows.w.apply"),
        ("{apply: {steps: [run: make apply]}}".to_owned(), "!workflows.w.apply"),
        ("{aply: {steps: [apply]}}".to_owned(), "!workflows.w.aply"),
        ("{apply: {step: [apply]}}".to_owned(), "!workflows.w.apply.step"),
        ("{policy_check: {steps: [show]}, import: {}}".to_owned(), "workflows.w.import !workflows.w.policy_check"),
        (plan("run: terragrunt plan"), "!workflows.w.plan"),
        (plan("run: terraform init -backend-config=x, plan"), "!workflows.w.plan"),
        (plan("init, plan, run: terraform apply -auto-approve"), "!workflows.w.plan"),
        (plan("env: {name: TF_VAR_x, value: y}, init, plan"), "!workflows.w.plan"),
        (plan("run: test $USER_NAME = maya, init, plan"), "!workflows.w.plan"),
        (plan("init, plan: {extra_args: [-var, a=b]}"), "!workflows.w.plan"),
        (plan("init, plan: {extra_args: [-target=a.b]}"), "!workflows.w.plan"),
        (plan("init, plan: {extra_args: ['-var-file=\"unclosed']}"), "!workflows.w.plan"),
        (plan("init, plan: {extra_args: [-var-file, /home/x.tfvars]}"), "!workflows.w.plan"),
        (plan("init: {extra_args: [-backend-config=key=$KEY]}, plan"), "!workflows.w.plan"),
        (plan("init, plan: {extra_args: [-lock, false]}"), "workflows.w.plan"),
        (plan("init, plan, run: echo now terraform apply"), ""),
        (plan("init, run: tflint, plan"), "workflows.w.plan"),
        (plan("init, plan, run: {command: x, output: [{filter_regex: y}]}"), "workflows.w.plan"),
    ] {
        assert_eq!(named(&with_workflow(&stages)), expected, "{stages}");
    }
}

#[test]
fn faults_name_the_line_and_a_remedy() {
    let errors = [
        "version: 1",
        "projects:\n- dir: a\n- dir: ../b",
        "projects:\n- name: a",
        "projects:\n- {dir: 'a/*', name: a}",
        "projects:\n- {dir: a, name: x}\n- {dir: b, name: x}",
        "projects:\n- {dir: a, workspace: $HOME}",
        "projects:\n- {dir: a, terraform_distribution: pulumi}",
        "projects:\n- {dir: a, depends_on: [b]}\n- {dir: b, execution_order_group: 1}",
    ];
    insta::assert_snapshot!(errors.map(|text| list(text).unwrap_err().to_string()).join("\n"), @r"
    atlantis.yaml, line 1: furrow reads versions 2 and 3; write `version: 3`
    atlantis.yaml, line 3: `dir` is outside the repository; give a path from the repository's root
    atlantis.yaml, line 2: the key `dir` is missing; add it
    atlantis.yaml, line 2: a `dir` with a wildcard can match many projects; remove `name`
    atlantis.yaml, line 3: two projects are named `x`; give one another `name`
    atlantis.yaml, line 2: `workspace` must start with a letter or digit, and contain only letters, digits, `-`, `_` and `.`
    atlantis.yaml, line 2: unknown value `pulumi`; use one of: opentofu, tofu, terraform
    atlantis.yaml, line 2: `depends_on` has a cycle: a → b → a; remove one dependency
    ");
}
