//! Labels, other people's checks, and the statuses that link to previews.

use serde_json::json;

use crate::forge::About;
use crate::forge::tests::hosts::{Delivery, Kind};
use crate::forge::tests::{World, on};
use crate::model::CheckState::{Failed, Passed, Pending};
use crate::model::{Status, StatusState};

super::on_every_host!(
    a_label_is_announced_and_traced,
    a_check_counts_by_its_newest_attempt,
    a_link_never_costs_the_status
);

async fn a_label_is_announced_and_traced(world: World) {
    let World { host, forge, repo } = &world;
    let inbox = world.listen().await;
    let pull = world.open("topic").await;
    let number = pull.number.0;
    inbox.take(About::Pull(pull.number)).await;
    let labeller = async || forge.labeller(repo, pull.number, "pREVIEW").await.unwrap().map(|user| user.login);
    assert_eq!(labeller().await, None);

    host.add_label(number, "lead", "Preview").await;
    inbox.take(About::Pull(pull.number)).await;
    assert_eq!(world.pull(number).await.labels, ["Preview"]);
    assert_eq!(labeller().await.unwrap(), "lead");
    // Gitea merges one person's label events that follow each other.
    host.say(on(&pull), "lead", "Hello").await;
    host.remove_label(number, "lead", "Preview").await;
    inbox.take(About::Pull(pull.number)).await;
    assert_eq!((world.pull(number).await.labels, labeller().await), (vec![], None));

    for page_filler in ["a", "b", "c", "d"] {
        host.add_label(number, "lead", page_filler).await;
    }
    host.add_label(number, "dev", "Preview").await;
    host.add_label(number, "lead", "e").await;
    assert_eq!(labeller().await.unwrap(), "dev");
}

async fn a_check_counts_by_its_newest_attempt(world: World) {
    let World { host, forge, repo } = &world;
    let pull = world.open("topic").await;
    let (inbox, head) = (world.listen().await, pull.head.as_str());
    assert!(forge.checks(repo, &pull).await.unwrap().is_empty());
    for (word, state) in [("failure", Failed), ("pending", Pending), ("success", Passed)] {
        host.post_status(head, "ci/image", word).await;
        assert_eq!(forge.checks(repo, &pull).await.unwrap()["ci/image"], state);
    }
    let finished = || About::Check { commit: pull.head.clone(), name: "ci/image".into() };
    inbox.take(finished()).await;
    inbox.take(finished()).await;
    assert!(!inbox.unread().contains(&finished()), "a pending one is no news");

    let expected = match host.kind() {
        Kind::Gitea => {
            host.post_status(head, "CI / build (push)", "success").await;
            host.post_status(head, "CI / build (pull_request)", "pending").await;
            host.post_status(head, "CI / docs (push)", "skipped").await;
            vec![("CI / build (push)", Passed), ("CI / build", Pending), ("build", Pending), ("docs", Failed)]
        }
        Kind::GitHub => {
            let runs = [("build", Some("success")), ("build", None), ("docs", Some("skipped"))];
            runs.into_iter().for_each(|(name, result)| host.fake().model().add_check_run(5, head, name, result));
            inbox.take(About::Check { commit: pull.head.clone(), name: "docs".into() }).await;
            vec![("build", Pending), ("docs", Failed)]
        }
        Kind::GitLab => {
            let merge = host.fake().model().start_merged_pipeline(pull.number.0, "merge");
            inbox.take(About::Pull(pull.number)).await;
            host.post_status(&merge, "build", "manual").await;
            host.post_status(&merge, "docs", "skipped").await;
            inbox.take(About::Pull(pull.number)).await;
            vec![("build", Pending), ("docs", Failed), ("lint", Passed)]
        }
    };
    let checks = forge.checks(repo, &pull).await.unwrap();
    assert!(expected.iter().all(|(name, state)| checks.get(*name) == Some(state)), "{checks:?}");

    host.push("topic", &[]).await;
    assert!(forge.checks(repo, &world.pull(pull.number.0).await).await.unwrap().is_empty());
}

async fn a_link_never_costs_the_status(world: World) {
    let (pull, context) = (world.open("topic").await, "furrow/preview/web");
    let long = format!("https://example.com/{}", "x".repeat(300));
    for (state, url, shown) in [
        (StatusState::Success, "https://one.example.com", Some("https://one.example.com")),
        (StatusState::Success, "https://two.example.com/a b", Some("https://two.example.com/a%20b")),
        (StatusState::Pending, "db.example.com:5432", None),
        (StatusState::Success, &long, Some(&*long).filter(|_| world.host.kind() != Kind::GitLab)),
        (StatusState::Pending, "https://admin:secret@example.com/", None),
    ] {
        let status = Status { context: context.into(), state, description: "Up".into(), target_url: Some(url.into()) };
        world.forge.set_status(&world.repo, &pull, &pull.head, &status).await.unwrap();
        assert_eq!(world.host.status(pull.head.as_str(), context).await.unwrap().0, <&str>::from(state));
        assert_eq!(world.host.status_url(pull.head.as_str(), context).await.as_deref(), shown);
    }
}

#[tokio::test]
async fn furrows_own_check_run_is_no_news() {
    let World { host, forge, .. } = World::start(Kind::GitHub).await;
    for (name, is_news) in [("furrow: prod/web", false), ("build", true)] {
        let run = json!({ "name": name, "external_id": "7/prod/web", "head_sha": "a".repeat(40) });
        let repository = json!({ "id": 1, "full_name": "acme/infra" });
        let body = json!({ "action": "completed", "check_run": run, "repository": repository }).to_string();
        let mut headers = host.signed_delivery(Delivery::Pull, body.as_bytes());
        headers.insert("x-github-event", "check_run".parse().unwrap());
        assert_eq!(forge.read_webhook(&headers, body.as_bytes()).unwrap().is_some(), is_news, "{name}");
    }
}
