//! What is owed when a branch and its infrastructure part ways.

use super::{apply_on, issue_says};
use crate::hosts::{DELETE, Kind, Merge, until};
use crate::world::{Cloud, World, has, lacks};

on_every_forge!(under_auto_it_is_applied_after_any_kind_of_merge, a_direct_push_is_approved_on_the_drift_issue);

const AUTO: &str = "projects: [{dir: prod, approve: auto}]";

async fn under_auto_it_is_applied_after_any_kind_of_merge(kind: Kind) {
    let cloud = Cloud::start().await;
    let world = World::start(kind, &[("furrow.yaml", AUTO), ("prod/main.tf", "")]).await;
    for (name, how) in [("squash", Merge::Squash), ("commit", Merge::Commit), ("rebase", Merge::Rebase)] {
        let pull = world.open(name, &[(&format!("prod/{name}.tf"), &cloud.resource(name))]).await;
        pull.planned().await;
        pull.push(&[("README.md", name)]).await;
        lacks(&pull.planned().await, &["furrow apply"]);
        pull.status_becomes("furrow/apply", "success").await;
        has(&pull.ask("furrow apply").await, &["Not applied"]);
        world.host.merge_with(pull.number, how).await;
        pull.report_says("applied automatically: 1 added").await;
    }
    assert_eq!(cloud.log(), ["create/default/squash", "create/default/commit", "create/default/rebase"]);
    assert_eq!(world.host.issues().await, []);
}

#[tokio::test]
async fn under_auto_it_asks_if_the_merged_head_was_never_shown() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("furrow.yaml", AUTO)]).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("shown"))]).await;
    pull.planned().await;
    world.at_rest().await;
    world.host.set_copies(0);
    pull.push(&[("prod/main.tf", &cloud.resource("unseen"))]).await;
    world.host.set_copies(1);
    pull.merge().await;
    has(&pull.is_told("merged changes that are not applied").await, &["@dev"]);
    has(&pull.report().await.unwrap(), &["no plan with these changes was shown before the merge"]);
    assert_eq!(cloud.log(), [""; 0]);
    pull.apply().await;
    assert_eq!(cloud.log(), ["create/default/unseen"]);
}

#[tokio::test]
async fn the_id_that_was_read_before_the_merge_works_after_it() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    pull.merge().await;
    pull.say(&format!("furrow apply {id}")).await;
    pull.is_told("**Applied**").await;
    assert_eq!(cloud.log(), ["create/default/web"]);
    pull.report_says("### Applied").await;
}

#[tokio::test]
async fn there_is_one_catch_up_plan_and_it_is_on_the_newest_merge() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("prod/main.tf", "")]).await;
    let first = world.open("one", &[("prod/one.tf", &cloud.resource("one"))]).await;
    let id = first.new_id().await;
    first.merge().await;
    first.is_told("merged changes that are not applied").await;
    let second =
        world.open("two", &[("prod/two.tf", &cloud.resource_with("two", "depends_on = [terraform_data.one]"))]).await;
    has(&second.planned().await, &["includes unapplied changes from #1", "2 to add"]);
    second.merge().await;

    lacks(&first.report_says("is now on #2").await, &["furrow apply"]);
    has(&first.ask(&format!("furrow apply {id}")).await, &["Not applied"]);
    second.report_says("planned from its tip").await;
    second.apply().await;
    assert_eq!(cloud.log(), ["create/default/one", "create/default/two"]);
}

#[tokio::test]
async fn a_plan_without_the_merged_changes_does_not_claim_them() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("prod/main.tf", "")]).await;
    let first = world.open("one", &[("prod/one.tf", &cloud.resource("one"))]).await;
    first.new_id().await;
    first.merge().await;
    first.is_told("merged changes that are not applied").await;
    let second = world.open("two", &[("prod/one.tf", &cloud.resource("two"))]).await;
    let report = second.planned().await;
    has(&report, &["1 to add"]);
    lacks(&report, &["unapplied changes"]);
}

async fn a_direct_push_is_approved_on_the_drift_issue(kind: Kind) {
    let cloud = Cloud::start().await;
    let world = World::start(kind, &[("furrow.yaml", AUTO), ("prod/main.tf", "")]).await;
    until("main is followed", async || world.service.rows("SELECT subject FROM subjects").await.pop()).await;
    world.host.push("main", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let issue = issue_says(&world, "furrow apply").await;
    has(&issue.body, &["pushed directly to `main`", "1 to add"]);
    assert_eq!((issue.title.as_str(), cloud.log().len()), ("Drift in prod", 0));
    apply_on(&world, &issue).await;
    assert_eq!(cloud.log(), ["create/default/web"]);
}

#[tokio::test]
async fn applied_and_closed_unmerged_it_keeps_its_lock_until_it_is_taken_back() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let web = |count: u8| cloud.resource_as("web", "web/${count.index}", &format!("count = {count}"));
    world.deploy("base", &[("prod/main.tf", &web(1))]).await;
    let pull = world.open("a", &[("prod/main.tf", &web(2))]).await;
    pull.apply().await;
    pull.close().await;
    has(&pull.is_told("no longer matches").await, &["@dev"]);
    let other = world.open("b", &[("prod/cache.tf", &cloud.resource("cache"))]).await;
    let id = until("its plan is posted", async || other.id_in_title("locked by #2").await).await;
    has(&other.ask(&format!("furrow apply {id}")).await, &["locked by #2"]);

    pull.apply().await;
    until("the lock frees", async || {
        other.report().await.filter(|report| report.contains("furrow apply") && !report.contains("locked"))
    })
    .await;
    other.apply().await;
    assert_eq!(cloud.log(), ["create/web/0", "create/web/1", "destroy/web/1", "create/default/cache"]);
}

