//! What a plan's `configuration`, `variables` and state snapshots add to its changes: which values
//! are secret, which arguments the source sets, and what exists.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::logins::Provider;
use super::secrets::MarkedTexts;
use super::value::marks_anything;
use super::{Secrets, Value, is_credential, remote_states};
use crate::model::{Digest, RemoteState};

/// By the block's address.
pub type BlockConfigs = HashMap<String, Arc<BlockConfig>>;

/// What the source says in one resource block.
#[derive(Default)]
pub struct BlockConfig {
    pub arguments: BTreeSet<String>,
    pub provisioners: Vec<Provisioner>,
}

/// Not redacted. Plan JSON does not say whether it runs on create or on destroy.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Provisioner {
    #[serde(rename = "type")]
    pub kind: String,
    expressions: BTreeMap<String, serde_json::Value>,
}

impl Provisioner {
    /// The value of an argument, if it is a constant.
    pub fn constant(&self, argument: &str) -> Option<&serde_json::Value> {
        self.expressions.get(argument)?.get("constant_value")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Configuration<'a> {
    pub root_module: Module<'a>,
    provider_config: BTreeMap<String, Provider>,
}

/// A managed object in the state. Not redacted.
pub struct Object {
    pub address: String,
    /// The addresses of the blocks that it depends on, directly or not.
    pub depends_on: Arc<[Arc<str>]>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Module<'a> {
    resources: Vec<Block>,
    variables: BTreeMap<String, NamedValue<'a>>,
    module_calls: BTreeMap<String, Call<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    address: String,
    expressions: BTreeMap<String, IgnoredAny>,
    provisioners: Vec<Provisioner>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Call<'a> {
    expressions: BTreeMap<String, NamedValue<'a>>,
    module: Module<'a>,
}

/// A variable, its declaration, a module argument or an output. Plan JSON calls the value `value`, `default` or
/// `constant_value`.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct NamedValue<'a> {
    #[serde(alias = "default", alias = "constant_value")]
    pub value: Option<&'a RawValue>,
    pub sensitive: bool,
    #[serde(rename = "type")]
    pub kind: Option<&'a RawValue>,
}

/// `planned_values`, or the `values` of `prior_state`.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Snapshot<'a> {
    outputs: BTreeMap<String, NamedValue<'a>>,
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
    #[serde(default)]
    address: String,
    mode: Option<&'a RawValue>,
    #[serde(default, rename = "type")]
    type_name: String,
    depends_on: Option<&'a RawValue>,
    #[serde(borrow)]
    values: Option<&'a RawValue>,
    sensitive_values: Option<&'a RawValue>,
}

impl Configuration<'_> {
    pub fn has_module_providers(&self) -> bool {
        self.provider_config.values().any(|one| !one.module_address.is_empty())
    }

    /// The addresses of the providers whose credentials may come from a data source.
    pub fn providers_with_read_logins(&self) -> BTreeSet<String> {
        self.provider_config.values().filter_map(Provider::logs_in_with_data).map(str::to_owned).collect()
    }
}

impl Module<'_> {
    /// `given` are the values of its variables.
    pub fn add_secrets(&self, given: &BTreeMap<String, NamedValue>, secrets: &mut Secrets) -> serde_json::Result<()> {
        for (name, declared) in self.variables.iter().filter(|(_, variable)| variable.sensitive) {
            declared.add_to(secrets)?;
            if let Some(given) = given.get(name) {
                given.add_to(secrets)?;
            }
        }
        self.module_calls.values().try_for_each(|call| call.module.add_secrets(&call.expressions, secrets))
    }

    /// Whether it, or a module that it calls, has an ephemeral resource or a data source that asks a provider.
    pub fn has_lookups(&self) -> bool {
        let is_lookup = |block: &Block| match block.address.split_once('.') {
            Some(("data", rest)) => rest.split('.').next() != Some(remote_states::TYPE),
            other => other.is_some_and(|(mode, _)| mode == "ephemeral"),
        };
        self.resources.iter().any(is_lookup) || self.module_calls.values().any(|call| call.module.has_lookups())
    }

    pub fn collect_block_configs(self, prefix: &str, arguments: &mut BlockConfigs) {
        for block in self.resources {
            let configured =
                BlockConfig { arguments: block.expressions.into_keys().collect(), provisioners: block.provisioners };
            arguments.insert(format!("{prefix}{}", block.address), Arc::new(configured));
        }
        for (name, call) in self.module_calls {
            call.module.collect_block_configs(&format!("{prefix}module.{name}."), arguments);
        }
    }
}

