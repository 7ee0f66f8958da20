//! Parking, deleting and moving a standing project. Nothing is destroyed by omission.

use super::{apply_on, issue_says};
use crate::hosts::{DELETE, Kind, until};
use crate::world::{Cloud, World, has, lacks};

const DESTROY_ON_DELETE: &str = "projects: [{dir: prod, on_delete: destroy}]";
const NONE: &str = "projects: []";

/// A world in which `prod` has been applied and merged.
async fn deployed(projects: &str, main: &str) -> World {
    let world = World::start(Kind::GitHub, &[("furrow.yaml", projects)]).await;
    world.deploy("first", &[("prod/main.tf", main)]).await;
    world
}

#[tokio::test]
async fn the_flag_parks_it_and_removing_the_flag_brings_it_back() {
    let cloud = Cloud::start().await;
    let world =
        deployed("", &(cloud.resource("web") + "output \"url\" {\n value = \"https://web.example.com\"\n}\n")).await;
    let park = world.open("park", &[("furrow.yaml", "projects: [{dir: prod, destroy: true}]")]).await;
    has(&park.planned().await, &["### Destroy plan", "because of `destroy: true`"]);
    park.apply().await;
    has(&park.report().await.unwrap(), &["https://web.example.com", "last ones from before it was parked"]);
    park.merge().await;
    world.envs_show("parked").await;

    world.deploy("wake", &[("furrow.yaml", "projects: [{dir: prod}]")]).await;
    assert_eq!(cloud.log(), ["create/default/web", "destroy/default/web", "create/default/web"]);
    world.envs_show("live").await;
}

#[tokio::test]
async fn it_is_not_parked_while_a_dependant_is_live() {
    let cloud = Cloud::start().await;
    let projects = |more: &str| {
        format!("projects:\n- {{dir: prod{more}}}\n- {{dir: app, ephemeral: true, approve: auto, depends_on: [prod]}}")
    };
    let world = deployed(&projects(""), &cloud.resource("net")).await;
    let preview = world.open("preview", &[("app/main.tf", &cloud.resource("app"))]).await;
    lacks(&preview.report_says("applied automatically").await, &["takes effect after the merge"]);
    let park = world.open("park", &[("furrow.yaml", &projects(", destroy: true"))]).await;
    lacks(&park.report_says("blocked by `app/pr-2`").await, &["furrow apply"]);
    preview.close().await;
    park.apply().await;
    assert_eq!(cloud.log(), ["create/default/net", "create/pr-2/app", "destroy/pr-2/app", "destroy/default/net"]);
}

#[tokio::test]
async fn a_deleted_project_is_kept_and_one_put_back_adopts_it() {
    let cloud = Cloud::start().await;
    let world = deployed("", &cloud.resource("web")).await;
    // The rule is not in force until it is merged, and by then the directory is gone.
    let delete = world.open("delete", &[("prod", DELETE), ("furrow.yaml", DESTROY_ON_DELETE)]).await;
    let report = delete.planned().await;
    has(&report, &["`terraform_data.web`", "kept, unmanaged", "furrow envs destroy"]);
    lacks(&report, &["furrow apply"]);
    delete.status_becomes("furrow/apply", "success").await;
    delete.merge().await;
    world.envs_show("unmanaged").await;
    world.at_rest().await;
    has(&delete.report().await.unwrap(), &["kept, unmanaged"]);

    let back = world.open("back", &[("prod/main.tf", &cloud.resource("web"))]).await;
    has(&back.planned().await, &["no changes"]);
    back.merge().await;
    world.envs_show("live").await;
    assert_eq!(cloud.log(), ["create/default/web"]);
}

#[tokio::test]
async fn under_on_delete_destroy_the_report_holds_a_destroy_plan_before_the_merge_and_after() {
    for before_the_merge in [true, false] {
        let cloud = Cloud::start().await;
        let world = deployed(DESTROY_ON_DELETE, &(cloud.backend("prod") + &cloud.resource("web"))).await;
        let delete = world.open("delete", &[("prod", DELETE), ("furrow.yaml", NONE)]).await;
        has(&delete.planned().await, &["### Destroy plan", "`on_delete: destroy`"]);
        if before_the_merge {
            delete.apply().await;
            delete.merge().await;
        } else {
            delete.merge().await;
            delete.is_told("waiting to be destroyed").await;
            delete.apply().await;
        }
        world.nothing_is_left().await;
        assert_eq!(cloud.log(), ["create/default/web", "destroy/default/web"]);
        assert!(cloud.lock().states.contains_key("prod"), "`delete_state` is off by default");
    }
}

