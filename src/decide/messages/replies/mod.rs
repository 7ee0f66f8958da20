//! The words of each command's reply.

mod planned;
mod why;

use itertools::chain;

use super::text::{did_you_mean, errors, list, paragraphs};
use super::{applies, failures, leaks, notes, refusals, state_edit};
use crate::command::Origin;
use crate::decide::commands::{FixRefusal, Reply};
use crate::decide::desired::Pass;
use crate::decide::facts::Facts;
use crate::decide::lifecycle::Environment;
use crate::decide::scheduling::HeldBack;
use crate::model::{Fix, clock};
use crate::report::markdown::{code, fence};

/// The report has the patches too, so a reply need not show a longer one.
const PATCH_LIMIT: usize = 30_000;

const HELP: &str = "\
Start a line with one of these. All but `help` need write access.

| Command | Does |
|---|---|
| `furrow plan` | Plans afresh. Takes `-target=ADDRESS`, `-replace=ADDRESS`, `-refresh=false` and `-refresh-only`, \
and a commit for a fork |
| `furrow plan -p NAME`, `furrow plan --all` | Also plans projects that this pull request does not change |
| `furrow why` | Says why a project was or was not planned, and what it waits for |
| `furrow apply ID` | Applies exactly the plan that the report shows under that id |
| `furrow import ADDRESS ID`, `furrow state mv FROM TO`, `furrow state rm ADDRESS` | Tries that on a copy of the state, \
and shows the plan that would follow. `furrow apply ID` then does it |
| `furrow destroy` | Plans to park this pull request's environment (destroy it, and keep its record), or retries \
its teardown. Takes `--from head` or `--from default` |
| `furrow destroy -target=ADDRESS` | Plans to destroy a part of one project |
| `furrow up` | Starts a preview that is on request, or plans to bring a parked one back |
| `furrow extend 2d` | Puts off an environment's expiry |
| `furrow forget` | Gives up a teardown that cannot finish, or objects that an apply left behind. It destroys nothing |
| `furrow fix [NAME]` | Commits the proven fixes for the report's findings to this branch |
| `furrow override ID` | Accepts that plan's policy failures. For the server's `policy_approvers` |
| `furrow cancel` | Interrupts what is running |
| `furrow unlock` | Frees this pull request's locks |
| `furrow unlock --state ID` | Frees a state lock that a crashed furrow run left |
| `furrow help` | Shows this |

Add `-p NAME` or `-d DIR` to narrow a command to one project.";

