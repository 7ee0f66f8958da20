//! The provider cache, and how much of `init` a run needs.

use super::{PROVIDER, REQUIRES_EXTERNAL, Scratch, find, plain};
use crate::hosts::Kind;
use crate::world::{Cloud, Settings, World, has};

/// A root that shows `word` only if the real provider runs.
fn echoing(word: &str) -> String {
    format!(
        "{REQUIRES_EXTERNAL}data \"external\" \"a\" {{\n program = [\"echo\", jsonencode({{ word = \"{word}\" }})]\n}}\n\
         output \"said\" {{ value = upper(data.external.a.result.word) }}\n"
    )
}

#[tokio::test]
async fn a_provider_is_unpacked_once_for_both_engines_and_still_held_against_each_lock_file() {
    let scratch = Scratch::new();
    let (cli_config, archive) = scratch.mirror();
    let settings = Settings {
        server: &format!("engines = {{ tofu = {:?} }}\n{}", scratch.wrapper("tofu"), scratch.opened()),
        repo: "pass_env = [\"TF_*\"]",
        env: &[("TF_CLI_CONFIG_FILE", &cli_config), ("TF_PLUGIN_CACHE_DIR", &scratch.path("notes"))],
    };
    let projects = "projects: [{dir: a}, {dir: b, engine: terraform}, {dir: c, engine: terraform}]";
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", projects)], settings).await;
    let [a, b, c] = ["one", "two", "three"].map(echoing);
    let first = world.open("first", &[("a/main.tf", &a), ("b/main.tf", &b), ("c/main.tf", &c)]).await;
    has(&first.planned().await, &["ONE", "TWO", "THREE"]);
    assert_eq!(find(&world.service.data_dir().join("providers"), "terraform-provider-external*").len(), 1);

    // From here on, whatever went back to the mirror would fail.
    std::fs::write(archive, "no longer an archive").unwrap();
    scratch.calls();
    first.push(&[("a/main.tf", &echoing("four"))]).await;
    has(&first.planned().await, &["FOUR"]);
    assert_eq!(scratch.calls(), "plan show");

    let lock =
        format!("provider \"{PROVIDER}\" {{\n version = \"1.0.0\"\n hashes = [\"h1:{}=\"]\n}}\n", "A".repeat(43));
    let planted = format!("a/.terraform/providers/{PROVIDER}/1.0.0/linux_amd64/terraform-provider-external_v1.0.0");
    let other = world.open("other", &[("a/main.tf", &a), ("a/.terraform.lock.hcl", &lock), (&planted, "poison")]).await;
    has(&other.planned().await, &["Failed to install provider"]);

    let constrained = echoing("five").replace("external\" }", "external\", version = \">= 0.5\" }");
    let last = world.open("last", &[("a/main.tf", &constrained), ("b/main.tf", &constrained)]).await;
    has(&last.apply().await, &["FIVE"]);
}

#[tokio::test]
async fn init_runs_again_whenever_something_that_it_reads_has_changed() {
    let (cloud, scratch) = (Cloud::start().await, Scratch::new());
    let server = format!("engines = {{ tofu = {:?} }}\n{}", scratch.wrapper("tofu"), scratch.opened());
    let files = [("furrow.yaml", "projects: [{dir: prod, backend_config: [backend.hcl]}]"), ("prod/backend.hcl", "")];
    let world = World::start_with(Kind::GitHub, &files, Settings { server: &server, ..Settings::default() }).await;
    let pull = world.open("a", &[("prod/backend.tf", &cloud.backend("prod")), ("prod/main.tf", &plain("a"))]).await;
    pull.planned().await;
    // Until the state has a lineage, each plan looks for one.
    assert_eq!(scratch.calls(), "init plan show state");

    let call = |name: &str| format!("module \"{name}\" {{ source = \"./{name}\" }}\n");
    let retrying = cloud.backend("prod").replace("  }\n", "    retry_max = 1\n  }\n");
    let pushes: [(&[(&str, &str)], &str); 7] = [
        (&[("prod/main.tf", &plain("b"))], "plan show"),
        (&[("prod/main.tf", &call("m")), ("prod/m/main.tf", &plain("c"))], "init plan show"),
        (&[("prod/m/main.tf", &plain("d")), ("prod/.terraform/environment", "other")], "plan show"),
        (&[("prod/m/main.tf", &call("n")), ("prod/m/n/main.tf", &plain("e"))], "init plan show"),
        (&[("prod/backend.tf", &retrying)], "init plan show"),
        (&[("prod/backend.hcl", "retry_wait_min = 2\n")], "init plan show"),
        (&[("prod/.terraform.lock.hcl", "# empty\n")], "init plan show"),
    ];
    for (files, calls) in pushes {
        pull.push(files).await;
        has(&pull.planned().await, &["1 to add"]);
        assert_eq!(scratch.calls(), format!("{calls} state"), "{files:?}");
    }
    pull.ask("furrow plan").await;
    assert_eq!(scratch.calls(), "init plan show state");
}

#[tokio::test]
async fn the_cache_stands_aside_for_a_mirror_that_it_cannot_see() {
    let scratch = Scratch::new();
    let (cli_config, _) = scratch.mirror();
    scratch.write("home/.terraformrc", &std::fs::read_to_string(cli_config).unwrap());
    let (engine, home, mirror) = (scratch.wrapper("tofu"), scratch.path("home"), scratch.path("mirror"));
    let server =
        format!("engines = {{ tofu = {engine:?} }}\nread_paths = [{home:?}, {mirror:?}]\n{}", scratch.opened());
    for (name, value) in [("HOME", home), ("TF_CLI_ARGS_init", format!("-plugin-dir={mirror}"))] {
        let settings = Settings { server: &server, repo: &format!("pass_env = [{name:?}]"), env: &[(name, &value)] };
        let world = World::start_with(Kind::GitHub, &[], settings).await;
        has(&world.open("a", &[("prod/main.tf", &echoing("one"))]).await.planned().await, &["ONE"]);
        assert_eq!(scratch.calls(), "init plan show", "{name}");
    }
}

#[tokio::test]
async fn a_program_that_is_read_at_apply_is_named_and_one_that_the_plan_has_read_is_not() {
    let scratch = Scratch::new();
    let env = [("TF_CLI_CONFIG_FILE", &*scratch.mirror().0)];
    let world =
        World::start_with(Kind::GitHub, &[], Settings { server: "", repo: "pass_env = [\"TF_*\"]", env: &env }).await;
    let late =
        "data \"external\" \"late\" {\n program = [\"sh\", \"late.sh\"]\n query = { id = terraform_data.a.id }\n}\n";
    let report = world.open("a", &[("prod/main.tf", &(echoing("early") + &plain("a") + late))]).await.planned().await;
    has(&report, &["**Runs at apply:** `[\"sh\", \"late.sh\"]` (`external`, when `data.external.late` is read)"]);
}
