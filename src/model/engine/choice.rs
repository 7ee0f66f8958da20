//! The server's engines, and which of them, or which download, a project gets.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::version::{Constraint, Version};
use crate::model::keyword;

/// From this version on, OpenTofu ignores `required_version` in `.tf` files.
const TOFU_IGNORES_TF_CONSTRAINTS: Version = Version(1, 12, 0);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(remote = "Self", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Engine {
    #[default]
    #[serde(alias = "opentofu")]
    Tofu,
    Terraform,
}

keyword!(Engine);

/// The engines that a repository's projects may pick.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Engines {
    /// The `engine` of the `[[repo]]`, if it has one.
    pub default: Option<String>,
    /// The server's `engines`. `tofu` and `terraform` are always there, and otherwise found on `PATH`.
    pub named: BTreeMap<String, Engine>,
    /// By name, for those that are installed and have told their version.
    pub versions: BTreeMap<String, Version>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EngineChoice {
    pub kind: Engine,
    /// Its key in the server's `engines`.
    pub binary: Option<String>,
    /// The versions that will do, if it was chosen by its version. One is downloaded if the server has none.
    pub version: Option<Constraint>,
}

/// What a root's source says of its engine.
#[derive(Default)]
pub struct EngineNeeds {
    /// It can run only on this kind.
    pub kind: Option<Engine>,
    /// From a version file.
    pub pinned: Option<Constraint>,
    /// `required_version` in `.tf` files.
    pub required: Vec<Constraint>,
    /// The constraints that only OpenTofu reads.
    pub of_tofu: Vec<Constraint>,
}

impl Engine {
    pub const ALL: [Self; 2] = [Self::Tofu, Self::Terraform];

    pub fn title(self) -> &'static str {
        match self {
            Self::Tofu => "OpenTofu",
            Self::Terraform => "Terraform",
        }
    }

    /// Terraform 1.4 brought `workspace select -or-create`, and 1.6 is OpenTofu's first release.
    pub fn oldest(self) -> Version {
        match self {
            Self::Tofu => Version(1, 6, 0),
            Self::Terraform => Version(1, 4, 0),
        }
    }

    /// The kind that a word such as `opentofu` names.
    pub fn named(word: &str) -> Option<Self> {
        match word.trim().to_lowercase().as_str() {
            "tofu" | "opentofu" => Some(Self::Tofu),
            "terraform" | "tf" => Some(Self::Terraform),
            _ => None,
        }
    }
}

impl Engines {
    pub fn default_name(&self) -> &str {
        self.default.as_deref().unwrap_or("tofu")
    }

    pub fn default_choice(&self) -> EngineChoice {
        self.pick(self.default_name()).unwrap_or_default()
    }

    /// The engine of exactly this name.
    pub fn pick(&self, name: &str) -> Option<EngineChoice> {
        let name = name.trim().to_lowercase();
        let name = if name == "opentofu" { "tofu" } else { &name };
        let (kind, binary) = match self.named.get(name) {
            Some(kind) => (*kind, Some(name.to_owned())),
            None => (Engine::ALL.into_iter().find(|kind| kind.to_string() == name)?, None),
        };
        Some(EngineChoice { kind, binary, version: None })
    }

    pub fn names(&self) -> BTreeSet<&str> {
        self.named.keys().map(String::as_str).chain(["tofu", "terraform"]).collect()
    }

    /// What a project's `engine` means: one of the server's names, or a version such as `1.5.7`, `v1.5.7` or
    /// `terraform-1.5`.
    pub fn find(&self, name: &str) -> Option<EngineChoice> {
        self.pick(name).or_else(|| {
            let name = name.trim().to_lowercase();
            let (kind, version) = kind_and_version(&name)?;
            let is_match = |(key, engine): &(&String, &Engine)| {
                kind_and_version(key).is_some_and(|(_, own)| own == version) && kind.is_none_or(|it| it == **engine)
            };
            let default = self.default_choice();
            match self.named.iter().filter(is_match).min_by_key(|(_, engine)| **engine != default.kind) {
                Some((key, _)) => self.pick(key),
                None => {
                    let needs = EngineNeeds { kind, pinned: Some(Constraint::of_name(version)?), ..Default::default() };
                    Some(self.meeting(&needs, self.default_name()))
                }
            }
        })
    }

    /// The engine for a root. That is `preferred` if it will do, and else the newest of the server's that will, of the
    /// same kind if possible.
    pub fn meeting(&self, needs: &EngineNeeds, preferred: &str) -> EngineChoice {
        let first = self.pick(preferred).unwrap_or_default();
        let is_right_kind = |choice: &EngineChoice| needs.kind.is_none_or(|kind| kind == choice.kind);
        let will_do = |choice: &EngineChoice| match self.version_of(choice) {
            Some(version) => needs.constraint(choice.kind, Some(version)).is_none_or(|it| it.allows(version)),
            // The engine checks `required_version` itself.
            None => *choice == first && needs.pinned.is_none(),
        };
        if is_right_kind(&first) && will_do(&first) {
            return first;
        }
        let installed = self.names().into_iter().filter_map(|name| self.pick(name));
        let is_supported = |choice: &EngineChoice| self.version_of(choice) >= Some(choice.kind.oldest());
        let fit = installed.filter(|choice| is_right_kind(choice) && will_do(choice) && is_supported(choice));
        if let Some(best) = fit.max_by_key(|choice| (choice.kind == first.kind, self.version_of(choice))) {
            return EngineChoice { version: needs.constraint(best.kind, self.version_of(&best)), ..best };
        }
        let predates_tofu = needs.constraint(Engine::Tofu, None).is_some_and(|it| it.predates(Engine::Tofu));
        let kind = needs.kind.unwrap_or(if predates_tofu { Engine::Terraform } else { first.kind });
        EngineChoice { kind, binary: None, version: needs.constraint(kind, None) }
    }

