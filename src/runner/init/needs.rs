//! Predicts what `init` would do for a root, from its files. Nothing is evaluated, so anything that is not a literal
//! marks the prediction as unsure.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::{Block, Body};
use hcl_edit::visit::{self, Visit};

use crate::paths;
use crate::runner::checkout::local_state::OVERRIDE_FILE;
use crate::runner::checkout::modules::{self, MOST_MODULES};
use crate::runner::files::{entries, read_text};

#[derive(Debug, Default)]
pub struct Needs {
    /// Version constraints, by provider source as it is written, in lower case.
    pub providers: BTreeMap<String, BTreeSet<String>>,
    pub has_remote_modules: bool,
    /// It calls a module, or has a setting such as `encryption` or `cloud`, so `init` cannot be skipped.
    pub requires_init: bool,
    /// A module call or a `terraform` block uses a variable or a local value, as OpenTofu allows.
    pub reads_values: bool,
    /// The root module has a backend other than `local`, or a file that could hold one.
    pub may_have_backend: bool,
    /// A module runs a program, or a downloaded one looks outside the root, so a partial checkout may not do.
    pub may_use_any_file: bool,
    /// The real providers, constraints or modules may differ from these.
    pub unsure: bool,
    /// The text of the blocks and arguments that `init` reads, for the cache key.
    pub outline: String,
}

/// One directory's providers, by local name.
#[derive(Default)]
struct Module {
    sources: BTreeMap<String, String>,
    constraints: BTreeMap<String, BTreeSet<String>>,
    calls: Vec<String>,
    may_have_backend: bool,
}

impl Needs {
    /// Covers the root, its local modules, and the others as far as they are installed.
    pub fn of(root: &Path) -> Self {
        let mut pending: Vec<_> = modules::installed(root).map(|(_, dir)| dir).chain([root.to_owned()]).collect();
        let (mut needs, mut seen) = (Self::default(), BTreeSet::new());
        needs.unsure = [root, &root.join("tests")].into_iter().flat_map(entries).any(|file| tests_a_module(&file));
        let real_root = root.canonicalize().ok();
        while let Some(dir) = pending.pop() {
            match dir.canonicalize() {
                Ok(real) if seen.contains(&real) => {}
                Ok(real) if seen.len() < MOST_MODULES => {
                    pending.extend(
                        needs
                            .read_module(&real, Some(&real) == real_root.as_ref())
                            .iter()
                            .map(|source| dir.join(source)),
                    );
                    seen.insert(real);
                }
                _ => needs.unsure = true,
            }
        }
        needs
    }

    pub fn is_nothing(&self) -> bool {
        self.providers.is_empty() && !self.requires_init && !self.unsure
    }

    /// Returns the local modules that it calls.
    fn read_module(&mut self, dir: &Path, is_root: bool) -> Vec<String> {
        let names = entries(dir).filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
        let mut module = Module::default();
        self.outline += &format!("{}\n", dir.display());
        for name in names.filter(|name| !name.starts_with('.')).collect::<BTreeSet<_>>() {
            let text = || modules::read_source(&dir.join(&name)).unwrap_or_else(|| "?".into());
            if name == OVERRIDE_FILE {
                self.outline += &text();
            } else if name.ends_with(".tf.json") || name.ends_with(".tofu.json") {
                self.read_unparsed(&text(), &mut module);
            } else if name.ends_with(".tf") || name.ends_with(".tofu") {
                // An override file, or a `.tofu` file beside a `.tf` of the same name, replaces what another says.
                let has_twin = name.strip_suffix(".tofu").is_some_and(|stem| dir.join(format!("{stem}.tf")).exists());
                self.unsure |= has_twin || paths::is_override(&name);
                let text = text();
                let is_downloaded = dir.iter().any(|part| part == ".terraform");
                self.may_use_any_file |=
                    is_downloaded && ["path.root}/..", "path.cwd}/.."].iter().any(|it| text.contains(it));
                match hcl_edit::parser::parse_body(&text) {
                    Ok(body) => body.blocks().for_each(|block| self.read_block(block, &name, &mut module)),
                    Err(_) => self.read_unparsed(&text, &mut module),
                }
            }
        }
        for (name, constraints) in module.constraints {
            let implied = if name == "terraform" { "terraform.io/builtin/terraform" } else { &name };
            let source = module.sources.get(&name).map_or(implied, String::as_str).to_lowercase();
            if !source.starts_with("terraform.io/builtin/") {
                self.providers.entry(source).or_default().extend(constraints);
            }
        }
        self.may_have_backend |= is_root && module.may_have_backend;
        module.calls
    }

