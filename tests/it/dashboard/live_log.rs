//! The log of a run that is still going.

use super::{ADMIN, TOKEN, get, run_at, text};
use crate::hosts::{Kind, until};
use crate::world::{Cloud, Pull, Settings, World, has, lacks};

/// A command that waits for as long as the cloud holds its calls.
fn wait(cloud: &Cloud) -> String {
    format!("curl -sS --noproxy 127.0.0.1 {}", cloud.state_url("wait").replace("/state/", "/call/"))
}

fn provisioned(name: &str, command: &str) -> String {
    format!(
        "resource \"terraform_data\" \"{name}\" {{\n provisioner \"local-exec\" {{\n  command = {command:?}\n }}\n}}\n"
    )
}

async fn log_says(world: &World, run: &str, words: &str) -> String {
    let log = async || text(get(&world.service, &format!("/runs/{run}/log")).bearer_auth(TOKEN)).await;
    until(&format!("the log says {words:?}"), async || Some(log().await).filter(|log| log.contains(words))).await
}

/// Starts an apply, and returns its id once it waits for the cloud.
async fn applying(world: &World, pull: &Pull<'_>, cloud: &Cloud) -> String {
    cloud.hold(true);
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.sees("wait").await;
    run_at(&world.service, pull.number, "running").await
}

#[tokio::test]
async fn an_apply_shows_the_engines_and_the_steps_output_with_secrets_hidden() {
    let (cloud, later) = tokio::join!(Cloud::start(), Cloud::start());
    let keys = tempfile::tempdir().unwrap();
    let token = keys.path().join("token");
    let rotate = |secret: &str| std::fs::write(&token, format!("{secret}\n")).unwrap();
    rotate("CANARY-token-1");
    let after = format!("cat {token:?}; echo step one; echo step two; printf CANARY-; {}; echo cloud", wait(&later));
    let projects =
        format!("projects: [{{dir: app, steps: {{before_apply: echo warming up, after_apply: '{after}'}}}}]");
    let repo = &format!("allow_steps = true\npass_env = [\"CLOUD_KEY\"]\nread_paths = [{:?}]", keys.path());
    let settings = Settings { repo, env: &[("ADMIN", TOKEN), ("CLOUD_KEY", "CANARY-cloud")], ..ADMIN };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects), ("app/main.tf", "")], settings).await;
    // Only another pull request says that this value is sensitive.
    let marks = "resource \"terraform_data\" \"a\" { input = sensitive(\"CANARY-other-7\") }\n";
    let other = world.open("marks", &[("app/main.tf", marks)]).await;
    other.planned().await;
    other.close().await;

    let main = provisioned("web", &format!("echo key $CLOUD_KEY; cat {token:?} values; {}", wait(&cloud)))
        + &cloud.backend("app")
        + "variable \"password\" {\n default = \"CANARY-variable\"\n sensitive = true\n}\n";
    let files = [("app/main.tf", main.as_str()), ("app/values", "own CANARY-variable\nother CANARY-other-7\n")];
    let pull = world.open("a", &files).await;
    later.hold(true);
    let apply = applying(&world, &pull, &cloud).await;
    let log = log_says(&world, &apply, "(local-exec): other").await;
    has(&log, &["Initializing the backend...", "warming up", "terraform_data.web: Creating..."]);
    has(&log, &["key (sensitive value)", "own (sensitive value)", "other (sensitive value)"]);
    lacks(&log, &["CANARY", "held back", "@message"]);

    rotate("CANARY-token-2");
    cloud.hold(false);
    later.sees("wait").await;
    let log = log_says(&world, &apply, "step one").await;
    has(&log, &["terraform_data.web: Creation complete after", "[id=", "Apply complete! Resources: 1 added"]);
    lacks(&log, &["CANARY"]);

    // By the end, the file has neither of the tokens that were printed.
    rotate("CANARY-token-3");
    later.hold(false);
    pull.is_told("**Applied**").await;
    let finished = log_says(&world, &apply, "step two\n(sensitive value)").await;
    lacks(&(finished + &pull.comments().await.concat()), &["CANARY-token"]);
}

#[tokio::test]
async fn text_is_held_back_while_a_plan_or_an_apply_may_yet_make_it_a_secret() {
    let (cloud, later) = tokio::join!(Cloud::start(), Cloud::start());
    let steps = format!("{{after_plan: 'echo step one; echo step two; {}'}}", wait(&later));
    let projects = format!("projects: [{{dir: app, engine: terraform, steps: {steps}}}]");
    let settings = Settings { repo: "allow_steps = true", ..ADMIN };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects), ("app/main.tf", "")], settings).await;
    let main = provisioned("web", &format!("echo made ${{terraform_data.key[\"blue\"].id}}; {}", wait(&cloud)))
        .replace("\\\"", "\"")
        + "resource \"terraform_data\" \"key\" { for_each = toset([\"blue\"]) }\n"
        + "output \"key\" {\n value = terraform_data.key[\"blue\"].id\n sensitive = true\n}\n"
        + &cloud.backend("app");
    later.hold(true);
    let pull = world.open("a", &[("app/main.tf", &main)]).await;
    later.sees("wait").await;
    let plan = run_at(&world.service, pull.number, "running").await;
    let log = log_says(&world, &plan, "Outputs: 1\n[2 lines held back until the run ends]").await;
    has(&log, &["Initializing the backend...", "terraform_data.key[…]: Plan to create", "Plan: 2 to add"]);
    lacks(&log, &["blue", "step one"]);
    later.hold(false);

    let apply = applying(&world, &pull, &cloud).await;
    let live = log_says(&world, &apply, "Provisioning with 'local-exec'...\n[2 lines held back").await;
    has(&live, &["terraform_data.key[\"blue\"]: Creation complete after"]);
    cloud.hold(false);
    pull.is_told("**Applied**").await;
    let finished = log_says(&world, &apply, "(local-exec): made (sensitive value)").await;
    lacks(&(live + &finished), &[&cloud.objects("app")["key"]]);
}