    fn version_of(&self, choice: &EngineChoice) -> Option<Version> {
        self.versions.get(&choice.binary.clone().unwrap_or(choice.kind.to_string())).copied()
    }
}

impl EngineNeeds {
    /// A version file wins. If it contradicts `required_version`, the engine says so.
    fn constraint(&self, kind: Engine, version: Option<Version>) -> Option<Constraint> {
        let is_tofu = kind == Engine::Tofu;
        let reads_tf = !is_tofu || version.is_none_or(|version| version < TOFU_IGNORES_TF_CONSTRAINTS);
        let required = self.required.iter().filter(|_| reads_tf).chain(self.of_tofu.iter().filter(|_| is_tofu));
        let both = Constraint::all(required.chain(&self.pinned));
        let agree = both.as_ref().is_some_and(|both| both.lowest_from(Version(0, 0, 0)).is_some());
        self.pinned.clone().filter(|pinned| !agree || pinned.exact().is_some()).or(both)
    }
}

impl Constraint {
    /// Whether it allows only versions from before the oldest of this kind that furrow runs.
    pub fn predates(&self, kind: Engine) -> bool {
        self.lowest_from(kind.oldest()).is_none() && self.lowest_from(Version(0, 0, 0)).is_some()
    }
}

fn kind_and_version(name: &str) -> Option<(Option<Engine>, &str)> {
    let (word, version) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    match word.trim_end_matches(['v', '-', '_', ' ', '@']) {
        "" => Some((None, version)),
        word => Some((Some(Engine::named(word)?), version)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn engines(tofu: &str) -> Engines {
        let named = [
            ("1.5.7", Engine::Terraform, "1.5.7"),
            ("legacy", Engine::Terraform, "1.5.2"),
            ("terraform-1.8.0", Engine::Terraform, "1.8.0"),
            ("tofu_v1.8.0", Engine::Tofu, "1.8.0"),
        ];
        let versions = named.iter().map(|(name, _, version)| (*name, *version)).chain([("tofu", tofu)]);
        Engines {
            default: None,
            named: named.map(|(name, kind, _)| (name.to_owned(), kind)).into(),
            versions: versions.map(|(name, version)| (name.to_owned(), Version::find(version).unwrap())).collect(),
        }
    }

    /// The name of an installed engine, or what is to be downloaded.
    fn shown(choice: EngineChoice) -> String {
        let wanted = choice.version.map(|version| format!(" {version}")).unwrap_or_default();
        choice.binary.unwrap_or(format!("{}{wanted}", choice.kind))
    }

    #[test]
    fn a_name_is_one_of_the_servers_engines_or_a_version() {
        for (asked, found) in [
            ("v1.5.7", Some("1.5.7")),
            ("Terraform-1.5.7", Some("1.5.7")),
            ("1.8.0", Some("tofu_v1.8.0")),
            ("terraform 1.8.0", Some("terraform-1.8.0")),
            ("1.5.2", Some("legacy")),
            ("1.5", Some("1.5.7")),
            ("1.11.5", Some("tofu")),
            ("1.9.1", Some("tofu 1.9.1")),
            ("1.4.6", Some("terraform 1.4.6")),
            ("terraform-1.11.5", Some("terraform 1.11.5")),
            ("terafrom", None),
            ("https://example.com/tofu-1.9.1", None),
        ] {
            assert_eq!(engines("1.11.5").find(asked).map(shown).as_deref(), found, "{asked}");
        }
    }

    #[test]
    fn the_default_runs_unless_the_source_rules_it_out() {
        let terraform = Some(Engine::Terraform);
        for (tofu, kind, pinned, required, chosen) in [
            ("1.11.5", None, "", "", "tofu"),
            ("1.11.5", None, "", ">= 1.5", "tofu"),
            ("1.11.5", None, "", "< 1.9", "tofu_v1.8.0"),
            ("1.11.5", None, "", "~> 1.5.0", "1.5.7"),
            ("1.12.0", None, "", "~> 1.5.0", "tofu"),
            ("1.11.5", None, "", "~> 1.9.0", "tofu ~> 1.9.0"),
            ("1.11.5", None, "", "~> 1.4.0", "terraform ~> 1.4.0"),
            ("1.11.5", terraform, "1.8.0", "", "terraform-1.8.0"),
            ("1.11.5", terraform, "1.5", "!= 1.5.7", "legacy"),
            ("1.11.5", terraform, "1.9.8", "< 1.9", "terraform 1.9.8"),
        ] {
            let (pinned, required) = (Constraint::of_name(pinned), Vec::from_iter(Constraint::parse(required)));
            let needs = EngineNeeds { kind, pinned, required, of_tofu: Vec::new() };
            assert_eq!(shown(engines(tofu).meeting(&needs, "tofu")), chosen, "{tofu} {:?}", needs.required);
        }
    }
}
