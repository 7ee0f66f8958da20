//! What Terragrunt does that could make a report or an apply wrong.

use super::{borrowed, output, root, taking, unit};
use crate::fidelity::s3::S3;
use crate::hosts::{DELETE, Kind};
use crate::world::{Cloud, Settings, World, has, lacks};

fn hook(kind: &str, command: &str, script: &str) -> String {
    format!(
        "{kind}_hook \"{kind}_{command}\" {{\n commands = [\"{command}\"]\n execute = [\"sh\", \"-c\", {script:?}]\n}}\n"
    )
}

#[tokio::test]
async fn the_engine_decides_whether_an_apply_succeeded_and_runs_it_once() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("root.hcl", &root(&cloud))]).await;
    let errors = |block: &str| format!("errors {{\n{block}\n}}");
    let ignored = errors("ignore \"all\" {\n ignorable_errors = [\".*\"]\n}");
    let retried =
        errors("retry \"all\" {\n retryable_errors = [\".*\"]\n max_attempts = 3\n sleep_interval_sec = 1\n}");
    let late = format!("terraform {{\n{}}}", hook("after", "apply", "echo late-hook; false"));
    let files = [("ignored", ignored), ("retried", retried), ("late", late)];
    let files = files.map(|(name, config)| unit(name, &config, &cloud.resource_as("it", name, ""))).concat();
    let pull = world.open("all", &borrowed(&files)).await;
    ["create/ignored", "create/retried"].iter().for_each(|call| cloud.refuse(call, "no room"));
    let reply = pull.ask(&format!("furrow apply {}", pull.new_id().await)).await;
    has(&reply, &["**The apply"]);
    has(&pull.report_says("late-hook").await, &["`late` · applied", "`after_hook`"]);
    assert_eq!(cloud.log(), ["create/late"]);
    assert_eq!(cloud.lock().refused.len(), 2);
}

#[tokio::test]
async fn hooks_arguments_and_written_files_reach_the_apply_and_no_state_stays_in_a_cache() {
    let cloud = Cloud::start().await;
    let steps = "projects:\n- dir: busy\n  var_files: ../entry.tfvars\n  steps: {after_plan: 'test -f terragrunt.hcl && tofu show -no-color $PLANFILE | grep -c zip'}\n";
    let settings = Settings { repo: "allow_steps = true", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("root.hcl", &root(&cloud)), ("furrow.yaml", steps)], settings).await;
    let config = format!(
        "terraform {{\n source = \"../modules//busy\"\n{}{}{}extra_arguments \"a\" {{\n commands = [\"plan\", \"apply\"]\n \
         arguments = [\"-var\", \"given=two-words\"]\n env_vars = {{ ROLE = \"role\" }}\n}}\n}}\n\
         inputs = {{ said = run_cmd(\"echo\", \"{{not json\"), at = timestamp() }}",
        hook("before", "plan", "echo '{\"type\": \"noise\"'; tofu validate && echo planned > built"),
        hook("before", "apply", "echo hooked > from-hook"),
        hook("after", "plan", "test -f tfplan || true"),
    );
    let module = "variable \"given\" {}\nvariable \"said\" {}\nvariable \"at\" {}\nvariable \"zip\" {}\n".to_owned()
        + &cloud.resource_as("zip", "${var.given}-${var.zip}-$ROLE-$(cat built)-$(cat from-hook)", "");
    let files = [
        ("busy/terragrunt.hcl", &*format!("{}{config}\n", super::INCLUDE)),
        ("modules/busy/main.tf", &module),
        ("modules/busy/built", "committed"),
        ("entry.tfvars", "zip = \"entry\"\n"),
        ("bare/terragrunt.hcl", "inputs = { given = 1 }\n"),
        ("bare/main.tf", &taking(&cloud, "bare")),
    ];
    let pull = world.open("all", &files).await;
    has(
        &pull.planned().await,
        &[
            "two-words-entry",
            "stored on the furrow server",
            "ran after the plan",
            "also runs these steps: `sh -c echo hooked > from-hook`.",
        ],
    );
    pull.apply().await;
    let mut log = cloud.log();
    log.sort();
    assert_eq!(log, ["create/bare-1", "create/two-words-entry-role-planned-hooked"]);
    has(&world.succeeds("envs exec bare -- state list").await, &["terraform_data.it"]);
}

