//! Follows a running engine's event stream, and keeps only which resource it is doing what to.

use serde::Deserialize;

use crate::model::{Activity, Progress};
use crate::plan::Secrets;

const LINES_KEPT: usize = 200;
/// A pull request's code can write to the stream, so everything read from it is bounded.
pub const READ_AT_ONCE: u64 = 1 << 20;
const LONGEST_TEXT: usize = 300;

#[derive(Default)]
pub struct Tail {
    /// How much of the stream has been read.
    pub offset: u64,
    pub progress: Progress,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    hook: Hook,
}

#[derive(Deserialize)]
struct Hook {
    resource: Resource,
    action: Option<String>,
}

#[derive(Deserialize)]
struct Resource {
    addr: String,
}

impl Tail {
    /// Takes the whole lines among the next bytes, and skips an over-long one. Returns whether they told of progress.
    pub fn follow(&mut self, bytes: &[u8], secrets: &Secrets) -> bool {
        let lines = &bytes[..bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)];
        self.offset +=
            if lines.is_empty() && bytes.len() as u64 == READ_AT_ONCE { READ_AT_ONCE } else { lines.len() as u64 };
        let events = lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Event>(line).ok());
        let progress = &mut self.progress;
        let mut has_moved = false;
        for Event { kind, hook } in events {
            let Some(("apply" | "refresh", stage @ ("start" | "complete" | "errored"))) = kind.split_once('_') else {
                continue;
            };
            let shown = |text: &str| secrets.redact(text).chars().take(LONGEST_TEXT).collect::<String>();
            let activity = Activity {
                address: shown(&hook.resource.addr),
                action: shown(hook.action.as_deref().unwrap_or("refresh")),
            };
            progress.lines.push(format!("{}: {} {stage}", activity.address, activity.action));
            progress.under_way.retain(|other| *other != activity);
            progress.done += usize::from(stage == "complete");
            if stage == "start" && progress.under_way.len() < LINES_KEPT {
                progress.under_way.push(activity);
            }
            has_moved = true;
        }
        progress.lines.drain(..progress.lines.len().saturating_sub(LINES_KEPT));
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
    fn only_whole_events_count_and_only_their_addresses_and_actions_are_kept() {
        let mut stream = String::new();
        let (mut tail, secrets) = (Tail::default(), Secrets::new(["hunter2".to_owned()]));
        let mut write = |text: &str| {
            stream.push_str(text);
            let unread = &stream.as_bytes()[tail.offset as usize..];
            (tail.follow(&unread[..unread.len().min(READ_AT_ONCE as usize)], &secrets), tail.progress.clone())
        };
        let first = event("apply_start", "a.one");
        assert!(!write(&first[..40]).0);
        assert!(write(&first[40..]).0);
        assert!(!write(&(event("provision_progress", "a.one") + "not JSON\n")).0);
        assert!(!write(&"x".repeat(READ_AT_ONCE as usize + 9)).0);
        let (_, progress) = write(
            &["\n".into(), event("apply_start", "a.two[\"hunter2\"]"), event("apply_complete", "a.one")].concat(),
        );

        let hidden = format!("a.two[\"{}\"]", crate::plan::HIDDEN);
        assert_eq!(
            progress.lines,
            ["a.one: create start", &format!("{hidden}: create start"), "a.one: create complete"]
        );
        assert_eq!(
            (progress.done, progress.under_way),
            (1, vec![Activity { address: hidden, action: "create".into() }])
        );
    }
}
