//! Reads from `state pull` what plan JSON lacks, such as each resource's provider configuration.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::plan::block_address;

/// A managed resource with all its instances, in one module instance.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resource {
    module: String,
    mode: String,
    #[serde(rename = "type")]
    type_name: String,
    name: String,
    /// The address of the provider configuration that made it.
    pub provider: String,
    instances: Vec<Instance>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Instance {
    dependencies: Vec<String>,
}

#[derive(Default, Deserialize)]
struct State {
    resources: Vec<Resource>,
}

impl Resource {
    pub fn address(&self) -> String {
        format!("{}.{}.{}", self.module, self.type_name, self.name).trim_start_matches('.').to_owned()
    }

    fn block(&self) -> String {
        block_address(&self.address())
    }

    /// The addresses of the blocks that it depends on, directly or not.
    pub fn dependencies(&self) -> impl Iterator<Item = &String> {
        self.instances.iter().flat_map(|instance| &instance.dependencies)
    }
}

pub fn resources(state: &[u8]) -> Vec<Resource> {
    let all = serde_json::from_slice::<State>(state).unwrap_or_default().resources;
    all.into_iter().filter(|resource| resource.mode == "managed").collect()
}

/// Simulates applying `create_before_destroy` to these blocks. Like the engine, it also sets the flag on everything
/// that they depend on.
pub fn with_create_before_destroy(state: &[u8], blocks: &HashSet<String>) -> Option<Vec<u8>> {
    let all = serde_json::from_slice::<State>(state).ok()?.resources;
    let chosen = all.iter().filter(|resource| blocks.contains(&resource.block()));
    let flagged: HashSet<&String> = chosen.flat_map(Resource::dependencies).chain(blocks).collect();
    let mut copy: Json = serde_json::from_slice(state).ok()?;
    for (resource, entry) in all.iter().zip(copy.get_mut("resources")?.as_array_mut()?) {
        if resource.mode == "managed" && flagged.contains(&resource.block()) {
            for instance in entry.get_mut("instances")?.as_array_mut()? {
                instance.as_object_mut()?.insert("create_before_destroy".to_owned(), true.into());
            }
        }
    }
    serde_json::to_vec(&copy).ok()
}
