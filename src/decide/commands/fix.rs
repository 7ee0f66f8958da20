//! `furrow fix`: picks the proven patches. The next pass pushes them, and the reply says how that went.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::reply::{FixRefusal, Reply};
use super::{Call, Next};
use crate::decide::desired::proofs::{self, Fixes};
use crate::decide::desired::{Pass, ProjectStatus};
use crate::model::{CommandState, FindingKind, Fix, Pushed, Run};

pub(super) fn begin(pass: &Pass, call: &Call, wanted: Option<FindingKind>) -> Next {
    let facts = pass.facts;
    let Some(pull) = facts.pull().filter(|_| facts.is_open()) else { return refuse(FixRefusal::NoOpenPull, &[]) };
    if pass.stored.subject_state.head.as_ref() != Some(&pull.head) {
        return refuse(FixRefusal::HeadMoved, &[]);
    }
    let projects = pass.projects();
    let selected = || projects.iter().filter(|project| project.is_selected(call.selector));
    if selected().any(ProjectStatus::is_planning) {
        return refuse(FixRefusal::Replanning, &[]);
    }
    let plans: Vec<&Run> = selected().filter_map(ProjectStatus::finished_plan).map(Rc::as_ref).collect();
    let Fixes { found, proven, is_pending, .. } =
        proofs::fixes(pass, &plans, |kind| wanted.is_none_or(|wanted| wanted == kind));
    if is_pending {
        return Next::NotYet;
    }
    let fixes = without_repeats(proven);
    // furrow's token may be able to bypass the branch's protection.
    let is_deploy_branch = facts.default.all_rules().any(|rules| facts.default.branch_of(rules) == pull.head_branch);
    match found.first() {
        None => Next::Reply(Reply::NothingToFix(wanted)),
        Some(kind) if fixes.is_empty() => refuse(FixRefusal::Unproven(*kind), &[]),
        Some(_) if pull.foreign => refuse(FixRefusal::Fork, &fixes),
        Some(_) if is_deploy_branch => refuse(FixRefusal::DeployBranch, &fixes),
        Some(_) => Next::Wait(CommandState::Fixing { head: pull.head.clone(), fixes }),
    }
}

/// The fixes for `moved-across-roots` and `lost-protection` may add the same `removed` block. The first does more.
fn without_repeats(mut fixes: Vec<(FindingKind, Fix)>) -> Vec<(FindingKind, Fix)> {
    let of_handovers = fixes.iter().filter(|(kind, _)| *kind == FindingKind::MovedAcrossRoots);
    let edited: BTreeSet<String> = of_handovers.flat_map(|(_, fix)| &fix.edits).map(|edit| edit.path.clone()).collect();
    fixes.retain(|(kind, fix)| {
        *kind != FindingKind::LostProtection || !fix.edits.iter().any(|edit| edited.contains(&edit.path))
    });
    fixes
}

pub(super) fn conclude(pass: &mut Pass, call: &Call, fixes: &[(FindingKind, Fix)]) -> Next {
    match pass.facts.pushed.get(&call.request.id) {
        None => Next::NotYet,
        Some(Pushed::Done(commit)) => {
            pass.audit(call.actor(), "fix", None).commit = Some(commit.clone());
            Next::Reply(Reply::Fixed { commit: commit.clone(), kinds: fixes.iter().map(|(kind, _)| *kind).collect() })
        }
        Some(Pushed::HeadMoved) => refuse(FixRefusal::HeadMoved, &[]),
        Some(Pushed::Conflict(path)) => refuse(FixRefusal::Conflict(path.clone()), fixes),
        Some(Pushed::Protected) => refuse(FixRefusal::ProtectedBranch, fixes),
        Some(Pushed::Refused(why)) => refuse(FixRefusal::PushRefused(why.clone()), fixes),
    }
}

fn refuse(why: FixRefusal, fixes: &[(FindingKind, Fix)]) -> Next {
    Next::Reply(Reply::NotFixed(why, fixes.iter().map(|(_, fix)| fix.clone()).collect()))
}
