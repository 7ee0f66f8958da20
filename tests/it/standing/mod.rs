//! Standing projects: one environment that outlives every pull request.

mod after_merge;
mod deletion;
mod drift;
mod take_back;

use crate::hosts::{BOT, On, SeenIssue, until};
use crate::world::World;

/// Waits for the only issue there is to be open and to hold `text`.
pub async fn issue_says(world: &World, text: &str) -> SeenIssue {
    until(&format!("the drift issue says {text:?}"), async || {
        let mut issues = world.host.issues().await;
        assert!(issues.len() <= 1, "{issues:#?}");
        issues.pop().filter(|issue| issue.open && issue.body.contains(text))
    })
    .await
}

/// Approves the plan on an issue, and waits for the reply and for the issue to close.
async fn apply_on(world: &World, issue: &SeenIssue) {
    let on = On::Issue(issue.number);
    world
        .host
        .say(on, "lead", &format!("furrow apply {}", &issue.body.rsplit_once("`furrow apply ").unwrap().1[..8]))
        .await;
    let reply =
        until("a reply", async || world.host.comments(on).await.into_iter().find(|said| said.author == BOT)).await;
    assert!(reply.body.starts_with("**Applied**"), "{}", reply.body);
    issue_closes(world).await;
}

async fn issue_closes(world: &World) {
    until("the issue closes", async || world.host.issues().await.iter().all(|issue| !issue.open).then_some(())).await;
}
