//! The sentences that explain a project's situation in the report.

use std::collections::BTreeSet;

use itertools::{Itertools, chain};

use super::text::{MOST_LISTED, and_more, did_you_mean, errors, list, paragraphs, resources};
use crate::decide::desired::{Fault, Note, RollbackNote, Skip, Wait};
use crate::decide::facts::{Facts, Labeller, PlanBlocker};
use crate::decide::lifecycle::{Environment, TeardownReason};
use crate::model::{ALL, BadLink, CheckState, LocateError, PullNumber, Rollback, Sha, Topic, Unmerged, Unsupported};
use crate::report::count;
use crate::report::markdown::{code, fence};
use crate::suggest::nearest;

const WARNINGS_SHOWN: usize = 10;

pub fn note(facts: &Facts, note: &Note) -> String {
    let default_branch = code(&facts.default.branch);
    match note {
        Note::NewRules(keys) => format!(
            "Rules are read from {default_branch}, so the change to {} takes effect after the merge.",
            list(keys)
        ),
        Note::Unmerged(lacks) => unlocated(&LocateError::Unmerged(*lacks)),
        Note::Unsupported(key) => unsupported(key),
        Note::OtherBranch(branch) => format!(
            "This plan is for reading only: this project is applied from {}, and this pull request has another base.",
            code(branch)
        ),
        Note::StateLeftBehind { project, is_local } => state_left_behind(project, *is_local),
        Note::DestroyFlag => "**This is a destroy plan,** because of `destroy: true`. Applying it parks the \
            environment. To bring the environment back, remove that setting."
            .into(),
        Note::OnRequest(label) => on_request(facts, label.as_deref()),
        Note::WasTornDown => "**Its environment has been destroyed.**".into(),
        Note::Locked(holder) => locked(facts, *holder),
        Note::DeletedAndDestroyed => {
            "**This is a destroy plan:** the project is deleted, and has `on_delete: destroy`.".into()
        }
        Note::Teardown(reason) => teardown(*reason).into(),
        Note::Rollback(note) => rollback(note),
        Note::CatchUp { branch, commit } => {
            let how = if facts.pull.is_some() { "merged into" } else { "pushed directly to" };
            let (branch, commit) = (code(branch), commit.short());
            format!("Changes were {how} {branch} and not applied, so this project is planned from its tip, `{commit}`.")
        }
        Note::Drift => format!(
            "A scheduled drift check made this plan from {default_branch} at `{}`. Drift is never applied \
             automatically.",
            facts.default.commit.short()
        ),
    }
}

pub fn skipped(why: Skip, environment: Option<&Environment>) -> Option<String> {
    Some(match why {
        // A note says why.
        Skip::NotPlanned | Skip::OnRequest => return None,
        Skip::Parked => "This environment is parked: it was destroyed on purpose, and its state is kept. A push does \
            not recreate it. To bring it back, comment `furrow up`."
            .into(),
        Skip::Live => {
            "This environment is live, though the latest commit has no plan for it. It is torn down when the \
            pull request closes."
                .into()
        }
        Skip::DeletedAndKept => deleted_and_kept(environment),
        Skip::NoLongerAProject => {
            "This directory is no longer a project: Terragrunt uses it as a source, a template or an include, or it is \
            excluded or unlisted, or its stack cannot be read. Nothing is destroyed, and any state that it has is left \
            unmanaged."
                .into()
        }
        Skip::Excluded => "The unit's `exclude` block leaves it out, as it does in `terragrunt run --all`.".into(),
    })
}

/// `names` are those of `dependency` blocks.
pub fn mocked(names: &[String], is_waiting: bool) -> String {
    let next = match is_waiting {
        true => "The unit is planned again once its upstream is applied.",
        false => {
            "Apply the upstream unit so that it has these outputs, and then comment `furrow plan`. If the values are \
            meant to be used, move them from `mock_outputs` to `inputs`."
        }
    };
    format!("**This plan is made with the mock outputs of {}, and is never applied.** {next}", list(names))
}

