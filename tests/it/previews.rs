//! An environment for each pull request, gone when that closes.

use crate::hosts::Kind;
use crate::world::{Cloud, World, has};

on_every_forge!(
    it_is_destroyed_on_close_on_merge_and_on_branch_deletion,
    a_manual_teardown_waits_on_the_closed_pull_request
);

const MANUAL: &str = "projects:\n  - name: preview\n    dir: app\n    ephemeral: true\n";
const AUTO: &str = "projects:\n  - name: preview\n    dir: app\n    ephemeral: true\n    approve: auto\n";

async fn it_is_destroyed_on_close_on_merge_and_on_branch_deletion(kind: Kind) {
    let cloud = Cloud::start().await;
    let world = World::start(kind, &[("furrow.yaml", AUTO), ("app/main.tf", &cloud.resource("app"))]).await;
    let mut pulls = Vec::new();
    for branch in ["closed", "deleted", "merged"] {
        let pull = world.open(branch, &[(&format!("app/{branch}.tf"), "# touched\n")]).await;
        pull.report_says("applied automatically: 1 added").await;
        pulls.push(pull);
    }
    pulls[0].close().await;
    pulls[0].report_says("verified to be empty, and then deleted").await;
    world.host.delete_branch("deleted").await;
    pulls[1].report_says("### Destroyed").await;
    pulls[2].merge().await;
    pulls[2].report_says("### Destroyed").await;

    let calls = |verb| pulls.iter().map(move |pull| format!("{verb}/pr-{}/app", pull.number));
    assert_eq!(cloud.log(), calls("create").chain(calls("destroy")).collect::<Vec<_>>());
    world.nothing_is_left().await;
    let state = std::process::Command::new("find")
        .arg(world.service.data_dir().join("state"))
        .args(["-type", "f"])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(state.stdout).unwrap(), "");
    for pull in &pulls {
        pull.status_becomes("furrow/apply", "success").await;
        assert_eq!(pull.replies().await, [""; 0]);
    }
}

async fn a_manual_teardown_waits_on_the_closed_pull_request(kind: Kind) {
    let cloud = Cloud::start().await;
    let world = World::start(kind, &[("furrow.yaml", MANUAL)]).await;
    let pull = world.open("try", &[("app/main.tf", &cloud.resource("app"))]).await;
    pull.planned().await;
    pull.status_becomes("furrow/apply", "success").await;
    pull.apply().await;
    pull.close().await;

    let id = pull.new_id().await;
    has(&pull.is_told("waiting to be destroyed").await, &["@dev", &format!("`furrow apply {id}`")]);
    has(&pull.report().await.unwrap(), &["### Destroy plan", "1 deletion for good"]);
    has(&world.envs().await, &["terminating", &format!("approval of plan {id}")]);
    has(&pull.ask_as("reader", &format!("furrow apply {id}")).await, &["needs write access"]);
    assert_eq!(cloud.log().len(), 1);
    has(&pull.ask(&format!("furrow apply {id}")).await, &["0 added, 0 changed, 1 destroyed"]);
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create", "destroy"].map(|verb| format!("{verb}/pr-{}/app", pull.number)));
}

#[tokio::test]
async fn on_an_http_backend_each_pull_request_has_an_address_and_the_state_goes_last() {
    let cloud = Cloud::start().await;
    let projects = format!("{AUTO}    backend_config:\n      address: {}\n", cloud.state_url("app-{pr}"));
    let main = "terraform {\n backend \"http\" {}\n}\nvariable \"furrow_pr\" {}\nvariable \"furrow_branch\" {}\n"
        .to_owned()
        + &cloud.resource_as("app", "${var.furrow_pr}/${var.furrow_branch}", "");
    let world = World::start(Kind::GitLab, &[("furrow.yaml", &projects)]).await;
    let one = world.open("one", &[("app/main.tf", &main)]).await;
    one.report_says("applied automatically").await;
    let two = world.open("two", &[("app/main.tf", &main)]).await;
    two.report_says("applied automatically").await;
    one.close().await;
    one.report_says("### Destroyed").await;
    assert_eq!(cloud.log(), ["create/1/one", "create/2/two", "destroy/1/one", "delete-state/app-1"]);
    assert_eq!(cloud.lock().states.keys().collect::<Vec<_>>(), ["app-2"]);
}

#[tokio::test]
async fn a_close_during_an_apply_waits_for_it_and_then_tears_down() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("furrow.yaml", AUTO)]).await;
    cloud.hold(true);
    let pull = world.open("slow", &[("app/main.tf", &cloud.resource("app"))]).await;
    cloud.sees("create/pr-1/app").await;
    assert_eq!(pull.status("furrow/apply").await.unwrap(), "pending");
    pull.close().await;
    world.envs_show("terminating").await;
    assert_eq!(cloud.log(), ["create/pr-1/app"]);
    cloud.hold(false);
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/pr-1/app", "destroy/pr-1/app"]);
}

#[tokio::test]
async fn every_push_is_applied_but_a_failure_is_not_repeated() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("furrow.yaml", AUTO)]).await;
    let pull = world.open("a", &[("app/main.tf", &cloud.resource("app"))]).await;
    pull.report_says("applied automatically").await;
    cloud.refuse("create/pr-1/db", "quota exceeded");
    pull.push(&[("app/db.tf", &cloud.resource("db"))]).await;
    has(&pull.is_told("automatic apply of `preview` failed").await, &["@dev", "quota exceeded"]);
    world.at_rest().await;
    assert_eq!(pull.replies().await.len(), 1);
    assert_eq!(cloud.lock().refused, ["create/pr-1/db"]);

    cloud.allow("create/pr-1/db");
    pull.push(&[("app/note.tf", "# again\n")]).await;
    cloud.sees("create/pr-1/db").await;
}
