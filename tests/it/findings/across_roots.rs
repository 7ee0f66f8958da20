//! An object that goes from one project to another.

use super::fix;
use crate::hosts::Kind;
use crate::world::{Cloud, Settings, World, has, lacks};

/// `give` has a database and `take` has nothing. The giver's name comes first, so no order holds by chance.
async fn deployed(cloud: &Cloud, keys: [&str; 2], repo: &str) -> World {
    let projects = |[give, take]: [&str; 2]| {
        format!("projects:\n- {{ name: give, dir: give{give} }}\n- {{ name: take, dir: take{take} }}\n")
    };
    let settings = Settings { repo, server: "engines = { old = \"tofu-1.9.1\" }", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects(["", ""]))], settings).await;
    let files = [
        ("give/backend.tf", &*cloud.backend("give")),
        ("give/main.tf", &cloud.resource("db")),
        ("take/backend.tf", &cloud.backend("take")),
    ];
    world.deploy("db", &files).await;
    if keys != ["", ""] {
        world.host.push("main", &[("furrow.yaml", &projects(keys))]).await;
    }
    world
}

async fn applies(world: &World) -> Vec<String> {
    let applies = world.audit().await.into_iter().filter(|row| row.contains(" apply ") && row.ends_with("allowed"));
    applies.skip(2).collect()
}

#[tokio::test]
async fn a_moved_object_is_imported_before_it_is_forgotten() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, ["", ""], "engine = \"terraform\"").await;
    let id = cloud.objects("give")["db"].clone();

    let pull = world.open("move", &[("give/main.tf", ""), ("take/main.tf", &cloud.resource("db"))]).await;
    has(
        &fix(&world, &pull, "moved-across-roots").await,
        &[
            "`terraform_data.db` seems to have moved from `give` to `take`",
            "- `give`. Without the fix: 1 deleted. With it: 1 forgotten.",
            "- `take`. Without the fix: 1 created. With it: 1 imported, 1 updated.",
            &format!("+  id = \"{id}\""),
            "+    destroy = false",
        ],
    );
    let plan = pull.new_id().await;
    world.at_rest().await;
    lacks(&pull.report().await.unwrap(), &["moved-across-roots"]);
    has(
        &pull.ask(&format!("furrow apply {plan} -p give")).await,
        &["Not applied", "`give` forgets objects that may be meant for `take`"],
    );

    // While the import fails, the giver keeps the object.
    cloud.refuse("save-state/take", "");
    pull.ask(&format!("furrow apply {plan}")).await;
    assert_eq!(cloud.objects("give")["db"], id);
    cloud.allow("save-state/take");
    pull.apply().await;
    assert_eq!((cloud.objects("give").len(), &cloud.objects("take")["db"]), (0, &id));
    assert_eq!(cloud.log(), ["create/default/db"]);
}

#[tokio::test]
async fn a_dependency_outranks_the_order_of_a_move() {
    let cloud = Cloud::start().await;
    // This OpenTofu refuses a `lifecycle` block in `removed`.
    let world = deployed(&cloud, ["", ", depends_on: give"], "engine = \"old\"").await;
    let id = cloud.objects("give")["db"].clone();

    // Half of the fix is written, and the half that is missing would destroy the object.
    let taken = cloud.resource("db") + &format!("import {{\n  to = terraform_data.db\n  id = \"{id}\"\n}}\n");
    let pull = world.open("move", &[("give/main.tf", ""), ("take/main.tf", &taken)]).await;
    has(
        &fix(&world, &pull, "moved-across-roots").await,
        &["`take` imports it, but `give` still destroys it", "Add `removed` blocks to `give`."],
    );
    lacks(&world.host.file("move", "give/main.tf").await.unwrap(), &["lifecycle"]);
    let plan = pull.new_id().await;
    has(&pull.ask(&format!("furrow apply {plan} -p take")).await, &["`take` depends on `give`"]);
    has(&pull.ask(&format!("furrow apply {plan} -p give")).await, &["**Applied", "Still waiting: `take`"]);
    has(&pull.ask(&format!("furrow apply {plan}")).await, &["**Applied"]);
    assert_eq!(applies(&world).await, ["user lead apply give: allowed", "user lead apply take: allowed"]);
    assert_eq!((&cloud.objects("take")["db"], cloud.log().len()), (&id, 1));
}

