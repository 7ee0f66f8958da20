//! What the dashboard, the API and the metrics read, and the dashboard's sessions.

pub mod lists;
pub mod metrics;
pub mod paging;
pub mod search;
mod sessions;
mod trail;
pub mod waiting;
