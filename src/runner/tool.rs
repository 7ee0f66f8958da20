//! Every command line that OpenTofu or Terraform is given.

use std::path::Path;

use itertools::Itertools;

use super::invocation::{Invocation, Stage, When};
use super::run_dir::{INPUTS_FILE, RunDir, SOURCE_DIR};
use super::spec::RunSpec;
use crate::model::{
    DEFAULT_WORKSPACE, Engine, Operation, PlanOperation, Question, Refresh, RunSource, StateEdit, StateStorage,
};
use crate::paths;

const LOCK_TIMEOUT: &str = "-lock-timeout=60s";

pub fn default_registry(engine: Engine) -> &'static str {
    match engine {
        Engine::Tofu => "registry.opentofu.org",
        Engine::Terraform => "registry.terraform.io",
    }
}

/// `init`, and the creation of any workspace but the default one.
pub fn prepare(spec: &RunSpec, top: &Path) -> Vec<Invocation> {
    let source = &spec.source;
    let mut init = Invocation::new(Stage::Init, &["init", "-input=false", "-no-color"]);
    if source.storage != StateStorage::Local {
        init.args.extend(backend_options(source, top));
    }
    // An apply or a teardown must get the providers of its plan.
    let tuning = source.tuning.init.iter().filter(|option| source.bundle.is_none() || !option.starts_with("-upgrade"));
    init.args.extend(tuning.cloned());
    let select =
        Invocation::new(Stage::Workspace, &["workspace", "select", "-no-color", "-or-create", &source.workspace]);
    let creates = source.workspace != DEFAULT_WORKSPACE && !matches!(spec.operation, Operation::Inspect(_));
    [init].into_iter().chain(creates.then_some(select)).collect()
}

/// The same command, but it may ask a question.
pub fn asking(command: &Invocation) -> Invocation {
    Invocation { args: command.args.iter().map(|arg| arg.replace("-input=false", "-input=true")).collect(), ..*command }
}

/// `top` is the top of the checkout.
pub fn backend_options(source: &RunSource, top: &Path) -> Vec<String> {
    let value = |item: &String| if item.contains('=') { item.clone() } else { named_file(source, top, item) };
    source.backend_config.iter().map(|item| format!("-backend-config={}", value(item))).collect()
}

/// A file that the project's entry names, as the engine finds it. A unit's engine works in another directory.
pub fn named_file(source: &RunSource, top: &Path, path: &str) -> String {
    let from_top = paths::join(&source.dir, path).filter(|_| source.unit.is_some());
    from_top.map_or(path.to_owned(), |path| top.join(path).display().to_string())
}

pub fn version() -> Invocation {
    Invocation::new(Stage::Version, &["version", "-json"])
}

/// The engine itself refuses to delete a workspace that holds resources.
pub fn delete_workspace(name: &str) -> Invocation {
    Invocation::new(Stage::Delete, &["workspace", "delete", "-no-color", LOCK_TIMEOUT, name])
}

pub fn get_modules() -> Invocation {
    Invocation::new(Stage::Init, &["get", "-no-color"])
}

pub fn fetch_providers() -> Invocation {
    Invocation::new(Stage::Fetch, &["init", "-input=false", "-no-color", "-backend=false"])
}

