//! What keeps a pull request from merging on GitHub, besides furrow's own status.

use serde_json::json;

use super::github::world_with_app;
use super::hosts::{App, Kind, REPO_ID};
use super::{OWN, World};
use crate::forge::not_mergeable::{APPROVAL, CHECK, DISCUSSIONS};
use crate::model::Mergeability::{self, No, Unknown, Yes};
use crate::model::{Pull, StatusState};

const CI: u64 = 15;

async fn verdict(world: &World, pull: &Pull) -> Mergeability {
    world.forge.mergeability(&world.repo, pull, OWN).await.unwrap()
}

#[tokio::test]
async fn only_the_newest_check_run_of_the_required_app_counts() {
    for rulesets in [false, true] {
        let world = World::start(Kind::GitHub).await;
        let (fake, pull) = (world.host.fake(), world.open("topic").await);
        fake.model().github.rulesets = rulesets;
        fake.model().github.required_app = Some(CI);
        world.host.protect_main(&["furrow/apply", "build"], 0).await;
        world.set_status(&pull, "build", StatusState::Success, "").await;
        for (app, conclusion, expected) in [
            (CI + 1, Some("success"), CHECK),
            (CI, Some("cancelled"), CHECK),
            (CI, Some("success"), Yes),
            (CI + 1, Some("failure"), Yes),
            (CI, None, CHECK),
        ] {
            fake.model().add_check_run(app, pull.head.as_str(), "build", conclusion);
            assert_eq!(verdict(&world, &pull).await, expected, "{app} {conclusion:?}");
        }
        fake.model().github.token_is_fine_grained = true;
        assert!(matches!(verdict(&world, &pull).await, No(why) if why.contains("fine-grained")));
        world.host.push("topic", &[]).await;
        assert_eq!(verdict(&world, &pull).await, Unknown);
    }
}

#[tokio::test]
async fn a_status_counts_if_the_required_app_has_set_it() {
    let world = world_with_app().await;
    let pull = world.open("topic").await;
    world.host.protect_main(&["furrow/apply", "build"], 0).await;
    world.set_status(&pull, "build", StatusState::Success, "").await;
    for (app, expected) in [(CI, CHECK), (App::ID, Yes)] {
        world.host.fake().model().github.required_app = Some(app);
        assert_eq!(verdict(&world, &pull).await, expected);
    }
}

#[tokio::test]
async fn a_rulesets_reviews_count_although_github_gives_no_decision() {
    let world = World::start(Kind::GitHub).await;
    let (fake, pull) = (world.host.fake(), world.open("topic").await);
    fake.model().github.rulesets = true;
    world.host.protect_main(&["furrow/apply"], 1).await;
    for (user, expected) in [("reader", APPROVAL), ("lead", Yes)] {
        world.host.approve(pull.number.0, user).await;
        assert_eq!(verdict(&world, &pull).await, expected);
    }

    let add =
        |key: &str| fake.model().github.rules.push(json!({ "type": "pull_request", "parameters": { key: true } }));
    add("required_review_thread_resolution");
    for (threads, expected) in [(1, DISCUSSIONS), (0, Yes)] {
        fake.model().github.unresolved_threads = threads;
        assert_eq!(verdict(&world, &pull).await, expected);
    }
    add("require_code_owner_review");
    assert!(matches!(verdict(&world, &pull).await, No(why) if why.contains("code owners")));
}

#[tokio::test]
async fn a_required_workflow_must_have_passed_and_be_from_its_own_repository() {
    let world = World::start(Kind::GitHub).await;
    let (fake, pull, path) = (world.host.fake(), world.open("topic").await, ".github/workflows/scan.yml");
    world.host.protect_main(&["furrow/apply"], 0).await;
    let workflows = json!({ "workflows": [{ "path": path, "repository_id": REPO_ID + 9 }] });
    fake.model().github.rules.push(json!({ "type": "workflows", "parameters": workflows }));
    for (repository, conclusion, passes) in
        [("acme/infra", "SUCCESS", false), ("acme/rules", "FAILURE", false), ("acme/rules", "SUCCESS", true)]
    {
        let run = json!({ "file": { "path": path, "repositoryName": repository } });
        fake.model().github.suites.push(json!({ "conclusion": conclusion, "workflowRun": run }));
        assert_eq!(verdict(&world, &pull).await == Yes, passes, "{repository} {conclusion}");
    }
}
