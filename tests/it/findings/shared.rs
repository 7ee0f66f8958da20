//! A fix that edits a file which other projects read.

use sqlx::{Connection, PgConnection};

use super::fix;
use crate::hosts::Kind;
use crate::world::{Cloud, Postgres, Pull, Settings, World, has, lacks};

fn subnets(cloud: &Cloud) -> String {
    let arguments = "count = length(var.names)\n  triggers_replace = var.names[count.index]";
    "variable \"names\" {}\nvariable \"stage\" {}\n".to_owned()
        + &cloud.resource_as("subnet", "${var.stage}/${var.names[count.index]}", arguments)
}

const CALLER: &str = "variable \"names\" {}\nvariable \"stage\" {}\n\nmodule \"net\" {\n  source = \"../modules/net\"\n  \
                      names  = var.names\n  stage  = var.stage\n}\n";

fn values(stage: &str, names: &str) -> String {
    format!("stage = \"{stage}\"\nnames = {:?}\n", Vec::from_iter(names.split(' ')))
}

#[tokio::test]
async fn a_shift_in_a_shared_module_is_fixed_for_every_caller() {
    let cloud = Cloud::start().await;
    let projects = |more: &str| {
        format!(
            "projects:\n\
             - {{ name: names, dir: names }}\n\
             - {{ name: prod, dir: prod, inputs: {{ names: names.list }}{more} }}\n\
             - {{ name: staging, dir: test, var_files: staging.tfvars }}\n\
             - {{ name: qa, dir: test, workspace: qa, var_files: qa.tfvars }}\n"
        )
    };
    // Only prod's own credentials let it plan.
    let repo = "[[repo.credentials]]\nprojects = [\"prod\"]\nenv = { TF_VAR_stage = \"prod\" }";
    let files = [("furrow.yaml", &*projects(""))];
    let world = World::start_with(Kind::GitHub, &files, Settings { repo, ..Settings::default() }).await;
    world.deploy("names", &[("names/main.tf", "output \"list\" {\n  value = [\"x\", \"y\"]\n}\n")]).await;
    let files = [
        ("modules/net/main.tf", &*subnets(&cloud)),
        ("prod/main.tf", CALLER),
        ("test/main.tf", CALLER),
        ("test/staging.tfvars", &values("staging", "a b c")),
        ("test/qa.tfvars", &values("qa", "a b c d")),
    ];
    world.deploy("subnets", &files).await;
    world.host.push("main", &[("furrow.yaml", &projects(", autoplan: false"))]).await;

    let pull = world.open("drop-b", &[("test/staging.tfvars", &values("staging", "a c"))]).await;
    has(
        &fix(&world, &pull, "index-shift").await,
        &[
            "for the 3 projects that it affects",
            "- `staging`. Without the fix: 1 replaced, 1 deleted. With it: 1 deleted.",
            "- `prod`. Without the fix: no changes. With it: 2 moved.",
            "- `qa`. Without the fix: no changes. With it: 4 moved.",
            "+  to   = module.net.terraform_data.subnet[\"y\"]",
        ],
    );
    assert_eq!(world.host.file("drop-b", "test/main.tf").await.unwrap().matches("moved {").count(), 4);
    assert_eq!(cloud.log().len(), 9, "a proof changes nothing");

    pull.planned().await;
    pull.new_id().await;
    pull.say("furrow plan -p prod").await;
    pull.apply().await;
    pull.status_becomes("furrow/apply", "success").await;
    assert_eq!(cloud.log()[9..], ["destroy/staging/b"]);
}

