//! Drives the decisions with events in random order, against a model of what really exists.
//!
//! The repository has a standing project, `core`, and two ephemeral ones, of which `web` depends
//! on `db`. One pull request changes those two, and direct pushes change or delete `core`.

use super::cloud::Luck;
use super::world::{Event, Setup, World};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const COMMANDS: [&str; 8] =
    ["destroy", "destroy -p db", "destroy -p web", "up", "extend 1h", "plan", "cancel", "forget -p web"];

fn event() -> impl Strategy<Value = Event> {
    let luck = select(&[Luck::Good, Luck::Good, Luck::Good, Luck::Fails, Luck::DiesEarly, Luck::DiesLate][..]);
    prop_oneof![
        8 => Just(Event::Pass),
        8 => (0..4_usize, luck).prop_map(|(index, luck)| Event::Finish(index, luck)),
        8 => Just(Event::Settle),
        5 => Just(Event::Approve),
        3 => select(&COMMANDS[..]).prop_map(Event::Say),
        2 => (prop::bool::weighted(0.7), prop::bool::weighted(0.8)).prop_map(|(web, parses)| Event::Push { web, parses }),
        2 => any::<bool>().prop_map(|core| Event::PushToMain { core }),
        3 => any::<bool>().prop_map(|open| Event::Set { open }),
        2 => select(&[10, 4000_u64][..]).prop_map(Event::Wait),
        2 => (0..3_usize, any::<bool>()).prop_map(|(index, replaced)| Event::LoseState { index, replaced }),
    ]
}

fn setup() -> impl Strategy<Value = Setup> {
    any::<[bool; 4]>().prop_map(|[auto, auto_teardown, destroy_on_delete, delete_state]| Setup {
        auto,
        auto_teardown,
        destroy_on_delete,
        delete_state,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 192, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_is_forgotten_and_nothing_is_destroyed_by_omission(
        setup in setup(),
        starts_live in prop::bool::weighted(0.7),
        events in prop::collection::vec(event(), 5..50),
    ) {
        let mut world = World::new(setup);
        // Chance alone would seldom get far enough to have something to lose.
        let opening = [Event::Settle, Event::Approve, Event::Settle].into_iter().filter(|_| starts_live);
        for event in opening.chain(events) {
            world.undergo(event);
        }
        // With good luck and a willing writer, every teardown ends, or says why it cannot.
        world.undergo(Event::Set { open: false });
        world.undergo(Event::Settle);
        for event in [Event::Say("destroy"), Event::Approve, Event::Approve] {
            world.undergo(event);
            world.undergo(Event::Settle);
        }
        for environment in world.environments.values().filter(|environment| environment.is_ephemeral()) {
            let waits_for = environment.waits_for.as_deref().unwrap_or_default();
            prop_assert!(environment.is_terminating(), "{environment:#?}");
            prop_assert!(waits_for.contains("lost") || waits_for.contains("dependants"), "{environment:#?}");
            prop_assert!(world.cloud.has_lost_a_state(), "{environment:#?}");
        }
    }
}
