//! Gets a project's variable files to every command that can use them.
//!
//! Both engines have come to read variables before and after the plan: for a backend, a module's source, the state's
//! encryption, and ephemeral values. Each version takes `-var-file` on other commands, and fails on the rest.

use std::io;
use std::path::Path;

use super::files::{open_regular, replace};
use crate::model::{Engine, Version};

pub fn takes_option(engine: Engine, version: Version, args: &[String]) -> bool {
    let since = |minor| version >= Version(1, minor, 0);
    let word = |index: usize| args.get(index).map_or("", String::as_str);
    match (engine, word(0), word(1)) {
        (_, "plan" | "import" | "refresh" | "console", _) => true,
        (Engine::Tofu, "apply", _) => since(11),
        (Engine::Terraform, "apply", _) => since(10),
        (_, "providers", "lock" | "mirror") => false,
        (Engine::Terraform, "state", "list" | "show" | "identities") => false,
        (_, "init" | "get" | "show" | "graph" | "state" | "taint" | "providers" | "validate", _) => {
            since(if engine == Engine::Tofu { 8 } else { 15 })
        }
        (Engine::Tofu, "workspace" | "force-unlock" | "output" | "untaint", _) => since(8),
        _ => false,
    }
}

/// Whether an apply may need variables to decrypt its plan, although it refuses the option.
pub fn must_be_copied(engine: Engine, version: Version) -> bool {
    engine == Engine::Tofu && (Version(1, 8, 0)..Version(1, 11, 0)).contains(&version)
}

/// Copies the files of `-var-file` options to names that the engine loads by itself, after any others and in the same
/// order. Returns the values of `-var` options, as environment variables.
pub fn copy_into(root: &Path, options: &[String]) -> io::Result<Vec<(String, String)>> {
    for (index, file) in options.iter().filter_map(|option| option.strip_prefix("-var-file=")).enumerate() {
        let syntax = if file.ends_with(".json") { ".json" } else { "" };
        replace(
            &root.join(format!("zzzzzzzz_furrow_{index:04}.auto.tfvars{syntax}")),
            open_regular(&root.join(file))?,
        )?;
    }
    let values = options.iter().filter_map(|option| option.strip_prefix("-var=")?.split_once('='));
    Ok(values.map(|(name, value)| (format!("TF_VAR_{name}"), value.to_owned())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_gets_the_option_where_it_takes_it() {
        let lines = ["init", "plan", "apply", "show", "state pull", "state list", "workspace select", "version"];
        for (engine, version, expected) in [
            (Engine::Tofu, "1.7.3", "plan"),
            (Engine::Tofu, "1.9.1", "init, plan, show, state pull, state list, workspace select"),
            (Engine::Tofu, "1.11.0-rc1", "init, plan, apply, show, state pull, state list, workspace select"),
            (Engine::Terraform, "1.5.7", "plan"),
            (Engine::Terraform, "1.11.4", "plan, apply"),
            (Engine::Terraform, "1.15.5", "init, plan, apply, show, state pull"),
        ] {
            let version = Version::find(&format!(r#"{{"terraform_version": "{version}"}}"#)).unwrap();
            let takes = |line: &&str| takes_option(engine, version, &Vec::from_iter(line.split(' ').map(String::from)));
            assert_eq!(Vec::from_iter(lines.into_iter().filter(takes)).join(", "), expected, "{engine} {version}");
        }
    }
}
