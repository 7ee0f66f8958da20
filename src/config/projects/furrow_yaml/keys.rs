//! The keys of `furrow.yaml` as they are written. Their comments are the JSON Schema's descriptions.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_saphyr::Spanned;

use super::for_each::ForEach;
use crate::config::fields;
use crate::config::projects::yaml::{BackendConfig, List, ShellCommand};
use crate::model::{Approve, FindingKind, Moment, OnDelete, Period, Requirement};

pub(super) const TOP_KEYS: [&str; 5] = ["projects", "automerge", "appliers", "policies", "ignore_findings"];

/// A repository's projects, and the rules for applying them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(title = "furrow.yaml", !default, deny_unknown_fields, extend("patternProperties" = {"^(x-|\\.)": true}))]
pub(super) struct Document {
    /// Without this key, every root module is a standing, manual project.
    #[schemars(with = "Option<Vec<Project>>")]
    pub projects: Option<Vec<Spanned<Project>>>,
    /// Merges a pull request once a comment has applied all of its standing projects.
    pub automerge: Option<bool>,
    /// The users, teams and groups who may apply, for projects that do not set their own `appliers`.
    pub appliers: Option<List<String>>,
    /// Conftest policies for every project: files and directories, from the repository's root.
    pub policies: Option<List<PolicyPath>>,
    /// Findings that are not reported for any project.
    pub ignore_findings: Option<List<FindingName>>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub others: BTreeMap<String, IgnoredAny>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Project {
    /// The project's name. By default its directory, and with `for_each` that and `/{each}`.
    pub name: Option<String>,
    /// The root module's directory, from the repository's root. A wildcard gives a project for each root that matches.
    pub dir: String,
    /// The directories that a wildcard in `dir` leaves out.
    pub except: Option<List<String>>,
    /// Gives a project for each file that matches, as in `envs/{each}.tfvars`, or for each item of a list or a map.
    pub for_each: Option<ForEach>,
    /// By default `default`, or `pr-{pr}` if the project is ephemeral.
    pub workspace: Option<String>,
    /// Gives each pull request that touches the project an environment of its own.
    #[serde(default)]
    pub ephemeral: bool,
    /// `tofu`, `terraform`, a name in the server's `engines`, or a version such as `terraform-1.5.7`.
    pub engine: Option<String>,
    /// Variable files, relative to `dir` or else to the repository's root.
    pub var_files: Option<List<String>>,
    /// Values for variables, as `-var` gives them.
    #[schemars(with = "Option<BTreeMap<String, PlainValue>>")]
    pub vars: Option<BTreeMap<String, String>>,
    /// With `false`, the project is planned only when someone comments `furrow plan`.
    pub autoplan: Option<bool>,
    /// Nothing of an ephemeral project is planned or made until a writer comments `furrow up`.
    pub on_request: Option<bool>,
    /// A label that starts an ephemeral project when a writer puts it on, and tears it down when it is taken off.
    pub label: Option<String>,
    /// The statuses or checks that must pass on a pull request's head before each plan.
    pub wait_for: Option<List<String>>,
    /// A map of backend settings, a file, or a list of files and `key=value` items.
    pub backend_config: Option<BackendConfig>,
    /// Glob patterns for extra files. A change to one of them also plans the project.
    pub watch: Option<List<String>>,
    /// The projects that are applied before this one, and destroyed after it.
    pub depends_on: Option<List<String>>,
    /// Variables that take another project's output, as `variable: project.output`.
    pub inputs: Option<BTreeMap<String, String>>,
    /// Parks the project: its plans are destroy plans.
    #[serde(default)]
    pub destroy: bool,
    /// Whether an apply waits for a comment (`manual`, the default) or starts by itself (`auto`).
    #[schemars(with = "Option<ApproveWord>")]
    pub approve: Option<Approve>,
    /// The same choice for a teardown. By default, the value of `approve`.
    #[schemars(with = "Option<ApproveWord>")]
    pub approve_teardown: Option<Approve>,
    /// The only base branch from which a standing project is applied. By default, the default branch.
    pub branch: Option<String>,
    /// What deleting the project does. By default `keep`, or `destroy` if it is ephemeral.
    #[schemars(with = "Option<OnDeleteWord>")]
    pub on_delete: Option<OnDelete>,
    /// Deletes the state after a verified teardown. By default, only if the project is ephemeral.
    pub delete_state: Option<bool>,
    /// Parks an ephemeral environment this long after its last apply, as in `3d`.
    #[schemars(with = "Option<String>")]
    pub ttl: Option<Period>,
    /// Conditions that a pull request must meet before an apply, in addition to the server's `require`.
    #[schemars(with = "Option<List<RequirementWord>>")]
    pub require: Option<List<Requirement>>,
    /// The users, teams and groups who may apply it, in place of the top-level list.
    pub appliers: Option<List<String>>,
    /// Environment variables for the engine and the steps. They are not hidden.
    #[schemars(with = "Option<BTreeMap<String, PlainValue>>")]
    pub env: Option<BTreeMap<String, String>>,
    /// Shell commands around the plan and the apply, if the server allows them.
    pub steps: Option<Steps>,
    /// Conftest policies: files and directories, from the repository's root.
    pub policies: Option<List<PolicyPath>>,
    /// Findings that are not reported.
    pub ignore_findings: Option<List<FindingName>>,
    /// Keys of `atlantis.yaml` that `furrow init` could not convert. Nothing is applied until they are removed.
    pub unconverted: Option<BTreeMap<String, List<String>>>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Steps {
    pub before_plan: Option<List<ShellCommand>>,
    pub after_init: Option<List<ShellCommand>>,
    pub after_plan: Option<List<ShellCommand>>,
    pub before_apply: Option<List<ShellCommand>>,
    pub after_apply: Option<List<ShellCommand>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(super) struct PolicyPath(pub String);

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct FindingName(pub FindingKind);

// The model's enums do not implement `JsonSchema`, so these types describe them.
struct ApproveWord;
struct OnDeleteWord;
struct RequirementWord;
struct PlainValue;

impl Project {
    /// Every text in which a placeholder works, with its key. `dir` and `for_each` are not among them.
    pub fn texts(&mut self) -> Vec<(&'static str, &mut String)> {
        let mut texts = Vec::new();
        let single = [
            ("name", &mut self.name),
            ("workspace", &mut self.workspace),
            ("engine", &mut self.engine),
            ("branch", &mut self.branch),
            ("label", &mut self.label),
        ];
        for (key, text) in single {
            texts.extend(text.as_mut().map(|text| (key, text)));
        }
        for (key, list) in [
            ("var_files", &mut self.var_files),
            ("watch", &mut self.watch),
            ("depends_on", &mut self.depends_on),
            ("appliers", &mut self.appliers),
            ("wait_for", &mut self.wait_for),
        ] {
            texts.extend(list.iter_mut().flat_map(|list| &mut list.0).map(|text| (key, text)));
        }
        for (key, map) in [("vars", &mut self.vars), ("env", &mut self.env), ("inputs", &mut self.inputs)] {
            texts.extend(map.iter_mut().flat_map(BTreeMap::values_mut).map(|text| (key, text)));
        }
        texts.extend(self.backend_config.iter_mut().flat_map(|it| &mut it.0).map(|text| ("backend_config", text)));
        texts.extend(self.policies.iter_mut().flat_map(|list| &mut list.0).map(|path| ("policies", &mut path.0)));
        let commands = self.steps.iter_mut().flat_map(Steps::by_moment).flat_map(|(_, commands)| commands);
        texts.extend(commands.flat_map(|list| &mut list.0).map(|command| ("steps", &mut command.0)));
        texts
    }
}

impl Steps {
    pub fn by_moment(&mut self) -> [(Moment, &mut Option<List<ShellCommand>>); 5] {
        [
            (Moment::BeforePlan, &mut self.before_plan),
            (Moment::AfterInit, &mut self.after_init),
            (Moment::AfterPlan, &mut self.after_plan),
            (Moment::BeforeApply, &mut self.before_apply),
            (Moment::AfterApply, &mut self.after_apply),
        ]
    }
}

impl TryFrom<String> for PolicyPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let path = fields::from_root(&text).filter(|path| !path.is_empty());
        path.map(Self).ok_or("`policies` takes files and directories inside the repository, such as `policy`")
    }
}

impl TryFrom<String> for FindingName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let typed = text.trim().to_lowercase().replace('_', "-");
        let known = FindingKind::ALL.map(FindingKind::name).join(", ");
        let found = FindingKind::ALL.into_iter().find(|kind| kind.name() == typed);
        found.map(Self).ok_or_else(|| format!("unknown variant `{typed}`, expected one of {known}"))
    }
}

