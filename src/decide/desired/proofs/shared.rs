//! Extends a fix to every project that reads a file which it edits.
//!
//! Each such project adds the moves that its own state needs, and plans the result. Projects on one directory add to
//! the same files, so they take turns, and those that went first plan once more at the end. The fix is offered only
//! when every project has planned the files exactly as they would be committed.

use std::collections::{BTreeMap, BTreeSet};

use super::own::{own_analysis, own_fix};
use super::trials::{Held, Needs, Target, current_plan, unless_pending};
use crate::decide::facts::ProjectTree;
use crate::decide::pass_state::PassState;
use crate::findings::Layout;
use crate::model::{
    FileEdit, FindingKind, Fix, LocatedProject, Obstacle, ProofScope, ProofTask, Prose, ProvenOn, Rekey, Run, RunId,
    StateId,
};
use crate::paths;
use crate::plan::Counts;

/// A fix, with the projects that it was planned for. The first is the one that it is shown under.
pub struct Offer {
    pub fix: Fix,
    pub projects: Vec<ProvenOn>,
}

/// The parts of a fix that have been planned so far.
pub struct Combined {
    kind: FindingKind,
    serves: RunId,
    edits: BTreeMap<String, FileEdit>,
    patch: String,
    planned: BTreeMap<StateId, Planned>,
}

struct Planned {
    target: Target,
    edits: Vec<FileEdit>,
    now: Option<Counts>,
    fixed: Counts,
}

fn tree<'a>(pass: &'a PassState) -> &'a ProjectTree {
    pass.facts.current_tree().unwrap_or(&pass.facts.default)
}

/// Whether the file is one of the project's inputs, or is new in one of its modules.
fn reads(located: &LocatedProject, edit: &FileEdit) -> bool {
    let (files, dir) = (&located.root.files, paths::split(&edit.path).0);
    let is_new_in_a_module = || {
        let prefix = paths::prefix(dir);
        let inside = files.range(prefix.clone()..).map(|(path, _)| path).take_while(|path| path.starts_with(&prefix));
        let is_code = |path: &&String| [".tf", ".tofu"].iter().any(|it| path.trim_end_matches(".json").ends_with(it));
        inside.filter(is_code).any(|path| paths::split(path).0 == dir)
    };
    files.contains_key(&edit.path) || (edit.before.is_none() && is_new_in_a_module())
}

/// The projects that read any of these files. A preview that is neither up nor planned has nothing to lose.
fn readers<'a, 'e>(
    pass: &'a PassState,
    edits: impl Iterator<Item = &'e FileEdit> + Clone,
) -> impl Iterator<Item = &'a LocatedProject> {
    let exists = |located: &&LocatedProject| {
        let environment = located.state_id().and_then(|state_id| pass.environments.get(state_id));
        !located.entry.ephemeral || environment.is_some_and(|it| it.is_live()) || current_plan(pass, located).is_some()
    };
    tree(pass).located.iter().filter(move |located| edits.clone().any(|edit| reads(located, edit))).filter(exists)
}

/// The plan whose fix stands for this plan's. Projects that would fix the same file share the fix of the first by name.
pub fn leader<'a>(pass: &'a PassState, plan: &'a Run, kind: FindingKind) -> &'a Run {
    let Some(fix) = own_fix(pass, plan, kind).filter(|_| pass.facts.is_open()) else { return plan };
    let overlaps = |other: &Fix| other.edits.iter().any(|one| fix.edits.iter().any(|own| own.path == one.path));
    let earlier = readers(pass, fix.edits.iter()).filter(|located| located.entry.name < plan.project);
    let mut plans = earlier.filter_map(|located| current_plan(pass, located));
    plans.find(|other| own_fix(pass, other, kind).is_some_and(overlaps)).map_or(plan, |other| leader(pass, other, kind))
}

