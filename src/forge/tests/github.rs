//! What only GitHub does.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use secrecy::ExposeSecret;

use super::hosts::{self, Answer, App, Delivery, Fault, Kind};
use super::{OWN, World, config, lacking, thread};
use crate::config::ForgeAuth;
use crate::forge::{About, ForgeError, QueueEntry, Right, WebhookError, connect};
use crate::model::{Mergeability, StatusState};

#[tokio::test]
async fn a_signature_covers_the_very_bytes() {
    let world = World::start(Kind::GitHub).await;
    let mut config = config(&world.host);
    config.webhook_secret = "It's a Secret to Everybody".into();
    let forge = connect(&config).unwrap();

    // GitHub's documented example. It is authentic, and only then found not to be JSON.
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    let mut headers = world.host.signed_delivery(Delivery::Pull, b"");
    headers.insert("x-hub-signature-256", signature.parse().unwrap());
    let reading = forge.read_webhook(&headers, b"Hello, World!");
    assert!(matches!(reading, Err(WebhookError::Malformed(_))));
    let reading = forge.read_webhook(&headers, b"Hello, World! ");
    assert!(matches!(reading, Err(WebhookError::Unauthentic)));
}

#[tokio::test]
async fn a_webhook_may_be_a_form() {
    let world = World::start(Kind::GitHub).await;
    world.host.fake().model().github.form_bodies = true;
    let inbox = world.listen().await;
    world.host.push("a+b&c=é", &[]).await;
    inbox.take(About::Branch("a+b&c=é".to_owned())).await;
}

