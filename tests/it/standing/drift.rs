//! Scheduled checks of what the default branch says against what is there.

use super::{apply_on, issue_closes, issue_says};
use crate::hosts::{Kind, until};
use crate::world::{Cloud, Settings, World, has};

const CHECKING: Settings = Settings { server: "", repo: "drift_interval = \"1s\"", env: &[] };

/// `prod`, deployed, whose plan depends on a file outside the repository.
async fn deployed(cloud: &Cloud, outside: &std::path::Path) -> World {
    std::fs::write(outside, "as applied").unwrap();
    let main = cloud.resource_with("web", &format!("triggers_replace = file(\"{}\")", outside.display()));
    let settings = Settings { server: &format!("read_paths = [{outside:?}]"), ..CHECKING };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", "projects: [{dir: prod}]")], settings).await;
    world.deploy("first", &[("prod/main.tf", &main)]).await;
    world
}

async fn checks(world: &World) -> usize {
    world.service.rows("SELECT id FROM runs WHERE subject LIKE '%/drift/%'").await.len()
}

#[tokio::test]
async fn one_issue_is_updated_in_place_and_closed_when_the_drift_is_gone() {
    let (cloud, outside) = (Cloud::start().await, tempfile::NamedTempFile::new().unwrap());
    let world = deployed(&cloud, outside.path()).await;
    until("a check finds nothing", async || (checks(&world).await > 1).then_some(())).await;
    assert_eq!(world.host.issues().await, []);

    std::fs::write(&outside, "by hand").unwrap();
    has(&issue_says(&world, "by hand").await.body, &["never applied automatically"]);
    std::fs::write(&outside, "once more").unwrap();
    issue_says(&world, "once more").await;
    std::fs::write(&outside, "as applied").unwrap();
    issue_closes(&world).await;
    assert_eq!(cloud.log().len(), 1);
}

#[tokio::test]
async fn a_writer_can_apply_it_there() {
    let (cloud, outside) = (Cloud::start().await, tempfile::NamedTempFile::new().unwrap());
    let world = deployed(&cloud, outside.path()).await;
    std::fs::write(&outside, "by hand").unwrap();
    apply_on(&world, &issue_says(&world, "furrow apply").await).await;
    assert_eq!(cloud.log()[1..], ["destroy/default/web", "create/default/web"]);
}

#[tokio::test]
async fn locked_and_parked_projects_are_not_checked() {
    let cloud = Cloud::start().await;
    let projects = "projects: [{dir: locked}, {dir: parked, destroy: true}, {dir: clock}]";
    let files = [
        ("furrow.yaml", projects),
        ("locked/main.tf", ""),
        ("parked/main.tf", &cloud.resource("parked")),
        ("clock/main.tf", ""),
    ];
    let world = World::start_with(Kind::GitHub, &files, CHECKING).await;
    world.open("a", &[("locked/main.tf", &cloud.resource("unmerged"))]).await.apply().await;
    let before = checks(&world).await;
    until("three more rounds", async || (checks(&world).await >= before + 3).then_some(())).await;
    assert_eq!(world.host.issues().await, []);
}