#[tokio::test]
async fn under_auto_a_merged_deletion_is_destroyed_at_once() {
    let cloud = Cloud::start().await;
    let projects = "projects: [{dir: prod, on_delete: destroy, approve_teardown: auto, delete_state: true}]";
    let world = deployed(projects, &(cloud.backend("prod") + &cloud.resource("web"))).await;
    let delete = world.open("delete", &[("furrow.yaml", NONE)]).await;
    delete.planned().await;
    world.at_rest().await;
    assert_eq!(cloud.log().len(), 1);
    delete.merge().await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/default/web", "destroy/default/web", "delete-state/prod"]);
}

#[tokio::test]
async fn under_auto_a_deletion_that_has_grown_since_it_was_shown_asks() {
    let cloud = Cloud::start().await;
    let projects = "projects: [{dir: prod, on_delete: destroy, approve_teardown: auto}]";
    let world = deployed(projects, &(cloud.backend("prod") + &cloud.resource("web"))).await;
    let delete = world.open("delete", &[("furrow.yaml", NONE)]).await;
    has(&delete.planned().await, &["1 to destroy"]);
    cloud.add_by_hand("prod", "unseen");
    delete.merge().await;
    delete.is_told("waiting to be destroyed").await;
    has(&delete.report().await.unwrap(), &["2 to destroy", "no plan with these changes was shown"]);
    world.at_rest().await;
    assert_eq!(cloud.objects("prod").len(), 2);
}

#[tokio::test]
async fn a_deletion_by_direct_push_is_approved_on_the_drift_issue() {
    let cloud = Cloud::start().await;
    let world =
        deployed("projects: [{dir: prod, on_delete: destroy, approve_teardown: auto}]", &cloud.resource("web")).await;
    world.host.push("main", &[("prod", DELETE)]).await;
    let issue = issue_says(&world, "furrow apply").await;
    assert_eq!(cloud.log().len(), 1);
    apply_on(&world, &issue).await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/default/web", "destroy/default/web"]);
}

#[tokio::test]
async fn a_broken_file_on_the_default_branch_deletes_nothing_and_loosens_nothing() {
    let cloud = Cloud::start().await;
    let strict = "projects: [{dir: prod, on_delete: destroy, approve_teardown: auto, require: [not_author]}]";
    let world = deployed(strict, &cloud.resource("web")).await;
    world.host.push("main", &[("furrow.yaml", "projects: [")]).await;
    let mend =
        world.open("mend", &[("furrow.yaml", "projects: [{dir: prod}]"), ("prod/db.tf", &cloud.resource("db"))]).await;
    has(&mend.ask_as("dev", &format!("furrow apply {}", mend.new_id().await)).await, &["`not_author` is required"]);
    world.at_rest().await;
    has(&world.envs().await, &["live"]);
    assert_eq!(cloud.log().len(), 1);
}

#[tokio::test]
async fn a_root_that_only_moved_is_never_destroyed() {
    let cloud = Cloud::start().await;
    let main = cloud.backend("prod") + &cloud.resource("web");
    let world = deployed("projects: [{dir: prod, on_delete: destroy, approve_teardown: auto}]", &main).await;
    let pull = world
        .open("move", &[("prod", DELETE), ("live/web/main.tf", &main), ("furrow.yaml", "projects: [{dir: live/web}]")])
        .await;
    lacks(&pull.planned().await, &["Destroy", "deleted", "left behind"]);
    pull.merge().await;
    lacks(&world.envs_show("live/web").await, &["unmanaged", "terminating"]);
    world.at_rest().await;
    assert_eq!(cloud.log().len(), 1);
}

