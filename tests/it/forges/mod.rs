//! The ways of each forge, and connecting furrow to one.

mod check_runs;
mod commands;
mod doctor;
mod setup;
mod statuses;
mod trial;

use crate::hosts::{App, Files, Kind};
use crate::world::{Settings, World};

/// furrow as a GitHub App.
async fn world_with_app(files: Files<'_>, settings: Settings<'_>) -> World {
    let (world, app) = (World::before_first_start(Kind::GitHub, files, settings).await, App::generate());
    std::fs::write(world.service.config_file().with_file_name("app.pem"), &app.private_key).unwrap();
    let keys = format!("app_id = {}\nprivate_key = {{ file = \"app.pem\" }}", App::ID);
    world.service.reconfigure("token = { env = \"FORGE_TOKEN\" }", &keys);
    world.host.fake().model().github.app = Some(app);
    world.restart().await;
    world
}
