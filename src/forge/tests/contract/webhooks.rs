//! The forge's own deliveries, and hand-made bad ones.

use http::HeaderMap;

use crate::forge::tests::hosts::{Delivery, On};
use crate::forge::tests::{World, config, on, thread};
use crate::forge::{About, WebhookError, connect};
use crate::model::{CommentId, IssueNumber, Thread};

super::on_every_host!(
    each_act_is_announced,
    only_a_new_comment_is_an_event,
    a_host_can_lose_and_double_deliveries,
    bad_deliveries_are_told_apart,
);

async fn each_act_is_announced(world: World) {
    let inbox = world.listen().await;
    let branch = || About::Branch("topic/one".to_owned());

    let pull = world.open("topic/one").await;
    inbox.take(branch()).await;
    let event = inbox.take(About::Pull(pull.number)).await;
    assert_eq!(event.repo_id, world.repo.id);
    assert_eq!(event.repo_path, world.repo.path);

    world.host.push("topic/one", &[("other", "two\n")]).await;
    inbox.take(branch()).await;
    inbox.take(About::Pull(pull.number)).await;

    world.host.approve(pull.number.0, "lead").await;
    inbox.take(About::Pull(pull.number)).await;

    world.host.delete_branch("topic/one").await;
    inbox.take(branch()).await;
    inbox.take(About::Pull(pull.number)).await;
}

async fn only_a_new_comment_is_an_event(world: World) {
    let World { host, forge, repo } = &world;
    let pull = world.open("topic").await;
    let issue = host.open_issue("lead", "A question").await;
    let inbox = world.listen().await;

    let own = forge.post_comment(repo, thread(&pull), "Hello").await.unwrap();
    let about = |thread, id, body: &str| About::Comment { thread, id, author: own.author.id, body: body.to_owned() };
    inbox.take(about(thread(&pull), own.id, "Hello")).await;

    host.edit_comment(own.id.0, "furrow apply").await;
    inbox
        .take(About::Edit { thread: thread(&pull), id: own.id, author: own.author.id, body: "furrow apply".into() })
        .await;
    host.delete_comment(own.id.0).await;
    let id = CommentId(host.say(On::Issue(issue), &own.author.login, "Last").await);
    inbox.take(about(Thread::Issue(IssueNumber(issue)), id, "Last")).await;
    assert_eq!(comment_bodies(inbox.unread()), [""; 0]);
}

async fn a_host_can_lose_and_double_deliveries(world: World) {
    let host = &world.host;
    let inbox = world.listen().await;

    host.set_copies(0);
    let pull = world.open("topic").await;
    host.push("topic", &[("topic", "two\n")]).await;
    host.say(on(&pull), "lead", "Lost").await;
    host.set_draft(pull.number.0, true).await;
    host.set_draft(pull.number.0, false).await;
    host.approve(pull.number.0, "lead").await;
    host.merge(pull.number.0).await;
    host.delete_branch("topic").await;
    host.set_copies(2);
    host.say(on(&pull), "lead", "Doubled").await;
    host.set_copies(1);
    host.push("last", &[]).await;

    inbox.take(About::Branch("last".to_owned())).await;
    assert_eq!(inbox.unread().len(), 2, "{:?}", inbox.unread());
    assert_eq!(comment_bodies(inbox.unread()), ["Doubled", "Doubled"]);
}

fn comment_bodies(events: Vec<About>) -> Vec<String> {
    let body = |about| match about {
        About::Comment { body, .. } => Some(body),
        _ => None,
    };
    events.into_iter().filter_map(body).collect()
}

async fn bad_deliveries_are_told_apart(World { host, forge, .. }: World) {
    let read = |event, body: &[u8]| forge.read_webhook(&host.signed_delivery(event, body), body);
    assert_eq!(read(Delivery::Uninteresting, b"{}").unwrap(), None);
    for (event, body) in [
        (Delivery::Uninteresting, &b"not JSON"[..]),
        (Delivery::Pull, b"not JSON"),
        (Delivery::Pull, b"\xff"),
        (Delivery::Pull, b""),
        (Delivery::Pull, b"{}"),
    ] {
        let reading = read(event, body);
        assert!(matches!(reading, Err(WebhookError::Malformed(_))), "{reading:?}");
    }

    let mut config = config(&host);
    config.webhook_secret = "another secret".into();
    let signed = host.signed_delivery(Delivery::Pull, b"not JSON");
    for reading in [
        forge.read_webhook(&HeaderMap::new(), b"not JSON"),
        connect(&config).unwrap().read_webhook(&signed, b"not JSON"),
    ] {
        assert!(matches!(reading, Err(WebhookError::Unauthentic)), "{reading:?}");
    }
}