/// A leader's fix, made and proven for every project that it concerns.
pub fn offer(pass: &PassState, needs: &mut Needs, plan: &Run, kind: FindingKind, fix: &Fix) -> Result<Offer, Held> {
    let rekeys = own_analysis(pass, plan).filter(|_| kind == FindingKind::IndexShift).map(|it| it.rekeys.as_slice());
    let mut combined = Combined::new(kind, &plan.id);
    combined.add(Target::of_plan(plan), &[], fix)?;
    needs.until_stopped(|needs| combined.extend(pass, needs, rekeys.unwrap_or_default()))?;
    Ok(combined.into_offer(&plan.state_id, fix.summary.clone()))
}

impl Combined {
    pub fn new(kind: FindingKind, serves: &RunId) -> Self {
        Self { kind, serves: serves.clone(), edits: BTreeMap::new(), patch: String::new(), planned: BTreeMap::new() }
    }

    pub fn scope(&self, task: ProofTask) -> ProofScope {
        ProofScope { task: Some(task), serves: self.serves.clone() }
    }

    /// The edits that a project has planned.
    pub fn planned_by(&self, state_id: &StateId) -> Vec<FileEdit> {
        self.planned.get(state_id).map(|planned| planned.edits.clone()).unwrap_or_default()
    }

    /// Adds the part that a project has planned on top of the `given` edits.
    pub fn add(&mut self, target: Target, given: &[FileEdit], part: &Fix) -> Result<(), Held> {
        for edit in &part.edits {
            match self.edits.get_mut(&edit.path) {
                Some(own) if own.after == edit.before => own.after.clone_from(&edit.after),
                Some(_) => return Err(target.stopped(Obstacle::Disturbed)),
                None => drop(self.edits.insert(edit.path.clone(), edit.clone())),
            }
        }
        self.patch += &part.patch;
        let planned = Planned { edits: FileEdit::chain(given, &part.edits), now: part.now, fixed: part.fixed, target };
        self.planned.insert(planned.target.state_id.clone(), planned);
        Ok(())
    }

    /// Has every other reader of the edited files add its part, and then has all plan the result.
    pub fn extend(&mut self, pass: &PassState, needs: &mut Needs, rekeys: &[Rekey]) -> Result<(), Held> {
        let first: Vec<FileEdit> = self.edits.values().cloned().collect();
        // By root directory: what its projects have added so far, or `None` while one of them is at work.
        let mut turns: BTreeMap<String, Option<Vec<FileEdit>>> = BTreeMap::new();
        let mut is_pending = false;
        let readers: Vec<_> = readers(pass, first.iter()).filter(|located| self.of(located).is_none()).collect();
        // Any of them may yet turn out to have the same fix, and to lead it.
        let plans = readers.iter().filter_map(|located| current_plan(pass, located));
        if plans.filter(|plan| needs.own_proof(pass, plan)).count() > 0 {
            return Err(Held::Pending);
        }
        for located in readers {
            let Some(target) = unless_pending(needs.target(pass, tree(pass), located), &mut is_pending)? else {
                turns.insert(Layout::from(&tree(pass).source(located, None)).root, None);
                continue;
            };
            let root = Layout::from(&target.source).root;
            let turn = turns.entry(root.clone()).or_insert(Some(Vec::new()));
            let Some(added) = turn.take() else { continue };
            let edits = FileEdit::chain(&given(located, &first, &first), &added);
            let own = pass.run(&target.state_id, &target.plan).and_then(|plan| own_fix(pass, plan, self.kind));
            let part = match own {
                Some(own) if own.edits == edits => Ok(Fix { edits: Vec::new(), patch: String::new(), ..own.clone() }),
                _ => {
                    let own =
                        own.filter(|_| rekeys.is_empty()).map(|own| rest_of(own, &edits, &root)).unwrap_or_default();
                    let task = ProofTask::Follow { edits: edits.clone(), own, rekeys: rekeys.to_vec() };
                    needs.part(pass, &target, self.scope(task)).cloned()
                }
            };
            if let Some(part) = unless_pending(part, &mut is_pending)? {
                *turn = Some(FileEdit::chain(&added, &part.edits));
                self.add(target, &edits, &part)?;
            }
        }
        if is_pending { Err(Held::Pending) } else { self.confirm(pass, needs, &first) }
    }

