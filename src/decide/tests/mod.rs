//! Tests of whole decisions, and the fixtures that each stage's own tests share.

mod cloud;
mod properties;
pub mod scene;
mod world;
