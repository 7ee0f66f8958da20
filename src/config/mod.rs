//! The server's TOML file and a repository's `furrow.yaml`, each read into one model.

mod forge;

pub use forge::{ForgeAuth, ForgeConfig, ForgeKind};
