//! `automerge`.

use super::{repo, thing};
use crate::hosts::{BOT, Fault, Kind, Merge, until};
use crate::world::{World, has, lacks};

on_every_forge!(the_applied_head_is_merged_by_the_repositorys_method_once_its_protections_allow);

async fn the_applied_head_is_merged_by_the_repositorys_method_once_its_protections_allow(kind: Kind) {
    let files = [("furrow.yaml", "automerge: true"), ("prod/main.tf", ""), ("stage/main.tf", "")];
    let world = World::start(kind, &files).await;
    world.host.set_merge_method(Merge::Squash).await;
    world.host.protect_main(&["furrow/apply"], 1).await;
    let source = thing("it", "1");
    let pull = world.open("one", &[("prod/main.tf", &source), ("stage/main.tf", &source)]).await;
    let id = pull.new_id().await;
    has(&pull.ask(&format!("furrow apply {id} -p stage")).await, &["`automerge` waits for the apply of `prod`"]);
    has(&pull.ask(&format!("furrow apply {id}")).await, &["**Applied** plan"]);
    pull.is_told("**Not merged yet:** it lacks a required approval").await;
    assert_eq!(world.host.merged(pull.number).await, None);

    world.host.approve(pull.number, "lead").await;
    pull.is_told(&format!("**Merged** `{}`, which `lead` applied", &pull.head()[..8])).await;
    assert_eq!(world.host.merged(pull.number).await, Some((Merge::Squash, BOT.into())));
    assert!(world.audit().await.contains(&"user lead merge -: allowed".to_owned()));
}

#[tokio::test]
async fn a_merge_whose_answer_is_lost_is_still_told_and_audited() {
    let world = World::start(Kind::GitHub, &[("furrow.yaml", "automerge: true"), ("prod/main.tf", "")]).await;
    let pull = world.open("one", &[("prod/main.tf", &thing("it", "1"))]).await;
    world.host.fail_next("PUT", "/merge", Fault::Late(502), 10);
    pull.apply().await;
    until("the pass fails", async || world.service.log().contains("Something went wrong").then_some(())).await;
    world.host.fake().land_late_requests().await;
    pull.is_told("**Merged**").await;
    assert!(world.audit().await.contains(&"user lead merge -: allowed".to_owned()));
}

#[tokio::test]
async fn nothing_is_merged_that_a_comment_did_not_apply() {
    let projects = "projects: [{dir: prod}, {dir: dns, approve: auto}]";
    let files = [("furrow.yaml", projects), ("prod/main.tf", ""), ("dns/main.tf", "")];
    let world = World::start_with(Kind::GitHub, &files, repo("automerge = true")).await;
    let docs = world.open("docs", &[("README.md", "words")]).await;
    docs.status_becomes("furrow/apply", "success").await;

    let pull = world.open("one", &[("prod/main.tf", &thing("it", "1")), ("dns/main.tf", &thing("it", "1"))]).await;
    has(&pull.apply().await, &["**Not merged:** the merge would apply `dns`"]);
    pull.push(&[("dns/main.tf", "")]).await;
    pull.is_told("the pull request has changed since `lead` applied").await;
    let id = pull.new_id().await;
    lacks(&pull.ask(&format!("furrow apply {id} --auto-merge-disabled")).await, &["merge"]);
    world.at_rest().await;
    assert_eq!([world.host.merged(docs.number).await, world.host.merged(pull.number).await], [None, None]);
}

#[tokio::test]
async fn atlantiss_keys_count_and_a_merge_queue_is_joined() {
    let projects = "version: 3\nautomerge: true\ndelete_source_branch_on_merge: true\nprojects: [{dir: prod}]";
    let world = World::start(Kind::GitHub, &[("atlantis.yaml", projects), ("prod/main.tf", "")]).await;
    let one = world.open("one", &[("prod/one.tf", &thing("one", "1"))]).await;
    one.say(&format!("furrow apply {} --auto-merge-method rebase", one.new_id().await)).await;
    one.is_told("**Merged**").await;
    assert_eq!(world.host.merged(one.number).await, Some((Merge::Rebase, BOT.into())));
    assert!(!world.host.has_branch("one").await);

    world.host.fake().model().has_queue = true;
    let two = world.open("two", &[("prod/two.tf", &thing("two", "1"))]).await;
    two.apply().await;
    two.is_told("**Added to the merge queue:**").await;
    assert_eq!(world.host.merged(two.number).await, None);
}

#[tokio::test]
async fn an_apply_of_one_project_does_not_merge_a_change_to_anothers_rules() {
    let projects = |rule: &str| format!("automerge: true\nprojects: [{{dir: stage}}, {{dir: prod{rule}}}]");
    let files = [("furrow.yaml", &*projects(", require: approved")), ("prod/main.tf", ""), ("stage/main.tf", "")];
    let world = World::start(Kind::GitLab, &files).await;
    let pull = world.open("loosen", &[("furrow.yaml", &projects("")), ("stage/main.tf", &thing("it", "1"))]).await;
    has(&pull.apply().await, &["**Not merged:** it changes furrow's rules"]);
    world.at_rest().await;
    assert_eq!(world.host.merged(pull.number).await, None);
}
