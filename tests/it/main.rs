//! Tests of the `furrow` binary, from outside.

mod render;
