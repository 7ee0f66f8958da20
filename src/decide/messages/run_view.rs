//! The report on one run alone.

use super::sections::{show_apply_result, show_failure};
use super::{checks, state_edit};
use crate::model::{Analysis, Operation, ProjectView, Refresh, ReportView, Run};

/// `current` is the report of the run's subject. If that has a section on this plan and no other run, the section is
/// reused, since it also compares with earlier plans. For an apply it may be out of date, so only its findings are.
pub fn run_view(run: &Run, current: Option<&ReportView>) -> ReportView {
    let is_its_own = |project: &&ProjectView| project.logs == std::slice::from_ref(&run.id);
    let project = match current.and_then(|view| Some((view, view.projects.iter().find(is_its_own)?))) {
        Some((_, own)) if run.as_plan().is_none() => ProjectView { analysis: own.analysis.clone(), ..section(run) },
        Some((view, _)) if view.projects.len() == 1 => return view.clone(),
        Some((_, own)) => own.clone(),
        None => section(run),
    };
    let title = match &run.operation {
        Operation::Plan(operation) if operation.edit.is_some() => "Trial of a state change".to_owned(),
        Operation::Plan(operation) if operation.destroy => "Destroy plan".to_owned(),
        Operation::Plan(_) => "Plan".to_owned(),
        Operation::Apply(apply) => format!("Apply of plan `{}`", apply.plan_id),
        Operation::Cleanup { .. } => "Check that the state is empty".to_owned(),
        Operation::ForceUnlock(_) | Operation::Restore(_) | Operation::Exec { .. } => "Engine command".to_owned(),
        Operation::Prove { .. } => "Trial of fixes".to_owned(),
        Operation::Inspect(_) => "Inspection of the root".to_owned(),
        Operation::ReadOutputs { .. } => "Reading of outputs".to_owned(),
    };
    ReportView { title, projects: vec![project], ..ReportView::default() }
}

fn section(run: &Run) -> ProjectView {
    let mut view =
        ProjectView { name: run.project.clone(), hidden: run.source.sensitive_inputs(), ..ProjectView::default() };
    show_apply_result(run, false, &mut view);
    let Some(outcome) = &run.outcome else { return view };
    view.analysis = Analysis { needs_proof: false, ..run.analysis().cloned().unwrap_or_default() };
    // One run cannot show that a fix is safe for the other projects that it concerns.
    view.analysis.findings.iter_mut().for_each(|finding| finding.fix = None);
    if run.failed() {
        show_failure(run, &mut view);
    } else if run.as_apply().is_some() {
        view.outputs = run.state().map(|state| state.outputs.clone()).unwrap_or_default();
    } else {
        view.plan = run.changes().map(|_| run.id.clone());
        view.is_refresh_only = run.as_plan().is_some_and(|plan| plan.refresh == Refresh::Only);
        view.notes.extend(state_edit::tried(run));
        view.diagnostics = outcome.diagnostics.clone();
        view.notes.extend(checks::steps(run).chain(run.policy().into_iter().flat_map(checks::policy_messages)));
    }
    view
}
