use crate::decide::Access;
use crate::decide::tests::scene::{Scene, sha};
use crate::model::*;

type Case<T> = (fn() -> Scene, fn(&mut Scene), T);

/// Both plans have just ended, under `approve: auto`.
fn automatic() -> Scene {
    let mut scene = Scene::with_rules(|rules| rules.approve = Approve::Auto);
    scene.decide();
    scene.finish(Verdict::Succeeded);
    scene
}

fn fail_and_plan_again(scene: &mut Scene) {
    for verdict in [Verdict::Failed, Verdict::Succeeded] {
        scene.decide();
        scene.finish(verdict);
    }
}

/// The new policy gives the plan another fingerprint than that of the apply that failed.
fn fail_and_change_a_rule(scene: &mut Scene) {
    fail_and_plan_again(scene);
    scene.facts.settings.server_policies = Some(Digest::of(&"new"));
    scene.decide();
    scene.finish(Verdict::Succeeded);
}

#[test]
fn a_pass_queues_only_the_runs_that_are_needed() {
    let cases: &[Case<&[&str]>] = &[
        (Scene::new, |_| {}, &["plan prod", "plan web"]),
        (Scene::new, |it| drop(it.decide()), &[]),
        (Scene::new, |it| it.pull().trusted = false, &[]),
        (Scene::planned, |_| {}, &[]),
        (Scene::planned, |it| it.pull().pull.head = sha(3), &[]),
        (
            Scene::planned,
            |it| (it.pull().pull.head, it.facts.now) = (sha(3), it.facts.now + Period::days(1)),
            &["plan prod", "plan web"],
        ),
        (Scene::planned, |it| it.lock_for_another("prod"), &["plan prod"]),
        (Scene::planned, Scene::close, &["cleanup web"]),
        (Scene::applied, Scene::close, &["plan prod", "plan web"]),
        (automatic, |_| {}, &["apply web, writing"]),
        (automatic, |it| it.facts.settings.max_environments = Some(0), &[]),
        (automatic, fail_and_plan_again, &[]),
        (automatic, fail_and_change_a_rule, &[]),
        (
            automatic,
            |it| {
                fail_and_change_a_rule(it);
                it.pull().pull.head = sha(3)
            },
            &["plan web"],
        ),
    ];
    for (row, (start, change, expected)) in cases.iter().enumerate() {
        let mut scene = start();
        change(&mut scene);
        let queued = scene.decide().writes.runs.into_iter().map(|queued| {
            let writing = if queued.access == Access::Read { "" } else { ", writing" };
            format!("{} {}{writing}", queued.run.operation.name(), queued.run.project)
        });
        assert_eq!(&Vec::from_iter(queued), expected, "row {row}");
    }
}

#[test]
fn a_lock_is_held_from_the_apply_until_the_merge_or_an_unlock() {
    let cases: &[Case<bool>] = &[
        (Scene::planned, |_| {}, false),
        (Scene::planned, |it| it.say("apply {id} -p web"), false),
        (Scene::planned, |it| it.say("apply {id}"), true),
        (Scene::applied, |_| {}, true),
        (Scene::applied, |it| it.say("unlock"), false),
        (Scene::applied, Scene::close, true),
        (Scene::applied, |it| it.pull().pull.state = PullState::Merged { commit: None }, false),
    ];
    for (row, (start, change, is_locked)) in cases.iter().enumerate() {
        let mut scene = start();
        change(&mut scene);
        scene.decide();
        assert_eq!(scene.records.locks.contains_key(&scene.state_id("prod")), *is_locked, "row {row}");
    }
}

#[test]
fn the_plan_id_outlives_only_a_replan_that_nobody_asked_for_and_that_changes_nothing() {
    let cases: &[Case<bool>] = &[
        (Scene::planned, |it| it.environment("prod").generation = RunId("other".into()), true),
        (Scene::planned, |it| it.say("plan -p prod"), false),
        (Scene::applied, |it| it.say("destroy"), false),
    ];
    for (row, (start, change, is_kept)) in cases.iter().enumerate() {
        let id = |scene: &Scene| scene.records.subject_state.plan_set.clone().unwrap().id;
        let mut scene = start();
        let before = id(&scene);
        change(&mut scene);
        assert_eq!(id(&scene.settled()) == before, *is_kept, "row {row}");
    }
}
