//! What both executors must do. `scripts/test` runs these locally, and `scripts/test --kubernetes` as Jobs.

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::hosts::{Kind, loopback_client, until};
use crate::identity::claims;
use crate::runs::{REQUIRES_EXTERNAL, Scratch, find, plain, provisioned};
use crate::world::{Cloud, Settings, World, has, lacks};

const ADMIN: &str = "admin-token-5b1c9e02d7f3";

async fn running_apply(world: &World) -> String {
    world.service.rows("SELECT id FROM runs WHERE status = 'running' AND writes = 1").await.remove(0)
}

async fn log_of(world: &World, run: &str) -> String {
    let url = format!("{}/runs/{run}/log", world.service.url());
    loopback_client().get(url).bearer_auth(ADMIN).send().await.unwrap().text().await.unwrap()
}

async fn nothing_of_a_run_is_left(world: &World) {
    world.at_rest().await;
    if let Some(cluster) = &world.cluster {
        cluster.becomes_empty().await;
    }
    let files = || {
        ["runs", "work", "identity"].map(|dir| world.service.data_dir().join(dir).read_dir().map_or(0, Iterator::count))
    };
    let rows = "SELECT name FROM jobs UNION ALL SELECT job FROM job_parts";
    until("its files and rows are gone", async || {
        (files() == [0; 3] && world.service.rows(rows).await.is_empty()).then_some(())
    })
    .await;
}

#[tokio::test]
async fn an_apply_is_followed_outlives_the_service_keeps_a_fresh_token_and_runs_once() {
    let (cloud, scratch) = (Cloud::start().await, Scratch::new());
    let settings = Settings {
        server: &format!(
            "admin_token = {{ env = \"ADMIN\" }}\nissuer = \"https://id.example.com\"\n{}",
            scratch.opened()
        ),
        repo: "[[repo.credentials]]\nidentity = { audience = \"test\", lifetime = \"4s\" }\napply_env = { KEY = { env = \"KEY\" } }",
        env: &[("ADMIN", ADMIN), ("KEY", "cloud-key-91c2")],
    };
    let world = World::start_with(Kind::GitHub, &[("prod/backend.tf", &cloud.backend("prod"))], settings).await;
    let (token, notes) = ("$FURROW_IDENTITY_TOKEN_FILE", scratch.path("notes"));
    let after =
        |other: &str, block: String| block.replacen("{\n", &format!("{{\n depends_on = [terraform_data.{other}]\n"), 1);
    let renewed =
        format!("cp {token} {notes}/old; while cmp -s {token} {notes}/old; do sleep 0.1; done; cp {token} {notes}/new");
    let main = provisioned("first", &format!("echo has $KEY and $(cat {token})"))
        + &after("first", cloud.resource("web"))
        + &after("web", provisioned("last", &renewed));
    let pull = world.open("a", &[("prod/main.tf", &main)]).await;
    let id = pull.new_id().await;
    pull.say(&format!("furrow apply {id}")).await;
    cloud.catch("create/default/web").await;
    let run = running_apply(&world).await;
    let live = until("the live log shows it", async || {
        Some(log_of(&world, &run).await).filter(|log| log.contains("web: Creating"))
    })
    .await;
    pull.report_says("with 1 done so far").await;

    world.service.kill();
    cloud.hold(false);
    until("the apply goes on", async || (!scratch.note("old").is_empty()).then_some(())).await;
    world.restart().await;
    pull.is_told("**Applied**").await;
    assert_eq!(cloud.log(), ["create/default/web"]);
    for log in [live, log_of(&world, &run).await] {
        has(&log, &["has (sensitive value) and (sensitive value)"]);
        lacks(&log, &["cloud-key-91c2", "eyJ"]);
    }
    let [old, new] = ["old", "new"].map(|name| claims(&scratch.note(name)));
    assert!(new["exp"].as_i64() >= old["exp"].as_i64() && new["jti"] != old["jti"]);
    let subject = format!("repo:forge/{}:project:prod:kind:standing:phase:apply", world.host.repo_path());
    let named = ["sub", "aud", "run_id", "pull_request", "commit", "plan_id", "approver"].map(|name| new[name].clone());
    assert_eq!(named, [&subject, "test", &run, &pull.number.to_string(), &pull.head(), &id, "lead"].map(Value::from));
    nothing_of_a_run_is_left(&world).await;
}

#[tokio::test]
async fn a_cancellation_and_a_time_limit_interrupt_the_engine_which_saves_its_state() {
    let cloud = Cloud::start().await;
    let world = World::start_with(Kind::GitHub, &[], Settings { repo: "# limit", ..Settings::default() }).await;
    let root = |name: &str| {
        cloud.backend(name) + &plain("first") + &cloud.resource_with(name, "depends_on = [terraform_data.first]")
    };
    let pull = world.open("a", &[("a/main.tf", &root("a"))]).await;
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.catch("create/default/a").await;
    pull.say("furrow cancel").await;
    pull.is_told("Whatever it had done by then is in the state").await;

    world.service.reconfigure("# limit", "apply_timeout = \"5s\"");
    world.service.reload().await;
    let pull = world.open("b", &[("b/main.tf", &root("b"))]).await;
    pull.say(&format!("furrow apply {}", pull.new_id().await)).await;
    cloud.catch("create/default/b").await;
    has(&pull.is_told("reached its time limit").await, &["apply_timeout"]);
    assert!(
        ["a", "b"].iter().all(|state| cloud.objects(state).contains_key("first")) && cloud.lock().locked.is_empty()
    );
    nothing_of_a_run_is_left(&world).await;
}

