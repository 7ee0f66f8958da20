//! What furrow says of a merge under `automerge`.

use super::text::list;
use crate::decide::desired::ProjectStatus;
use crate::decide::pass_state::PassState;
use crate::decide::scheduling::automerge::{MergeWait, merge_wait};
use crate::model::{Content, Merge, Message, Period};
use crate::report::markdown::code;

/// A forge takes a moment to count furrow's own statuses, and that is not worth a comment.
const PATIENCE: Period = Period::seconds(9);

/// For the report, an apply's reply and `furrow why`. `None` unless a merge is intended and something holds it up.
pub fn wait(pass: &PassState, projects: &[ProjectStatus]) -> Option<String> {
    let intended = pass.subject_state.automerge.as_ref().filter(|_| pass.facts.is_open())?;
    Some(match (merge_wait(pass, projects), &intended.answer) {
        (_, Some((Merge::Merged | Merge::Queued | Merge::HeadMoved | Merge::Refused(_), _))) => return None,
        (Some(MergeWait::Busy), _) | (None, None) => return None,
        (Some(MergeWait::Unplanned), _) => "**Not merged yet:** the pull request cannot be planned.".into(),
        (Some(MergeWait::Unapplied(names)), _) => {
            format!("**Not merged yet:** `automerge` waits for the apply of {}.", list(names))
        }
        (Some(MergeWait::AppliedByMerge(names)), _) => format!(
            "**Not merged:** the merge would apply {}, which no comment has approved. Merge it yourself.",
            list(names)
        ),
        (Some(MergeWait::StoppedByPolicy(names)), _) => {
            format!("**Not merged yet:** a policy stops the plan of {}.", list(names))
        }
        (Some(MergeWait::ChangesRules), _) => {
            "**Not merged:** it changes furrow's rules or policies, or drops a project, and an apply does not approve \
             that. Merge it yourself."
                .into()
        }
        (Some(MergeWait::Uncovered), _) => {
            "**Not merged:** it changes infrastructure files that no project covers. Merge it yourself.".into()
        }
        (None, Some((Merge::NotYet(why), since))) if *since + PATIENCE <= pass.facts.now => format!(
            "**Not merged yet:** {why}. furrow merges `{}` once that changes, unless someone comments `furrow cancel`.",
            intended.head.short()
        ),
        (None, Some((Merge::NotYet(_), _))) => return None,
    })
}

/// The forge's answer, once for each that it gives.
pub fn notice(pass: &PassState, projects: &[ProjectStatus]) -> Option<Message> {
    let intended = pass.subject_state.automerge.as_ref()?;
    let ((answer, since), head, by) = (intended.answer.as_ref()?, intended.head.short(), code(&intended.by.login));
    let text = match answer {
        Merge::Merged => format!("**Merged** `{head}`, which {by} applied, since `automerge` is on."),
        Merge::Queued => {
            format!("**Added to the merge queue:** `{head}`, which {by} applied, since `automerge` is on.")
        }
        Merge::HeadMoved => format!(
            "**Not merged:** the pull request has changed since {by} applied `{head}`, and `automerge` merges only what \
             was applied. Apply the new plan, or merge it yourself."
        ),
        Merge::Refused(why) => format!("**Not merged:** {why}. Merge it yourself."),
        Merge::NotYet(_) => merge_wait(pass, projects).is_none().then(|| wait(pass, projects))??,
    };
    let attempt = matches!(answer, Merge::Refused(_)).then_some(since);
    Some(Message::new(("merge", &intended.head, answer, attempt), Content::Comment(text)))
}

/// For a pull request that turns `automerge` on or off.
pub fn new_rule(pass: &PassState) -> Option<String> {
    let (facts, merged) = (pass.facts, pass.facts.merged_tree()?);
    let is_changed = merged.common.rules.automerge != facts.base.as_ref()?.common.rules.automerge;
    is_changed.then(|| match facts.settings.automerge {
        Some(value) => {
            format!("The server file has `automerge = {value}` for this repository, which overrides this one.")
        }
        None => format!(
            "Rules are read from {}, so the change to `automerge` takes effect after the merge.",
            code(&facts.default.branch)
        ),
    })
}