#[tokio::test]
async fn a_move_that_leaves_kept_state_behind_neither_destroys_nor_silently_creates() {
    let cloud = Cloud::start().await;
    let main = cloud.resource("web");
    let projects = |dir: &str| format!("{{dir: {dir}, on_delete: destroy, approve_teardown: auto}}");
    // The new place has `approve: auto` in force already.
    let both = format!("projects: [{}, {{dir: moved, approve: auto}}]", projects("prod"));
    let world = World::start_on_sqlite(Kind::GitHub, &[("furrow.yaml", &both)], Default::default()).await;
    world.deploy("first", &[("prod/main.tf", &main)]).await;
    let pull = world.open("move", &[("prod", DELETE), ("moved/main.tf", &main)]).await;
    has(&pull.planned().await, &["state of `prod` is left behind"]);
    has(&pull.ask("furrow apply").await, &["only by its id"]);
    pull.merge().await;
    world.envs_show("unmanaged").await;
    until("it asks", async || pull.replies().await.into_iter().find(|reply| reply.contains("not applied"))).await;
    has(&pull.report().await.unwrap(), &["left behind"]);
    assert_eq!(cloud.log().len(), 1);
}

#[tokio::test]
async fn a_move_that_the_projects_file_does_not_follow_is_a_fault_and_never_a_deletion() {
    let listing = |dir: &str| format!("projects: [{{name: web, dir: {dir}, on_delete: destroy, approve: auto}}]");
    for dir in ["prod", "app/web"] {
        let cloud = Cloud::start().await;
        let main = cloud.backend("prod") + &cloud.resource("web");
        let world = World::start(Kind::GitHub, &[("furrow.yaml", &listing("prod"))]).await;
        let first = world.open("first", &[("prod/main.tf", &main)]).await;
        first.planned().await;
        first.merge().await;
        first.report_says("applied automatically").await;

        let pull =
            world.open("move", &[("prod", DELETE), ("apps/web/main.tf", &main), ("furrow.yaml", &listing(dir))]).await;
        has(&pull.planned().await, &["seems to have moved from `prod`"]);
        assert_eq!(pull.status("furrow/plan").await.unwrap(), "failure");
        pull.merge().await;
        world.envs_show("unmanaged").await;
        world.at_rest().await;
        assert_eq!(cloud.log(), ["create/default/web"]);
    }
}

#[tokio::test]
async fn a_project_that_is_put_back_ends_a_teardown_that_failed_half_way() {
    let cloud = Cloud::start().await;
    let main = cloud.resource("data") + &cloud.resource_with("app", "depends_on = [terraform_data.data]");
    let world = deployed("projects: [{dir: prod, on_delete: destroy, approve_teardown: auto}]", &main).await;
    cloud.refuse("destroy/default/data", "BucketNotEmpty");
    let delete = world.open("delete", &[("prod", DELETE)]).await;
    delete.planned().await;
    delete.merge().await;
    delete.is_told("teardown of `prod` failed").await;

    let back = world.open("back", &[("prod/main.tf", &main)]).await;
    back.planned().await;
    back.merge().await;
    back.report_says("planned from its tip").await;
    world.at_rest().await;
    cloud.allow("destroy/default/data");
    back.apply().await;
    has(&delete.ask("furrow destroy").await, &["no preview to destroy, and no teardown to retry"]);
    assert_eq!(cloud.log()[2..], ["destroy/default/app", "create/default/app"]);
}

#[tokio::test]
async fn a_dependant_that_furrow_has_never_applied_goes_first_too() {
    let cloud = Cloud::start().await;
    let projects = |flag: &str| format!("projects: [{{dir: net, destroy: {flag}}}, {{dir: app, depends_on: [net]}}]");
    let files = [
        ("furrow.yaml", &*projects("false")),
        ("net/main.tf", &cloud.resource("net")),
        ("app/main.tf", &cloud.resource("app")),
    ];
    let world = World::start(Kind::GitHub, &files).await;
    let park = world.open("park", &[("furrow.yaml", &projects("true"))]).await;
    lacks(&park.report_says("blocked by `app`").await, &["furrow apply"]);
    park.push(&[("furrow.yaml", &projects("true").replace("[net]", "[net], destroy: true"))]).await;
    until("both are planned", async || {
        park.report().await.filter(|report| !report.contains("blocked") && report.contains("Destroy plan"))
    })
    .await;
}
