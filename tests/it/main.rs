//! Tests of the `furrow` binary, from outside.
