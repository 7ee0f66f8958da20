//! The words for what happens to a resource, and why.

use itertools::Itertools;

use super::style::Style;
use crate::plan::{Action, Change, PathStep, Reason, Secrets};

/// How many of the attributes that force a replacement are named.
const NAMED_PATHS: usize = 4;

/// "1 line", "2 lines".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b", or "a, b, c, and 4 more".
pub fn first_few(mut names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let mut listed: Vec<String> = names.by_ref().take(most).collect();
    let more = names.len();
    listed.extend((more > 0).then(|| format!("and {more} more")));
    listed.join(", ")
}

/// Breaks long lines at spaces. An indented line is code or data, and is left alone.
pub fn wrap(text: &str, width: usize) -> String {
    let mut wrapped = String::with_capacity(text.len());
    for line in text.lines() {
        let mut column = 0;
        for word in line.split_inclusive(' ') {
            let length = word.chars().count();
            if column > 0 && column + length > width && !line.starts_with([' ', '\t']) {
                wrapped.pop();
                wrapped.push('\n');
                column = 0;
            }
            wrapped.push_str(word);
            column += length;
        }
        wrapped.push('\n');
    }
    wrapped
}

/// The redacted address, with the key of a deposed object.
pub fn subject(change: &Change, secrets: &Secrets) -> String {
    match &change.deposed {
        Some(key) => secrets.redact(&format!("{} (deposed object {key})", change.address)),
        None => secrets.redact(&change.address),
    }
}

/// What follows the address in the comment above a diff.
pub fn outcome(change: &Change) -> &'static str {
    match change.action {
        Action::NoOp if change.import_id.is_some() => "will be imported",
        Action::NoOp => "has moved",
        Action::Create => "will be created",
        Action::Read => "will be read during apply",
        Action::Update => "will be updated in-place",
        Action::DeleteThenCreate | Action::CreateThenDelete => "must be replaced",
        Action::Delete => "will be destroyed",
        Action::Forget => "will no longer be managed, but will not be destroyed",
        Action::Invoke => "will be invoked",
        Action::Unknown(_) => "has an action that furrow does not know",
    }
}

/// The action in one word.
pub fn verb(change: &Change) -> &'static str {
    match change.action {
        Action::NoOp if change.import_id.is_some() => "import",
        Action::NoOp => "move",
        Action::Create => "create",
        Action::Read => "read",
        Action::Update => "update",
        Action::DeleteThenCreate | Action::CreateThenDelete => "replace",
        Action::Delete => "delete",
        Action::Forget => "forget",
        Action::Invoke => "invoke",
        Action::Unknown(_) => "unknown",
    }
}

/// The further comments above a diff, redacted.
pub fn remarks(change: &Change, secrets: &Secrets) -> Vec<String> {
    // The diff itself tags the attributes that force a replacement.
    let is_tagged = change.reason == Some(Reason::ReplaceBecauseCannotUpdate) && !change.replace_paths.is_empty();
    let origin = change.previous_address.as_ref().map(|from| format!("moved from {}", secrets.redact(from)));
    let import = change.import_id.as_deref().map(|id| match id {
        "" => "imported by its identity".to_owned(),
        _ => format!("imported from \"{}\"", secrets.redact(id)),
    });
    let cause = cause(change, Style::PLAIN, secrets).filter(|_| !is_tagged);
    [cause, origin, import].into_iter().flatten().collect()
}

/// Why the engine chose the action, redacted. Every destructive change has a cause.
pub fn cause(change: &Change, style: Style, secrets: &Secrets) -> Option<String> {
    use Reason::*;
    let code = |text: &str| style.code(&secrets.redact(text));
    if let Action::Unknown(words) = &change.action {
        return Some(format!("the plan calls it {}", code(words)));
    }
    if change.deposed.is_some() {
        return Some("left over from a failed replacement".to_owned());
    }
    let forced = (!change.replace_paths.is_empty()).then(|| {
        let names = change.replace_paths.iter().map(|steps| code(&path(steps, secrets)));
        format!("because of {}", first_few(names, NAMED_PATHS))
    });
    let with_forced = |reason: String| [reason].iter().chain(&forced).join(", and ");
    let reason = match &change.reason {
        None | Some(ReplaceBecauseCannotUpdate) if forced.is_some() => return forced,
        None if change.is_destructive() => "the plan gives no reason",
        None => return None,
        Some(ReplaceBecauseCannotUpdate) => "it cannot be updated in place",
        Some(DestroyPlan) => "part of a destroy plan",
        Some(ReplaceBecauseTainted) => "tainted",
        Some(ReplaceByRequest) => "requested with `-replace`",
        Some(ReplaceByTriggers) => "triggered by `replace_triggered_by`",
        Some(DeleteBecauseNoResourceConfig) => "no longer in the configuration",
        Some(DeleteBecauseNoModule) => "its module instance is no longer in the configuration",
        Some(DeleteBecauseCountIndex) => "its index is out of range for `count`",
        Some(DeleteBecauseEachKey) => "its key is no longer in `for_each`",
        Some(DeleteBecauseWrongRepetition) => match change.index {
            Some(PathStep::Index(_)) => "its block no longer uses `count`",
            Some(_) => "its block no longer uses `for_each`",
            None => "its block now uses `count` or `for_each`",
        },
        Some(DeleteBecauseNoMoveTarget) => "moved to an address that is not in the configuration",
        Some(DeleteBecauseEnabledFalse) => "`enabled` is false",
        Some(ReadBecauseConfigUnknown) => "its configuration refers to values not yet known",
        Some(ReadBecauseDependencyPending) => "it depends on a resource or module with changes pending",
        Some(ReadBecauseCheckNested) => "to verify a check block",
        Some(Event(event)) => return Some(with_forced(format!("on {}", code(event)))),
        Some(Other(word)) => return Some(with_forced(format!("the plan says {}", code(word)))),
    };
    Some(with_forced(if style == Style::Markdown { reason.to_owned() } else { reason.replace('`', "") }))
}

/// A path as HCL writes it, redacted: `disk[0].size`, `tags["cost centre"]`.
pub fn path(steps: &[PathStep], secrets: &Secrets) -> String {
    let mut path = String::new();
    for step in steps {
        match step {
            PathStep::Index(index) => path += &format!("[{index}]"),
            PathStep::SetElement(()) => path += "[…]",
            PathStep::Key(key) => match secrets.redact(key) {
                key if key.is_empty() || key.contains(|c: char| !c.is_alphanumeric() && c != '_') => {
                    path += &format!("[{key:?}]");
                }
                key if path.is_empty() => path = key,
                key => path = path + "." + &key,
            },
        }
    }
    path
}
