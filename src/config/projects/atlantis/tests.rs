use super::*;
use crate::config::{PROJECTS_FILE_LIMIT, ProjectsFile, ScanSettings, write_projects};
use crate::model::{Engine, Engines, HookKind, Moment, Requirement};

fn list(text: &str) -> Result<Vec<Entry>, ConfigError> {
    list_on(None, text)
}

/// `server` is the text of `repos.yaml`.
fn list_on(server: Option<&str>, text: &str) -> Result<Vec<Entry>, ConfigError> {
    let server =
        server.map(|text| AtlantisServer::read(&ProjectsFile::new("repos.yaml", text.as_bytes()))).transpose()?;
    let layout = Layout {
        modules: vec!["a", "envs/dev", "envs/prod", "envs/prod/child", "old", "old/x"],
        roots: vec!["a", "envs/dev", "envs/prod", "old", "old/x"],
        has_file: &|path| path == "a/env/staging.tfvars",
        files_matching: &|_| [].into(),
        is_servers_file: false,
        units: [("unit", None)].into(),
        settings: &ScanSettings {
            engines: Engines { named: [("terraform-1.5.7".into(), Engine::Terraform)].into(), ..Engines::default() },
            atlantis: server.map(|server| server.for_repo("git.example.com/acme/infra")),
            default_branch: "main".into(),
            ..ScanSettings::default()
        },
    };
    let entries =
        Projects::read(&File::decode("atlantis.yaml", text.as_bytes(), PROJECTS_FILE_LIMIT)?)?.list(&layout)?.entries;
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
        ("apply_requirements: [reviewed]", "!apply_requirements"),
        ("plan_requirements: [approved]", "plan_requirements"),
        ("import_requirements: [aproved]", "!import_requirements"),
        ("branch: '/release-.*/'", "!branch"),
        ("branch: '/main|release-.*/'", "branch"),
        ("branch: /.*/", ""),
        ("policy_check: true, custom_policy_check: true", "!custom_policy_check !policy_check"),
        ("autoplan: {enabled: false, when: x}", "!autoplan.when"),
        ("repo_locking: false, silence_pr_comments: [plan]", "repo_locking silence_pr_comments"),
        ("depends_on: [gone]", "depends_on"),
    ] {
        assert_eq!(named(&list(&format!("projects: [{{dir: a, {keys}}}]")).unwrap()[0]), expected, "{keys}");
    }
    let top = "automerge: true\nparallel_apply: false\npolicies: {owners: x}\nnew: 1\nx-a: 1\nworkflows: {spare: }";
    assert_eq!(named(&list(top).unwrap()[0]), "!new !policies workflows.spare");
}

