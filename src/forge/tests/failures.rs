//! Forges that fail, throttle or point elsewhere. Each case runs through octocrab and without it.

use std::time::Duration;

use serde_json::json;

use super::hosts::{Answer, Fault, Kind, until};
use super::{World, config, on, thread};
use crate::config::ForgeAuth;
use crate::forge::{ForgeError, PullFilter, connect};

const FAKES: [Kind; 2] = [Kind::GitHub, Kind::GitLab];

#[tokio::test]
async fn a_read_is_tried_three_times() {
    for kind in FAKES {
        let World { host, forge, repo } = World::start(kind).await;
        host.fail_next("GET", "/", Fault::Before(502), 5);
        let first = forge.repo(repo.id, &repo.path).await;
        assert!(matches!(first, Err(ForgeError::Unavailable(_))), "{first:?}");
        assert_eq!(forge.repo(repo.id, &repo.path).await.unwrap(), repo);
    }
}

#[tokio::test]
async fn a_write_that_may_have_landed_is_not_repeated() {
    for kind in FAKES {
        let world = World::start(kind).await;
        let pull = world.open("topic").await;
        world.host.fail_next("POST", "/", Fault::After(502), 1);
        let posted = world.forge.post_comment(&world.repo, thread(&pull), "Once").await;
        assert!(matches!(posted, Err(ForgeError::Unavailable(_))), "{posted:?}");
        assert_eq!(world.host.comments(on(&pull)).await.len(), 1);
    }
}

#[tokio::test]
async fn a_rate_limit_holds_every_call_back_until_it_ends() {
    for kind in FAKES {
        let World { host, forge, repo } = World::start(kind).await;
        let limit = Answer::error(429, "Retry later").with("retry-after", 2);
        host.fake().answer_next("GET", "/user", limit);
        let first = forge.identity().await;
        assert!(matches!(first, Err(ForgeError::RateLimited(wait)) if wait == Duration::from_secs(2)));

        let held = forge.open_issue(&repo, "Drift", "Found").await;
        assert!(matches!(held, Err(ForgeError::RateLimited(_))), "{held:?}");
        until("the limit ends", async || forge.identity().await.ok()).await;
        assert_eq!(host.fake().count("POST", "/"), 0);
        assert_eq!(host.fake().count("GET", "/user"), 2);
    }
}

#[tokio::test]
async fn neither_a_redirect_nor_a_link_leads_to_another_host() {
    for kind in FAKES {
        let World { host, forge, repo } = World::start(kind).await;
        let other = super::Host::start(kind, &[]).await;

        let away = Answer::error(307, "Moved").with("location", other.url());
        host.fake().answer_next("GET", "/user", away);
        let identity = forge.identity().await;
        assert!(matches!(identity, Err(ForgeError::Refused(_))), "{identity:?}");

        host.push("topic", &[]).await;
        host.open_pull("topic", "main").await;
        let link = format!(r#"<{}/list?page=1>; rel="next""#, other.url());
        host.fake().answer_next("GET", "/", Answer::ok(json!([])).with("link", link));
        assert_eq!(forge.pulls(&repo, PullFilter::Open).await.unwrap().len(), 1);
        assert_eq!(other.fake().count("GET", "/"), 0);
    }
}

#[tokio::test]
async fn a_write_follows_only_a_redirect_that_asks_for_it_again() {
    for kind in FAKES {
        let World { host, forge, repo } = World::start(kind).await;
        for (status, issues) in [(303, 0), (307, 1)] {
            let here = Answer::error(status, "Moved").with("location", "issues");
            host.fake().answer_next("POST", "/issues", here);
            let opened = forge.open_issue(&repo, "Drift", "Found").await;
            assert_eq!(opened.is_ok(), issues == 1);
            assert_eq!(host.issues().await.len(), issues);
        }
    }
}

#[tokio::test]
async fn no_error_repeats_the_token() {
    for kind in FAKES {
        let World { host, forge, .. } = World::start(kind).await;
        let echo = Answer::error(401, &format!("no such\ntoken: {}", host.bot_token()));
        host.fake().answer_next("GET", "/user", echo);
        let error = forge.identity().await.unwrap_err().to_string();
        assert!(error.ends_with("/user: 401: no such token: (token)"), "{error}");

        let mut config = config(&host);
        config.auth = ForgeAuth::Token("two\nlines".into());
        let error = connect(&config).err().unwrap().to_string();
        assert!(error.contains("line break") && !error.contains("two"), "{error}");
    }
}