#[tokio::test]
async fn no_rule_applies_an_unfixed_move_unless_it_is_ignored() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, [", approve: auto"; 2], "").await;
    let pull = world.open("move", &[("give/main.tf", ""), ("take/main.tf", &cloud.resource("db"))]).await;
    pull.report_says("`furrow fix moved-across-roots`").await;
    pull.merge().await;
    pull.is_told("have merged changes that are not applied").await;
    world.at_rest().await;
    has(&pull.report().await.unwrap(), &["moved-across-roots", "Not applied automatically"]);
    assert_eq!((cloud.objects("give").len(), cloud.log().len()), (1, 1));
    pull.apply().await;
    assert_eq!((cloud.objects("give").len(), cloud.log().len()), (0, 2));

    let projects = "ignore_findings: [moved-across-roots]\n\
                    projects:\n- { name: give, dir: give, approve: auto }\n- { name: take, dir: take, approve: auto }\n";
    world.host.push("main", &[("furrow.yaml", projects)]).await;
    let back = world.open("back", &[("take/main.tf", ""), ("give/main.tf", &cloud.resource("db"))]).await;
    back.planned().await;
    world.at_rest().await;
    lacks(&back.report().await.unwrap(), &["moved-across-roots"]);
}

#[tokio::test]
async fn an_object_is_not_destroyed_once_it_is_imported_nor_forgotten_while_its_import_fails() {
    let cloud = Cloud::start().await;
    let world = deployed(&cloud, [", approve: auto", ""], "").await;
    let id = cloud.objects("give")["db"].clone();
    let taken = |to: &str| cloud.resource("db") + &format!("import {{\n  to = {to}\n  id = \"{id}\"\n}}\n");
    let removed = "removed {\n  from = terraform_data.db\n}\n";

    let broken =
        world.open("broken", &[("give/main.tf", removed), ("take/main.tf", &taken("terraform_data.bd"))]).await;
    broken.planned().await;
    let replanned = broken.ask("furrow plan -p give -target=terraform_data.db").await;
    has(&replanned, &["`give` forgets objects that may be meant for `take`"]);
    broken.close().await;

    let pull = world.open("half", &[("give/main.tf", ""), ("take/main.tf", &taken("terraform_data.db"))]).await;
    has(&pull.apply().await, &["1 imported"]);
    let finding = "`take` has imported what `give` still destroys as `terraform_data.db`";
    pull.report_says(finding).await;
    pull.merge().await;
    pull.is_told("merged changes that are not applied").await;
    world.at_rest().await;
    has(&pull.report().await.unwrap(), &[finding]);
    assert_eq!(cloud.log(), ["create/default/db"]);
}

#[tokio::test]
async fn no_fix_makes_another_project_on_the_givers_directory_forget_its_object() {
    let projects = "projects:\n- {name: stage, dir: net, workspace: stage}\n- {name: prod, dir: net, workspace: prod}\n\
                    - {dir: tools}\n";
    let bucket = |name: &str| format!("resource \"terraform_data\" \"logs\" {{\n  input = \"logs-{name}\"\n}}\n");
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects), ("tools/main.tf", "")]).await;
    world.deploy("logs", &[("net/main.tf", &bucket("${terraform.workspace}"))]).await;
    let pull = world.open("move", &[("net/main.tf", ""), ("tools/main.tf", &bucket("stage"))]).await;
    let report = pull.report_says("The fix would add changes to its plan, for `terraform_data.logs`").await;
    has(&report, &["from `stage` to `tools`"]);
    lacks(&report, &["`furrow fix"]);
}