    /// Has each project plan the final edits, if it reads one that it has not planned.
    fn confirm(&mut self, pass: &PassState, needs: &mut Needs, first: &[FileEdit]) -> Result<(), Held> {
        let all: Vec<FileEdit> = self.edits.values().cloned().collect();
        let mut is_pending = false;
        for located in readers(pass, all.iter()) {
            let earlier = self.of(located);
            let is_planned = |edit| earlier.is_some_and(|earlier| earlier.edits.contains(edit));
            if all.iter().filter(|edit| reads(located, edit)).all(is_planned) {
                continue;
            }
            let edits = given(located, &all, first);
            let (target, task) = match earlier {
                Some(earlier) => (Ok(earlier.target.clone()), ProofTask::Confirm { edits: edits.clone() }),
                None => (
                    needs.target(pass, tree(pass), located),
                    ProofTask::Follow { edits: edits.clone(), own: Vec::new(), rekeys: Vec::new() },
                ),
            };
            let Some(target) = unless_pending(target, &mut is_pending)? else { continue };
            let Some(part) = unless_pending(needs.part(pass, &target, self.scope(task)), &mut is_pending)? else {
                continue;
            };
            // Another project's move may pick up an instance that this one deletes, which does no harm.
            let but_moves = |counts| Counts { moved: 0, ..counts };
            if earlier.is_some_and(|earlier| but_moves(earlier.fixed) != but_moves(part.fixed)) {
                return Err(target.stopped(Obstacle::Disturbed));
            }
            let now = earlier.map_or(part.now, |earlier| earlier.now);
            self.add(target, &edits, &Fix { now, ..part.clone() })?;
        }
        if is_pending { Err(Held::Pending) } else { Ok(()) }
    }

    /// The projects that forget more objects with the fix than without it.
    pub fn forgetting(&self) -> impl Iterator<Item = &Target> {
        let forgets_more = |one: &&Planned| one.fixed.forget > one.now.map_or(0, |now| now.forget);
        self.planned.values().filter(forgets_more).map(|one| &one.target)
    }

    fn of(&self, located: &LocatedProject) -> Option<&Planned> {
        self.planned.get(located.state_id()?)
    }

    pub fn into_offer(self, shown_under: &StateId, summary: Prose) -> Offer {
        let mut planned: Vec<Planned> = self.planned.into_values().collect();
        planned.sort_by_key(|one| (one.target.state_id != *shown_under, one.target.project.clone()));
        let row = |Planned { target, now, fixed, .. }| ProvenOn { project: target.project, now, fixed };
        let projects: Vec<ProvenOn> = planned.into_iter().map(row).collect();
        let (now, fixed) = projects.first().map(|first| (first.now, first.fixed)).unwrap_or_default();
        Offer {
            fix: Fix { edits: self.edits.into_values().collect(), patch: self.patch, summary, now, fixed },
            projects,
        }
    }
}

/// The edits that a project's trial gets: those that it reads, and the fix's own new files, such as a stub.
fn given(located: &LocatedProject, all: &[FileEdit], first: &[FileEdit]) -> Vec<FileEdit> {
    let new: BTreeSet<&String> = first.iter().filter(|edit| edit.before.is_none()).map(|edit| &edit.path).collect();
    all.iter().filter(|edit| new.contains(&edit.path) || reads(located, edit)).cloned().collect()
}

/// What a project's own fix does in its root beyond `edits`, if the two agree on the files that both edit.
fn rest_of(own: &Fix, edits: &[FileEdit], root: &str) -> Vec<FileEdit> {
    let (common, rest): (Vec<_>, Vec<_>) = own.edits.iter().partition(|it| edits.iter().any(|one| one.path == it.path));
    let agrees = !common.is_empty() && common.iter().all(|edit| edits.contains(edit));
    rest.into_iter().filter(|edit| agrees && paths::split(&edit.path).0 == root).cloned().collect()
}
