//! What the dashboard, the API and the metrics read, and the dashboard's sessions.

pub mod lists;
pub mod metrics;
pub mod paging;
mod sessions;
