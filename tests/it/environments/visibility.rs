//! Outputs, and the forge's own list of environments.

use super::*;
use crate::world::{has, lacks};

pub async fn is_shown_live(world: &World, live: bool) -> Option<String> {
    until(&format!("the forge shows it with live = {live}"), async || match &world.host.deployments()[..] {
        [(name, is_live, url)] if name == "app/pr-1" && *is_live == live => Some(url.clone()),
        _ => None,
    })
    .await
}

#[tokio::test]
async fn github_and_gitlab_show_it_live_and_then_stopped() {
    for kind in [Kind::GitHub, Kind::GitLab] {
        let (cloud, world) = (Cloud::start().await, World::start(kind, &[("furrow.yaml", &app(AUTO))]).await);
        let secret = "output \"token\" {\n value = sha1(\"a\")\n sensitive = true\n}\n";
        let pull = live(&world, &(cloud.resource("web") + URL + secret)).await;
        let report = pull.report().await.unwrap();
        has(&report, &["`url`: <https://pr-1.example.com>", "`token`: sensitive"]);
        lacks(&report, &["86f7e437", "takes effect after the merge"]);
        assert_eq!(is_shown_live(&world, true).await.unwrap(), "https://pr-1.example.com");

        answer(&pull, "furrow destroy", "parked").await;
        is_shown_live(&world, false).await;
        answer(&pull, "furrow up", "applied").await;
        is_shown_live(&world, true).await;
        pull.close().await;
        world.nothing_is_left().await;
        is_shown_live(&world, false).await;
        assert_eq!(cloud.log(), CREATED_AND_DESTROYED.repeat(2));
    }
}