impl NamedValue<'_> {
    pub fn add_to(&self, secrets: &mut Secrets) -> serde_json::Result<()> {
        if let Some(value) = self.value {
            secrets.add(&Value::parse(value)?);
        }
        Ok(())
    }
}

impl Snapshot<'_> {
    pub fn add_secrets(&self, secrets: &mut Secrets, marked: &mut MarkedTexts) -> serde_json::Result<()> {
        for output in self.outputs.values().filter(|output| output.sensitive) {
            marked.add_marked(&Value::masked(output.value.map(RawValue::get), None, Some("true"))?);
        }
        for resource in self.root_module.all_resources() {
            if resource.sensitive_values.is_some_and(marks_anything) {
                let [values, mask] = [resource.values, resource.sensitive_values].map(|raw| raw.map(RawValue::get));
                marked.add_marked(&Value::masked(values, None, mask)?);
            }
            // `terraform_remote_state` drops the sensitive marks of the outputs that it reads.
            if let Some(values) = resource.values.filter(|_| resource.address.contains("data.terraform_remote_state."))
            {
                secrets.add_credentials(&Value::parse(values)?);
            }
        }
        Ok(())
    }

    pub fn objects(&self) -> Vec<Object> {
        // The instances of a block have the same dependencies, which can be many. Other blocks share most of those.
        let (mut lists, mut blocks) = (HashMap::new(), HashSet::<Arc<str>>::new());
        let mut shared = |block: String| {
            blocks.get(block.as_str()).cloned().unwrap_or_else(|| {
                let block = Arc::<str>::from(block);
                blocks.insert(Arc::clone(&block));
                block
            })
        };
        let all = self.root_module.all_resources().into_iter();
        let objects = all.filter(|one| one.mode.is_none_or(|mode| mode.get() == "\"managed\"")).map(|resource| {
            let list = resource.depends_on.map_or("[]", RawValue::get);
            let read =
                || serde_json::from_str::<Vec<String>>(list).unwrap_or_default().into_iter().map(&mut shared).collect();
            Object { address: resource.address.clone(), depends_on: Arc::clone(lists.entry(list).or_insert_with(read)) }
        });
        objects.collect()
    }

    pub fn has_data_sources(&self) -> bool {
        !self.data_sources().is_empty()
    }

    pub fn remote_states(&self) -> Vec<RemoteState> {
        let remote = self.data_sources().into_iter().filter(|source| source.type_name == remote_states::TYPE);
        remote.filter_map(|source| remote_states::read(source.values?)).collect()
    }

    /// A digest of the data sources that hold something sensitive, or named like a credential.
    pub fn data_credentials(&self) -> Digest {
        let holds_one = |source: &&ResourceValues| {
            source.sensitive_values.is_some_and(marks_anything)
                || source.values.is_some_and(|values| values.get().split('"').any(is_credential))
        };
        let sources = self.data_sources().into_iter().filter(holds_one);
        Digest::of(&BTreeMap::from_iter(sources.map(|source| (&source.address, source.values))))
    }

    fn data_sources(&self) -> Vec<&ResourceValues<'_>> {
        let mut all = self.root_module.all_resources();
        all.retain(|one| one.mode.is_some_and(|mode| mode.get() == "\"data\""));
        all
    }

    pub fn output_is_sensitive(&self, name: &str) -> bool {
        self.outputs.get(name).is_some_and(|output| output.sensitive)
    }
}

impl ModuleValues<'_> {
    /// Its own resources, and those of the modules inside it.
    fn all_resources(&self) -> Vec<&ResourceValues<'_>> {
        self.resources.iter().chain(self.child_modules.iter().flat_map(Self::all_resources)).collect()
    }
}