#[tokio::test]
async fn a_unit_that_terragrunt_skips_or_cannot_evaluate_is_never_taken_for_planned() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("root.hcl", &root(&cloud))]).await;
    let arguments =
        |more: &str| format!("terraform {{\n extra_arguments \"a\" {{\n commands = [\"plan\"]\n {more}\n}}\n}}");
    let cases = [
        ("exclude {\n if = true\n no_run = true\n actions = [\"all\"]\n}".to_owned(), "`exclude` block leaves it out"),
        ("locals {\n a = run_cmd(\"sh\", \"-c\", \"echo no-login >&2; false\")\n}".into(), "no-login"),
        ("locals {\n a = local.b\n}\ndependencies {\n paths = [local.a]\n}".into(), "Terragrunt cannot evaluate"),
        ("inputs = {".into(), "which cannot be read"),
        (arguments("arguments = [\"-target=a.b\"]"), "It passes -target to `plan`"),
        (arguments("env_vars = { TF_WORKSPACE = \"other\" }"), "to another workspace"),
        (format!("terraform {{\n{}}}", hook("before", "plan", "echo linted; false")), "linted"),
        (format!("terraform {{\n{}}}", hook("after", "plan", "tofu apply -auto-approve")), "this 'apply' was not run"),
    ];
    let units =
        cases.iter().enumerate().map(|(at, (config, _))| unit(&format!("u{at}"), config, &cloud.resource("it")));
    let pull = world.open("all", &borrowed(&Vec::from_iter(units.flatten()))).await;
    let report = pull.planned().await;
    has(&report, &cases.each_ref().map(|(_, said)| *said));
    has(&report, &["`u0` · not planned"]);
    lacks(&report, &["furrow apply"]);
    assert_eq!((pull.status("furrow/plan").await.unwrap(), cloud.log()), ("failure".to_owned(), vec![]));
}

#[tokio::test]
async fn cancel_reaches_the_engine_and_prevent_destroy_holds() {
    let cloud = Cloud::start().await;
    let files = [("root.hcl", &*root(&cloud)), ("furrow.yaml", "projects: [{dir: db, on_delete: destroy}]")];
    let world = World::start(Kind::GitHub, &files).await;
    let files = unit("db", "prevent_destroy = true", &(cloud.resource("db") + &output("id", "1")));
    let pull = world.open("db", &borrowed(&files)).await;
    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.sees("create/default/db").await;
    pull.say("furrow cancel").await;
    // The call is still held, so only an interrupt can have ended the engine.
    pull.is_told("cancelled").await;
    cloud.hold(false);
    pull.apply().await;
    pull.merge().await;

    let gone = world.open("gone", &[("db", DELETE)]).await;
    has(&gone.report_says("prevent_destroy").await, &["Terragrunt stopped before the plan"]);
    lacks(&cloud.log().concat(), &["destroy/"]);
}

#[tokio::test]
async fn a_plan_makes_no_bucket_whatever_the_environment_says() {
    let s3 = S3::start().await;
    let config = format!(
        "remote_state {{\n backend = \"s3\"\n generate = {{ path = \"backend.tf\", if_exists = \"overwrite\" }}\n \
         config = {{\n bucket = \"missing\"\n key = \"a\"\n region = \"us-east-1\"\n use_path_style = true\n \
         skip_credentials_validation = true\n skip_requesting_account_id = true\n endpoints = {{ s3 = {:?} }}\n}}\n}}\n",
        s3.url
    );
    let variables: String = s3.variables().iter().map(|(name, value)| format!("{name} = {value:?}\n")).collect();
    let repo = format!("[[repo.credentials]]\n[repo.credentials.env]\nTG_BACKEND_BOOTSTRAP = \"true\"\n{variables}");
    let world = World::start_with(Kind::GitHub, &[], Settings { repo: &repo, ..Settings::default() }).await;
    world.open("a", &[("a/terragrunt.hcl", &config), ("a/main.tf", &output("a", "1"))]).await.planned().await;
    let calls = s3.calls.lock().unwrap().clone();
    assert!(
        !calls.is_empty() && calls.iter().all(|call| call.starts_with("GET") || call.starts_with("HEAD")),
        "{calls:?}"
    );
}

#[tokio::test]
async fn nothing_evaluates_a_strangers_unit() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("root.hcl", &root(&cloud))]).await;
    let url = cloud.state_url("").replace("state/", "call/evaluated");
    let config =
        format!("dependencies {{\n paths = split(\",\", run_cmd(\"curl\", \"--noproxy\", \"*\", {url:?}))\n}}");
    let number = world.host.open_fork_pull("fork", &borrowed(&unit("a", &config, ""))).await;
    let pull = crate::world::Pull::new(&world, number, "fork", world.host.head(number).await);
    pull.report_says("furrow plan").await;
    world.at_rest().await;
    assert_eq!(cloud.log(), [""; 0]);
}
