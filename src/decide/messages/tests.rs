use crate::decide::PlanBlocker;
use crate::decide::tests::scene::Scene;
use crate::model::StatusState::{Abandoned, Failure, Pending, Success};
use crate::model::*;

/// The report's title without its id, and the states of the plan's status and the apply's.
type Case = (fn() -> Scene, fn(&mut Scene), Option<&'static str>, [StatusState; 2]);

fn end_runs(scene: &mut Scene, verdict: Verdict) {
    scene.decide();
    scene.finish(verdict);
}

#[test]
fn the_title_and_the_statuses_say_where_the_pull_request_stands() {
    let cases: &[Case] = &[
        (Scene::new, |_| {}, None, [Pending, Pending]),
        (Scene::new, |it| it.pull().trusted = false, Some("Waiting"), [Pending, Pending]),
        (Scene::new, |it| it.facts.proposed = Some(Err(PlanBlocker::NoBase)), Some("Not planned"), [Failure, Pending]),
        (Scene::new, |it| end_runs(it, Verdict::Failed), Some("Plan failed"), [Failure, Pending]),
        (Scene::planned, |_| {}, Some("Plan"), [Success, Pending]),
        (Scene::planned, |it| it.say("plan"), Some("Planning"), [Pending, Pending]),
        (Scene::planned, |it| it.say("apply {id}"), Some("Applying"), [Success, Pending]),
        (
            Scene::planned,
            |it| {
                it.say("apply {id}");
                end_runs(it, Verdict::Failed)
            },
            Some("Planning"),
            [Pending, Failure],
        ),
        (Scene::planned, Scene::close, Some("Tearing down"), [Abandoned, Success]),
        (Scene::applied, |_| {}, Some("Applied"), [Success, Success]),
        (
            Scene::applied,
            |it| {
                it.say("destroy");
                end_runs(it, Verdict::Succeeded)
            },
            Some("Destroy plan"),
            [Success, Success],
        ),
    ];
    for (row, (start, change, title, states)) in cases.iter().enumerate() {
        let mut scene = start();
        change(&mut scene);
        let decision = scene.decide();
        let shown = decision.subject_state.view.as_ref().and_then(|view| view.title.split(" `").next());
        let statuses = Vec::from_iter(decision.statuses.iter().take(2).map(|(.., value)| value.state));
        assert_eq!((shown, statuses), (*title, states.to_vec()), "row {row}");
    }
}

#[test]
fn a_command_gets_one_reaction_and_one_reply_however_many_passes_it_takes() {
    for (line, passes) in [("help", 1), ("plan", 2), ("apply {id}", 2)] {
        let (mut scene, mut sent) = (Scene::planned(), Vec::new());
        scene.say(line);
        for pass in 1..=3 {
            sent.extend(scene.decide().writes.messages.into_iter().filter_map(|message| match message.content {
                Content::Reaction(_) => Some(("reaction", pass)),
                Content::Comment(_) => Some(("reply", pass)),
                Content::Deployment(_) => None,
            }));
            scene.finish(Verdict::Succeeded);
        }
        assert_eq!(sent, [("reaction", 1), ("reply", passes)], "{line}");
    }
}

#[test]
fn the_reply_to_a_failed_apply_names_the_fresh_plan_once() {
    let mut scene = Scene::planned();
    scene.say("apply {id}");
    end_runs(&mut scene, Verdict::Failed);
    end_runs(&mut scene, Verdict::Succeeded);
    let replies = scene.decide().writes.messages.into_iter().filter_map(|message| match message.content {
        Content::Comment(text) => Some(text.matches("a fresh plan").count()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(replies), [1]);
}
