//! Terragrunt's units, with the real Terragrunt.

mod dependencies;
mod previews;
mod standing;
mod traps;
mod workflows;

use std::path::Path;

use crate::world::Cloud;

/// The files of `tests/terragrunt`: a live-style environment, a stack, and their modules.
pub fn example() -> Vec<(String, String)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/terragrunt");
    let (mut files, mut pending) = (Vec::new(), vec![top.clone()]);
    while let Some(dir) = pending.pop() {
        for path in dir.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            match std::fs::read_to_string(&path) {
                Ok(text) => files.push((path.strip_prefix(&top).unwrap().display().to_string(), text)),
                Err(_) => pending.push(path),
            }
        }
    }
    files
}

pub fn borrowed(files: &[(String, String)]) -> Vec<(&str, &str)> {
    files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect()
}

/// The names of the projects in a report's table.
pub fn projects(report: &str) -> Vec<&str> {
    report.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect()
}

const INCLUDE: &str = "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n";

/// A `root.hcl` that keeps each unit's state in the cloud, under the unit's directory.
fn root(cloud: &Cloud) -> String {
    format!(
        "remote_state {{\n  backend = \"http\"\n  generate = {{ path = \"backend.tf\", if_exists = \"overwrite\" }}\n  \
         config = {{ address = \"{}${{path_relative_to_include()}}\" }}\n}}\n",
        cloud.state_url("")
    )
}

/// A unit's two files. Its module is beside its `terragrunt.hcl`.
fn unit(dir: &str, config: &str, module: &str) -> [(String, String); 2] {
    [
        (format!("{dir}/terragrunt.hcl"), format!("{INCLUDE}{config}\n")),
        (format!("{dir}/main.tf"), format!("{module}\n")),
    ]
}

/// A module that makes an object named after its directory and its one input.
fn taking(cloud: &Cloud, name: &str) -> String {
    "variable \"given\" {}\n".to_owned() + &cloud.resource_as("it", &format!("{name}-${{var.given}}"), "")
}

fn output(name: &str, value: &str) -> String {
    format!("output \"{name}\" {{\n  value = {value}\n}}\n")
}

fn dependency(path: &str, more: &str, input: &str) -> String {
    format!("dependency \"up\" {{\n  config_path = {path}\n  {more}\n}}\ninputs = {{ given = {input} }}\n")
}
