use super::reply::{FixRefusal, OverrideRefusal};
use super::{Commands, Reply};
use crate::decide::gate::Refusal;
use crate::decide::tests::scene::Scene;
use crate::model::*;

/// The scene, the comments in one pass, and what the first must get: a reply, or else a state to wait in.
type Case = (fn() -> Scene, &'static [&'static str], fn(Result<&Reply, &CommandState>) -> bool);

fn by_a_reader() -> Scene {
    let mut scene = Scene::applied();
    scene.facts.writers.clear();
    scene
}

fn with_a_ttl() -> Scene {
    let mut scene = Scene::applied();
    scene.environment("web").rules.ttl = Some(Period::days(1));
    scene
}

fn applying() -> Scene {
    let mut scene = Scene::planned();
    scene.say("apply {id}");
    scene.decide();
    scene.facts.commands.clear();
    scene
}

#[test]
fn each_command_is_answered_or_waits() {
    let cases: &[Case] = &[
        (by_a_reader, &["help"], |it| matches!(it, Ok(Reply::Help))),
        (by_a_reader, &["unlock"], |it| matches!(it, Ok(Reply::NotAWriter))),
        (by_a_reader, &["plan -p prd"], |it| matches!(it, Ok(Reply::NotAWriter))),
        (by_a_reader, &["apply"], |it| matches!(it, Ok(Reply::Refused(Refusal::NotAWriter)))),
        (Scene::planned, &["aply"], |it| matches!(it, Ok(Reply::Invalid(_)))),
        (Scene::planned, &["plan -p prd"], |it| matches!(it, Ok(Reply::UnknownProject { .. }))),
        (Scene::planned, &["plan"], |it| matches!(it, Err(CommandState::Planning))),
        (Scene::planned, &["plan abcdef12"], |it| matches!(it, Ok(Reply::NotTheHead { .. }))),
        (Scene::planned, &["plan -target=a.b"], |it| matches!(it, Ok(Reply::TargetNeedsOneProject(_)))),
        (Scene::planned, &["state rm a.b"], |it| matches!(it, Ok(Reply::TargetNeedsOneProject(_)))),
        (Scene::planned, &["state rm a.b -p prod"], |it| matches!(it, Err(CommandState::Planning))),
        (Scene::planned, &["plan -refresh-only"], |it| matches!(it, Err(CommandState::Planning))),
        (by_a_reader, &["import a.b c -p prod"], |it| matches!(it, Ok(Reply::NotAWriter))),
        (applying, &["why"], |it| matches!(it, Ok(Reply::Why(..)))),
        (applying, &["apply {id}"], |it| matches!(it, Ok(Reply::NoPlanToApply(_)))),
        (applying, &["plan"], |it| matches!(it, Err(CommandState::New))),
        (
            Scene::planned,
            &["apply {id}"],
            |it| matches!(it, Err(CommandState::Applying { state_ids, .. }) if state_ids.len() == 2),
        ),
        (
            Scene::planned,
            &["apply {id} -p web"],
            |it| matches!(it, Err(CommandState::Applying { state_ids, .. }) if state_ids.len() == 1),
        ),
        (Scene::planned, &["apply 0123abcd"], |it| matches!(it, Ok(Reply::Refused(Refusal::Superseded { .. })))),
        (Scene::applied, &["apply {id}"], |it| matches!(it, Ok(Reply::Refused(Refusal::AlreadyApplied(_))))),
        (Scene::planned, &["apply {id}", "cancel"], |it| matches!(it, Ok(Reply::Withdrawn { was_apply: true }))),
        (Scene::planned, &["cancel"], |it| matches!(it, Ok(Reply::NothingRunning { withdrew: false }))),
        (applying, &["cancel -p web"], |it| matches!(it, Ok(Reply::Cancelling(names)) if names == &["web"])),
        (Scene::planned, &["override {id}"], |it| matches!(it, Ok(Reply::NotOverridden(OverrideRefusal::NoApprovers)))),
        (Scene::applied, &["destroy"], |it| matches!(it, Err(CommandState::Planning))),
        (Scene::applied, &["destroy -p prod"], |it| matches!(it, Ok(Reply::NothingToDestroy))),
        (applying, &["destroy"], |it| matches!(it, Err(CommandState::New))),
        (Scene::applied, &["up"], |it| matches!(it, Ok(Reply::NothingToStart(none)) if none.is_empty())),
        (Scene::applied, &["extend 1d"], |it| matches!(it, Ok(Reply::Extended(none)) if none.is_empty())),
        (with_a_ttl, &["extend 1d"], |it| matches!(it, Ok(Reply::Extended(one)) if one.len() == 1)),
        (Scene::applied, &["forget"], |it| matches!(it, Ok(Reply::NothingToForget))),
        (Scene::planned, &["unlock"], |it| matches!(it, Ok(Reply::NoLock { holder: None }))),
        (applying, &["unlock"], |it| matches!(it, Ok(Reply::BusyToUnlock))),
        (Scene::applied, &["unlock"], |it| matches!(it, Ok(Reply::Unlocked { unlocked, .. }) if unlocked == &["prod"])),
        (Scene::applied, &["unlock --state x"], |it| matches!(it, Ok(Reply::NotOurStateLock { ours: None, .. }))),
        (Scene::planned, &["fix"], |it| matches!(it, Ok(Reply::NothingToFix(None)))),
        (Scene::new, &["fix"], |it| matches!(it, Ok(Reply::NotFixed(FixRefusal::HeadMoved, _)))),
    ];
    for (start, lines, holds) in cases {
        let mut scene = start();
        lines.iter().for_each(|line| scene.say(line));
        let (mut pass, mut commands) = (scene.pass(), Commands::new(&scene.facts));
        commands.before_planning(&mut pass);
        commands.approve(&mut pass);
        let first = commands.requests().next().unwrap();
        let reply = commands.replies.iter().find(|(id, _)| *id == first.id).map(|(_, reply)| reply);
        assert!(holds(reply.ok_or(&first.state)), "{lines:?}");
    }
}
