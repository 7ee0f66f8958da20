//! What comes from the forge's side: merge queues and outages.

mod outages;
mod queue;
mod vanishing;

use crate::world::Settings;

const SWEEPING: Settings = Settings { server: "sweep_interval = \"1s\"", repo: "", env: &[] };