#[tokio::test]
async fn a_plans_code_finds_nothing_of_furrows_and_cannot_swap_its_plan_or_its_verdict() {
    let (cloud, scratch) = (Cloud::start().await, Scratch::new());
    let notes = scratch.path("notes");
    let search = format!(
        "{{ env; cat /proc/*/environ /run/furrow/token; D=${{HOME%/work/*}}; \
         cat $D/runs/$FURROW_RUN/job.json $D/key $D/../furrow.toml; }} > {notes}/found 2>&1; \
         for file in $D/runs/$FURROW_RUN/plan.bin $D/runs/$FURROW_RUN/exit.json $D/providers/planted; do \
         if echo forged > $file; then echo wrote $file; fi; done >> {notes}/found 2>&1; echo forged > $FURROW_PLAN"
    );
    let projects = format!("policies: [policy]\nprojects:\n- dir: prod\n  steps:\n    after_plan: {search:?}\n");
    let rule = "package main\ndeny contains \"no second one\" if count(input.resource_changes) > 1\n";
    let files = [("furrow.yaml", &*projects), ("policy/a.rego", rule), ("prod/backend.tf", &cloud.backend("prod"))];
    let settings = Settings {
        server: &format!("admin_token = {{ env = \"ADMIN\" }}\n{}", scratch.opened()),
        repo: "allow_steps = true\n[[repo.credentials]]\nenv = { READ = { env = \"R\" } }\napply_env = { WRITE = { env = \"W\" } }",
        env: &[("ADMIN", ADMIN), ("R", "read-key-77"), ("W", "write-key-88")],
    };
    let world = World::start_with(Kind::GitHub, &files, settings).await;
    // The run is not told this secret of the server's, and it is hidden all the same.
    let main = cloud.resource("web") + &format!("output \"o\" {{ value = \"{ADMIN}\" }}\n");
    let pull = world.open("a", &[("prod/main.tf", &main)]).await;
    lacks(&pull.apply().await, &[ADMIN]);
    assert_eq!(cloud.log(), ["create/default/web"]);
    let found = scratch.note("found");
    has(&found, &["READ=read-key-77", "plan.bin: Permission denied", "job.json: Permission denied"]);
    lacks(&found, &["write-key-88", ADMIN, &world.host.bot_token(), "FURROW_POD", "wrote ", "\"sandbox\"", "eyJ"]);
    has(&found, &[if world.cluster.is_some() { "furrow/token: Permission denied" } else { "toml: Permission denied" }]);

    pull.push(&[("prod/more.tf", &plain("more"))]).await;
    pull.report_says("no second one").await;
}

#[tokio::test]
async fn a_provider_is_downloaded_once_and_a_private_module_needs_no_token() {
    let scratch = Scratch::new();
    let (cli_config, archive) = scratch.mirror();
    let repo =
        format!("module_repos = [\"**/lent\"]\n[[repo.credentials]]\nenv = {{ TF_CLI_CONFIG_FILE = {cli_config:?} }}");
    let world = World::start_with(Kind::GitHub, &[], Settings { repo: &repo, ..Settings::default() }).await;
    let module = async |name| {
        let url = world.host.add_repository(name, &[("main.tf", &plain("private"))]).await;
        format!("module \"{name}\" {{ source = \"git::{url}\" }}\n")
    };
    let main = format!(
        "{REQUIRES_EXTERNAL}data \"external\" \"a\" {{ program = [\"echo\", jsonencode({{ word = \"ran\" }})] }}\n\
         output \"said\" {{ value = upper(data.external.a.result.word) }}\n{}",
        module("lent").await
    );
    // Large enough for the source to be stored in parts.
    let large = String::from_iter((0..200_000).map(|line| format!("{line}\n")));
    let sum = format!(
        "output \"sum\" {{ value = filesha256(\"large.txt\") == \"{}\" ? \"WHOLE\" : 0 }}",
        hex::encode(Sha256::digest(&large))
    );
    let pull = world.open("a", &[("prod/main.tf", &main), ("prod/sum.tf", &sum), ("prod/large.txt", &large)]).await;
    has(&pull.planned().await, &["RAN", "WHOLE", "module.lent.terraform_data.private"]);
    // From here on, whatever went back to the mirror would fail.
    std::fs::write(archive, "no longer an archive").unwrap();
    has(&pull.apply().await, &["RAN"]);
    pull.push(&[("prod/more.tf", &module("closed").await)]).await;
    has(&pull.planned().await, &["Failed to download module", "closed is not among the repositories"]);
}

#[tokio::test]
async fn a_fix_is_proven_and_a_state_that_could_not_be_saved_can_be_pushed() {
    let (cloud, world) = (Cloud::start().await, World::start(Kind::GitHub, &[]).await);
    let backend = cloud.backend("prod").replace("  }\n", "    retry_max = 0\n  }\n");
    let named = |name: &str| format!("{backend}resource \"terraform_data\" \"{name}\" {{ input = \"database\" }}\n");
    let pull = world.open("a", &[("prod/main.tf", &named("made"))]).await;
    cloud.refuse("save-state/prod", "");
    let reply = pull.ask(&format!("furrow apply {}", pull.new_id().await)).await;
    let kept = find(&world.service.data_dir().join("errored"), "*.tfstate").remove(0);
    has(&reply, &["furrow set a copy aside", &kept[kept.find("errored/").unwrap()..]]);

    cloud.allow("save-state/prod");
    pull.new_id().await;
    let pushed = world.cli(&["envs", "exec", "prod", "--", "state", "push", &kept]).await;
    assert!(pushed.status.success(), "{pushed:?}");
    assert!(cloud.objects("prod").contains_key("made"));

    pull.merge().await;
    let renamed = world.open("b", &[("prod/main.tf", &named("renamed"))]).await;
    has(&renamed.report_says("furrow fix").await, &["moved {"]);
    nothing_of_a_run_is_left(&world).await;
}
