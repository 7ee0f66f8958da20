//! What only Gitea does.

use serde_json::{Value, json};

use super::hosts::{BOT, Kind};
use super::{World, config, lacking};
use crate::config::ForgeAuth;
use crate::forge::{ForgeError, Right, connect};

#[tokio::test]
async fn a_pull_without_a_branch_is_foreign() {
    let world = World::start(Kind::Gitea).await;
    world.host.push_for_review("topic", &[("a", "1")]).await;
    assert!(world.pull(1).await.foreign);
}

#[tokio::test]
async fn a_reading_team_is_never_taken_for_writers() {
    let world = World::start(Kind::Gitea).await;
    let gitea = world.host.gitea();
    let pull = world.open("topic").await;
    let reader = world.user(&pull, "reader").await;
    let lead = world.user(&pull, "lead").await;
    let can_write = async |user| world.forge.can_write(&world.repo, user).await;
    let add_team = async |access: &str, members: &[&str]| {
        let team = json!({
            "name": access,
            "permission": access,
            "includes_all_repositories": true,
            "units_map": { "repo.code": access, "repo.pulls": access },
        });
        let id = gitea.admin("POST /orgs/{org}/teams", team).await["id"].take();
        for member in members {
            gitea.admin(&format!("PUT /teams/{id}/members/{member}"), Value::Null).await;
        }
    };

    // Gitea lists this team's members among the assignees, just like writers.
    add_team("read", &["reader"]).await;
    let error = can_write(&reader).await.unwrap_err();
    assert!(matches!(&error, ForgeError::Refused(why) if why.contains("admin")), "{error}");
    assert_eq!(lacking(&world).await, [Right::ReadRights]);

    add_team("write", &["lead", BOT]).await;
    assert!(can_write(&lead).await.unwrap());
    assert!(can_write(&reader).await.is_err());

    let promotion = format!("PUT {{repo}}/collaborators/{BOT}");
    gitea.admin(&promotion, json!({ "permission": "admin" })).await;
    assert!(can_write(&lead).await.unwrap());
    assert!(!can_write(&reader).await.unwrap());
    assert_eq!(lacking(&world).await, []);
}

#[tokio::test]
async fn a_repository_is_followed_to_a_person() {
    let mut world = World::start(Kind::Gitea).await;
    let pull = world.open("topic").await;
    let lead = world.user(&pull, "lead").await;
    let reader = world.user(&pull, "reader").await;
    let transfer = json!({ "new_owner": "owner" });
    world.host.gitea().admin("POST {repo}/transfer", transfer).await;

    // The old path still leads there.
    assert_eq!(world.pull(pull.number.0).await.head, pull.head);
    world.repo = world.forge.repo(world.repo.id, &world.repo.path).await.unwrap();
    assert_eq!(world.repo.path, "owner/infra");
    assert!(world.forge.can_write(&world.repo, &lead).await.unwrap());
    assert!(!world.forge.can_write(&world.repo, &reader).await.unwrap());
}

#[tokio::test]
async fn a_token_that_only_reads_is_found_out() {
    let mut world = World::start(Kind::Gitea).await;
    let token = world.host.gitea().bot_token_with(&["read:repository", "read:issue", "read:user"]).await;
    let mut config = config(&world.host);
    config.auth = ForgeAuth::Token(token.into());
    world.forge = connect(&config).unwrap();
    assert_eq!(lacking(&world).await, [Right::Comment, Right::SetStatuses, Right::Push]);
}

#[tokio::test]
async fn a_team_reads_another_repository_only_if_it_has_the_code() {
    let world = World::start(Kind::Gitea).await;
    let (gitea, pull) = (world.host.gitea(), world.open("topic").await);
    let (reader, lead) = (world.user(&pull, "reader").await, world.user(&pull, "lead").await);
    world.host.add_repository("modules", &[("main.tf", "")]).await;
    let path = world.host.repo_path().replace("infra", "modules");
    let can_read = async |user| world.forge.can_read(&path, user).await;
    let add_team = async |name: &str, units: Value, members: &[&str]| {
        let team = json!({ "name": name, "permission": "read", "includes_all_repositories": true, "units_map": units });
        let id = gitea.admin("POST /orgs/{org}/teams", team).await["id"].take();
        for member in members {
            gitea.admin(&format!("PUT /teams/{id}/members/{member}"), Value::Null).await;
        }
    };

    add_team("code", json!({ "repo.code": "read", "repo.pulls": "read" }), &["lead"]).await;
    assert!(can_read(&lead).await.unwrap());
    assert!(!can_read(&reader).await.unwrap());

    // Gitea lists this team's members among the assignees too.
    add_team("triage", json!({ "repo.issues": "write", "repo.pulls": "read" }), &["reader"]).await;
    let error = can_read(&reader).await.unwrap_err();
    assert!(matches!(&error, ForgeError::Refused(why) if why.contains("add furrow's account")), "{error}");
    add_team("shared", json!({ "repo.code": "read" }), &["lead", BOT]).await;
    assert!(can_read(&lead).await.unwrap());

    world.host.open_to_all("modules").await;
    assert!(can_read(&reader).await.unwrap());
    gitea.admin("PATCH /orgs/{org}", json!({ "visibility": "private" })).await;
    assert!(!can_read(&reader).await.unwrap_or(false));
}

#[tokio::test]
async fn a_review_that_is_not_submitted_has_no_body() {
    let world = World::start(Kind::Gitea).await;
    let pull = world.open("topic").await;
    world.host.set_bot_role(super::hosts::Role::Admin).await;
    for (event, expected) in [("PENDING", 0), ("COMMENT", 1)] {
        let review = serde_json::json!({ "event": event, "body": "furrow apply" });
        world.host.gitea().admin("POST {repo}/pulls/1/reviews", review).await;
        assert_eq!(world.forge.review_bodies(&world.repo, pull.number).await.unwrap().len(), expected);
    }
}
