//! Commits proven fixes to a pull request's branch.
