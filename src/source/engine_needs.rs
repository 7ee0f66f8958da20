//! Picks a root's engine: by the project's `engine`, or else by its version files and `required_version`.

use super::facts::Syntax;
use super::inputs::Inputs;
use super::terragrunt::Described;
use super::tracked_tree::TrackedTree;
use crate::model::{Constraint, Engine, EngineChoice, EngineNeeds, Engines, Entry, Version};
use crate::paths;
use crate::report::markdown::code;
use crate::suggest::nearest;

/// In the order in which they count within one directory.
const VERSION_FILES: [&str; 5] =
    [".opentofu-version", ".terraform-version", "mise.toml", ".mise.toml", ".tool-versions"];

/// What is known of a project's engine before its code is read.
pub(super) struct Request {
    /// The engine that it gets if nothing rules that out.
    preferred: String,
    /// Its `engine` names one engine or version, so nothing else counts.
    settled: Option<EngineChoice>,
    kind: Option<Engine>,
    /// The nearest version file's path, and its value.
    pub pin: Option<(String, String)>,
    /// Terragrunt's `terraform_version_constraint`.
    required: Option<Constraint>,
    pub fault: Option<String>,
}

impl Request {
    pub fn new(tree: &mut TrackedTree, entry: &Entry, unit: Option<&Described>, engines: &Engines) -> Self {
        let preferred = entry.engine.as_deref().unwrap_or(engines.default_name()).to_owned();
        let (found, kind) = (engines.find(&preferred), entry.engine.as_deref().and_then(Engine::named));
        let fault = found.is_none().then(|| unknown_engine(&preferred, engines));
        let first = found.unwrap_or_default();
        if entry.engine.is_some() && kind.is_none() {
            return Self { preferred, settled: Some(first), kind: None, pin: None, required: None, fault };
        }
        // `terraform` may be the name of an OpenTofu.
        let kind = kind.map(|_| first.kind).or(unit.and_then(|unit| unit.engine));
        let pin = paths::ancestors(&entry.dir).find_map(|dir| {
            let pins = VERSION_FILES.iter().flat_map(|name| pins_in(tree, &(paths::prefix(dir) + name)));
            pins.filter(|(own, ..)| kind.is_none_or(|kind| kind == *own)).min_by_key(|(own, ..)| *own != first.kind)
        });
        let (pinned_kind, pin) = pin.map(|(kind, path, value)| (kind, (path, value))).unzip();
        Self {
            preferred,
            settled: None,
            kind: kind.or(pinned_kind),
            pin,
            required: unit.and_then(|it| it.required_version.clone()),
            fault,
        }
    }

    /// The engine as far as the projects file and the server say.
    pub fn named(&self, engines: &Engines) -> EngineChoice {
        engines.find(&self.preferred).unwrap_or_default()
    }

    /// The kind whose files to read first.
    pub fn likely_kind(&self, engines: &Engines) -> Engine {
        self.kind.unwrap_or(self.named(engines).kind)
    }

    /// `inputs` must be complete, since local modules have constraints too. An error is Markdown.
    pub fn choose(&self, inputs: &mut Inputs, dir: &str, engines: &Engines) -> Result<EngineChoice, String> {
        let choice = match &self.settled {
            Some(choice) => choice.clone(),
            None => engines.meeting(&self.needs(inputs, dir, engines)?, &self.preferred),
        };
        let (title, oldest) = (choice.kind.title(), choice.kind.oldest());
        match &choice.version {
            Some(version) if version.predates(choice.kind) => Err(format!(
                "This project asks for {title} `{version}`, and furrow needs {oldest} or newer: allow a newer version."
            )),
            Some(version) if version.lowest_from(oldest).is_none() => {
                Err(format!("No version meets `required_version`, which with its modules' is `{version}`: widen one."))
            }
            _ => Ok(choice),
        }
    }

    fn needs(&self, inputs: &mut Inputs, dir: &str, engines: &Engines) -> Result<EngineNeeds, String> {
        let own = inputs.tree.loaded(dir, self.likely_kind(engines));
        let own_tofu = Vec::from_iter(own.iter().filter(|(name, _)| name.trim_end_matches(".json").ends_with(".tofu")));
        // An override file replaces the constraints of the other files of its module.
        let last_override = own.iter().rfind(|(name, it)| paths::is_override(name) && !it.required_versions.is_empty());
        let is_overridden = |facts| {
            let is_own = own.iter().any(|(_, own)| std::ptr::eq(*own, facts));
            is_own && last_override.is_some_and(|(_, last)| !std::ptr::eq(*last, facts))
        };
        let counted = inputs.facts.iter().filter(|facts| !is_overridden(**facts));
        let required: Vec<_> =
            counted.flat_map(|facts| facts.required_versions.clone()).chain(self.required.clone()).collect();
        let of_tofu = inputs.facts.iter().flat_map(|facts| facts.tofu_versions.clone());
        Ok(EngineNeeds {
            kind: self.kind.or((!own_tofu.is_empty()).then_some(Engine::Tofu)),
            pinned: self.pin.as_ref().map(|(path, value)| pinned(path, value, &required)).transpose()?.flatten(),
            of_tofu: of_tofu.chain(own_tofu.iter().flat_map(|(_, facts)| facts.required_versions.clone())).collect(),
            required,
        })
    }
}

