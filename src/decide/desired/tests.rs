use super::note::Fault;
use super::project::{Goal, Skip, Wait};
use super::status::{Phase, ProjectStatus};
use crate::decide::tests::scene::Scene;
use crate::model::*;

type Case = (fn() -> Scene, fn(&mut Scene), &'static str, fn(&ProjectStatus) -> bool);

fn plans(project: &ProjectStatus, purpose: Purpose) -> bool {
    project.desired.spec().is_some_and(|spec| spec.purpose == purpose) && matches!(project.phase, Phase::Needed)
}

fn add_policy(scene: &mut Scene) {
    scene.facts.settings.server_policies = Some(Digest::of(&"new"));
}

fn cancel_and_add_policy(scene: &mut Scene) {
    scene.decide();
    scene.say("cancel");
    scene.decide();
    scene.finish(Verdict::Cancelled);
    add_policy(scene);
}

/// As after an upgrade from a release that computed them otherwise.
fn forget_fingerprints(scene: &mut Scene) {
    for run in &mut scene.records.runs {
        if let Operation::Plan(planned) | Operation::Apply(ApplyOperation { planned, .. }) = &mut run.operation {
            planned.fingerprint = Digest::default();
        }
    }
}

#[test]
fn each_situation_has_its_goal_and_its_phase() {
    let cases: &[Case] = &[
        (Scene::new, |_| {}, "prod", |it| plans(it, Purpose::Proposal)),
        (Scene::new, |it| it.pull().trusted = false, "prod", ProjectStatus::waits_for_trust),
        (
            Scene::new,
            |it| it.facts.settings.allows_local_state = false,
            "web",
            |it| matches!(it.desired.goal, Goal::Fault(Fault::NoLocalState)),
        ),
        (
            Scene::new,
            |it| it.records.foreign = [it.state_id("prod")].into(),
            "prod",
            |it| matches!(it.desired.goal, Goal::Fault(Fault::StateOfAnotherRepo)),
        ),
        (Scene::new, |it| drop(it.decide()), "prod", |it| matches!(it.phase, Phase::Working)),
        (
            Scene::new,
            |it| {
                it.decide();
                it.finish(Verdict::Failed)
            },
            "prod",
            ProjectStatus::has_failed,
        ),
        (Scene::planned, |_| {}, "prod", |it| it.approvable().is_some()),
        (
            Scene::planned,
            |it| it.facts.settings.apply = false,
            "prod",
            |it| it.ready().is_some() && it.approvable().is_none(),
        ),
        (
            Scene::planned,
            |it| it.environment("prod").generation = RunId("other".into()),
            "prod",
            |it| plans(it, Purpose::Proposal),
        ),
        (Scene::planned, |it| it.lock_for_another("prod"), "prod", |it| plans(it, Purpose::Proposal)),
        (Scene::planned, add_policy, "prod", |it| plans(it, Purpose::Proposal)),
        (Scene::new, cancel_and_add_policy, "web", ProjectStatus::has_failed),
        (
            Scene::applied,
            |it| {
                it.close();
                cancel_and_add_policy(it);
                forget_fingerprints(it)
            },
            "web",
            ProjectStatus::has_failed,
        ),
        (Scene::applied, forget_fingerprints, "prod", |it| matches!(it.phase, Phase::Applied(_))),
        (Scene::planned, forget_fingerprints, "prod", |it| plans(it, Purpose::Proposal)),
        (Scene::applied, |_| {}, "web", |it| matches!(it.phase, Phase::Applied(_))),
        (Scene::applied, add_policy, "web", |it| matches!(it.phase, Phase::Applied(_))),
        (Scene::applied, |it| it.lock_for_another("prod"), "prod", |it| plans(it, Purpose::Proposal)),
        (Scene::applied, Scene::close, "prod", |it| plans(it, Purpose::Rollback)),
        (
            Scene::applied,
            |it| {
                it.close();
                it.decide();
                it.finish(Verdict::Cancelled)
            },
            "web",
            |it| plans(it, Purpose::Teardown),
        ),
        (
            Scene::planned,
            |it| {
                it.close();
                it.decide();
            },
            "web",
            |it| matches!(it.desired.goal, Goal::Cleanup),
        ),
        (
            Scene::applied,
            |it| {
                it.say("destroy");
                it.decide();
                it.environment("web").found_empty()
            },
            "web",
            |it| matches!(it.desired.goal, Goal::Skip(Skip::Parked)),
        ),
        (
            Scene::applied,
            |it| {
                it.close();
                it.environment("prod").depends_on = vec![it.state_id("web")];
                it.decide();
            },
            "web",
            |it| matches!(it.desired.goal, Goal::Wait(Wait::Dependants(_))),
        ),
    ];
    for (row, (start, change, name, holds)) in cases.iter().enumerate() {
        let mut scene = start();
        change(&mut scene);
        let projects = scene.pass().projects();
        assert!(projects.iter().find(|project| project.desired.name == *name).is_some_and(holds), "row {row}");
    }
}

#[test]
fn the_statuses_are_worked_out_again_only_after_a_change() {
    let scene = Scene::planned();
    let (mut pass, prod) = (scene.pass(), scene.state_id("prod"));
    let first = pass.projects();
    pass.edit(&prod, |environment| environment.unverified = false);
    pass.audit(Actor::Rule, "unlock", Some(&prod));
    assert!(std::rc::Rc::ptr_eq(&first, &pass.projects()));
    pass.edit(&prod, |environment| environment.generation = RunId("other".into()));
    assert!(first[0].ready().is_some() && pass.projects()[0].ready().is_none());
}
