//! Reads from the event stream of `apply -json` what the engine did to each object. Nothing is redacted.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Debug, Default)]
pub struct ApplyLog {
    /// By address.
    pub objects: HashMap<String, ObjectLog>,
    /// The engine wrote at least one event.
    pub has_begun: bool,
    /// The engine wrote its summary or an error, which come last.
    pub has_ended: bool,
    /// The last line is incomplete.
    pub is_cut_off: bool,
    /// The whole state, which the engine prints if it cannot save it anywhere.
    pub state_dump: Option<String>,
}

/// A replacement has both a `create` and a `delete`.
#[derive(Debug, Default)]
pub struct ObjectLog {
    pub create: Option<Stage>,
    pub update: Option<Stage>,
    pub delete: Option<Stage>,
    /// A provisioner was started during its creation.
    pub was_provisioned: bool,
    pub has_finished_a_provisioner: bool,
    pub id: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Started,
    Errored,
    Complete,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(rename = "@level", default)]
    level: String,
    hook: Option<Hook>,
    #[serde(borrow)]
    state: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Hook {
    resource: Resource,
    action: Option<String>,
    id_key: Option<String>,
    id_value: Option<String>,
}

#[derive(Deserialize)]
struct Resource {
    addr: String,
}

impl ApplyLog {
    /// Skips any line that is not a JSON event.
    pub fn read(stream: &[u8]) -> Self {
        let mut apply_log = Self { is_cut_off: stream.last().is_some_and(|last| *last != b'\n'), ..Self::default() };
        for line in stream.split(|byte| *byte == b'\n') {
            let Ok(event) = serde_json::from_slice::<Event>(line) else { continue };
            apply_log.has_begun = true;
            apply_log.has_ended |=
                event.kind == "change_summary" || (event.kind == "diagnostic" && event.level == "error");
            apply_log.state_dump = event.state.map(|state| state.get().to_owned()).or(apply_log.state_dump);
            event.hook.into_iter().for_each(|hook| apply_log.note(&event.kind, hook));
        }
        apply_log
    }

    /// Whether a line of the stream holds the whole state, and so belongs in no log.
    pub fn is_state_dump(line: &str) -> bool {
        line.contains(r#""@message":"Emergency state dump""#)
    }

    fn note(&mut self, kind: &str, hook: Hook) {
        let stage = match kind {
            "apply_start" => Stage::Started,
            "apply_errored" => Stage::Errored,
            "apply_complete" => Stage::Complete,
            "provision_start" | "provision_complete" => {
                if let Some(log) =
                    self.objects.get_mut(&hook.resource.addr).filter(|log| log.create == Some(Stage::Started))
                {
                    log.was_provisioned = true;
                    log.has_finished_a_provisioner |= kind == "provision_complete";
                }
                return;
            }
            _ => return,
        };
        let action = hook.action.unwrap_or_default();
        if action == "read" {
            return;
        }
        let log = self.objects.entry(hook.resource.addr).or_default();
        if stage == Stage::Complete && action != "delete" && hook.id_key.as_deref() == Some("id") {
            log.id = hook.id_value;
        }
        *match action.as_str() {
            "create" | "replace" => &mut log.create,
            "delete" => &mut log.delete,
            _ => &mut log.update,
        } = Some(stage);
    }
}
