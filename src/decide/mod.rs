//! Facts in, writes out. Nothing here does I/O, reads a clock or draws a random number.
//!
//! [`decide`] serves a pull request or a drift issue, [`branch`] a base branch, and [`operator`]
//! the command line. Every apply and destroy passes `gate`, and every change to an environment's
//! record is a step of [`lifecycle`].

mod approvals;
pub mod branch;
mod dependants;
mod draft;
mod facts;
mod faults;
mod gate;
pub mod gone;
mod inputs;
pub mod late;
pub mod lifecycle;
mod locate;
mod members;
pub mod operator;
mod orders;
mod overrides;
mod ownership;
mod planning;
mod proofs;
pub mod queue;
mod reuse;
mod served;
mod speech;
pub mod statuses;
mod submission;
mod target;
mod tip;
mod upkeep;
mod wants;

use jiff::Timestamp;

pub use facts::{Facts, PlanBlocker, PullFacts, Review};
pub use faults::faults;
pub use planning::note_posted;
pub use speech::run_view;
pub use tip::ProjectTree;

use crate::model::{Checkout, CommandState, Records, SubjectState, Writes};
use draft::PassState;

pub struct Decision {
    pub writes: Writes,
    /// To be stored before the writes, whose runs start from them.
    pub sources: Vec<Checkout>,
    /// As it stands once the writes are made. It holds the report's view.
    pub subject_state: SubjectState,
    /// Whether that view shows the plans on offer, as against new ones being made.
    pub shows_offer: bool,
    pub signals: statuses::Statuses,
    /// Whether a drift issue should be open.
    pub needs_attention: Option<bool>,
    /// It waits for another environment or a lock, and is to be woken when any of them changes.
    pub is_blocked: bool,
    /// A plan, a proof or a read is under way.
    pub awaits_results: bool,
    /// When time alone will change the decision.
    pub again: Option<Timestamp>,
}

/// Each stage sees what the ones before it did, so their order is the policy.
pub fn decide(facts: &Facts, records: Records) -> Decision {
    let mut pass = PassState::new(facts, records);
    reuse::follow_head(&mut pass);
    upkeep::follow_events(&mut pass);
    let asks = orders::obey(&mut pass);
    upkeep::settle(&mut pass);
    planning::start_runs(&mut pass, &asks);
    planning::renew_offer(&mut pass);
    let holds = approvals::grant(&mut pass);

    let members = members::of(&pass);
    proofs::follow(&mut pass, &members);
    speech::answer(&mut pass, &members);
    speech::notify(&mut pass, &members);
    upkeep::tidy(&mut pass, &members, &holds);
    served::note(&mut pass, &members);
    pass.subject_state.view = speech::view(&pass, &members, &holds);
    let signals = statuses::signals(&pass, &members);
    let needs_attention = members::need_attention(&members);
    let shows_offer = !members.iter().any(members::ProjectStatus::is_planning);
    let is_blocked = !holds.is_empty() || members.iter().any(|member| member.desired.is_blocked());
    let has_a_push = pass.commands.iter().any(|request| matches!(request.state, CommandState::Fixing { .. }));
    let again = if has_a_push { Some(facts.now) } else { upkeep::next_timer(&pass) };
    let awaits_results = pass.runs.values().flatten().any(|run| run.is_active() && !run.operation.writes());
    let (subject_state, sources) = (pass.subject_state.clone(), std::mem::take(&mut pass.sources));
    Decision {
        writes: pass.into_writes(),
        sources,
        subject_state,
        shows_offer,
        signals,
        needs_attention,
        is_blocked,
        awaits_results,
        again,
    }
}
