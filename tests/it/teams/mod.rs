//! Dependants, locks, rules and policies, between many people.
