//! Findings against the real engines, and against plans in the layouts of real providers.

mod across_roots;
mod cases;
mod plans;
mod project;
mod scenarios;
mod shared;

use crate::model::Analysis;
use crate::report::{ProjectReport, Report};

fn names(analysis: &Analysis) -> Vec<&'static str> {
    analysis.findings.iter().map(|finding| finding.kind.name()).collect()
}

fn comment(analysis: &Analysis) -> String {
    let project = ProjectReport { analysis: analysis.clone(), ..ProjectReport::default() };
    Report { projects: vec![project], ..Report::default() }.markdown(usize::MAX)
}

#[track_caller]
fn assert_says(analysis: &Analysis, parts: &[&str]) {
    let text = comment(analysis);
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Makes a test for each engine out of a `fn(Engine)` of the same name.
macro_rules! on_both_engines {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn tofu() {
                super::$test(crate::model::Engine::Tofu);
            }

            #[test]
            fn terraform() {
                super::$test(crate::model::Engine::Terraform);
            }
        }
    )+};
}
use on_both_engines;
