//! Comments, reactions and issues.

use jiff::Timestamp;

use crate::forge::ForgeError;
use crate::forge::tests::hosts::{BOT, On, SeenIssue, until};
use crate::forge::tests::{World, on, thread};
use crate::model::{CommentId, IssueNumber, Thread};

super::on_every_host!(
    comments_come_oldest_first_and_show_edits,
    the_bot_posts_edits_and_reacts,
    the_bot_keeps_issues_of_its_own,
);

async fn comments_come_oldest_first_and_show_edits(world: World) {
    let World { host, forge, repo } = &world;
    let pull = world.open("topic").await;
    // Forges note these in the thread too.
    host.push("topic", &[("topic", "two\n")]).await;
    host.approve(pull.number.0, "lead").await;
    let mut said = Vec::new();
    for index in 0..12 {
        let body = format!("Comment {index}");
        said.push((CommentId(host.say(on(&pull), "lead", &body).await), body));
    }

    let comments = forge.comments(repo, thread(&pull)).await.unwrap();
    let read: Vec<_> = comments.iter().map(|it| (it.id, it.body.clone())).collect();
    assert_eq!(read, said);
    assert!(comments.iter().all(|it| it.updated_at == it.created_at));

    let written = comments[0].created_at.as_second();
    until("a later second", async || (Timestamp::now().as_second() > written).then_some(())).await;
    host.edit_comment(comments[0].id.0, "Edited").await;
    let edited = forge.comments(repo, thread(&pull)).await.unwrap().remove(0);
    assert_eq!(edited.body, "Edited");
    assert!(edited.updated_at > edited.created_at);
}

async fn the_bot_posts_edits_and_reacts(world: World) {
    let World { host, forge, repo } = &world;
    let pull = world.open("topic").await;
    let (on, thread) = (on(&pull), thread(&pull));

    let posted = forge.post_comment(repo, thread, "Planning").await.unwrap();
    assert_eq!(posted.author, forge.identity().await.unwrap());
    let longest = "é±🌱−x".chars().cycle().take(forge.comment_limit()).collect::<String>();
    for _ in 0..2 {
        let edited = forge.edit_comment(repo, thread, posted.id, &longest).await;
        assert!(edited.unwrap().body == longest);
    }
    let seen = host.comments(on).await;
    assert!(seen.len() == 1 && seen[0].author == BOT && seen[0].body == longest);

    let command = host.say(on, "lead", "furrow plan").await;
    assert!(!host.reacted(command).await);
    for _ in 0..2 {
        let reaction = forge.acknowledge(repo, thread, CommentId(command)).await;
        reaction.unwrap();
    }
    assert!(host.reacted(command).await);

    host.delete_comment(posted.id.0).await;
    let gone = forge.edit_comment(repo, thread, posted.id, "Again").await;
    assert!(matches!(gone, Err(ForgeError::NotFound(_))), "{gone:?}");
}

async fn the_bot_keeps_issues_of_its_own(world: World) {
    let World { host, forge, repo } = &world;
    world.open("topic").await;
    host.open_issue("lead", "Someone else's").await;
    let issue = forge.open_issue(repo, "Drift", "Found").await.unwrap();
    let number = issue.number;
    assert_eq!((&*issue.title, &*issue.body, issue.open), ("Drift", "Found", true));
    assert_eq!(forge.issue(repo, number).await.unwrap(), issue);
    assert_eq!(forge.own_issues(repo).await.unwrap(), [issue]);

    let thread = Thread::Issue(number);
    let command = host.say(On::Issue(number.0), "lead", "furrow apply").await;
    forge.acknowledge(repo, thread, CommentId(command)).await.unwrap();
    forge.post_comment(repo, thread, "Applied").await.unwrap();
    let comments = forge.comments(repo, thread).await.unwrap();
    let bodies: Vec<_> = comments.iter().map(|it| it.body.as_str()).collect();
    assert_eq!(bodies, ["furrow apply", "Applied"]);

    for open in [false, false, true, false] {
        let edited = forge.edit_issue(repo, number, "Gone", open).await.unwrap();
        assert_eq!((&*edited.body, edited.open), ("Gone", open));
    }
    assert_eq!(forge.own_issues(repo).await.unwrap(), []);
    let closed = SeenIssue { number: number.0, title: "Drift".to_owned(), body: "Gone".to_owned(), open: false };
    assert_eq!(host.issues().await.pop(), Some(closed));

    let missing = forge.issue(repo, IssueNumber(999)).await;
    assert!(matches!(missing, Err(ForgeError::NotFound(_))), "{missing:?}");
}
