//! What a plan would do, from its own events. They end seconds before a large provider lets `show` say more.
//!
//! It names blocks and not instances: a key may hold a secret, and nothing says which until the plan is shown.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use tokio::time::sleep;

use super::executor::Executor;
use super::progress::whole_lines;
use crate::model::{Outline, OutlineAction};
use crate::plan::{Severity, block_address};

/// A quicker plan is shown so soon that an outline would only delay it.
const SLOW: Duration = Duration::from_secs(1);
const MOST_BLOCKS: usize = 20;
const LONGEST_NAME: usize = 200;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    Version {
        #[serde(rename = "@timestamp")]
        at: Timestamp,
    },
    PlannedChange {
        change: Change,
    },
    ChangeSummary {
        #[serde(rename = "@timestamp")]
        at: Timestamp,
    },
    Diagnostic {
        diagnostic: Diagnostic,
    },
}

#[derive(Deserialize)]
struct Change {
    action: OutlineAction,
    resource: Resource,
}

#[derive(Deserialize)]
struct Resource {
    addr: String,
}

#[derive(Deserialize)]
struct Diagnostic {
    severity: Severity,
}

#[derive(Default)]
struct Reader {
    offset: u64,
    began: Option<Timestamp>,
    outline: BTreeMap<OutlineAction, Outline>,
    /// Set once the plan has ended: whether its outline is worth showing.
    is_worth_it: Option<bool>,
}

/// Waits for a plan's last event. Empty for a plan that is quick, fails or changes no object.
pub async fn follow(executor: &dyn Executor, pause: Duration) -> Result<BTreeMap<OutlineAction, Outline>> {
    let mut reader = Reader::default();
    sleep(SLOW).await;
    loop {
        let before = reader.offset;
        reader.read(&executor.events(before).await?);
        match reader.is_worth_it {
            Some(true) => return Ok(reader.outline),
            Some(false) => return Ok(BTreeMap::new()),
            None if reader.offset == before => sleep(pause).await,
            None => {}
        }
    }
}

impl Reader {
    fn read(&mut self, bytes: &[u8]) {
        for event in whole_lines(bytes, &mut self.offset).filter_map(|line| serde_json::from_slice(line).ok()) {
            match event {
                Event::Version { at } => self.began = Some(at),
                Event::PlannedChange { change } => self.add(change),
                Event::ChangeSummary { at } => {
                    let took = self.began.map_or(SignedDuration::ZERO, |began| at.duration_since(began));
                    self.is_worth_it.get_or_insert(took.unsigned_abs() >= SLOW);
                }
                Event::Diagnostic { diagnostic } if diagnostic.severity == Severity::Error => {
                    self.is_worth_it = Some(false)
                }
                Event::Diagnostic { .. } => {}
            }
        }
    }

    fn add(&mut self, Change { action, resource }: Change) {
        let Outline { objects, blocks } = self.outline.entry(action).or_default();
        let name: String = block_address(&resource.addr).chars().take(LONGEST_NAME).collect();
        *objects += 1;
        if blocks.len() < MOST_BLOCKS || blocks.contains_key(&name) {
            *blocks.entry(name).or_default() += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_slow_plan_that_succeeds_is_outlined_without_its_keys() {
        let timed = |kind, second| json!({ "type": kind, "@timestamp": format!("2030-01-01T00:00:0{second}Z") });
        let change = |action, addr| json!({ "type": "planned_change", "change": { "action": action, "resource": { "addr": addr } } });
        for (second, severity, is_worth_it) in [(3, "warning", true), (0, "warning", false), (3, "error", false)] {
            let events = [
                timed("version", 0),
                change("create", r#"module.m["secret"].a.b["se].cret"]"#),
                change("create", "module.m[0].a.b[1]"),
                change("read", "data.a.c"),
                change("delete", "a.d"),
                timed("change_summary", second),
                json!({ "type": "diagnostic", "diagnostic": { "severity": severity } }),
            ];
            let stream = events.map(|event| format!("{event}\n")).concat().into_bytes();
            let mut reader = Reader::default();
            reader.read(&stream[..200]);
            assert_eq!(reader.is_worth_it, None);
            reader.read(&stream[reader.offset as usize..]);

            assert_eq!(reader.is_worth_it, Some(is_worth_it));
            let expected = json!({
                "delete": { "objects": 1, "blocks": { "a.d": 1 } },
                "create": { "objects": 2, "blocks": { "module.m.a.b": 2 } }
            });
            assert_eq!(json!(reader.outline), expected);
        }
    }
}
