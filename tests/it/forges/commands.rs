//! Where a command may be written, and when it is not believed.

use crate::hosts::{Kind, until};
use crate::world::{Cloud, Settings, World, has, next_second};

on_every_forge!(one_review_approves_and_applies, an_edited_comment_is_no_command_and_is_told_so);

async fn one_review_approves_and_applies(kind: Kind) {
    let cloud = Cloud::start().await;
    let world =
        World::start_with(kind, &[], Settings { repo: "require = [\"approved\"]", ..Settings::default() }).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    world.host.approve_saying(pull.number, "reader", &format!("furrow apply {id}")).await;
    pull.is_told("needs write access").await;
    world.host.approve_saying(pull.number, "lead", &format!("Looks good.\r\n\r\nfurrow apply {id}")).await;
    pull.is_told("**Applied**").await;
    assert_eq!(cloud.log(), ["create/default/web"]);

    // A review's id is not in the order of the comments'.
    pull.push(&[("prod/more.tf", &cloud.resource("db"))]).await;
    pull.new_id().await;
    world.host.approve(pull.number, "lead").await;
    has(&pull.ask("furrow apply").await, &["**Applied**"]);
}

async fn an_edited_comment_is_no_command_and_is_told_so(kind: Kind) {
    let cloud = Cloud::start().await;
    let world = World::start(kind, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", &cloud.resource("web"))]).await;
    let id = pull.new_id().await;
    let comment = pull.say("Looks fine").await;
    pull.say(&format!("> furrow apply {id}\r\n\r\nWho typed this?")).await;
    next_second().await;
    world.host.edit_comment(comment, &format!("furrow apply {id}")).await;
    pull.is_told("**Ignored:** that command is in a text that was edited").await;
    world.at_rest().await;
    assert_eq!((cloud.log().len(), pull.replies().await.len()), (0, 1));

    let typo = pull.say("furrow aply").await;
    pull.is_told("Did you mean").await;
    world.host.edit_comment(typo, &format!("furrow apply {id}")).await;
    let answer = until("the correction is answered", async || pull.replies().await.into_iter().nth(2)).await;
    assert!(answer.starts_with("**Ignored:**") && cloud.log().is_empty(), "{answer}");

    if kind != Kind::Gitea {
        world.host.fake().model().comment_stamped_late(pull.on(), "lead", &format!("furrow apply {id}"));
        pull.is_told("**Applied**").await;
    }
}

#[tokio::test]
async fn a_review_that_an_earlier_version_skipped_stays_skipped() {
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("a", &[("prod/main.tf", "resource \"terraform_data\" \"a\" {}")]).await;
    let id = pull.new_id().await;
    world.service.kill();
    world.host.approve_saying(pull.number, "lead", &format!("furrow apply {id}")).await;
    world.service.execute("UPDATE repos SET skipped_until = (SELECT now FROM clock)").await;
    world.restart().await;
    has(&pull.ask("furrow help").await, &["Start a line"]);
    world.at_rest().await;
    assert_eq!(pull.replies().await.len(), 1);
}

#[tokio::test]
async fn an_approval_waits_while_the_forge_works_out_whether_it_can_merge() {
    for kind in [Kind::GitHub, Kind::GitLab] {
        let world =
            World::start_with(kind, &[], Settings { repo: "require = [\"mergeable\"]", ..Settings::default() }).await;
        let pull = world.open("a", &[("prod/main.tf", "resource \"terraform_data\" \"a\" {}")]).await;
        pull.planned().await;
        world.at_rest().await;
        world.host.fake().model().unchecked_reads = 3;
        pull.apply().await;
        assert_eq!(world.host.fake().model().unchecked_reads, 0);
    }
}