#[tokio::test]
async fn a_ping_without_a_repository_and_a_tag_are_no_events() {
    let World { host, forge, .. } = World::start(Kind::GitHub).await;
    let repo = r#""repository": { "id": 1, "full_name": "a/b" }"#;
    for (name, body) in [
        ("ping", r#"{ "zen": "Hello" }"#.to_owned()),
        ("push", format!(r#"{{ "ref": "refs/tags/v1", {repo} }}"#)),
        ("delete", format!(r#"{{ "ref": "v1", "ref_type": "tag", {repo} }}"#)),
    ] {
        let mut headers = host.signed_delivery(Delivery::Pull, body.as_bytes());
        headers.insert("x-github-event", name.parse().unwrap());
        assert_eq!(forge.read_webhook(&headers, body.as_bytes()).unwrap(), None);
    }
}

#[tokio::test]
async fn a_new_pull_may_be_missing_for_a_moment() {
    let world = World::start(Kind::GitHub).await;
    world.host.fail_next("GET", "/pulls/1", Fault::Before(404), 1);
    assert_eq!(world.open("topic").await.number.0, 1);
}

#[tokio::test]
async fn both_limits_are_known_under_both_statuses() {
    let world = World::start(Kind::GitHub).await;
    for status in [403, 429] {
        let primary = Answer::error(status, "API rate limit exceeded")
            .with("x-ratelimit-remaining", 0)
            .with("x-ratelimit-reset", Timestamp::now().as_second() + 600);
        let secondary = Answer::error(status, "You have exceeded a secondary rate limit")
            .with("x-ratelimit-remaining", 4000)
            .with("x-ratelimit-reset", Timestamp::now().as_second() + 600);
        for (answer, seconds) in
            [(primary, 500..=600), (secondary.clone().with("retry-after", 30), 30..=30), (secondary, 60..=60)]
        {
            world.host.fake().answer_next("GET", "/user", answer);
            let error = connect(&config(&world.host)).unwrap().identity().await.unwrap_err();
            let wait = match error {
                ForgeError::RateLimited(wait) => wait,
                _ => Duration::ZERO,
            };
            assert!(seconds.contains(&wait.as_secs()), "{error}");
        }
    }

    let refusal = Answer::error(403, "Resource not accessible by integration");
    world.host.fake().answer_next("GET", "/user", refusal);
    assert_eq!(
        world.forge.identity().await.unwrap_err().to_string(),
        "refused: GET /api/v3/user: 403: Resource not accessible by integration"
    );
}

#[tokio::test]
async fn a_comment_over_the_limit_is_refused_with_the_reason() {
    let world = World::start(Kind::GitHub).await;
    let pull = world.open("topic").await;
    let body = "x".repeat(world.forge.comment_limit() + 1);
    let posted = world.forge.post_comment(&world.repo, thread(&pull), &body).await;
    assert!(matches!(posted, Err(ForgeError::Refused(why)) if why.contains("too long")));
}

#[tokio::test]
async fn an_unchanged_answer_is_not_fetched_again_and_a_changed_one_is() {
    let world = World::start(Kind::GitHub).await;
    let World { host, forge, repo } = &world;
    assert_eq!(forge.repo_by_path(&repo.path).await.unwrap(), *repo);
    assert_eq!(host.fake().model().github.unchanged_reads, 1);

    let pull = world.open("topic").await;
    let head = host.push("topic", &[]).await;
    assert_eq!(world.pull(pull.number.0).await.head.as_str(), head);
}

#[tokio::test]
async fn a_missing_permission_is_told_from_a_request_that_is_merely_invalid() {
    let world = World::start(Kind::GitHub).await;
    let refusal = Answer::error(403, "Resource not accessible by personal access token");
    for (method, path) in [("GET", "/info/refs"), ("POST", "/pulls"), ("POST", "/issues"), ("GET", "/permission")] {
        world.host.fake().answer_next(method, path, refusal.clone());
    }
    assert_eq!(lacking(&world).await, [Right::Read, Right::Comment, Right::OpenIssues, Right::ReadRights]);
}

#[tokio::test]
async fn every_sign_of_a_group_leads_to_its_queue() {
    let world = world_with_app().await;
    let pull = world.open("topic").await;
    let inbox = world.listen().await;
    let group = world.host.fake().model().enqueue(pull.number.0);
    for _sign in ["enqueued", "merge_group", "push"] {
        inbox.take(About::Branch("gh-readonly-queue/main".to_owned())).await;
    }

    let entries = async |queue| world.forge.merge_queues().unwrap().entries(&world.repo, queue).await;
    let entry = QueueEntry { pull: pull.number, head: pull.head, group: group.parse().ok() };
    assert_eq!(entries("gh-readonly-queue/main").await.unwrap(), [entry]);
    assert_eq!(entries("gh-readonly-queue/other").await.unwrap(), []);
    let forbidden = Answer::ok(serde_json::json!({ "errors": [{ "type": "FORBIDDEN" }] }));
    world.host.fake().answer_next("POST", "/graphql", forbidden);
    assert!(entries("gh-readonly-queue/main").await.unwrap_err().to_string().contains("Merge queues (read)"));
}

#[tokio::test]
async fn an_app_points_its_own_webhook_and_names_the_events_that_it_cannot_choose() {
    let world = world_with_app().await;
    let (World { forge, repo, .. }, url) = (&world, "https://furrow.example.com/webhooks/github");
    forge.ensure_webhook(repo, url).await.unwrap();
    assert!(forge.webhooks(repo).await.unwrap()[0].leads_to(url));
    assert_eq!(lacking(&world).await, []);

    change_app(&world, |app| app.events.retain(|name| *name != "issue_comment"));
    let refusal = forge.ensure_webhook(repo, url).await.unwrap_err();
    assert_eq!(refusal.to_string(), "refused: subscribe to issue_comment in the App's settings");
}

pub(super) async fn world_with_app() -> World {
    let mut world = World::start(Kind::GitHub).await;
    let app = App::generate();
    let mut config = config(&world.host);
    config.auth = ForgeAuth::App { id: App::ID, private_key: app.private_key.clone().into() };
    world.host.fake().model().github.app = Some(app);
    world.forge = connect(&config).unwrap();
    world
}

fn change_app(world: &World, change: impl FnOnce(&mut App)) {
    change(world.host.fake().model().github.app.as_mut().unwrap());
}

fn tokens_issued(world: &World) -> usize {
    world.host.fake().count("POST", "/access_tokens")
}

#[tokio::test]
async fn an_app_does_everything_with_one_token() {
    let world = world_with_app().await;
    let World { host, forge, repo } = &world;
    let bot = forge.identity().await.unwrap();
    assert_eq!(bot.login, "furrow-bot[bot]");
    assert_eq!(forge.repo(repo.id, &repo.path).await.unwrap(), *repo);

    host.protect_main(&["furrow/apply"], 0).await;
    let pull = world.open("topic").await;
    let comment = forge.post_comment(repo, thread(&pull), "Hello").await;
    assert_eq!(comment.unwrap().author, bot);
    world.set_status(&pull, "furrow/apply", StatusState::Pending, "").await;
    assert_eq!(forge.mergeability(repo, &pull, OWN).await.unwrap(), Mergeability::Yes);
    let issue = forge.open_issue(repo, "Drift", "Found").await.unwrap();
    assert_eq!(forge.own_issues(repo).await.unwrap(), [issue]);

    let remote = forge.git_remote(repo).await.unwrap();
    let password = remote.password.expose_secret();
    assert!(hosts::remote_refs(&remote.url, &remote.username, password).await.is_some());
    assert_eq!(tokens_issued(&world), 1);
    assert_eq!(host.fake().count("GET", "/infra/installation"), 1);

    let elsewhere = forge.repo_by_path("acme/other").await;
    assert!(matches!(elsewhere, Err(ForgeError::NotFound(_))), "{elsewhere:?}");
}

#[tokio::test]
async fn an_app_renews_a_token_that_is_running_out_or_revoked() {
    let world = world_with_app().await;
    change_app(&world, |app| app.token_lifetime = SignedDuration::from_mins(5));
    let pull = world.open("topic").await;
    assert_eq!(tokens_issued(&world), 1);

    // Five minutes will do for a request, but perhaps not for a clone.
    change_app(&world, |app| app.token_lifetime = SignedDuration::from_hours(1));
    world.forge.git_remote(&world.repo).await.unwrap();
    assert_eq!(tokens_issued(&world), 2);

    change_app(&world, App::revoke_tokens);
    let posted = world.forge.post_comment(&world.repo, thread(&pull), "Once").await;
    posted.unwrap();
    assert_eq!(tokens_issued(&world), 3);
    assert_eq!(world.host.comments(super::on(&pull)).await.len(), 1);
}

#[tokio::test]
async fn an_app_finds_its_new_installation() {
    let world = world_with_app().await;
    let pull = world.open("topic").await;
    change_app(&world, App::reinstall);

    let first = world.forge.pull(&world.repo, pull.number).await;
    assert!(matches!(first, Err(ForgeError::Unavailable(_))), "{first:?}");
    assert_eq!(world.pull(pull.number.0).await, pull);
}

#[tokio::test]
async fn the_limit_of_one_installation_pauses_no_other() {
    let world = world_with_app().await;
    change_app(&world, |app| app.is_split = true);
    world.host.add_repository("other", &[]).await;
    world.forge.repo_by_path("acme/other").await.unwrap();
    let limit = Answer::error(403, "API rate limit exceeded").with("retry-after", 600);
    world.host.fake().answer_next("GET", "/repos/acme/other", limit);
    for _ in 0..2 {
        assert!(matches!(world.forge.repo_by_path("acme/other").await, Err(ForgeError::RateLimited(_))));
        world.forge.repo_by_path("acme/infra").await.unwrap();
    }
}

#[tokio::test]
async fn an_edited_review_is_told_from_one_that_is_not() {
    let world = World::start(Kind::GitHub).await;
    let pull = world.open("topic").await;
    world.host.approve_saying(pull.number.0, "lead", "furrow apply").await;
    let review = world.forge.review_bodies(&world.repo, pull.number).await.unwrap().remove(0);
    for is_edited in [false, true] {
        world.host.fake().model().pulls[0].reviews[0].is_edited = is_edited;
        assert_eq!(world.forge.is_unedited(&world.repo, thread(&pull), &review).await.unwrap(), !is_edited);
    }
}

#[tokio::test]
async fn on_a_fork_an_approval_counts_if_it_came_after_the_commits_first_status() {
    let world = World::start(Kind::GitHub).await;
    let number = world.host.open_fork_pull("patch", &[]).await;
    for _ in 0..2 {
        let pull = world.pull(number).await;
        let approvers = async || world.forge.approvers(&world.repo, &pull, &pull.head).await.unwrap().len();
        assert_eq!(approvers().await, 0);
        world.set_status(&pull, OWN[0], StatusState::Pending, "").await;
        assert_eq!(approvers().await, 0);
        let posted_at = world.host.fake().model().now();
        hosts::until("the next second", async || (world.host.fake().model().now() > posted_at).then_some(())).await;
        world.host.approve(number, "lead").await;
        assert_eq!(approvers().await, 1);
        world.host.push_to_fork("patch", &[]).await;
    }
}

#[tokio::test]
async fn an_app_needs_its_own_key() {
    let world = world_with_app().await;
    change_app(&world, |app| *app = App::generate());
    let stranger = world.forge.identity().await;
    assert!(matches!(stranger, Err(ForgeError::Unauthorized(_))), "{stranger:?}");

    let mut config = config(&world.host);
    config.auth = ForgeAuth::App { id: App::ID, private_key: "not a key".into() };
    assert!(connect(&config).is_err_and(|error| error.to_string().contains("private_key")));
}

#[tokio::test]
async fn a_bot_that_only_reads_a_repository_is_not_told_who_else_does() {
    let world = World::start(Kind::GitHub).await;
    let dev = world.open("topic").await.author.unwrap();
    world.host.add_repository("modules", &[("main.tf", "")]).await;
    world.host.fake().model().siblings.get_mut("modules").unwrap().bot_role = super::hosts::Role::Reader;
    let answer = world.forge.can_read("acme/modules", &dev).await;
    assert!(matches!(&answer, Err(ForgeError::Refused(why)) if why.contains("write access")), "{answer:?}");
}
