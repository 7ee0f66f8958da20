//! Looks for findings in a plan that has just ended, and carries out the runs that prove their fixes.

use anyhow::{Result, bail};

use crate::config::ServerConfig;
use crate::engine::{Harvest, RunDir};
use crate::model::Run;
use crate::store::Store;

/// Fills in a plan's insight. It starts no engine, and cannot fail the plan.
pub(super) async fn inspect(_: &ServerConfig, _: &Store, _: &Run, _: &RunDir, _: &mut Harvest) {}

pub(super) async fn prove(_: &ServerConfig, _: &Store, _: &Run, _: &RunDir) -> Result<Harvest> {
    bail!("this version proves no fixes")
}
