//! Reads the output of `state pull`: what exists, and the outputs.

use std::collections::{BTreeMap, BTreeSet};

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::configuration::NamedValue;
use super::{Output, PathStep, PlanError, Secrets, Value, input, remote_states};
use crate::model::RemoteState;

const STATE_VERSION: u32 = 4;

#[derive(Clone, Debug, Default)]
pub struct State {
    /// Distinguishes this state from an earlier one in the same place. `None` if there is no state.
    pub lineage: Option<String>,
    /// The addresses of the managed instances, redacted. A deposed object repeats its address.
    pub resources: Vec<String>,
    pub objects: Vec<StoredObject>,
    /// The managed resources, in the order of the file.
    pub managed: Vec<StoredResource>,
    /// The other states that its data sources read.
    pub remote_states: Vec<RemoteState>,
    pub outputs: Vec<Output>,
    /// Each output's JSON as the state has it. Not redacted.
    pub values: BTreeMap<String, SecretString>,
    /// Each output's type, as JSON.
    pub types: BTreeMap<String, String>,
    /// The known secrets, and whatever the state marks as sensitive.
    pub secrets: Secrets,
}

/// A managed resource with all its instances, in one module instance. Not redacted.
#[derive(Clone, Debug)]
pub struct StoredResource {
    pub address: String,
    /// The address of the provider configuration that made it.
    pub provider: String,
    /// The addresses of the blocks that it depends on, directly or not.
    pub depends_on: BTreeSet<String>,
}

/// A managed instance. Not redacted.
#[derive(Clone, Debug)]
pub struct StoredObject {
    pub address: String,
    pub id: Option<String>,
    pub is_tainted: bool,
}

#[derive(Deserialize)]
struct RawState<'a> {
    version: u32,
    lineage: Option<String>,
    #[serde(borrow)]
    outputs: Option<BTreeMap<String, NamedValue<'a>>>,
    resources: Option<Vec<Resource<'a>>>,
}

#[derive(Deserialize)]
struct Resource<'a> {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    type_name: String,
    name: String,
    provider: Option<String>,
    #[serde(borrow, default)]
    instances: Vec<Instance<'a>>,
}

#[derive(Deserialize)]
struct Instance<'a> {
    index_key: Option<PathStep>,
    status: Option<String>,
    dependencies: Option<Vec<String>>,
    #[serde(borrow)]
    attributes: Option<&'a RawValue>,
    sensitive_attributes: Option<Vec<Vec<RawPathStep>>>,
}

/// `value` is an attribute's name, or an index together with its type.
#[derive(Deserialize)]
struct RawPathStep {
    value: Json,
}

impl State {
    /// Empty input is what the engine prints when there is no state.
    pub fn read(bytes: &[u8], known: &Secrets) -> Result<Self, PlanError> {
        let text = input::decode(bytes).map_err(|error| match error {
            PlanError::TooLarge => error,
            _ => PlanError::BadState("it is not text".into()),
        })?;
        if text.trim().is_empty() {
            return Ok(Self { secrets: known.clone(), ..Self::default() });
        }
        let unreadable = |error| PlanError::BadState(input::without_values(&error));
        let raw: RawState = serde_json::from_str(&text).map_err(unreadable)?;
        if raw.version != STATE_VERSION {
            let problem = format!("it has version {}, and furrow reads version {STATE_VERSION}", raw.version);
            return Err(PlanError::BadState(problem));
        }
        Self::from_raw(raw, known.clone()).map_err(unreadable)
    }

    /// Whether an output is marked as sensitive, or holds a copy of something that is.
    pub fn is_secret(&self, name: &str) -> bool {
        let is_marked = self.outputs.iter().any(|output| output.name == name && output.value.is_none());
        let json = self.values.get(name).map_or("", ExposeSecret::expose_secret);
        is_marked || self.secrets.redact(json) != json
    }

