//! How many changes of each kind a plan makes, and those numbers in words.

use derive_more::{Add, Sum};
use serde::{Deserialize, Serialize};

/// Unlike the engine's summary, this counts a replacement once, apart from creations and deletions.
///
/// It is stored, so a field may be added but never renamed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Add, Sum, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub create: usize,
    pub update: usize,
    pub replace: usize,
    /// Deletions without a replacement, deposed objects included.
    pub delete: usize,
    /// An import or a move may come with another action, and then counts under both.
    pub import: usize,
    #[serde(rename = "move")]
    pub moved: usize,
    pub forget: usize,
    pub read: usize,
    /// Terraform's action invocations.
    pub invoke: usize,
    pub outputs: usize,
    /// Changes with an action that furrow does not know.
    pub unknown: usize,
    /// The objects whose drift a refresh-only plan writes to the state.
    #[serde(skip_serializing_if = "is_zero")]
    pub record: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Counts {
    /// Whether nothing changes. Reading a data source is no change.
    pub fn is_empty(&self) -> bool {
        Self { read: 0, ..*self } == Self::default()
    }

    pub fn is_destructive(&self) -> bool {
        self.replace + self.delete + self.unknown > 0
    }

    /// The destructive changes if there are any ("1 replacement, 1 deletion for good"), and otherwise the rest.
    pub fn headline(&self) -> String {
        if self.is_destructive() {
            return list(&[
                (self.replace, "replacement", "replacements"),
                (self.delete, "deletion for good", "deletions for good"),
                (self.unknown, "unknown action", "unknown actions"),
            ]);
        }
        list(&[
            (self.create, "to create", "to create"),
            (self.update, "to update", "to update"),
            (self.import, "to import", "to import"),
            (self.moved, "to move", "to move"),
            (self.forget, "to forget", "to forget"),
            (self.invoke, "action to invoke", "actions to invoke"),
            (self.record, "to record in the state", "to record in the state"),
            (self.outputs, "output to change", "outputs to change"),
        ])
    }

    /// What an apply did: "2 created, 1 deleted for good".
    pub fn past_headline(&self) -> String {
        list(&[
            (self.create, "created", "created"),
            (self.update, "updated", "updated"),
            (self.replace, "replaced", "replaced"),
            (self.delete, "deleted for good", "deleted for good"),
            (self.unknown, "unknown action", "unknown actions"),
            (self.import, "imported", "imported"),
            (self.moved, "moved", "moved"),
            (self.forget, "forgotten", "forgotten"),
            (self.invoke, "action invoked", "actions invoked"),
            (self.record, "recorded in the state", "recorded in the state"),
            (self.outputs, "output changed", "outputs changed"),
        ])
    }

    /// A short form for comparing two plans: "2 replaced, 1 deleted".
    pub fn in_brief(&self) -> String {
        let touched = [
            (self.create, "created", "created"),
            (self.update, "updated", "updated"),
            (self.replace, "replaced", "replaced"),
            (self.delete, "deleted", "deleted"),
            (self.forget, "forgotten", "forgotten"),
        ];
        let is_untouched = touched.iter().all(|(count, ..)| *count == 0);
        if is_untouched { list(&[(self.moved, "moved", "moved")]) } else { list(&touched) }
    }

    /// The engine's own summary, in which a replacement is one to add and one to destroy.
    pub fn summary_line(&self) -> String {
        let if_any = |count, before, after| match count {
            0 => String::new(),
            _ => format!("{before}{count}{after}"),
        };
        format!(
            "Plan: {}{} to add, {} to change, {} to destroy{}.{}",
            if_any(self.import, "", " to import, "),
            self.create + self.replace,
            self.update,
            self.delete + self.replace,
            if_any(self.forget, ", ", " to forget"),
            if_any(self.invoke, " Actions: ", " to invoke."),
        )
    }
}

fn list(parts: &[(usize, &str, &str)]) -> String {
    let phrases: Vec<String> = parts
        .iter()
        .filter(|(count, ..)| *count > 0)
        .map(|&(count, one, many)| format!("{count} {}", if count == 1 { one } else { many }))
        .collect();
    if phrases.is_empty() { "no changes".to_owned() } else { phrases.join(", ") }
}
