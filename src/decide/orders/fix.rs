//! `furrow fix`: picks the proven patches, and tells what became of their commit.

use std::collections::BTreeSet;

use super::Reply;
use crate::command::Selector;
use crate::decide::draft::PassState;
use crate::decide::members::{self, ProjectStatus};
use crate::decide::speech::{list, paragraphs};
use crate::decide::{ProjectTree, proofs};
use crate::model::{Actor, AuditEntry, CommandRequest, CommandState, FindingKind, Fix, Pushed};
use crate::report::markdown::{code, fence};

/// The report has the patches too, so a reply need not show a longer one.
const PATCH_LIMIT: usize = 30_000;
const HEAD_MOVED: &str = "the head has moved since the fix was proven";

fn outdated(because: &str) -> String {
    format!("**Not committed:** {because}. Read the new report, and comment `furrow fix` again if it still offers one.")
}

pub(super) fn begin(pass: &PassState, selector: &Selector, wanted: Option<FindingKind>) -> Reply {
    let Some(pull) = pass.facts.pull().filter(|_| pass.facts.is_open()) else {
        return Reply::Now(
            "**Not committed:** a fix goes on the branch of an open pull request, and there is none here. \
             Copy the patch from the report into a new one."
                .into(),
        );
    };
    if pass.read.subject_state.head.as_ref() != Some(&pull.head) {
        return Reply::Now(outdated(HEAD_MOVED));
    }
    let members = members::of(pass);
    let selected = || members.iter().filter(|member| member.is_selected(selector));
    if selected().any(ProjectStatus::is_planning) {
        return Reply::Now(outdated("the plan is being made again, as after a push"));
    }
    let plans = || selected().filter_map(proofs::finished_plan);
    if plans().any(|plan| proofs::is_pending(pass, plan)) {
        return Reply::NotYet;
    }
    let findings = plans().flat_map(|plan| proofs::analysis(pass, plan).findings);
    let findings: Vec<_> = findings.filter(|finding| wanted.is_none_or(|kind| kind == finding.kind)).collect();
    let fixes: Vec<_> = findings.iter().filter_map(|finding| Some((finding.kind, finding.fix.clone()?))).collect();
    match findings.first() {
        None => Reply::Now(format!(
            "There is nothing to fix: the report has no finding{}.",
            wanted.map(|kind| format!(" named `{}`", kind.name())).unwrap_or_default()
        )),
        Some(finding) if fixes.is_empty() => Reply::Now(format!(
            "**Not committed:** there is no proven fix for `{}`. The report has advice on what to do by hand.",
            finding.kind.name()
        )),
        Some(_) if pull.foreign => {
            Reply::Now(by_hand("this pull request comes from a fork, and furrow cannot push there.".into(), &fixes))
        }
        // The token may be one that a branch's protection lets through.
        Some(_) if is_applied_from(&pass.facts.default, &pull.head_branch) => Reply::Now(by_hand(
            "projects are applied from this branch, so furrow treats it as protected.".into(),
            &fixes,
        )),
        Some(_) => Reply::Later(CommandState::Fixing { head: pull.head.clone(), fixes }),
    }
}

fn is_applied_from(default: &ProjectTree, branch: &str) -> bool {
    default.all_rules().any(|rules| default.branch_of(rules) == branch)
}

pub(super) fn conclude(pass: &mut PassState, request: &CommandRequest, fixes: &[(FindingKind, Fix)]) -> Reply {
    let Some(pushed) = pass.facts.pushed.get(&request.id) else { return Reply::NotYet };
    Reply::Now(match pushed {
        Pushed::Done(commit) => {
            let entry = pass.audit_entry(Actor::Person(request.author.clone()), "fix", None);
            pass.writes.audit.push(AuditEntry { commit: Some(commit.clone()), ..entry });
            let names: BTreeSet<_> = fixes.iter().map(|(kind, _)| kind.name()).collect();
            format!(
                "**Committed** the fix for {} as {commit}. The report gets its plan. Pull before you push again.",
                list(names)
            )
        }
        Pushed::HeadMoved => outdated(HEAD_MOVED),
        Pushed::Conflict(path) => {
            let remedy = match fixes.len() {
                1 => "Merge the base into the branch, and comment `furrow fix` again.",
                _ => "Commit one at a time, with `furrow fix NAME -p PROJECT`, after merging the base into the branch.",
            };
            by_hand(format!("the patch does not fit {} as this branch has it. {remedy}", code(path)), fixes)
        }
        Pushed::Protected => by_hand("furrow commits to no protected branch.".into(), fixes),
        Pushed::Refused(why) => by_hand(
            format!(
                "the forge refused the push, so furrow's account may not write to the branch.\n\n{}",
                fence("text", why)
            ),
            fixes,
        ),
    })
}

fn by_hand(because: String, fixes: &[(FindingKind, Fix)]) -> String {
    let patch: String = fixes.iter().map(|(_, fix)| fix.patch.as_str()).collect();
    let shown = match patch.len() {
        ..=PATCH_LIMIT => format!("To make the change yourself, apply this patch:\n\n{}", fence("diff", &patch)),
        _ => "The whole report has the patch.".into(),
    };
    paragraphs([format!("**Not committed:** {because}"), shown])
}
