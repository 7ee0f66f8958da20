//! Outputs between units: mocks, secrets, and links that the files do not show.

use super::{borrowed, dependency, output, projects, root, taking, unit};
use crate::hosts::{DELETE, Kind};
use crate::world::{Cloud, World, has, lacks};

const UP: &str = "\"../up\"";
const ID: &str = "dependency.up.outputs.id";

#[tokio::test]
async fn no_kind_of_mock_is_applied() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("root.hcl", &root(&cloud))]).await;
    let up = output("id", "\"real\"") + &output("map", "{ a = \"real\" }");
    world.deploy("up", &borrowed(&unit("up", "", &up))).await;
    let merging = |strategy: &str| {
        format!(
            "mock_outputs = {{ id = \"m\", new = \"m\", map = {{ b = \"m\" }} }}\n mock_outputs_merge_strategy_with_state = {strategy:?}"
        )
    };
    let mock = "mock_outputs = { id = \"m\" }\n";
    let cases = [
        ("shallow", dependency(UP, &merging("shallow"), "dependency.up.outputs.new")),
        ("deep", dependency(UP, &merging("deep_map_only"), "dependency.up.outputs.map.b")),
        ("off", dependency(UP, &format!("{mock} enabled = false"), ID)),
        ("skipped", dependency(UP, &format!("{mock} skip_outputs = true"), ID)),
        ("empty", dependency("\"../void\"", mock, ID)),
        ("indirect", "locals {\n shared = read_terragrunt_config(\"../shared/links.hcl\")\n}\ninputs = { given = local.shared.dependency.up.outputs.id }".into()),
        ("namesake", dependency(UP, "", "\"${dependency.up.outputs.id}-${read_terragrunt_config(\"../shared/links.hcl\").dependency.up.outputs.id}\"")),
        ("unused", dependency(UP, &merging("shallow"), ID)),
    ];
    let mut files = cases.map(|(name, config)| unit(name, &config, &taking(&cloud, name))).concat();
    files.extend(unit("void", "", ""));
    files.push(("shared/links.hcl".into(), format!("dependency \"up\" {{\n config_path = \"../void\"\n {mock}}}\n")));
    let pull = world.open("all", &borrowed(&files)).await;
    let report = pull.planned().await;
    assert_eq!(report.matches("· planned with mocks").count(), 7, "{report}");
    has(&report, &["mock outputs of `up`, and is never applied", "shallow-m"]);
    pull.apply().await;
    has(&pull.ask("furrow apply -p shallow").await, &["Not applied"]);
    assert_eq!(cloud.log(), ["create/unused-real"]);
    assert_ne!(pull.status("furrow/apply").await.unwrap(), "success");
}

#[tokio::test]
async fn a_dependant_without_mocks_waits_and_never_shows_a_sensitive_output() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("root.hcl", &root(&cloud))]).await;
    let up = "output \"id\" {\n value = \"hunter2-${upper(\"secret\")}\"\n sensitive = true\n}\n";
    let hooks = "terraform {\n before_hook \"a\" {\n commands = [\"output\", \"plan\"]\n execute = [\"printenv\", \"PATH\"]\n}\n}";
    let shown = "variable \"given\" {}\nresource \"terraform_data\" \"it\" {\n input = jsondecode(var.given)\n}\n";
    let mut files = [unit("up", hooks, up), unit("app", "", &(shown.to_owned() + &output("id", "7")))].concat();
    // It has no `remote_state`, so its state is read through its own inputs.
    files[2].1 = dependency(UP, "", &format!("{{ plain = {ID}, encoded = base64encode({ID}) }}"));
    files.extend(unit("last", &dependency("\"../app\"", "", ID), &taking(&cloud, "last")));
    let pull = world.open("all", &borrowed(&files)).await;
    has(&pull.planned().await, &["`app` · waiting", "`last` · waiting"]);
    pull.apply().await;
    pull.report_says("terraform_data.it will be created").await;
    pull.apply().await;
    pull.apply().await;
    assert_eq!(cloud.log(), ["create/last-7"]);
    lacks(&(pull.comments().await.concat() + &world.service.log()), &["hunter2-SECRET", "aHVudGVyMi1TRUNSRVQ"]);
}

#[tokio::test]
async fn a_link_that_takes_a_command_orders_applies_and_teardowns() {
    let cloud = Cloud::start().await;
    let files = [("root.hcl", &*root(&cloud)), ("furrow.yaml", "projects: [{dir: '*', on_delete: destroy}]")];
    let world = World::start(Kind::GitHub, &files).await;
    let said = |text: &str| format!("run_cmd(\"--terragrunt-quiet\", \"echo\", \"-n\", {text:?})");
    let files = [
        unit("up", "", &(cloud.resource_as("it", "up", "") + &output("id", "\"real\""))),
        unit("app", &dependency(&said("../up"), "mock_outputs = { id = \"m\" }", ID), &taking(&cloud, "app")),
        unit(
            "after",
            &format!("dependencies {{\n paths = [{}]\n}}", said("../app")),
            &cloud.resource_as("it", "after", ""),
        ),
    ];
    let pull = world.open("all", &borrowed(&files.concat())).await;
    pull.report_says("`app` · planned with mocks").await;
    has(&pull.ask(&format!("furrow apply {} -p up", pull.new_id().await)).await, &["Applied"]);
    pull.apply().await;
    pull.merge().await;
    assert_eq!(cloud.log(), ["create/up", "create/app-real", "create/after"]);
    world.at_rest().await;

    let gone = world.open("gone", &[("up", DELETE), ("app", DELETE), ("after", DELETE)]).await;
    assert_eq!(projects(&gone.planned().await), ["after", "app", "up"]);
    for _ in 0..3 {
        gone.apply().await;
    }
    assert_eq!(cloud.log()[3..], ["destroy/after", "destroy/app-real", "destroy/up"]);
}