    /// Goes by the words in a file that is JSON, or that only the engine can parse.
    fn read_unparsed(&mut self, text: &str, module: &mut Module) {
        let has = |words: &[&str]| text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| words.contains(&it));
        self.unsure = true;
        self.reads_values |= has(&["encryption"]);
        self.may_use_any_file |= has(&["provisioner", "external"]);
        module.may_have_backend |= has(&["terraform"]) && has(&["backend", "cloud"]);
    }

    fn read_block(&mut self, block: &Block, file: &str, module: &mut Module) {
        let label = block.labels.first().map_or("", |label| label.as_str());
        match block.ident.as_str() {
            "terraform" => {
                let text = Body::builder().block(block.clone()).build().to_string();
                self.visit_block(block);
                self.outline += &format!("{file} {text}");
                for inner in block.body.blocks() {
                    let kind = inner.labels.first().map_or(inner.ident.as_str(), |label| label.as_str());
                    module.may_have_backend |= matches!(inner.ident.as_str(), "backend" | "cloud") && kind != "local";
                    match inner.ident.as_str() {
                        "required_providers" => self.read_requirements(&inner.body, module),
                        "backend" => {}
                        _ => self.requires_init = true,
                    }
                }
            }
            "module" => {
                let [source, version] =
                    ["source", "version"].map(|key| self.literal(&block.body, key).unwrap_or_default());
                self.outline += &format!("{file} module {label} {source} {version}\n");
                self.requires_init = true;
                if modules::is_local(source) {
                    module.calls.push(source.to_owned());
                } else {
                    self.has_remote_modules = true;
                }
            }
            "provider" => {
                let version = self.literal(&block.body, "version").map(str::to_owned);
                module.constraints.entry(label.to_owned()).or_default().extend(version);
            }
            "resource" | "data" | "ephemeral" | "action" => {
                self.may_use_any_file |= label == "external" || block.body.has_blocks("provisioner");
                let chosen = block.body.get_attribute("provider").map(|chosen| chosen.value.to_string());
                let name = chosen.as_deref().map_or(label.split('_').next(), |chosen| chosen.split(['.', '[']).next());
                module.constraints.entry(name.unwrap_or_default().trim().trim_matches('"').to_owned()).or_default();
            }
            "check" => block.body.get_blocks("data").for_each(|data| self.read_block(data, file, module)),
            "variable" | "output" | "locals" | "moved" | "removed" => {}
            "import" if !block.body.has_attribute("provider") => {}
            _ => self.unsure = true,
        }
    }

    fn read_requirements(&mut self, body: &Body, module: &mut Module) {
        for attribute in body.attributes() {
            let name = attribute.key.to_string().trim().to_owned();
            let field = |wanted: &str| {
                let is_wanted = |key: &ObjectKey| match key {
                    ObjectKey::Ident(key) => key.as_str() == wanted,
                    ObjectKey::Expression(key) => key.as_str() == Some(wanted),
                };
                attribute.value.as_object()?.iter().find(|(key, _)| is_wanted(key)).map(|(_, value)| value.expr())
            };
            let bare = Some(&attribute.value).filter(|value| !value.is_object());
            let [source, version] = [field("source"), field("version").or(bare)].map(|value| self.text(value?));
            module.sources.extend(source.map(|source| (name.clone(), source.to_owned())));
            module.constraints.entry(name).or_default().extend(version.map(str::to_owned));
        }
    }

    fn literal<'a>(&mut self, body: &'a Body, key: &str) -> Option<&'a str> {
        self.text(&body.get_attribute(key)?.value)
    }

    fn text<'a>(&mut self, value: &'a Expression) -> Option<&'a str> {
        self.visit_expr(value);
        self.unsure |= value.as_str().is_none();
        value.as_str()
    }
}

