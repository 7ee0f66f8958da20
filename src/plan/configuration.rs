//! What a plan's `configuration`, `variables` and state snapshots add to its changes: which values
//! are secret, and which arguments the source sets.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::value::marks_anything;
use super::{Secrets, Value};

/// The names of the arguments that each block sets, by the block's address.
pub type Arguments = HashMap<String, Arc<BTreeSet<String>>>;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Configuration<'a> {
    root_module: Module<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Module<'a> {
    resources: Vec<Block>,
    variables: BTreeMap<String, Named<'a>>,
    module_calls: BTreeMap<String, Call<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    address: String,
    expressions: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Call<'a> {
    expressions: BTreeMap<String, Named<'a>>,
    module: Module<'a>,
}

/// A variable, its declaration, a module's argument or an output: the engine names the value of
/// each differently.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Named<'a> {
    #[serde(alias = "default", alias = "constant_value")]
    pub value: Option<&'a RawValue>,
    pub sensitive: bool,
}

/// `planned_values`, or the `values` of `prior_state`.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Snapshot<'a> {
    outputs: BTreeMap<String, Named<'a>>,
    root_module: ModuleValues<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ModuleValues<'a> {
    resources: Vec<ResourceValues<'a>>,
    child_modules: Vec<ModuleValues<'a>>,
}

#[derive(Deserialize)]
struct ResourceValues<'a> {
    #[serde(borrow)]
    values: Option<&'a RawValue>,
    sensitive_values: Option<&'a RawValue>,
}

impl Configuration<'_> {
    pub fn add_secrets(&self, variables: &BTreeMap<String, Named>, secrets: &mut Secrets) -> serde_json::Result<()> {
        self.root_module.add_secrets(variables, secrets)
    }

    pub fn into_arguments(self) -> Arguments {
        let mut arguments = Arguments::new();
        self.root_module.collect_arguments("", &mut arguments);
        arguments
    }
}

impl Module<'_> {
    fn add_secrets(&self, given: &BTreeMap<String, Named>, secrets: &mut Secrets) -> serde_json::Result<()> {
        for (name, declared) in self.variables.iter().filter(|(_, variable)| variable.sensitive) {
            declared.add_to(secrets)?;
            if let Some(given) = given.get(name) {
                given.add_to(secrets)?;
            }
        }
        self.module_calls.values().try_for_each(|call| call.module.add_secrets(&call.expressions, secrets))
    }

    fn collect_arguments(self, prefix: &str, arguments: &mut Arguments) {
        for block in self.resources {
            let names = block.expressions.into_keys().collect();
            arguments.insert(format!("{prefix}{}", block.address), Arc::new(names));
        }
        for (name, call) in self.module_calls {
            call.module.collect_arguments(&format!("{prefix}module.{name}."), arguments);
        }
    }
}

impl Named<'_> {
    pub fn add_to(&self, secrets: &mut Secrets) -> serde_json::Result<()> {
        if let Some(value) = self.value {
            secrets.add(&Value::parse(value)?);
        }
        Ok(())
    }
}

impl Snapshot<'_> {
    pub fn add_secrets(&self, secrets: &mut Secrets) -> serde_json::Result<()> {
        for output in self.outputs.values().filter(|output| output.sensitive) {
            output.add_to(secrets)?;
        }
        self.root_module.add_secrets(secrets)
    }

    pub fn output_is_sensitive(&self, name: &str) -> bool {
        self.outputs.get(name).is_some_and(|output| output.sensitive)
    }
}

impl ModuleValues<'_> {
    fn add_secrets(&self, secrets: &mut Secrets) -> serde_json::Result<()> {
        for resource in &self.resources {
            if resource.sensitive_values.is_some_and(marks_anything) {
                secrets.add_marked(&Value::masked(resource.values, None, resource.sensitive_values)?);
            }
        }
        self.child_modules.iter().try_for_each(|module| module.add_secrets(secrets))
    }
}