pub fn fault(why: &Fault) -> String {
    match why {
        Fault::Unlocated(error) => unlocated(error),
        Fault::NoLocalState => {
            "This root has local state, and this server's runs share no disk to keep it on. Add a `backend` block, \
             such as `backend \"s3\"`, `\"pg\"` or `\"http\"`, inside a `terraform` block; `init -migrate-state` moves \
             an existing state there."
                .into()
        }
        Fault::StateOfAnotherRepo => {
            "Another repository has a project with this state. Give this one its own backend settings or workspace. If \
             the project has moved to this repository, the operator can release the state with `furrow envs forget`."
                .into()
        }
        Fault::StateOfAnotherEnvironment => {
            "This state belongs to another environment. Give the project its own backend settings or workspace.".into()
        }
        Fault::StateInUse(label) => format!(
            "**Nothing is destroyed:** this state has the same lineage as that of {}, which is in use. It is the same \
             state, or a copy that lists the same objects. If it is left over, the operator can drop its record with \
             `furrow envs forget`. To merge the deletion of such a project, give it `on_delete: keep` first.",
            code(label)
        ),
        Fault::Misplaced { from, to } => format!(
            "This project seems to have moved from {} to {}, but its files and its `dir` in `furrow.yaml` do not \
             agree. Make them agree. Nothing is destroyed meanwhile.",
            code(from),
            code(to)
        ),
        Fault::CannotRollBack(branch) => format!(
            "What this pull request applied is not on {}, the project's branch, so it keeps its lock. Open a pull \
             request into that branch, then comment `furrow unlock` on this one.",
            code(branch)
        ),
        Fault::NoSuchOutput { wanted, others } => format!(
            "`inputs` names the output {}, which {} does not have. {}",
            code(&wanted.output),
            code(&wanted.project),
            did_you_mean(&wanted.output, others).unwrap_or("Add the output and apply it, or correct `inputs`.".into())
        ),
        Fault::Upstream { project, cause } => {
            format!("This project takes outputs from {}, and they cannot be read. {}", code(project), fault(cause))
        }
        Fault::ReadFailed(read) => paragraphs(["To try again, comment `furrow plan`.".into(), errors(read)]),
    }
}

pub fn unlocated(error: &LocateError) -> String {
    match error {
        LocateError::Source(why) => why.clone(),
        LocateError::BadLink { dir, why } => {
            let rest = match why {
                BadLink::Missing => "which is no project. Correct the `config_path`, or add that unit",
                BadLink::Ephemeral => "which is a preview, and this project is not. Make both ephemeral, or neither",
                BadLink::Ambiguous => "where several projects are. Name one of them in this project's `depends_on`",
                BadLink::Circle => "which depends on this one in turn. Remove one of the dependencies",
            };
            format!("This unit depends on {}, {rest}.", code(dir))
        }
        LocateError::SameForEveryPull => {
            "Every pull request would share one state. Put `{pr}` in `workspace`, or in a `backend_config` setting \
             that says where the state is. `backend_config` needs a `backend` block that is not `local`. \
             A Terragrunt unit can also read it from `env`, with `get_env` in its state's key."
                .into()
        }
        LocateError::NotYet { failure } => format!(
            "Only `init` can tell where its state is, and that failed on its branch: {}. Correct that. furrow \
             tries again at the branch's next push.",
            code(failure.as_deref().unwrap_or_default())
        ),
        LocateError::Unmerged(lacks) => {
            let cause = match lacks {
                Unmerged::Steps => {
                    "Its steps before the plan run only once they are on the default branch, and without them"
                }
                Unmerged::Env => "Its `env` counts only once it is on the default branch, and without that",
                Unmerged::Credentials => {
                    "The server picks its credentials by its name or workspace, which count only once they are on the \
                     default branch, and with other credentials"
                }
            };
            format!(
                "{cause} it could get other values or another state. Merge its entry first; or merge it all, and it is \
                 planned after the merge."
            )
        }
        LocateError::Incomplete { kind, missing } if missing.is_empty() => format!(
            "The settings of the {} backend do not say which state this is. Complete them in the block or in the \
             project's `backend_config`.",
            code(kind)
        ),
        LocateError::Incomplete { kind, missing } => format!(
            "The {} backend is incomplete: it lacks {}. Give the project a `backend_config` with what your wrapper or \
             pipeline passes to `init`.",
            code(kind),
            list(missing)
        ),
        LocateError::NoWorkspace => {
            "The backend's `tags` or `prefix` stand for several workspaces, and the project names none. Give it a \
             `workspace`, with `for_each` if there are several."
                .into()
        }
        LocateError::SharedWorkspace(names) => format!(
            "{} name the same workspace, and an organization has only one of each name, whatever its tags. Give each \
             its own `workspace`, such as `{{basename}}-prod`.",
            list(names)
        ),
        LocateError::Unsteady => {
            "`init` chooses another state each time it runs, so nothing is planned. Make the backend's settings the \
             same for every run, and push a change to this project."
                .into()
        }
        LocateError::Shared(names) => format!(
            "{} share one state, so each would undo the other. Give each its own backend settings or workspace.",
            names.iter().map(|name| code(name)).join(" and ")
        ),
    }
}

