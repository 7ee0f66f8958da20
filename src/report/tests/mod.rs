//! Tests of whole reports, read as a reviewer or a forge would read them.

mod corpus;
mod diffs;
mod drift;
mod projects;
mod properties;
mod shortening;

use super::{ProjectReport, Report};
use crate::plan::Plan;

fn project(name: &str, plan: Plan) -> ProjectReport {
    ProjectReport { name: name.into(), plan: Some(plan), ..ProjectReport::default() }
}

fn report(projects: impl IntoIterator<Item = ProjectReport>) -> Report {
    Report {
        title: "Plan `3f9a1c2e`".into(),
        projects: projects.into_iter().collect(),
        footer: "To apply this plan, comment `furrow apply 3f9a1c2e`".into(),
        whole_report: Some("`furrow render`".into()),
        ..Report::default()
    }
}

fn comment(plan: Plan) -> String {
    report([project("prod/web", plan)]).markdown(usize::MAX)
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} in:\n{text}");
}
