//! A run does what the engine does in a fresh clone, or it refuses and says why.

mod cloud_backend;
mod layouts;
mod logins;
mod oracle;
mod readers;
mod refusals;
pub mod s3;
mod states;
mod terragrunt;
mod tfe;
mod tools;
mod uncovered;

use crate::world::Settings;

const STEPS: Settings = Settings { server: "", repo: "allow_steps = true", env: &[] };

/// A resource whose one argument is this expression.
fn value(name: &str, expression: &str) -> String {
    format!("resource \"terraform_data\" \"{name}\" {{\n  input = {expression}\n}}\n")
}

fn http_backend(address: &str) -> String {
    format!("terraform {{\n  backend \"http\" {{\n    address = \"{address}\"\n  }}\n}}\n")
}