/// Each engine that a version file names, with the file's path and the value.
fn pins_in(tree: &mut TrackedTree, path: &str) -> Vec<(Engine, String, String)> {
    let Some(facts) = tree.get(path).and_then(|_| tree.facts(path, Syntax::Text)) else { return Vec::new() };
    let values = versions_in(paths::split(path).1, &facts.text);
    values.into_iter().map(|(kind, value)| (kind, path.to_owned(), value)).collect()
}

fn versions_in(name: &str, text: &str) -> Vec<(Engine, String)> {
    let mut lines =
        text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()).filter(|it| !it.is_empty());
    let of_tool =
        |tool: &str, value: Option<&str>| Some((Engine::named(tool.rsplit(['/', ':']).next()?)?, value?.to_owned()));
    match name {
        ".opentofu-version" => Vec::from_iter(of_tool("tofu", lines.next())),
        ".terraform-version" => Vec::from_iter(of_tool("terraform", lines.next())),
        ".tool-versions" => {
            lines.map(str::split_whitespace).filter_map(|mut words| of_tool(words.next()?, words.next())).collect()
        }
        _ => {
            let file: toml::Table = text.parse().unwrap_or_default();
            let tools = file.get("tools").and_then(toml::Value::as_table).into_iter().flatten();
            let of_item = |(tool, value): (&String, &toml::Value)| {
                let value = value.get(0).unwrap_or(value);
                of_tool(tool, value.get("version").unwrap_or(value).as_str())
            };
            tools.filter_map(of_item).collect()
        }
    }
}

/// What a version file's value allows. `None` leaves the version to `required_version`.
fn pinned(path: &str, value: &str, required: &[Constraint]) -> Result<Option<Constraint>, String> {
    let prefix = value.strip_prefix("latest:").map(|regex| regex.replace(['^', '\\', '$', '*'], ""));
    match value {
        "latest" | "latest-stable" | "latest-allowed" | "system" => Ok(None),
        "min-required" => {
            Ok(Constraint::all(required).and_then(|all| all.lowest_from(Version(0, 0, 0))).map(Constraint::exactly))
        }
        _ => Constraint::of_name(prefix.as_deref().map_or(value, |it| it.trim_end_matches('.'))).map(Some).ok_or_else(
            || {
                let value = &value[..value.floor_char_boundary(60)];
                format!(
                    "{} has {}, which is not a released version: write one such as `1.9.1`.",
                    code(path),
                    code(value)
                )
            },
        ),
    }
}

fn unknown_engine(name: &str, engines: &Engines) -> String {
    let known: Vec<String> = engines.names().into_iter().map(code).collect();
    let remedy = match nearest(name.trim(), engines.names()) {
        Some(meant) => format!("Did you mean {}?", code(meant)),
        None => "Pick one of those, or a released version such as `terraform-1.9.8`.".to_owned(),
    };
    format!("The server has no engine named {}. It has {}. {remedy}", code(name), known.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_files_are_read_as_their_tools_read_them() {
        let required = [Constraint::parse(">= 1.6.2").unwrap()];
        for (name, text, expected) in [
            (".terraform-version", "# pinned\n v1.5.7 \n", "terraform 1.5.7"),
            (".terraform-version", "latest:^1\\.7\\.", "terraform ~> 1.7.0"),
            (".terraform-version", "min-required", "terraform 1.6.2"),
            (".terraform-version", "\n", ""),
            (".opentofu-version", "latest-allowed", "tofu"),
            (".opentofu-version", "https://example.com/tofu.zip", "tofu refused"),
            (".tool-versions", "terraform-docs 0.1.0\nopentofu\t1.9.1 1.8.0 # now\n", "tofu 1.9.1"),
            (".tool-versions", "terraform ref:main", "terraform refused"),
            (
                "mise.toml",
                "[tools]\nnode = '22'\n'aqua:hashicorp/terraform' = { version = '1.9' }",
                "terraform ~> 1.9.0",
            ),
            ("mise.toml", "[tools]\nopentofu = ['1.10.3', '1.9']", "tofu 1.10.3"),
        ] {
            let shown =
                versions_in(name, text).into_iter().map(|(kind, value)| match pinned(name, &value, &required) {
                    Ok(Some(constraint)) => format!("{kind} {constraint}"),
                    Ok(None) => kind.to_string(),
                    Err(_) => format!("{kind} refused"),
                });
            assert_eq!(String::from_iter(shown), expected, "{text}");
        }
    }
}