#[test]
fn a_workflow_that_does_something_else_blocks() {
    let plan = |steps: &str| format!("{{plan: {{steps: [{steps}]}}}}");
    for (stages, expected) in [
        ("{apply: {steps: []}}".to_owned(), "!workflows.w.apply"),
        ("{apply: {steps: [run: terraform destroy]}}".to_owned(), "!workflows.w.apply"),
        ("{apply: {steps: [run: terraform apply x, apply]}}".to_owned(), "!workflows.w.apply"),
        ("{aply: {steps: [apply]}}".to_owned(), "!workflows.w.aply"),
        ("{apply: {step: [apply]}}".to_owned(), "!workflows.w.apply.step"),
        ("{policy_check: {steps: [show]}, import: {}}".to_owned(), "workflows.w.import !workflows.w.policy_check"),
        (plan("init, plan, plan"), "!workflows.w.plan"),
        (plan("init, plan, run: terraform apply -auto-approve"), "!workflows.w.plan"),
        (plan("env: {name: A}, init, plan"), "!workflows.w.plan"),
        (plan("init, plan: {extra_args: [-target=a.b]}"), "!workflows.w.plan"),
        (plan("init: {extra_args: [-migrate-state]}, plan"), "!workflows.w.plan"),
        (plan("init, plan: {extra_args: ['-var-file=\"unclosed']}"), "!workflows.w.plan"),
        (plan("init, plan, run: echo now terraform apply"), ""),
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

#[test]
fn a_workflows_arguments_and_variables_reach_the_engine() {
    let entry = with_workflow(
        r#"{
        plan: {steps: [
            env: {name: A, value: 01.30},
            multienv: ./many,
            init: {extra_args: [-upgrade]},
            env: {name: B, command: ./one, shell: bash},
            plan: {extra_args: ["-var 'a=b c'", -var-file=x.tfvars, -lock, false, -parallelism, 03]}]},
        apply: {steps: [apply: {extra_args: [-lock-timeout=5m]}]}}"#,
    );
    assert_eq!(named(&entry), "");
    assert_eq!(entry.vars, [crate::model::Var { name: "a".into(), value: "b c".into(), after_files: 0 }]);
    let tuning = &entry.rules.tuning;
    assert_eq!(
        [&tuning.init, &tuning.plan, &tuning.apply].map(|it| it.join(" ")),
        ["-upgrade", "-parallelism=03", "-lock-timeout=5m"]
    );
    let steps = Vec::from_iter(entry.rules.steps.iter().map(|step| (step.moment, step.label(), step.command.as_str())));
    let expected = [
        (Moment::BeforePlan, "env A".to_owned(), "01.30"),
        (Moment::BeforePlan, "multienv".to_owned(), "./many"),
        (Moment::AfterInit, "env B".to_owned(), "bash -c ./one"),
    ];
    assert_eq!(steps, expected);
}

#[test]
fn a_stage_that_needs_a_shell_or_has_no_built_in_step_is_a_script() {
    for (steps, script, var_files) in [
        ("run: make plan", "make plan", 0),
        ("init, plan: {extra_args: [-var=a=$A]}", "terraform plan -var=a=$A -out \"$PLANFILE\"", 1),
        ("init, plan: {extra_args: [-var-file, /etc/x]}", "terraform plan -var-file /etc/x -out \"$PLANFILE\"", 1),
    ] {
        let entry = with_workflow(&format!("{{plan: {{steps: [{steps}]}}}}"));
        let step = &entry.rules.steps[0];
        assert_eq!((&step.kind, step.command.as_str(), named(&entry).as_str()), (&HookKind::Script, script, ""));
        assert_eq!((entry.var_files.len(), entry.watch.join(" ").as_str()), (var_files, "./**/*.tfvars*"), "{steps}");
    }
}

#[test]
fn projects_take_turns_unless_they_are_applied_in_parallel() {
    let turns = |top: &str| {
        Vec::from_iter(list(&format!("{top}\nprojects: [dir: old, dir: a]")).unwrap().iter().map(|it| it.turn))
    };
    assert_eq!([turns(""), turns("parallel_apply: true")], [[Some(0), Some(1)], [None, None]]);
}

#[test]
fn the_servers_file_gives_the_defaults_and_limits_what_a_repository_changes() {
    let server = |keys: &str| {
        format!(
            "repos:\n- {{id: /.*/, apply_requirements: [approved], workflow: usual}}\n\
             - {{id: other.example.com/acme/infra, apply_requirements: []}}\n\
             - {{id: git.example.com/acme/infra, {keys}}}\n\
             workflows:\n  usual: {{plan: {{steps: [run: usual, plan]}}}}\n  other: {{plan: {{steps: [run: other, plan]}}}}"
        )
    };
    let own = "workflows: {own: {plan: {steps: [run: own, plan]}}}";
    for (allowed, keys, top, expected) in [
        ("", "", "", "approved usual"),
        ("apply_requirements: [mergeable]", "", "", "mergeable usual"),
        ("", "apply_requirements: []", "", "approved usual !apply_requirements"),
        ("allowed_overrides: [apply_requirements]", "apply_requirements: []", "", "usual"),
        ("", "workflow: other", "", "approved usual !workflow"),
        ("allowed_overrides: [workflow]", "workflow: other", "", "approved other"),
        ("allowed_overrides: [workflow], allowed_workflows: [usual]", "workflow: other", "", "approved !workflow"),
        ("allowed_overrides: [workflow]", "workflow: missing", "", "approved !workflow"),
        ("allowed_overrides: [workflow]", "workflow: own", own, "approved !workflow"),
        ("allowed_overrides: [workflow], allow_custom_workflows: true", "workflow: own", own, "approved own"),
        ("pre_workflow_hooks: [{run: hook, commands: plan}]", "", "", "approved hook usual"),
        ("pre_workflow_hooks: [run: ./make > atlantis.yaml]", "", "", "approved usual !pre_workflow_hooks"),
    ] {
        let entry =
            list_on(Some(&server(allowed)), &format!("projects: [{{dir: a, {keys}}}]\n{top}")).unwrap().remove(0);
        let steps = entry.rules.steps.iter().filter_map(|step| step.command.lines().last().map(str::to_owned));
        let words = entry.rules.require.iter().map(ToString::to_string).chain(steps).chain([named(&entry)]);
        assert_eq!(Vec::from_iter(words).join(" ").trim(), expected, "{allowed} / {keys}");
        assert!(!entry.rules.has_forbidden_steps(false));
    }
    assert_eq!(list_on(Some(&server("autodiscover: {ignore_paths: ['envs/*', 'old/**']}")), "").unwrap().len(), 1);
}

#[test]
fn a_fault_in_the_servers_file_names_its_line() {
    let errors = [
        "repo: []",
        "repos:\n- id: /.*/\n- id: /(/",
        "repos:\n- workflow: default",
        "repos:\n- {id: a, workflow: gone}",
        "repos:\n- {id: a, allowed_override: []}",
        "repos:\n- {id: a, apply_requirements: approved}",
    ];
    insta::assert_snapshot!(errors.map(|text| list_on(Some(text), "").unwrap_err().to_string()).join("\n"), @r#"
    repos.yaml: unknown key `repo`; did you mean `repos`?
    repos.yaml, line 3: `id` is not a regular expression; correct it
    repos.yaml, line 2: the key `id` is missing; add it, as in `id: /.*/`
    repos.yaml, line 2: the workflow `gone` is not in `workflows`; add it there
    repos.yaml, line 2: unknown key `allowed_override`; did you mean `allowed_overrides`?
    repos.yaml, line 2: `apply_requirements` is not as Atlantis takes it: invalid type: string "approved", expected a sequence; correct it
    "#);
}

#[test]
fn a_units_usual_steps_become_the_built_in_ones() {
    let of = |dir: &str, steps: &str| {
        let file = format!("projects: [{{dir: {dir}, workflow: w}}]\nworkflows: {{w: {{plan: {{steps: [{steps}]}}}}}}");
        let entry = list(&file).unwrap().remove(0);
        (
            entry.rules.steps.len(),
            entry.var_files.join(" "),
            entry.engine.unwrap_or_default(),
            named(&list(&file).unwrap()[0]),
        )
    };
    let either =
        r#"run: "if [ -f \"terragrunt.hcl\" ]; then\n terragrunt plan -out=$PLANFILE\nelse\n terraform plan\nfi\n""#;
    for (dir, steps, scripts, var_files, engine) in [
        ("unit", "run: 'terragrunt init && terragrunt run --log-level=error -- plan -out ${PLANFILE}'", 0, "", ""),
        ("unit", "run: 'terragrunt plan -var-file=a.tfvars -out \"$PLANFILE\" $COMMENT_ARGS'", 0, "a.tfvars", ""),
        (
            "unit",
            &format!("env: {{name: TERRAGRUNT_TFPATH, command: 'echo \"terraform\"'}}, {either}"),
            0,
            "",
            "terraform",
        ),
        ("a", either, 1, "", ""),
        ("unit", "run: 'terragrunt plan | tfmask'", 1, "", ""),
        ("unit", "run: 'terragrunt plan --source=../a'", 1, "", ""),
        ("unit", "run: 'terragrunt plan -var=a=$B'", 1, "", ""),
    ] {
        assert_eq!(of(dir, steps), (scripts, var_files.into(), engine.into(), String::new()), "{steps}");
    }
    let entries = list("projects: [{dir: unit, workflow: terragrunt}, {dir: a, workflow: terragrunt}]").unwrap();
    assert_eq!(Vec::from_iter(entries.iter().map(named)), ["workflow", "!workflow"]);
}
