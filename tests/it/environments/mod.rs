//! An environment from its first apply to its verified teardown.
