//! Environments, on the forges that show them.

use super::World;
use super::hosts::Kind;
use crate::model::{Deployment, DeploymentState, StatusState};

#[tokio::test]
async fn an_environment_is_shown_through_its_life() {
    use DeploymentState::{Failed, Live, Stopped};

    for kind in [Kind::GitHub, Kind::GitLab] {
        let world = World::start(kind).await;
        let host = &world.host;
        let pull = world.open("topic").await;
        world.set_status(&pull, "furrow/apply", StatusState::Pending, "").await;
        let first = pull.head.to_string();
        let second = host.push("topic", &[]).await;

        // Each twice, which must change nothing.
        let show = async |state, commit: &str, url: Option<&str>| {
            let deployment = Deployment {
                environment: "preview/pr-1".to_owned(),
                commit: commit.parse().unwrap(),
                transient: true,
                state,
                url: url.map(str::to_owned),
            };
            world.forge.show_deployment(&world.repo, &deployment).await.unwrap();
            let writes = host.fake().count("POST", "/");
            world.forge.show_deployment(&world.repo, &deployment).await.unwrap();
            assert_eq!(host.fake().count("POST", "/"), writes);
            host.deployments()
        };
        let shown = |live, url: Option<&str>| [("preview/pr-1".to_owned(), live, url.map(str::to_owned))];
        let (one, two) = (Some("https://one.example.com"), Some("https://two.example.com"));

        assert_eq!(show(Stopped, &first, None).await, []);
        assert_eq!(show(Failed, &first, None).await, shown(false, None));
        assert_eq!(show(Live, &first, one).await, shown(true, one));
        assert_eq!(show(Failed, &second, one).await, shown(true, one));
        assert_eq!(show(Live, &second, two).await, shown(true, two));
        host.delete_branch("topic").await;
        assert_eq!(host.deployments(), shown(true, two));
        assert_eq!(show(Stopped, &second, None).await, shown(false, two));
        assert_eq!(show(Live, &second, two).await, shown(true, two));
    }
}

#[tokio::test]
async fn gitlab_gets_a_name_that_it_takes() {
    let world = World::start(Kind::GitLab).await;
    let deployment = Deployment {
        environment: "/réseau:eu/".to_owned(),
        commit: world.host.tip("main").await.parse().unwrap(),
        transient: false,
        state: DeploymentState::Live,
        url: None,
    };
    world.forge.show_deployment(&world.repo, &deployment).await.unwrap();
    assert_eq!(world.host.deployments(), [("r-seau-eu".to_owned(), true, None)]);
}
