//! Dependants, locks, rules and policies, between many people.

mod automerge;
mod dependants;
mod fixes;
mod habits;
mod locks;
mod order;
mod policies;
mod progress;
mod reuse;
mod rules;

use crate::world::Settings;

fn repo(settings: &str) -> Settings<'_> {
    Settings { repo: settings, ..Settings::default() }
}

/// A resource that needs no cloud.
fn thing(name: &str, input: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  input = {input}\n}}\n")
}