pub fn blocker(blocker: &PlanBlocker) -> String {
    match blocker {
        PlanBlocker::Conflict(files) => format!(
            "This branch conflicts with its base in {}, and furrow plans the result of the merge. Resolve the \
             conflicts and push.",
            list(files)
        ),
        PlanBlocker::Config(error) => {
            format!("The projects file is not valid. Correct it and push.\n\n{}", fence("text", error))
        }
        PlanBlocker::Limit(why) => format!("furrow cannot read this commit: {why}."),
        PlanBlocker::NoBase => "The base branch no longer exists. Choose another one.".into(),
    }
}

/// What the projects file may have got wrong, if an open pull request has changed it.
pub fn new_warnings(facts: &Facts) -> Option<String> {
    let (merged, base) = (facts.merged_tree()?, facts.base.as_ref()?);
    let new = merged.common.warnings.iter().filter(|warning| !base.common.warnings.contains(warning));
    let lines = new.take(WARNINGS_SHOWN).join("\n");
    (merged.file != base.file && !lines.is_empty())
        .then(|| format!("A pattern gives no project:\n\n{}", fence("text", &lines)))
}

pub fn readers(names: &[&str]) -> Option<String> {
    let (verb, subject) = if names.len() == 1 { ("reads", "It is") } else { ("read", "They are") };
    (!names.is_empty())
        .then(|| format!("This plan changes outputs that {} {verb}. {subject} planned after the apply.", list(names)))
}

pub fn untrusted(head: &Sha) -> String {
    format!(
        "This pull request comes from a fork, or from someone without write access, and planning runs its code with \
         the project's credentials. A writer who has read it can comment `furrow plan {head}`."
    )
}

pub fn wait(facts: &Facts, wait: &Wait) -> Option<String> {
    match wait {
        Wait::Trust => None,
        Wait::Comment(_) => {
            Some("This project is not planned automatically. To plan it, comment `furrow plan`.".into())
        }
        Wait::Checks(names) => Some(checks(facts, names)),
        Wait::Dependants(labels) => Some(format!(
            "This destroy is blocked by {}, which must be destroyed first. It is planned once that is done.",
            list(labels)
        )),
        Wait::Lock(holder) => Some(locked(facts, *holder)),
        Wait::Upstream(awaited) if awaited.output.output == ALL => Some(format!(
            "This unit is waiting for the outputs of {}, and is planned once that has been applied.",
            code(&awaited.output.project)
        )),
        Wait::Upstream(awaited) => Some(format!(
            "This project is waiting for the output {} of {}, and is planned once that has been applied.",
            code(&awaited.output.output),
            code(&awaited.output.project)
        )),
    }
}

pub fn unsupported(Unsupported { key, instead, blocks }: &Unsupported) -> String {
    let key = code(key);
    match blocks {
        true => format!("**Nothing is applied, because of {key}.** {instead}"),
        false => format!("The Atlantis setting {key} is not supported. {instead}"),
    }
}

pub fn includes_unapplied(facts: &Facts, pending_on: &Topic) -> String {
    match pending_on.pull() {
        Some(number) => {
            format!(
                "This plan includes unapplied changes from {} or an earlier merge. Their own plan is there.",
                facts.link(number)
            )
        }
        None => "This plan includes unapplied changes from a direct push; see the project's drift issue.".into(),
    }
}

fn on_request(facts: &Facts, label: Option<&str>) -> String {
    let lead = "Nothing is planned or made for this preview until a writer asks. To start it, comment `furrow up`";
    let Some(label) = label else { return format!("{lead}.") };
    match facts.labellers.get(&label.to_lowercase()) {
        Some(Labeller::Other(Some(user))) => format!(
            "{lead}. The label {} does not count, since {} put it on, who has no write access.",
            code(label),
            code(&user.login)
        ),
        Some(Labeller::Other(None)) => {
            format!("{lead}. The label {} does not count, since the forge does not say who put it on.", code(label))
        }
        Some(Labeller::Writer(_)) | None => format!("{lead}, or add the label {}.", code(label)),
    }
}

fn checks(facts: &Facts, names: &BTreeSet<String>) -> String {
    if let Some(why) = facts.rights_unread.as_ref().filter(|_| facts.checks.is_empty()) {
        return format!(
            "This project is waiting for {}, which furrow may not read:\n\n{}",
            list(names),
            fence("text", why)
        );
    }
    let others = Vec::from_iter(facts.checks.keys().filter(|name| !facts.settings.is_own_status(name)).cloned());
    let how = |name: &String| match facts.checks.get(name) {
        Some(CheckState::Failed) => format!("{} (**failed**; run it again, or push a fix)", code(name)),
        Some(_) => format!("{} (running)", code(name)),
        None => match nearest(name, others.iter().map(String::as_str).filter(|other| !names.contains(*other))) {
            Some(other) => format!("{} (not reported yet, though {} is)", code(name), code(other)),
            None => format!("{} (not reported yet)", code(name)),
        },
    };
    let named = Vec::from_iter(names.iter().take(MOST_LISTED).map(how));
    format!("This project is waiting for {}, and is planned once that has passed.", and_more(&named, names.len()))
}