#[tokio::test]
async fn a_new_project_that_is_never_merged_is_taken_back_by_destroying_it() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("new/main.tf", &cloud.resource("new"))]).await;
    pull.apply().await;
    pull.push(&[("new/terraform.tfstate", "{}")]).await;
    lacks(&pull.planned().await, &["rolls it back"]);
    assert_eq!(world.service.rows("SELECT address FROM locks").await.len(), 1, "a fault frees no lock");
    pull.push(&[("new", DELETE), ("README.md", "never mind\n")]).await;
    pull.report_says("rolls it back by destroying").await;
    pull.apply().await;
    pull.close().await;
    world.nothing_is_left().await;
    assert_eq!(cloud.log(), ["create/default/new", "destroy/default/new"]);
}

#[tokio::test]
async fn unlock_leaves_the_changes_in_place() {
    let cloud = Cloud::start().await;
    let world = World::start(Kind::GitHub, &[("prod/main.tf", "")]).await;
    let pull = world.open("a", &[("prod/db.tf", &cloud.resource("db"))]).await;
    pull.apply().await;
    pull.close().await;
    pull.is_told("no longer matches").await;
    has(&pull.ask("furrow unlock").await, &["Unlocked `prod`"]);
    lacks(&pull.report().await.unwrap(), &["furrow apply"]);
    assert_eq!((world.service.rows("SELECT address FROM locks").await.len(), cloud.log().len()), (0, 1));
}

#[tokio::test]
async fn what_was_there_before_a_pull_request_is_not_its_to_destroy() {
    let cloud = Cloud::start().await;
    let main = cloud.backend("db") + &cloud.resource("db");
    let elsewhere = World::start(Kind::GitHub, &[]).await;
    elsewhere.open("made", &[("db/main.tf", &main)]).await.apply().await;

    for is_targeted in [false, true] {
        let world = World::start(Kind::GitHub, &[]).await;
        let more = if is_targeted { "resource \"terraform_data\" \"more\" {}\n" } else { "" };
        let pull = world.open("adopt", &[("db/main.tf", &main), ("db/more.tf", more)]).await;
        if is_targeted {
            pull.new_id().await;
            pull.ask("furrow plan -target=terraform_data.more").await;
        }
        pull.apply().await;
        pull.close().await;
        if is_targeted {
            lacks(
                &pull.report_says("**Deleted for good:** `terraform_data.more`").await,
                &["terraform_data.db", "-target"],
            );
            pull.apply().await;
        }
        world.envs_show("unmanaged").await;
        world.at_rest().await;
        lacks(&pull.report().await.unwrap(), &["furrow apply"]);
        assert_eq!((world.service.rows("SELECT address FROM locks").await.len(), cloud.log().len()), (0, 1));
    }
}

#[tokio::test]
async fn applied_work_that_a_merge_does_not_bring_to_the_branch_is_still_owed() {
    for into_another_branch in [false, true] {
        let cloud = Cloud::start().await;
        let web = |count: u8| cloud.resource_as("web", "web/${count.index}", &format!("count = {count}"));
        let world = World::start(Kind::GitHub, &[("prod/main.tf", &web(0))]).await;
        world.host.push("feature", &[("notes.txt", "later\n")]).await;
        let pull = world.open("a", &[("prod/main.tf", &web(1))]).await;
        pull.apply().await;
        match into_another_branch {
            true => world.host.retarget(pull.number, "feature").await,
            false => pull.push(&[("prod/main.tf", &web(0)), ("README.md", "undone\n")]).await,
        }
        pull.merge().await;
        pull.is_told("Please read the report").await;
        pull.apply().await;
        assert_eq!(cloud.log(), ["create/web/0", "destroy/web/0"]);
    }
}

#[tokio::test]
async fn a_catch_up_waits_for_an_upstream_that_is_locked_and_asks_once() {
    let cloud = Cloud::start().await;
    let files = [
        ("furrow.yaml", "projects: [{dir: net}, {dir: app, depends_on: [net]}]"),
        ("net/main.tf", ""),
        ("app/main.tf", ""),
    ];
    let world = World::start(Kind::GitHub, &files).await;
    let holder = world.open("holder", &[("net/note.tf", "# held\n")]).await;
    holder.apply().await;
    let pull =
        world.open("both", &[("net/main.tf", &cloud.resource("net")), ("app/main.tf", &cloud.resource("app"))]).await;
    pull.planned().await;
    pull.merge().await;
    pull.is_told("Please read the report").await;
    has(&pull.ask(&format!("furrow apply {}", pull.new_id().await)).await, &["`app` depends on `net`"]);

    assert!(world.cli(&["envs", "unlock", "net"]).await.status.success());
    pull.is_told("have merged changes").await;
    let before = pull.replies().await.len();
    pull.apply().await;
    assert_eq!(cloud.log(), ["create/default/net", "create/default/app"]);
    assert_eq!(pull.replies().await.len(), before + 1);
}
