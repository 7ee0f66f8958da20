//! The `state mv` commands that bring each object to its item's new index.

use std::collections::BTreeMap;

use super::matching::Shift;
use crate::model::Engine;

/// `block` is the shifted block's address, or that of one which counts over the same list.
pub fn state_moves(block: String, shift: &Shift, engine: Engine) -> impl Iterator<Item = String> + use<> {
    let spare = shift.block.instances.keys().next_back().map_or(0, |last| last + 1);
    let word = move |index| shell_words::quote(&format!("{block}[{index}]")).into_owned();
    let steps = in_order(shift.removed().collect(), shift.moved().collect(), spare);
    steps.into_iter().map(move |(from, to)| format!("{engine} state mv {} {}", word(from), word(to)))
}

/// Orders the moves so that none lands on an occupied index. Removed items move to `spare` and up, beyond the count,
/// where the next apply destroys them.
fn in_order(removed: Vec<usize>, moves: Vec<(usize, usize)>, mut spare: usize) -> Vec<(usize, usize)> {
    let mut steps = Vec::new();
    for index in removed {
        steps.push((index, spare));
        spare += 1;
    }
    let mut targets: BTreeMap<usize, usize> = moves.iter().copied().collect();
    let mut sources: BTreeMap<usize, usize> = moves.iter().map(|&(from, to)| (to, from)).collect();
    let mut free: Vec<usize> = sources.keys().rev().copied().filter(|to| !targets.contains_key(to)).collect();
    loop {
        while let Some(to) = free.pop() {
            if let Some(from) = sources.remove(&to) {
                targets.remove(&from);
                steps.push((from, to));
                free.push(from);
            }
        }
        // Only cycles remain. Break one by moving an item to the spare index.
        let Some((from, to)) = targets.pop_first() else { return steps };
        steps.push((from, spare));
        sources.insert(to, spare);
        free.push(from);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

        #[test]
        fn every_item_arrives_and_no_step_lands_on_another(
            items in Just((0..9).collect::<Vec<usize>>()).prop_shuffle(),
            old_length in 1..9usize,
            new_length in 1..9usize,
        ) {
            let wanted = &items[..new_length];
            let place = |item: usize| wanted.iter().position(|other| *other == item);
            let removed = (0..old_length).filter(|item| place(*item).is_none()).collect();
            let moves = (0..old_length).filter_map(|item| Some((item, place(item)?))).filter(|(from, to)| from != to);

            let mut state: BTreeMap<usize, usize> = (0..old_length).map(|item| (item, item)).collect();
            for (from, to) in in_order(removed, moves.collect(), old_length.max(new_length)) {
                let item = state.remove(&from).unwrap();
                prop_assert_eq!(state.insert(to, item), None);
            }
            for (index, item) in state {
                prop_assert_eq!(place(item), Some(index).filter(|index| *index < new_length));
            }
        }
    }
}