fn locked(facts: &Facts, holder: PullNumber) -> String {
    format!(
        "This project is locked by {}, which has applied changes that are not merged, so applying any other plan would \
         undo them. It is planned again when the lock frees.",
        facts.link(holder)
    )
}

fn state_left_behind(project: &str, is_local: bool) -> String {
    let (cause, remedy) = match is_local {
        true => (
            "it is on the furrow server, and the directory, the workspace or the backend changed",
            "Undo that, or have the operator move the state first",
        ),
        false => ("its backend settings or workspace changed", "Change them back, or migrate the state first"),
    };
    format!(
        "**The state of {} is left behind,** because {cause}. Its resources stay, unmanaged, and this plan may create \
         them all again. {remedy}.",
        code(project)
    )
}

fn deleted_and_kept(environment: Option<&Environment>) -> String {
    let known = environment
        .filter(|environment| environment.last_seen.resource_count > 0)
        .map(|environment| format!(" ({})", resources(environment)));
    format!(
        "This project is deleted, but its infrastructure{} and its state are kept, unmanaged. To destroy them, merge \
         `destroy: true` or `on_delete: destroy` for the project before deleting it; afterwards the operator can run \
         `furrow envs destroy`. A project put back in the same place adopts them.",
        known.unwrap_or_default()
    )
}

fn teardown(reason: TeardownReason) -> &'static str {
    match reason {
        TeardownReason::Closed => "The pull request is no longer open, so this environment is torn down.",
        TeardownReason::Deleted => "The project was deleted, so this environment is torn down.",
        TeardownReason::Unlabelled => {
            "Its label was taken off, so this environment is torn down. To keep it, put the label back."
        }
        TeardownReason::Operator => "The operator is tearing this environment down.",
        TeardownReason::Expired => {
            "This environment's `ttl` has passed, so a destroy plan parks it. To keep it, comment `furrow extend 1d`."
        }
        TeardownReason::Asked => {
            "A writer commented `furrow destroy`, so a destroy plan parks this environment. To keep it, comment \
             `furrow up`."
        }
    }
}

fn rollback(note: &RollbackNote) -> String {
    let (branch, Rollback { targets, moves, forgets, imports }) = (code(&note.branch), &note.narrowed_by);
    let how = match (note.destroys, note.holds_lock) {
        (true, _) => {
            ", which does not have this project. This plan rolls it back by destroying what this pull request created"
        }
        (false, true) => ", and this pull request keeps its lock. This plan rolls the changes back",
        (false, false) => ". This plan rolls the changes back",
    };
    let unlock = if note.holds_lock { " To leave the changes in place, comment `furrow unlock`." } else { "" };
    let lead = format!(
        "What this pull request applied is not merged, so the infrastructure no longer matches {branch}{how}.{unlock}"
    );
    let details = [
        (moves.len() + forgets.len() + imports.len() > 0).then_some(
            "What this pull request imported is forgotten and not deleted, what it moved is moved back, and what it \
             forgot is imported again.",
        ),
        forgets.iter().any(|block| block.contains(".furrow_forgets_")).then_some(
            "The engine forgets only whole blocks, so one instance is first moved to a `furrow_forgets` block.",
        ),
        (!targets.is_empty())
            .then_some("This plan leaves out the changes to objects that this pull request did not touch."),
        (note.exceeds && note.is_read_only).then_some(
            "**This plan is for reading only:** it would destroy something that this pull request is not known to have \
             created. To get a plan that can be applied all the same, comment `furrow plan`.",
        ),
        (note.exceeds && !note.is_read_only).then_some(
            "**This plan may do more than undo this pull request's applies,** so it must meet every requirement, like \
             any other plan.",
        ),
    ];
    let unprovisioned = (note.unprovisioned > 0).then(|| {
        format!(
            "**This plan deletes {} without running a destroy-time provisioner,** since {branch} lacks the block that \
             has it. To run the provisioner first, restore that block in this pull request and, while it is open, \
             comment `furrow destroy -target=ADDRESS`.",
            count(note.unprovisioned, "object")
        )
    });
    paragraphs(chain!([lead], details.into_iter().flatten().map(str::to_owned), unprovisioned))
}
