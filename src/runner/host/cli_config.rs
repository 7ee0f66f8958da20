//! What the engine's own configuration file, `TF_CLI_CONFIG_FILE`, says about providers.

use std::path::{Path, PathBuf};

use hcl_edit::expr::Expression;
use hcl_edit::structure::Attribute;
use hcl_edit::visit::{self, Visit};

use crate::runner::spec::Variables;

const FILE_VARIABLES: [&str; 3] = ["TF_CLI_CONFIG_FILE", "TOFU_CLI_CONFIG_FILE", "TERRAFORM_CONFIG"];
/// The CLI configuration files that the engines read under `HOME`, unless a variable names another.
const FILES_AT_HOME: [&str; 3] = [".terraformrc", ".tofurc", ".config/opentofu/tofurc"];
const MIRRORS_AT_HOME: [&str; 3] =
    [".terraform.d/plugins", ".local/share/terraform/plugins", ".local/share/opentofu/plugins"];

#[derive(Default)]
pub struct CliConfig {
    pub files: Vec<PathBuf>,
    pub text: String,
    /// Filesystem mirrors, and the directories of `dev_overrides`.
    pub dirs: Vec<PathBuf>,
    /// `-plugin-dir` or a file under `HOME` may choose where providers come from. The provider cache's own `init` would
    /// not see that.
    pub has_other_sources: bool,
}

impl CliConfig {
    pub fn read(variables: &Variables) -> Self {
        let files = FILE_VARIABLES.iter().filter_map(|name| variables.get(name)).map(PathBuf::from);
        let mut config = Self { files: files.filter(|file| file.is_absolute()).collect(), ..Self::default() };
        config.text = config.files.iter().filter_map(|file| std::fs::read_to_string(file).ok()).collect();
        config.find_dirs();
        let mut at_home = MIRRORS_AT_HOME.iter().chain(FILES_AT_HOME.iter().filter(|_| config.files.is_empty()));
        config.has_other_sources = variables.get("TF_CLI_ARGS_init").is_some_and(|args| args.contains("-plugin-dir"))
            || variables.get("HOME").is_some_and(|home| at_home.any(|path| Path::new(home).join(path).exists()));
        config
    }

    pub fn find_dirs(&mut self) {
        match hcl_edit::parser::parse_body(&self.text) {
            Ok(body) => self.visit_body(&body),
            // The engines also take JSON and an older HCL, in which a name may be quoted.
            Err(_) => self.dirs = quoted_paths(&self.text),
        }
    }

    /// Whether it sets `plugin_cache_dir`. furrow overrides that, since every pull request could write to it.
    pub fn names_a_cache(&self) -> bool {
        self.text.contains("plugin_cache_dir")
    }
}

impl Visit for CliConfig {
    fn visit_attr(&mut self, attribute: &Attribute) {
        if attribute.key.as_str() != "plugin_cache_dir" {
            visit::visit_attr(self, attribute);
        }
    }

    fn visit_expr(&mut self, expression: &Expression) {
        self.dirs.extend(expression.as_str().filter(|text| text.starts_with('/')).map(PathBuf::from));
    }
}

fn quoted_paths(text: &str) -> Vec<PathBuf> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', '/']));
    let strings = lines.flat_map(|line| line.split('"').skip(1).step_by(2));
    strings.filter(|text| text.starts_with('/')).map(PathBuf::from).collect()
}