    fn from_raw(raw: RawState, mut secrets: Secrets) -> serde_json::Result<Self> {
        let (mut objects, mut managed, mut read) = (Vec::new(), Vec::new(), Vec::new());
        for resource in raw.resources.into_iter().flatten() {
            resource.instances.iter().try_for_each(|instance| instance.add_secrets(&mut secrets))?;
            if resource.mode == "managed" {
                let module = resource.module.map(|module| module + ".").unwrap_or_default();
                let address = format!("{module}{}.{}", resource.type_name, resource.name);
                objects.extend(resource.instances.iter().map(|instance| instance.object(&address)));
                let depends_on = resource.instances.into_iter().filter_map(|one| one.dependencies).flatten().collect();
                managed.push(StoredResource { address, provider: resource.provider.unwrap_or_default(), depends_on });
            } else if resource.type_name == remote_states::TYPE {
                read.extend(resource.instances.iter().filter_map(|instance| remote_states::read(instance.attributes?)));
            }
        }
        let (mut outputs, mut values, mut types) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for (name, output) in raw.outputs.into_iter().flatten() {
            let json = output.value.map_or("null", RawValue::get);
            values.insert(name.clone(), json.into());
            types.extend(output.kind.map(|kind| (name.clone(), kind.get().to_owned())));
            let value = if output.sensitive {
                output.add_to(&mut secrets)?;
                None
            } else {
                Some(output.value.map(Value::parse).transpose()?.unwrap_or_default())
            };
            outputs.push((name, value));
        }
        Ok(Self {
            lineage: raw.lineage.filter(|lineage| !lineage.is_empty()),
            resources: objects.iter().map(|object| secrets.redact(&object.address)).collect(),
            objects,
            managed,
            remote_states: read,
            outputs: outputs.iter().map(|(name, value)| Output::new(name, value.as_ref(), &secrets)).collect(),
            values,
            types,
            secrets,
        })
    }
}

impl Instance<'_> {
    fn object(&self, resource: &str) -> StoredObject {
        let address = match &self.index_key {
            Some(PathStep::Index(index)) => format!("{resource}[{index}]"),
            Some(PathStep::Key(key)) => format!("{resource}[{}]", Json::from(key.as_str())),
            _ => resource.to_owned(),
        };
        StoredObject { address, id: self.id(), is_tainted: self.status.as_deref() == Some("tainted") }
    }

    fn id(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct Identified {
            id: String,
        }
        serde_json::from_str(self.attributes?.get()).ok().map(|Identified { id }| id)
    }

    fn add_secrets(&self, secrets: &mut Secrets) -> serde_json::Result<()> {
        let paths = self.sensitive_attributes.as_deref().unwrap_or_default();
        if let Some(attributes) = self.attributes.filter(|_| !paths.is_empty()) {
            let attributes = Value::parse(attributes)?;
            for path in paths {
                secrets.add(path.iter().fold(&attributes, |value, step| untyped(step.follow(value))));
            }
        }
        Ok(())
    }
}

impl RawPathStep {
    /// Returns the value itself if the step cannot be followed, so that too much is hidden rather than too little.
    fn follow<'a>(&self, value: &'a Value<'a>) -> &'a Value<'a> {
        match (self.value.get("value").unwrap_or(&self.value), value) {
            (Json::String(name), Value::Object(_)) => value.get(name),
            (Json::Number(index), Value::List(items)) => {
                index.as_u64().and_then(|index| items.get(usize::try_from(index).ok()?)).unwrap_or(value)
            }
            _ => value,
        }
    }
}

/// The state wraps an attribute that may have any type as `{"value": …, "type": …}`.
fn untyped<'a>(value: &'a Value<'a>) -> &'a Value<'a> {
    let is_a_type = match value.get("type") {
        Value::String(name) => matches!(&**name, "string" | "number" | "bool"),
        other => matches!(other, Value::List(_)),
    };
    if is_a_type && value.attributes().keys().eq(["type", "value"]) { value.get("value") } else { value }
}
