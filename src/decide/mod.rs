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

pub use facts::{Facts, Obstacle, PullFacts, Review};
pub use faults::faults;
pub use planning::note_posted;
pub use speech::run_view;
pub use tip::Tip;

use crate::model::{Checkout, Memory, Records, Stage, Writes};
use draft::Draft;

pub struct Decision {
    pub writes: Writes,
    /// To be stored before the writes, whose runs start from them.
    pub sources: Vec<Checkout>,
    /// As it stands once the writes are made. It holds the report's view.
    pub memory: Memory,
    /// Whether that view shows the plans on offer, as against new ones being made.
    pub shows_offer: bool,
    pub signals: statuses::Signals,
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
    let mut draft = Draft::new(facts, records);
    reuse::follow_head(&mut draft);
    upkeep::follow_events(&mut draft);
    let asks = orders::obey(&mut draft);
    upkeep::settle(&mut draft);
    planning::start_runs(&mut draft, &asks);
    planning::renew_offer(&mut draft);
    let holds = approvals::grant(&mut draft);

    let members = members::of(&draft);
    proofs::follow(&mut draft, &members);
    speech::answer(&mut draft, &members);
    speech::notify(&mut draft, &members);
    upkeep::tidy(&mut draft, &members, &holds);
    served::note(&mut draft, &members);
    draft.memory.view = speech::view(&draft, &members, &holds);
    let signals = statuses::signals(&draft, &members);
    let needs_attention = members::need_attention(&members);
    let shows_offer = !members.iter().any(members::Member::is_planning);
    let is_blocked = !holds.is_empty() || members.iter().any(|member| member.want.is_blocked());
    let has_a_push = draft.orders.iter().any(|order| matches!(order.stage, Stage::Fixing { .. }));
    let again = if has_a_push { Some(facts.now) } else { upkeep::next_timer(&draft) };
    let awaits_results = draft.runs.values().flatten().any(|run| run.is_active() && !run.task.writes());
    let (memory, sources) = (draft.memory.clone(), std::mem::take(&mut draft.sources));
    Decision {
        writes: draft.into_writes(),
        sources,
        memory,
        shows_offer,
        signals,
        needs_attention,
        is_blocked,
        awaits_results,
        again,
    }
}
