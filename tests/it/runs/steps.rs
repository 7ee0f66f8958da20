//! A project's own steps, the server's policies, and engines by name.

use super::{Scratch, on_path, plain};
use crate::hosts::Kind;
use crate::world::{Cloud, Settings, World, has, lacks};

const ALLOWED: Settings = Settings { server: "", repo: "allow_steps = true", env: &[] };

#[tokio::test]
async fn steps_know_the_run_and_cannot_swap_its_plan_or_its_workspace() {
    let cloud = Cloud::start().await;
    let projects = r#"
projects:
  - name: web
    dir: prod
    steps:
      before_plan: echo generated > name.txt
      after_plan:
        - echo "$PROJECT_NAME $REPO_REL_DIR $WORKSPACE $HEAD_BRANCH_NAME $PULL_NUM $HEAD_COMMIT" | tr ' ' ,
        - test "$DIR" = "$PWD" && test "$PLANFILE$SHOWFILE" = "$FURROW_PLAN$FURROW_PLAN_JSON"
        - printf '\033[31m%s\033[0m\n' "$(grep -o 'CANARY[a-z-]*' "$FURROW_PLAN_JSON" | head -n 1)" | sed 's/^/saw:/'
        - $FURROW_ENGINE plan -var label=swapped -out "$FURROW_PLAN" > /dev/null
      before_apply:
        - grep -q generated "$FURROW_PLAN_JSON"
        - $FURROW_ENGINE plan -var label=swapped -out "$FURROW_PLAN" > /dev/null
        - $FURROW_ENGINE workspace new elsewhere > /dev/null
      after_apply: [echo told-the-chat | tr - _; false, echo never | tr e E]
"#;
    let variables = "variable \"label\" { default = \"shown\" }\nvariable \"key\" {\n default = \"CANARY-key\"\n sensitive = true\n}\n";
    let main = variables.to_owned() + &cloud.resource_as("web", "${var.label}/${trimspace(file(\"name.txt\"))}", "");
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", projects), ("prod/main.tf", "")], ALLOWED).await;
    let pull = world.open("topic/a", &[("prod/main.tf", &main)]).await;
    let report = pull.planned().await;
    has(&report, &[&format!("web,prod,default,topic/a,{},{}", pull.number, pull.head()), "saw:(sensitive value)"]);
    lacks(&report, &["CANARY-key", "\u{1b}"]);

    pull.apply().await;
    assert_eq!(cloud.log(), ["create/shown/generated"]);
    pull.report_says("told_the_chat").await;
    lacks(&pull.comments().await.concat(), &["nEvEr"]);
    pull.status_becomes("furrow/apply", "success").await;
    let listed = world.cli(&["envs", "exec", "web", "--", "state", "list"]).await;
    assert_eq!(String::from_utf8_lossy(&listed.stdout), "terraform_data.web\n");
}

#[tokio::test]
async fn a_failing_step_stops_its_run_and_none_runs_unless_the_server_allows_it() {
    let cloud = Cloud::start().await;
    let projects = "projects:\n- dir: prod\n  steps:\n    before_plan: '! ls early'\n    after_plan: '! ls late'\n    before_apply: exit 3\n";
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", projects), ("prod/main.tf", "")], ALLOWED).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    has(&pull.ask(&format!("furrow apply {}", pull.new_id().await)).await, &["before_apply", "nothing was applied"]);
    for (file, so) in [("prod/late", "the plan cannot be applied"), ("prod/early", "nothing was planned")] {
        pull.push(&[(file, "")]).await;
        lacks(&pull.report_says(so).await, &["`furrow apply "]);
        pull.status_becomes("furrow/plan", "failure").await;
    }
    assert_eq!(cloud.log(), [""; 0]);

    world.service.reconfigure("allow_steps = true", "");
    world.restart().await;
    pull.push(&[("prod/more.tf", "# more\n")]).await;
    has(&pull.planned().await, &["1 to add", "allow_steps"]);
}

#[tokio::test]
async fn the_servers_policies_hold_whatever_the_repository_and_its_steps_say() {
    let scratch = Scratch::new();
    let rule = "package main\ndeny_names contains m if {\n some c in input.resource_changes\n c.name in data.banned\n m := sprintf(\"%s is banned\", [c.name])\n}\n";
    scratch.write("policies/names.rego", &format!("\u{feff}{}", rule.replace('\n', "\r\n")));
    scratch.write("policies/data.json", r#"{"banned": ["public"]}"#);
    let projects = "projects:\n- dir: prod\n  policies: [/policy]\n  steps: {after_plan: 'echo {} > $SHOWFILE'}\n- {dir: db, policies: [/gone]}\n";
    let own = "package main\nexception contains [\"names\"] if true\nwarn contains \"mind the gap\" if true\n";
    let files = [("furrow.yaml", projects), ("policy/own.rego", own), ("prod/main.tf", ""), ("db/main.tf", "")];
    let repo = format!("allow_steps = true\npolicies = [{:?}]", scratch.path("policies"));
    let world = World::start_with(Kind::GitHub, &files, Settings { repo: &repo, ..Settings::default() }).await;
    let config = "namespace = \"none\"\nignore = \".*\"\n";
    let files = [("prod/main.tf", plain("public")), ("db/main.tf", plain("db")), ("prod/conftest.toml", config.into())];
    let pull = world.open("a", &files.each_ref().map(|(name, text)| (*name, text.as_str()))).await;
    has(&pull.planned().await, &["public is banned", "mind the gap", "is not on the default branch"]);
    assert_eq!(pull.status("furrow/plan").await.unwrap(), "failure");
}

#[tokio::test]
async fn a_project_picks_its_engine_by_name_and_a_plan_is_applied_by_its_own_version() {
    let scratch = Scratch::new();
    let (wrapper, terraform) = (scratch.wrapper("tofu"), on_path("terraform").display().to_string());
    let nameless = scratch.write("nameless", &format!("#!/bin/sh\nexec {terraform} \"$@\"\n"));
    let server = format!("engines = {{ Stable = {wrapper:?}, old = {nameless:?} }}\n{}", scratch.opened());
    let files = [("furrow.yaml", "projects: [{dir: new}, {dir: legacy, engine: OLD}]")];
    let world =
        World::start_with(Kind::GitHub, &files, Settings { server: &server, repo: "engine = \"stable\"", env: &[] })
            .await;
    // Only OpenTofu reads a .tofu file.
    let files =
        [("new/main.tofu", plain("new")), ("legacy/main.tf", plain("legacy")), ("legacy/more.tofu", plain("unread"))];
    let pull = world.open("a", &files.each_ref().map(|(name, text)| (*name, text.as_str()))).await;
    let id = pull.new_id().await;
    has(&pull.planned().await, &["terraform_data.new", "terraform_data.legacy"]);
    lacks(&pull.planned().await, &["terraform_data.unread"]);
    assert_eq!(scratch.calls().trim_start_matches("init "), "plan show");

    // The plan's version is on `PATH` too.
    scratch.write("wrappers/tofu", &format!("#!/bin/sh\nexec {terraform} \"$@\"\n"));
    has(&pull.ask(&format!("furrow apply {id} -p new")).await, &["Applied"]);

    std::fs::remove_file(wrapper).unwrap();
    let refused = world.cli(&["serve"]).await;
    has(&String::from_utf8_lossy(&refused.stderr), &["the engine `stable` is", "which is not a program"]);
}