impl Visit for Needs {
    fn visit_expr(&mut self, expression: &Expression) {
        if expression.as_variable().is_some_and(|name| matches!(name.as_str(), "var" | "local")) {
            // The values are not in the outline.
            (self.reads_values, self.unsure) = (true, true);
        }
        visit::visit_expr(self, expression);
    }
}

/// Whether this is a test file that may call a module. `init` installs those too, and obeys their constraints.
fn tests_a_module(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    [".tftest.", ".tofutest."].iter().any(|kind| name.contains(kind))
        && read_text(file).is_ok_and(|text| text.contains("module"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(files: &[(&str, &str)]) -> Needs {
        let root = tempfile::tempdir().unwrap();
        ["m", "tests"].iter().for_each(|dir| std::fs::create_dir(root.path().join(dir)).unwrap());
        files.iter().for_each(|(name, text)| std::fs::write(root.path().join(name), text).unwrap());
        Needs::of(root.path())
    }

    #[test]
    fn only_a_plain_root_of_built_in_resources_needs_nothing() {
        assert!(
            needs(&[("a.tf", "\u{feff}resource \"terraform_data\" \"a\" {}\r\noutput \"o\" { value = 1 }\r\n")])
                .is_nothing()
        );
        for (name, text) in [
            ("a.tf", "resource \"null_resource\" \"a\" {}"),
            ("a.tofu", "check \"c\" {\n data \"http\" \"a\" {}\n}"),
            ("a.tf", "resource \"terraform_data\" \"a\" { provider = other.x }"),
            ("a.tf", "module \"m\" { source = \"./m\" }"),
            ("a.tf", "terraform {\n encryption {}\n}"),
            ("a.tf", "novelty {}"),
            ("a.tf", "resource {{"),
            ("a.tf.json", "{}"),
        ] {
            assert!(!needs(&[(name, text)]).is_nothing(), "{text}");
        }
    }

    #[test]
    fn a_file_that_replaces_or_adds_constraints_leaves_the_choice_to_the_engine() {
        for (name, text, unsure) in [
            ("b.tofu", "", false),
            ("a.tofu", "", true),
            ("b_override.tf", "", true),
            ("tests/a.tftest.hcl", "run \"a\" {}", false),
            ("tests/a.tftest.hcl", "run \"a\" {\n module { source = \"./m\" }\n}", true),
        ] {
            assert_eq!(needs(&[("a.tf", ""), (name, text)]).unsure, unsure, "{name}: {text}");
        }
    }

    #[test]
    fn values_count_only_where_init_reads_them() {
        for (text, reads_values) in [
            ("module \"m\" { source = \"./${var.m}\" }", true),
            ("terraform {\n backend \"s3\" { key = local.key }\n}", true),
            ("terraform {\n backend \"s3\" { key = \"local.tfstate\" }\n}", false),
            ("module \"m\" {\n source = \"./m\"\n size = var.size\n}", false),
        ] {
            let found = needs(&[("a.tf", text)]);
            assert_eq!((found.reads_values, found.unsure), (reads_values, reads_values), "{text}");
        }
    }

    #[test]
    fn each_module_names_its_providers_in_its_own_way() {
        let root = "terraform {\n required_providers {\n  r = { source = \"Acme/Random\", version = \">= 1\" }\n  \
             tls = \"~> 4\"\n }\n}\nresource \"r_id\" \"a\" {}\nmodule \"m\" { source = \"./m\" }";
        let child = "terraform {\n required_providers {\n  x = { \"source\" = \"acme/random\", version = \"< 3\" }\n \
             }\n}\ndata \"r_id\" \"a\" {}";
        let found = needs(&[("a.tf", root), ("m/a.tf", child)]);
        assert_eq!(format!("{:?}", found.providers), r#"{"acme/random": {"< 3", ">= 1"}, "r": {}, "tls": {"~> 4"}}"#);
        assert!(!found.unsure && !found.has_remote_modules);
    }
}
