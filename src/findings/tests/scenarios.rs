//! Every case in `tests/scenarios`. furrow's fix must have the same effect as the fix that comes with the case.

use std::path::{Path, PathBuf};

use super::project::{Files, Project, files_in, fixed};
use super::{assert_says, comment, names, on_both_engines};
use crate::model::{Analysis, Engine};

on_both_engines!(shifts, renames, missing_providers, orders, protections, look_alikes);

struct Scenario {
    dir: PathBuf,
    kind: String,
    project: Project,
    after: Files,
    analysis: Analysis,
}

/// Each case with this prefix, once its pull request has been reviewed and its finding named.
fn reviewed(engine: Engine, prefix: &str, number: usize) -> impl Iterator<Item = Scenario> {
    let all = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios").read_dir().unwrap();
    let chosen = all.map(Result::unwrap).filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let dirs: Vec<PathBuf> = chosen.map(|entry| entry.path()).collect();
    assert_eq!(dirs.len(), number);
    dirs.into_iter().map(move |dir| {
        let read = |name| std::fs::read_to_string(dir.join(name)).unwrap_or_default();
        let kind = read("expect.md").lines().next().unwrap().trim_start_matches("- Kind: ").to_owned();
        let (before, after) = (files_in(&dir.join("before")), files_in(&dir.join("after")));
        let mut project = Project::deployed(engine, &before);
        if dir.join("between.args").exists() {
            project.change_state(&before, &read("between.args").split_whitespace().collect::<Vec<_>>());
        }
        project.operation.destroy = read("plan.args").trim() == "-destroy";
        let [first, analysis] = project.review(&after);
        eprintln!("{}\n{}", dir.display(), comment(&analysis));
        let shown = |hidden: &[&str]| Vec::from_iter((!hidden.contains(&kind.as_str())).then_some(kind.as_str()));
        assert_eq!(names(&first), shown(&["none", "destroy-order"]));
        assert_eq!(names(&analysis), shown(&["none"]));
        assert!(first.findings.iter().all(|finding| finding.fix.is_none()) && !analysis.needs_proof);
        Scenario { dir, kind, project, after, analysis }
    })
}

impl Scenario {
    fn stage(&self, name: &str) -> Files {
        files_in(&self.dir.join(name))
    }

    /// Applies furrow's fix, and compares its effect with that of the case's own.
    fn apply_fix(&mut self) -> Files {
        let files = fixed(&self.after, &self.analysis);
        let stage = self.stage(if self.dir.join("step1").exists() { "step1" } else { "fixed" });
        // The same files would only do the same again.
        let expected = (stage != files).then(|| self.project.rehearse(&stage));
        assert!(self.project.is_formatted(&files), "{files:#?}");
        let applied = self.project.apply(&files);
        if let Some(expected) = expected {
            assert_eq!((applied.lost, applied.actions.len()), (expected.lost, expected.actions.len()));
        }
        files
    }
}

fn shifts(engine: Engine) {
    for mut scenario in reviewed(engine, "shift-", 9) {
        scenario.apply_fix();
    }
}

fn renames(engine: Engine) {
    for mut scenario in reviewed(engine, "rename-", 3) {
        assert_eq!(scenario.apply_fix(), scenario.stage("fixed"));
    }
}

fn missing_providers(engine: Engine) {
    for mut scenario in reviewed(engine, "provider-", 4) {
        let [_, with_stub] = scenario.project.review(&fixed(&scenario.after, &scenario.analysis));
        assert_eq!(names(&with_stub), [""; 0]);
        assert_says(&with_stub, &["Once this plan is applied, and not before, remove the"]);
        assert!(with_stub.next_steps[0].contains("any more: you can remove"));
        scenario.apply_fix();
        assert_eq!(scenario.project.apply(&scenario.after).actions, [""; 0]);
    }
}

fn orders(engine: Engine) {
    for mut scenario in reviewed(engine, "order-", 5).filter(|scenario| scenario.kind != "none") {
        let verbs = |actions: Vec<String>| actions.iter().map(|action| action[..6].to_owned()).collect::<Vec<_>>();
        assert_eq!(verbs(scenario.project.rehearse(&scenario.after).actions), ["delete", "update"]);
        assert!(scenario.project.inspect(&fixed(&scenario.after, &scenario.analysis)).must_apply);
        assert_eq!(scenario.apply_fix(), scenario.stage("step1"));

        let second_step = scenario.stage("fixed");
        assert_eq!(names(&scenario.project.review(&second_step)[1]), [""; 0]);
        assert_eq!(verbs(scenario.project.apply(&second_step).actions), ["update", "delete"]);
    }
}

fn protections(engine: Engine) {
    for mut scenario in reviewed(engine, "protect-", 5) {
        match (scenario.kind.as_str(), scenario.dir.join("fixed").exists()) {
            ("lost-protection", true) => drop(scenario.apply_fix()),
            ("lost-protection", false) => {
                assert_says(&scenario.analysis, &["the plan replaces it", "Advice (not tested)"])
            }
            _ => {
                let advice =
                    if scenario.project.operation.destroy { "a `removed` block" } else { "`triggers_replace` under" };
                assert_says(&scenario.analysis, &["`terraform_data.database` has `prevent_destroy`", advice]);
                if scenario.dir.join("step1").exists() {
                    scenario.project.apply(&scenario.stage("step1"));
                }
                assert_eq!(names(&scenario.project.review(&scenario.stage("fixed"))[1]), [""; 0]);
            }
        }
    }
}

fn look_alikes(engine: Engine) {
    for scenario in reviewed(engine, "quiet-", 8) {
        assert!(scenario.analysis.notes.is_empty() && !scenario.analysis.must_apply);
    }
}
