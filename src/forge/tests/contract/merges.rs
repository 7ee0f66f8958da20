//! Merges that furrow asks for.

use serde_json::json;

use crate::forge::tests::World;
use crate::forge::tests::hosts::{self, BOT, Fault, Kind, Role, until};
use crate::model::{Merge, MergeMethod, MergeRequest, Pull};

super::on_every_host!(only_the_head_is_merged_and_by_the_rules, the_method_is_the_repositorys_unless_given);

fn request(pull: &Pull, method: Option<MergeMethod>) -> MergeRequest {
    MergeRequest { head: pull.head.clone(), method, delete_branch: true }
}

/// Asks until the forge has worked out whether it can merge.
async fn merge(world: &World, pull: &Pull, method: Option<MergeMethod>) -> Merge {
    until("the forge decides", async || {
        let outcome = world.forge.merge(&world.repo, pull, &request(pull, method)).await.unwrap();
        Some(outcome).filter(|it| !matches!(it, Merge::NotYet(why) if why.contains("still")))
    })
    .await
}

async fn only_the_head_is_merged_and_by_the_rules(world: World) {
    let host = &world.host;
    host.protect_main(&["ci"], 1).await;
    let old = world.open("topic/one").await;
    let number = old.number.0;
    host.push("topic/one", &[("other", "two\n")]).await;
    let pull = world.pull(number).await;
    host.set_bot_role(Role::Admin).await;
    host.post_status(pull.head.as_str(), "ci", "success").await;
    assert_eq!(merge(&world, &pull, None).await, Merge::NotYet("it lacks a required approval".into()));
    host.approve(number, "lead").await;
    host.post_status(pull.head.as_str(), "ci", "failure").await;
    assert_eq!(merge(&world, &pull, None).await, Merge::NotYet("a required check has not passed".into()));
    host.post_status(pull.head.as_str(), "ci", "success").await;

    assert_eq!(merge(&world, &old, None).await, Merge::HeadMoved);
    let elsewhere = Pull { base_branch: "release".into(), ..pull.clone() };
    assert_eq!(merge(&world, &elsewhere, None).await, Merge::NotYet("it now has another base branch".into()));
    host.set_bot_role(Role::Reader).await;
    let refusal = merge(&world, &pull, None).await;
    assert!(matches!(&refusal, Merge::Refused(why) if why.contains("may not merge it, and needs")), "{refusal:?}");
    assert_eq!(host.merged(number).await, None);

    host.set_bot_role(Role::Writer).await;
    for _ in 0..2 {
        assert_eq!(merge(&world, &pull, None).await, Merge::Merged);
    }
    assert_eq!(host.merged(number).await, Some((hosts::Merge::Commit, BOT.into())));
    assert!(!host.has_branch("topic/one").await);
}

/// Each branch has its own reason to outlive its merge.
async fn the_method_is_the_repositorys_unless_given(world: World) {
    let host = &world.host;
    let pull = world.open("protected").await;
    host.protect_branch("protected").await;
    assert_eq!(merge(&world, &pull, Some(MergeMethod::Squash)).await, Merge::Merged);
    assert_eq!(host.merged(pull.number.0).await.unwrap().0, hosts::Merge::Squash);

    host.set_merge_method(hosts::Merge::Rebase).await;
    let pull = world.open("base").await;
    host.push("stacked", &[("stacked", "one\n")]).await;
    host.open_pull("stacked", "base").await;
    let refusal = merge(&world, &pull, Some(MergeMethod::Merge)).await;
    assert!(matches!(&refusal, Merge::Refused(why) if why.ends_with("the merge method merge")), "{refusal:?}");
    assert_eq!(merge(&world, &pull, None).await, Merge::Merged);
    assert_eq!(host.merged(pull.number.0).await.unwrap().0, hosts::Merge::Rebase);

    host.set_merge_method(hosts::Merge::Squash).await;
    let pull = world.pull(host.open_fork_pull("namesake", &[("a", "1")]).await).await;
    host.push("namesake", &[]).await;
    assert_eq!(merge(&world, &pull, None).await, Merge::Merged);
    assert_eq!(host.merged(pull.number.0).await.unwrap().0, hosts::Merge::Squash);
    for branch in ["protected", "base", "namesake"] {
        assert!(host.has_branch(branch).await, "{branch}");
    }
}

#[tokio::test]
async fn a_queue_is_joined_once_and_never_passed_by() {
    for kind in [Kind::GitHub, Kind::GitLab] {
        let world = World::start(kind).await;
        let (host, pull) = (&world.host, world.open("topic").await);
        host.set_bot_role(Role::Admin).await;
        host.fake().model().has_queue = true;
        for _ in 0..2 {
            assert_eq!(merge(&world, &pull, None).await, Merge::Queued);
        }
        assert!(host.merged(pull.number.0).await.is_none() && host.has_branch("topic").await);
        host.merge(pull.number.0).await;
        assert_eq!(merge(&world, &pull, None).await, Merge::Merged);
        assert!(!host.has_branch("topic").await);
    }
}

#[tokio::test]
async fn a_lost_reply_is_made_good_and_the_fakes_own_settings_pick_the_method() {
    for kind in [Kind::GitHub, Kind::GitLab] {
        let world = World::start(kind).await;
        let (host, pull) = (&world.host, world.open("topic").await);
        host.fake().model().gitlab.squashes = true;
        host.fake().model().github.rules = vec![
            json!({ "type": "required_linear_history" }),
            json!({ "type": "pull_request", "parameters": { "allowed_merge_methods": ["merge", "rebase"] } }),
        ];
        host.fail_next("PUT", "/merge", Fault::After(502), 1);
        assert_eq!(merge(&world, &pull, None).await, Merge::Merged);
        let how = if kind == Kind::GitHub { hosts::Merge::Rebase } else { hosts::Merge::Squash };
        assert_eq!(host.merged(pull.number.0).await.unwrap().0, how);
    }
}

#[tokio::test]
async fn giteas_server_errors_are_explained() {
    let world = World::start(Kind::Gitea).await;
    let (host, pull) = (&world.host, world.open("topic").await);
    let style = json!({ "has_pull_requests": true, "allow_fast_forward_only_merge": true, "default_merge_style": "fast-forward-only" });
    host.gitea().admin("PATCH {repo}", style).await;
    host.push("main", &[("other", "two\n")]).await;
    assert_eq!(merge(&world, &pull, None).await, Merge::NotYet("it is behind its base branch".into()));

    let (owner, name) = world.repo.path.split_once('/').unwrap();
    let blocker = json!({ "owner": owner, "repo": name, "index": host.open_issue("lead", "First").await });
    host.gitea().admin(&format!("POST {{repo}}/issues/{}/dependencies", pull.number), blocker).await;
    let outcome = merge(&world, &pull, Some(MergeMethod::Squash)).await;
    assert_eq!(outcome, Merge::NotYet("it depends on an open issue or pull request".into()));
}