pub fn reply(pass: &Pass, reply: &Reply, held_back: &HeldBack) -> String {
    let facts = pass.facts;
    match reply {
        Reply::Help => HELP.into(),
        Reply::Invalid(why) => why.clone(),
        Reply::NotAWriter => "That command needs write access to this repository. Ask someone who has it.".into(),
        Reply::UnknownProject { typed, known, is_of_repo: true } => {
            let all = if known.is_empty() { "none".into() } else { list(known) };
            let hint = did_you_mean(typed, known).unwrap_or_else(|| format!("It has {all}."));
            format!("{} is not one of this repository's projects. {hint}", code(typed))
        }
        Reply::NotInReport(name) => format!(
            "{} is not one of the projects that the report covers, since this pull request does not change it. To add \
             it, comment {}.",
            code(name),
            code(&format!("furrow plan -p {}", shell_words::quote(name)))
        ),
        Reply::Why(request, selector) => why::why(pass, request, selector, held_back),
        Reply::UnknownProject { typed, known, .. } => {
            let covered = if known.is_empty() { "none".into() } else { list(known) };
            let hint = did_you_mean(typed, known).unwrap_or_else(|| format!("It covers {covered}."));
            format!("{} is not one of the projects that the report covers. {hint}", code(typed))
        }

        Reply::Planned(selector) => planned::planned(pass, selector),
        Reply::EditTried(edit, selector) => planned::edit_tried(pass, edit, selector),
        Reply::EditFailed(trial) => state_edit::failed(trial),
        Reply::OptionDoesNotFit(name) => format!(
            "Not planned: the plan of {} destroys, rolls back or checks for drift, so it must read the real objects and \
             plan their changes. Leave that option out, or name another project with `-p`.",
            code(name)
        ),
        Reply::TargetNeedsOneProject(names) if names.is_empty() => {
            "An address belongs to one project, and this repository has none.".into()
        }
        Reply::NotTheHead { typed, head } => format!(
            "Not planned: `{typed}` does not name the latest commit. Read that one, then comment `furrow plan {head}`."
        ),
        Reply::Untrusted(head) => format!("Not planned: {}", notes::untrusted(head)),
        Reply::TargetNeedsOneProject(names) => {
            format!("An address belongs to one project, and that could be any of {}. Add `-p NAME`.", list(names))
        }

        Reply::SeveralEdits(names) => format!(
            "**Not applied:** {} each have a change to their state under this id. Add `-p NAME` for the one that you mean.",
            list(names)
        ),
        Reply::Refused(refusal) => refusals::refused(pass, refusal),
        Reply::NoPlanToApply(selector) => planned::no_plan_to_apply(pass, selector),
        Reply::Applied(summary) => applies::applied(pass, summary),
        Reply::Overridden { id, projects } => format!(
            "**Overridden:** the policy failures of {} no longer stop plan `{id}`. That holds for this id only.",
            list(projects)
        ),
        Reply::NotOverridden(refusal) => refusals::not_overridden(facts, refusal),

        Reply::NothingToDestroy => {
            "There is no preview to destroy, and no teardown to retry. To park a standing project, set `destroy: true` \
             for it in `furrow.yaml`."
                .into()
        }
        Reply::HeadUnreadable(Some(blocker)) => format!("Not planned: {}", notes::blocker(blocker)),
        Reply::HeadUnreadable(None) => {
            "Not planned: there is no pull request head to read. Try `furrow destroy --from default`.".into()
        }
        Reply::NotInSource { origin, project } => format!(
            "Not planned: {} has no project with the state of {}. Put it back there, or leave `--from` out.",
            if *origin == Origin::Head { "the head" } else { "the default branch" },
            code(project)
        ),
        Reply::NothingToStart(_) if facts.is_closed() => {
            "This pull request is closed. Reopen it to have an environment again.".into()
        }
        Reply::NothingToStart(_) if let Some(blocker) = facts.blocker() => format!("Not started: {}", notes::blocker(blocker)),
        Reply::NothingToStart(names) if !names.is_empty() => {
            format!("This pull request changes none of the previews {}. Name the one to start with `-p NAME`.", list(names))
        }
        Reply::NothingToStart(_) => {
            "No preview waits to be asked for, and none was parked by `furrow destroy` or by its `ttl`. A project with `destroy: true` comes back when \
             that is removed."
                .into()
        }
        Reply::Extended(extended) if extended.is_empty() => {
            "There is no live preview with a `ttl` to extend. To bring a parked environment back, comment `furrow up`."
                .into()
        }
        Reply::Extended(extended) => paragraphs(
            extended.iter().map(|(name, until)| format!("Extended: {} now expires at {}.", code(name), clock(*until))),
        ),

        Reply::NothingToForget => {
            "There is no teardown to give up. `furrow forget` abandons one that cannot finish; `furrow destroy` starts \
             one."
                .into()
        }
        Reply::ForgetNeedsOneProject(names) => {
            format!("Not forgotten: that could mean any of {}. Name the one to give up with `-p NAME`.", list(names))
        }
        Reply::BusyToForget => {
            "Not forgotten: the engine is at work on this environment. Wait for the result, or comment `furrow cancel` \
             first."
                .into()
        }
        Reply::Forgotten(environments) => forgotten(facts, environments),
        Reply::LeaksForgotten(environments) => {
            let heading = format!(
                "Forgotten: the objects that were left behind in {}, which are now yours to remove. The environment \
                 itself stays.",
                list(environments.iter().map(|environment| &environment.project))
            );
            paragraphs(chain!([heading], environments.iter().flat_map(|environment| leaks::lists(&environment.leaks))))
        }

        Reply::Withdrawn { was_apply: true } => "**Not applied:** `furrow cancel` came before it had started.".into(),
        Reply::Withdrawn { was_apply: false } => "**Not done:** `furrow cancel` came before it had started.".into(),
        Reply::NothingRunning { withdrew: true } => {
            "Nothing is running, and what was approved will not start, nor will a destroy that was waiting.".into()
        }
        Reply::NothingRunning { withdrew: false } => "Nothing is running, so there is nothing to cancel.".into(),
        Reply::MergeCalledOff => "Nothing is running. furrow will not merge this pull request, unless it is applied again.".into(),
        Reply::Cancelling(names) => format!(
            "Cancelling {}. The engine is interrupted once, and gets time to save its state. To start again, comment \
             `furrow plan`.",
            list(names)
        ),

        Reply::NoLock { holder: None } => "There is no lock to free.".into(),
        Reply::NoLock { holder: Some(holder) } => format!(
            "Not unlocked: the lock is held by {}. To free it, comment `furrow unlock` there.",
            facts.link(*holder)
        ),
        Reply::BusyToUnlock => {
            "Not unlocked: an apply is running. Comment `furrow unlock` again once it has finished.".into()
        }
        Reply::Unlocked { unlocked, abandoned } => {
            let freed = format!(
                "Unlocked {}. What this pull request applied stays in place until another apply undoes it.",
                list(unlocked)
            );
            let given_up = format!(
                "The run of {} on the unreachable replica now counts as interrupted. It is not run again, and a fresh \
                 plan follows.",
                list(abandoned)
            );
            paragraphs(chain!((!unlocked.is_empty()).then_some(freed), (!abandoned.is_empty()).then_some(given_up)))
        }
        Reply::NotOurStateLock { typed, ours } => {
            let remedy =
                "Only its holder or the operator can free any other lock. To check again, comment `furrow plan`.";
            let remedy = ours.as_ref().map_or(remedy.into(), failures::state_locked);
            format!("Not unlocked: {} is not a state lock that a crashed furrow run left. {remedy}", code(typed))
        }
        Reply::ForceUnlockRefused(refusal) => format!("Not unlocked: {refusal}. Ask the operator."),
        Reply::ForceUnlockEnded(Some(run)) if run.succeeded() => {
            format!("Unlocked the state of {}. The report gets a fresh plan for it.", code(&run.project))
        }
        Reply::ForceUnlockEnded(run) => paragraphs([
            "The state could not be unlocked. To see whether it still is locked, comment `furrow plan`.".into(),
            run.as_deref().map(errors).unwrap_or_default(),
        ]),

        Reply::NothingToFix(None) => "There is nothing to fix: the report has no finding.".into(),
        Reply::NothingToFix(Some(kind)) => {
            format!("There is nothing to fix: the report has no finding named `{}`.", kind.name())
        }
        Reply::NotFixed(why, fixes) => not_fixed(why, fixes),
        Reply::Fixed { commit, kinds } => format!(
            "**Committed** the fix for {} as {commit}. The report gets its plan. Pull before you push again.",
            list(kinds.iter().map(|kind| kind.name()))
        ),
    }
}

