//! `furrow destroy`: parks a preview, or retries a teardown, perhaps from newer source.

use super::reply::Reply;
use super::{Call, Next};
use crate::command::{Origin, Scope};
use crate::decide::desired::Pass;
use crate::decide::lifecycle::{Environment, TeardownReason};
use crate::model::{CommandState, RunSource};

pub(super) fn run(pass: &mut Pass, call: &Call, from: Option<Origin>) -> Next {
    let environments = call.owned(pass, |environment| environment.is_tearing_down() || environment.is_ephemeral());
    if environments.is_empty() {
        return Next::Reply(Reply::NothingToDestroy);
    }
    if environments.iter().any(|environment| environment.writer.is_some()) {
        return Next::NotYet;
    }
    let sources =
        environments.iter().map(|environment| from.map(|origin| newer_source(pass, environment, origin)).transpose());
    let sources = match sources.collect::<Result<Vec<_>, _>>() {
        Ok(sources) => sources,
        Err(reply) => return Next::Reply(*reply),
    };
    let now = pass.facts.now;
    for (environment, source) in environments.iter().zip(sources) {
        pass.edit(&environment.state_id, |environment| {
            environment.tear_down(TeardownReason::Asked, now);
            environment.retry_teardown(source.zip(from), now);
        });
        call.request_plan(pass, &environment.state_id, Scope::default());
    }
    Next::Wait(CommandState::Planning)
}

/// The last apply's variables and state, with the code of the head or of the default branch.
fn newer_source(pass: &mut Pass, environment: &Environment, origin: Origin) -> Result<RunSource, Box<Reply>> {
    let facts = pass.facts;
    let tree = match (origin, &facts.proposed, facts.pull()) {
        (Origin::Default, ..) => &facts.default,
        (Origin::Head, _, Some(pull)) if !pass.may_plan_head() => {
            return Err(Reply::Untrusted(pull.head.clone()).into());
        }
        (Origin::Head, Some(Ok(tree)), _) => tree,
        (Origin::Head, proposed, _) => return Err(Reply::HeadUnreadable(proposed.clone().and_then(Result::err)).into()),
    };
    let missing = || Reply::NotInSource { origin, project: environment.project.clone() };
    let (located, _) = tree.at(&environment.state_id).ok_or_else(missing)?;
    pass.writes.checkouts.push(tree.checkout(located));
    let mut source = tree.source(located, facts.pull());
    if let Some(last) = &environment.source {
        (source.variables, source.inputs) = (last.variables.clone(), last.inputs.clone());
    }
    Ok(source)
}