/// What an operation runs between [`prepare`] and the steps that follow it.
pub fn operation(spec: &RunSpec, dir: &RunDir) -> Vec<Invocation> {
    let (source, saved) = (&spec.source, dir.protected_plan());
    let main = |args: &[&str]| Invocation::new(Stage::Main, args);
    let has_backend = source.storage != StateStorage::Local;
    match &spec.operation {
        Operation::Plan(options @ PlanOperation { edit: Some(edit), .. }) => vec![
            pull_state(),
            state_edit(Stage::TryEdit, edit),
            plan(options, source, &dir.plan_file(), true),
            show(&saved),
            Invocation::new(Stage::DropCopy, &[]),
        ],
        Operation::Apply(apply) if let Some(edit) = &apply.planned.edit => {
            let tried_on = apply.tried_on.as_ref().map_or("", |digest| &digest.0);
            vec![Invocation::new(Stage::CheckState, &[tried_on]), state_edit(Stage::Main, edit)]
        }
        Operation::Plan(options) => {
            // The state is read to check a destroy against the record, to learn its lineage, and to look for leaks. After
            // a failure there may be no plan to say which values are secret, so the state says it.
            let needs_state = options.destroy || options.needs_lineage || !spec.leaks.is_empty();
            let pull = pull_state().when(if needs_state { When::MainRan } else { When::MainFailed });
            let probe = (options.probes_lock && has_backend).then(probe_lock);
            [plan(options, source, &dir.plan_file(), true), show(&saved), pull].into_iter().chain(probe).collect()
        }
        Operation::Apply(apply) => {
            let renew = || Invocation { stage: Stage::Renew, ..plan(&apply.planned, source, &dir.plan_file(), true) };
            let main = main(&["apply", "-input=false", "-json", LOCK_TIMEOUT, &saved.to_string_lossy()]);
            let main = tuned(&main, &source.tuning.apply);
            apply.renews_login.then(renew).into_iter().chain([main]).collect()
        }
        Operation::Cleanup { delete_state: true } if has_backend => {
            vec![pull_state(), delete_workspace(&source.workspace)]
        }
        Operation::Cleanup { .. } | Operation::ReadOutputs { .. } | Operation::Inspect(Question::Reads) => {
            vec![pull_state()]
        }
        Operation::Prove { .. } | Operation::Inspect(Question::State) => Vec::new(),
        Operation::ForceUnlock(id) => vec![main(&["force-unlock", "-no-color", "-force", "--", id])],
        // It shows that the engine can open the restored version.
        Operation::Restore(_) => vec![main(&["state", "list", "-no-color"])],
        Operation::Exec { args, .. } => vec![Invocation { args: args.clone(), ..main(&[]) }],
    }
}

pub fn plan(options: &PlanOperation, source: &RunSource, plan_file: &Path, refresh: bool) -> Invocation {
    let out = format!("-out={}", plan_file.display());
    let mut plan = Invocation::new(Stage::Main, &["plan", "-input=false", "-json", "-lock=false", &out]);
    plan.args.extend(options.destroy.then(|| "-destroy".to_owned()));
    plan.args.extend(options.all_targets().map(|address| format!("-target={address}")));
    plan.args.extend(options.replaces.iter().map(|address| format!("-replace={address}")));
    plan.args.extend((options.refresh == Refresh::Only).then(|| "-refresh-only".to_owned()));
    plan.args.extend(variable_options(source, plan_file));
    let refresh = refresh && options.refresh != Refresh::Skip;
    plan.args.extend((!refresh || options.must_refresh()).then(|| format!("-refresh={refresh}")));
    tuned(&plan, &source.tuning.plan)
}

fn state_edit(stage: Stage, edit: &StateEdit) -> Invocation {
    let never_asks: &[&str] = if matches!(edit, StateEdit::Import { .. }) { &["-input=false"] } else { &[] };
    Invocation::new(stage, &[edit.verb(), never_asks, &["-no-color", LOCK_TIMEOUT], &edit.operands()].concat())
}

/// Adds a project's own options to a `plan` or an `apply`. Of two values the engine takes the later, so they go after
/// furrow's defaults, and before the plan file or a `-refresh` that furrow insists on.
pub fn tuned(command: &Invocation, options: &[String]) -> Invocation {
    let mut tuned = command.clone();
    let stays_last = |last: &String| !last.starts_with('-') || last.starts_with("-refresh=");
    let at = tuned.args.len() - usize::from(tuned.args.last().is_some_and(stays_last));
    tuned.args.splice(at..at, options.iter().cloned());
    tuned
}

