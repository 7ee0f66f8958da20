//! Where runs are executed.

mod contract;
mod jobs;
