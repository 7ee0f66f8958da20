//! What each project's check run says, and whether it has an Apply button.

use super::label::{self, Label};
use super::statuses::headline;
use crate::decide::desired::{Pass, ProjectStatus, any_planning};
use crate::model::{Conclusion, ProjectCheck};

/// GitHub lets an App create 80 things a minute.
const MOST: usize = 50;

/// Empty until the plans have their id. A project that is being applied keeps the check run that it has.
pub fn check_runs(pass: &Pass, projects: &[ProjectStatus]) -> Vec<ProjectCheck> {
    let check = |project: &ProjectStatus| {
        let label = label::of(pass, project);
        let awaits_approval = project.approvable().is_some() && project.has_changes() && !project.waits_for_merge();
        let offer = pass.plan_id().filter(|_| awaits_approval && pass.facts.settings.apply);
        let conclusion = match label {
            Some(Label::Cancelled) => Conclusion::Neutral,
            _ if project.has_failed() || project.is_stopped_by_policy(pass) => Conclusion::Failure,
            _ if offer.is_some() => Conclusion::ActionRequired,
            Some(Label::Applied | Label::Destroyed | Label::Live) => Conclusion::Success,
            None if !project.has_changes() => Conclusion::Success,
            _ => Conclusion::Neutral,
        };
        ProjectCheck {
            project: project.desired.name.clone(),
            dir: project.desired.dir.clone(),
            conclusion,
            title: match label.filter(|_| project.ready().is_none()) {
                Some(label) => label.to_string(),
                None => headline(std::slice::from_ref(project)),
            },
            offer: offer.cloned(),
        }
    };
    let is_settled = pass.facts.is_open() && !any_planning(projects);
    projects.iter().take(MOST).filter(|project| is_settled && !project.is_busy()).map(check).collect()
}
