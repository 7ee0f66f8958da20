//! The commands beyond plan and apply, and what their replies claim.

mod cancel;
mod plans;
mod state_edits;

use crate::world::Cloud;

/// A root whose state is in the cloud under its name.
fn root(cloud: &Cloud, name: &str, blocks: &str) -> String {
    cloud.backend(name) + blocks
}

fn data(name: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{}}\n")
}

/// Gives the cloud a state with these objects, as if someone had applied it from a laptop.
fn applied_by_hand(cloud: &Cloud, state: &str, names: &[&str]) {
    let empty = r#"{"version": 4, "terraform_version": "1.5.7", "serial": 1, "lineage": "NAME", "resources": []}"#;
    cloud.lock().states.insert(state.into(), empty.replace("NAME", state).into());
    names.iter().for_each(|name| cloud.add_by_hand(state, name));
}
