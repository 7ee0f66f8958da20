//! Checking and mending a repository's set-up.

use serde_json::json;

use crate::forge::tests::hosts::{Kind, Role};
use crate::forge::tests::{World, lacking};
use crate::forge::{About, ForgeError, Right, Webhook};

super::on_every_host!(an_admin_makes_and_fixes_the_webhook, what_a_reader_lacks_is_named, issues_must_be_on);

async fn an_admin_makes_and_fixes_the_webhook(world: World) {
    let World { host, forge, repo } = &world;
    let to = async |url: &str| -> Vec<Webhook> {
        forge.webhooks(repo).await.unwrap().into_iter().filter(|hook| hook.leads_to(url)).collect()
    };
    let (url, inbox) = world.inbox().await;
    let refusal = forge.ensure_webhook(repo, &url).await;
    assert!(matches!(&refusal, Err(ForgeError::Refused(why)) if why.starts_with("webhooks need")), "{refusal:?}");

    host.set_bot_role(Role::Admin).await;
    let (anothers, _) = world.inbox().await;
    for url in [&url, &url, &anothers] {
        host.add_broken_webhook(url).await;
    }
    let broken = to(&anothers).await.pop().unwrap();
    assert!(!broken.active && broken.missing_events.len() >= 2, "{broken:?}");
    assert!(!broken.missing_optional_events.is_empty(), "{broken:?}");
    assert!(broken.missing_events.iter().all(|name| !name.starts_with("push")), "{broken:?}");

    let (fresh, _) = world.inbox().await;
    for url in [&fresh, &url, &url] {
        forge.ensure_webhook(repo, url).await.unwrap();
        let hooks = to(url).await;
        assert!(matches!(&hooks[..], [hook] if hook.active && hook.missing_events.is_empty()), "{hooks:?}");
        assert_eq!(hooks[0].missing_optional_events, [""; 0]);
    }
    assert_eq!(to(&anothers).await, [broken]);
    inbox.take(About::Pull(world.open("topic").await.number)).await;
}

async fn what_a_reader_lacks_is_named(World { host, forge, repo }: World) {
    assert_eq!(forge.lacks(&repo).await.unwrap(), []);

    host.set_bot_role(Role::Reader).await;
    let lacks = forge.lacks(&repo).await.unwrap();
    // Whether a reader may see the others' rights differs between forges.
    let lacks: Vec<_> =
        lacks.iter().filter(|it| it.right != Right::ReadRights).map(|it| it.right.to_string()).collect();
    assert_eq!(lacks, ["set commit statuses", "push fixes"]);
    assert_eq!(host.issues().await, []);
}

async fn issues_must_be_on(world: World) {
    match world.host.kind() {
        Kind::Gitea => drop(world.host.gitea().admin("PATCH {repo}", json!({ "has_issues": false })).await),
        _ => world.host.fake().model().has_issues = false,
    }
    assert_eq!(lacking(&world).await, [Right::OpenIssues]);
}