pub fn show(plan_file: &Path) -> Invocation {
    Invocation::new(Stage::Show, &["show", "-json", &plan_file.to_string_lossy()]).when(When::MainRan)
}

pub fn graph(plan_file: &Path) -> Invocation {
    Invocation::new(Stage::Graph, &["graph", &format!("-plan={}", plan_file.display())])
}

pub fn pull_state() -> Invocation {
    Invocation::new(Stage::State, &["state", "pull"])
}

/// Takes the state's lock and releases it. It loads no provider, and a dry run writes nothing.
fn probe_lock() -> Invocation {
    let args = ["state", "rm", "-no-color", "-dry-run", "terraform_data.furrow_lock_probe"];
    Invocation::new(Stage::Probe, &args).when(When::MainRan)
}

/// Upstream outputs go last, since of two values for one variable the engine takes the later.
fn var_files(source: &RunSource, plan_file: &Path) -> Vec<String> {
    let inputs = source.variable_inputs().next().map(|_| plan_file.with_file_name(INPUTS_FILE).display().to_string());
    let top = plan_file.with_file_name(SOURCE_DIR);
    source.var_files.iter().map(|path| named_file(source, &top, path)).chain(inputs).collect()
}

/// The `-var-file` and `-var` options.
pub fn variable_options(source: &RunSource, plan_file: &Path) -> Vec<String> {
    let files =
        var_files(source, plan_file).into_iter().enumerate().map(|(at, it)| ((at, 1), format!("-var-file={it}")));
    let vars = source
        .vars
        .iter()
        .map(|var| ((var.after_files.min(source.var_files.len()), 0), format!("-var={}={}", var.name, var.value)));
    vars.chain(files).sorted_by_key(|(place, _)| *place).map(|(_, option)| option).collect()
}

/// Inserts the options that a command lacks, after the subcommand and before its operands.
pub fn with_options(command: &Invocation, options: &[String]) -> Invocation {
    let has_two_words = match &command.args[..] {
        [first, second, ..] => {
            matches!(first.as_str(), "state" | "workspace" | "providers") && !second.starts_with('-')
        }
        _ => false,
    };
    let (words, rest) = command.args.split_at(command.args.len().min(1 + usize::from(has_two_words)));
    let lacking = options.iter().filter(|option| !rest.contains(option)).cloned();
    Invocation { args: words.iter().cloned().chain(lacking).chain(rest.iter().cloned()).collect(), ..*command }
}

/// A `cloud` or `remote` backend refuses a plan with this option before it starts a remote run, and accepts it if the
/// workspace's execution mode is local. The default is 10.
pub fn refusing_remote_runs(plan: &Invocation) -> Invocation {
    let own = plan.args.iter().rfind(|option| option.starts_with("-parallelism="));
    if own.is_some_and(|own| own != "-parallelism=10") {
        plan.clone()
    } else {
        tuned(plan, &["-parallelism=9".to_owned()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_given_once_and_before_the_operands() {
        let files = ["-var-file=a".to_owned(), "-var-file=b".to_owned()];
        for (line, expected) in [
            ("show -json plan", "show -var-file=a -var-file=b -json plan"),
            ("workspace select pr-1", "workspace select -var-file=a -var-file=b pr-1"),
            ("plan -json -var-file=a -var-file=b", "plan -json -var-file=a -var-file=b"),
        ] {
            let bare = Invocation::new(Stage::Main, &line.split(' ').collect::<Vec<_>>());
            assert_eq!(with_options(&bare, &files).args.join(" "), expected);
        }
    }

    #[test]
    fn output_files_keep_the_names_that_a_runner_of_an_earlier_release_writes() {
        for (stage, name) in
            [(Stage::Main, "main.out"), (Stage::Hook(2), "hook(2).out"), (Stage::Policy(0), "policy(0).out")]
        {
            assert_eq!(stage.file(Path::new(""), "out"), Path::new(name));
        }
    }
}
