use jiff::Timestamp;

use super::TeardownReason::*;
use super::*;
use crate::decide::tests::scene::Scene;
use crate::model::*;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

type Change = fn(&mut Environment);

const PARK: Change = |it| {
    it.tear_down(Asked, NOW);
    it.found_empty()
};
const START: Change = |it| it.teardown_mut().unwrap().started = true;
const DELETE: Change = |it| it.project_deleted(NOW);
const CLOSE: Change = |it| it.tear_down(Closed, NOW);

#[test]
fn each_event_leads_to_one_state() {
    let cases: &[(&str, &[Change], &str)] = &[
        ("web", &[], "live"),
        ("web", &[|it| it.tear_down(Asked, NOW)], "parking"),
        ("web", &[|it| it.tear_down(Asked, NOW), Environment::pause_teardown], "live"),
        ("web", &[|it| it.tear_down(Asked, NOW), CLOSE], "terminating"),
        ("web", &[CLOSE, |it| it.tear_down(Expired, NOW)], "terminating"),
        ("web", &[CLOSE, Environment::pause_teardown], "terminating"),
        ("web", &[CLOSE, Environment::found_empty], "terminating"),
        ("web", &[CLOSE, |it| it.call_off(Closed)], "live"),
        ("web", &[CLOSE, |it| it.call_off(Expired)], "terminating"),
        ("web", &[CLOSE, START, |it| it.call_off(Closed)], "terminating"),
        ("web", &[DELETE, Environment::project_present], "live"),
        ("web", &[DELETE, START, Environment::project_present], "terminating"),
        ("web", &[DELETE, CLOSE, Environment::project_present], "terminating"),
        ("prod", &[DELETE], "unmanaged"),
        ("prod", &[DELETE, Environment::project_present], "live"),
        ("prod", &[|it| it.tear_down(Deleted, NOW), START, Environment::project_present], "live"),
        ("prod", &[|it| it.tear_down(Operator, NOW), DELETE, Environment::project_present], "terminating"),
    ];
    for (row, (project, changes, phase)) in cases.iter().enumerate() {
        let mut environment = Scene::applied().environment(project).clone();
        changes.iter().for_each(|change| change(&mut environment));
        assert_eq!(environment.phase(), *phase, "row {row}");
    }
}

#[test]
fn only_up_ends_a_parking() {
    let cases: &[(&[Change], bool)] = &[
        (&[], true),
        (&[CLOSE, |it| it.call_off(Closed)], true),
        (&[DELETE, Environment::project_present], true),
        (&[Environment::unmanage, Environment::project_present], true),
        (&[|it| it.unpark(NOW)], false),
    ];
    for (row, (changes, stays_parked)) in cases.iter().enumerate() {
        let mut environment = Scene::applied().environment("web").clone();
        [PARK].iter().chain(*changes).for_each(|change| change(&mut environment));
        assert_eq!(environment.is_parked(), *stays_parked, "row {row}");
    }
}

#[test]
fn only_a_cleanup_that_saw_an_empty_state_drops_the_record() {
    for (verdict, resources, is_dropped) in [
        (Verdict::Succeeded, Some(0), true),
        (Verdict::Succeeded, Some(1), false),
        (Verdict::Succeeded, None, false),
        (Verdict::Failed, Some(0), false),
        (Verdict::Interrupted, None, false),
    ] {
        let mut scene = Scene::applied();
        let mut environment = scene.environment("web").clone();
        CLOSE(&mut environment);
        let state = resources.map(|resource_count| StateSummary { resource_count, ..StateSummary::default() });
        let outcome = Some(Outcome { state, ..Outcome::new(verdict, NOW) });
        let run = Run { operation: environment.cleanup(), outcome, ..scene.records.runs.pop().unwrap() };
        assert_eq!(after_run(environment, &run).is_none(), is_dropped, "{verdict:?} {resources:?}");
    }
}
