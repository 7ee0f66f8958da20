//! One pass over a merge queue's branch.

use anyhow::Result;
use jiff::Timestamp;

use super::repository::Repository;
use crate::store::Lease;

pub(super) fn is_group(_: &Repository<'_>, _branch: &str) -> bool {
    false
}

pub(super) async fn pass(_: &Repository<'_>, _: &Lease, _branch: &str) -> Result<Option<Timestamp>> {
    Ok(None)
}