fn forgotten(facts: &Facts, environments: &[Environment]) -> String {
    let mut parts = vec![format!(
        "Forgotten: {}. Nothing more is destroyed and the state is kept, so whatever is left is now yours to remove.",
        list(environments.iter().map(|environment| &environment.project))
    )];
    parts.extend(environments.iter().filter_map(failures::remains));
    parts.extend(environments.iter().flat_map(|environment| leaks::lists(&environment.leaks)));
    if environments.iter().any(|environment| facts.in_merge(&environment.state_id).is_some()) {
        parts.push(
            "This pull request is open, so it is planned again, and its next apply takes that state over.".into(),
        );
    }
    paragraphs(parts)
}

fn not_fixed(why: &FixRefusal, fixes: &[Fix]) -> String {
    let again = "Read the new report, and comment `furrow fix` again if it still offers one.";
    let because = match why {
        FixRefusal::NoOpenPull => {
            "a fix goes on the branch of an open pull request, and there is none. Copy the patch from the report into \
             a new one."
                .into()
        }
        FixRefusal::HeadMoved => format!("the head has moved since the fix was proven. {again}"),
        FixRefusal::Replanning => format!("the plan is being made again, as after a push. {again}"),
        FixRefusal::Unproven(kind) => {
            format!("there is no proven fix for `{}`. The report has advice on what to do by hand.", kind.name())
        }
        FixRefusal::Fork => "this pull request comes from a fork, and furrow cannot push there.".into(),
        FixRefusal::DeployBranch => "projects are applied from this branch, so furrow treats it as protected.".into(),
        FixRefusal::ProtectedBranch => "furrow commits to no protected branch.".into(),
        FixRefusal::Conflict(path) => {
            let remedy = match fixes.len() {
                1 => "Merge the base into the branch, and comment `furrow fix` again.",
                _ => "Commit one at a time, with `furrow fix NAME -p PROJECT`, after merging the base into the branch.",
            };
            format!("the patch does not apply to {} on this branch. {remedy}", code(path))
        }
        FixRefusal::PushRefused(why) => format!(
            "the forge refused the push, so furrow's account may not write to the branch.\n\n{}",
            fence("text", why)
        ),
    };
    let patch: String = fixes.iter().map(|fix| fix.patch.as_str()).collect();
    let shown = match patch.len() {
        0 => String::new(),
        1..=PATCH_LIMIT => format!("To make the change yourself, apply this patch:\n\n{}", fence("diff", &patch)),
        _ => "The whole report has the patch.".into(),
    };
    paragraphs([format!("**Not committed:** {because}"), shown])
}