#[tokio::test]
async fn one_caller_that_cannot_be_proven_stops_the_fix() {
    let cloud = Cloud::start().await;
    let projects = "projects:\n- { name: blue, dir: app, var_files: blue.tfvars }\n\
                    - { name: green, dir: app, workspace: green, var_files: green.tfvars }\n";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    let files = [
        ("modules/net/main.tf", &*subnets(&cloud)),
        ("app/main.tf", CALLER),
        ("app/blue.tfvars", &values("blue", "a b c")),
        ("app/green.tfvars", &values("green", "x y")),
    ];
    world.deploy("subnets", &files).await;
    let shorter = [("app/blue.tfvars", &*values("blue", "a c"))];

    // A fork's code runs on no project, until a writer allows that commit.
    let number = world.host.open_fork_pull("forked", &shorter).await;
    let fork = Pull::new(&world, number, "forked", world.host.head(number).await);
    fork.report_says(&format!("furrow plan {}", &fork.head()[..7])).await;
    world.at_rest().await;
    let runs = format!("SELECT id FROM runs WHERE subject LIKE '%{number}'");
    assert_eq!(world.service.rows(&runs).await, [""; 0]);

    // Both workspaces read one set of `moved` blocks, and index 0 cannot become both `a` and `x`.
    fork.say(&format!("furrow plan {}", fork.head())).await;
    let report = fork.report_says("No fix is offered").await;
    has(&report, &["it would affect `green`", "another `moved` block for `module.net.terraform_data.subnet[0]`"]);
    lacks(&report, &["furrow fix", "is testing a fix"]);
    assert_ne!(world.service.rows(&runs).await, [""; 0]);
    world.at_rest().await;
    has(&fork.ask("furrow fix").await, &["no proven fix for `index-shift`"]);
}

#[tokio::test]
async fn any_fix_is_tried_on_the_other_readers_and_makes_no_workspace() {
    let (cloud, server) = (Cloud::start().await, Postgres::shared().await);
    let url = server.admin_url(&server.state_database().await);
    let module = |name: &str| format!("resource \"terraform_data\" \"{name}\" {{\n  input = \"shop\"\n}}\n");
    let call = "module \"shop\" {\n  source = \"../modules/shop\"\n}\n";
    let projects = "projects:\n- { name: a, dir: a }\n- { name: b, dir: b }\n";
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    let first = [
        ("modules/shop/main.tf", &*module("old")),
        ("a/main.tf", &(cloud.backend("a") + call)),
        ("b/main.tf", &(cloud.backend("b") + call)),
    ];
    world.deploy("shop", &first).await;
    // `new` has never been planned, so its workspace does not exist.
    let projects = format!("{projects}- {{ name: new, dir: new, workspace: blue, autoplan: false }}\n");
    let unplanned = format!("terraform {{\n  backend \"pg\" {{\n    conn_str = \"{url}\"\n  }}\n}}\n{call}");
    let broken = unplanned.clone() + "variable \"unset\" {}\n";

    let files = [("furrow.yaml", &*projects), ("new/main.tf", &broken), ("modules/shop/main.tf", &module("new"))];
    let pull = world.open("rename", &files).await;
    has(
        &pull.report_says("No fix is offered").await,
        &["it would affect `new`", "Its plan fails even without the fix (`No value for required variable`)"],
    );
    pull.push(&[("new/main.tf", &unplanned)]).await;
    has(
        &pull.report_says("`furrow fix rename`").await,
        &[
            "- `a`, `b`. Without the fix: 1 created, 1 deleted. With it: 1 moved.",
            "- `new`. Without the fix: 1 created. With it: 1 created.",
            "One fix has to serve several projects: see `a`.",
        ],
    );
    let workspaces = sqlx::query_scalar("SELECT name FROM terraform_remote_state.states WHERE name <> 'default'");
    let workspaces: Vec<String> = workspaces.fetch_all(&mut PgConnection::connect(&url).await.unwrap()).await.unwrap();
    assert_eq!(workspaces, [""; 0]);
    has(&pull.ask("furrow fix -p b").await, &["**Committed**"]);
    assert_eq!(world.host.file("rename", "modules/shop/main.tf").await.unwrap().matches("moved {").count(), 1);
}