/// The JSON Schema, for editors.
pub fn schema() -> String {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    format!("{:#}\n", generator.into_root_schema_for::<Document>().as_value())
}

fn one_of(words: &[impl Serialize]) -> Schema {
    json_schema!({ "enum": words })
}

/// Implements `JsonSchema` for each type with the given schema.
macro_rules! impl_schema {
    ($($name:ty => $schema:expr;)+) => {$(
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    )+};
}

impl_schema! {
    ApproveWord => one_of(&[Approve::Manual, Approve::Auto]);
    OnDeleteWord => one_of(&[OnDelete::Keep, OnDelete::Destroy]);
    FindingName => one_of(&FindingKind::ALL.map(FindingKind::name));
    RequirementWord => one_of(&[
        Requirement::Approved, Requirement::Mergeable, Requirement::UpToDate, Requirement::NotAuthor,
    ]);
    PlainValue => json_schema!({ "type": ["string", "number", "boolean"] });
    ForEach => json_schema!({
        "type": ["string", "array", "object"],
        "items": { "type": ["string", "number"] },
        "additionalProperties": {
            "type": ["object", "null"],
            "additionalProperties": { "type": ["string", "number", "boolean"] },
        },
    });
    ShellCommand => json_schema!({
        "type": ["string", "object"],
        "properties": { "run": { "type": "string" } },
        "required": ["run"],
        "additionalProperties": false,
    });
    BackendConfig => json_schema!({
        "type": ["object", "string", "array"],
        "additionalProperties": { "type": ["string", "number", "boolean"] },
        "items": { "type": "string" },
    });
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("ListOf{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [{ "type": "array", "items": item }, item] })
    }
}
