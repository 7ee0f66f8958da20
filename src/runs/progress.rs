//! Turns a running engine's event stream into progress for the report: resource addresses and actions, never values.

use serde_json::Value;

use crate::model::{Activity, Progress};
use crate::plan::Secrets;
use crate::runner::EVENTS_AT_ONCE;

const MOST_UNDER_WAY: usize = 200;
const LONGEST_TEXT: usize = 300;

#[derive(Default)]
pub struct Tail {
    /// How much of the stream has been read.
    pub offset: u64,
    pub progress: Progress,
}

/// The complete lines in `bytes`, which were read at `offset`. It moves that past them, or past a line that is too long.
pub fn whole_lines<'a>(bytes: &'a [u8], offset: &mut u64) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let lines = &bytes[..bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)];
    *offset +=
        if lines.is_empty() && bytes.len() as u64 >= EVENTS_AT_ONCE { EVENTS_AT_ONCE } else { lines.len() as u64 };
    lines.split(|byte| *byte == b'\n')
}

impl Tail {
    /// Returns whether the progress changed.
    pub fn follow(&mut self, bytes: &[u8], secrets: &Secrets) -> bool {
        let events = whole_lines(bytes, &mut self.offset).filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let progress = &mut self.progress;
        let mut has_moved = false;
        for event in events {
            let (kind, hook) = (event["type"].as_str().and_then(|kind| kind.split_once('_')), &event["hook"]);
            let Some(("apply" | "refresh", stage @ ("start" | "complete" | "errored"))) = kind else { continue };
            let Some(address) = hook["resource"]["addr"].as_str() else { continue };
            let shown = |text: &str| secrets.redact(text).chars().take(LONGEST_TEXT).collect::<String>();
            let activity =
                Activity { address: shown(address), action: shown(hook["action"].as_str().unwrap_or("refresh")) };
            progress.under_way.retain(|other| *other != activity);
            progress.done += usize::from(stage == "complete");
            if stage == "start" && progress.under_way.len() < MOST_UNDER_WAY {
                progress.under_way.push(activity);
            }
            has_moved = true;
        }
        has_moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(kind: &str, address: &str) -> String {
        let hook = serde_json::json!({
            "resource": { "addr": address }, "action": "create", "id_value": "VALUE", "output": "VALUE"
        });
        serde_json::json!({ "@message": "VALUE", "type": kind, "hook": hook }).to_string() + "\n"
    }

    #[test]
    fn only_complete_events_count_and_only_their_addresses_and_actions_are_stored() {
        let mut stream = String::new();
        let (mut tail, secrets) = (Tail::default(), Secrets::new(["hunter2".to_owned()]));
        let mut write = |text: &str| {
            stream.push_str(text);
            let unread = &stream.as_bytes()[tail.offset as usize..];
            (tail.follow(&unread[..unread.len().min(EVENTS_AT_ONCE as usize)], &secrets), tail.progress.clone())
        };
        let first = event("apply_start", "a.one");
        assert!(!write(&first[..40]).0);
        assert!(write(&first[40..]).0);
        assert!(!write(&(event("provision_progress", "a.one") + "not JSON\n")).0);
        assert!(!write(&"x".repeat(EVENTS_AT_ONCE as usize + 9)).0);
        let (_, progress) = write(
            &["\n".into(), event("apply_start", "a.two[\"hunter2\"]"), event("apply_complete", "a.one")].concat(),
        );

        let hidden = format!("a.two[\"{}\"]", crate::plan::HIDDEN);
        assert_eq!(
            (progress.done, progress.under_way),
            (1, vec![Activity { address: hidden, action: "create".into() }])
        );
    }
}
