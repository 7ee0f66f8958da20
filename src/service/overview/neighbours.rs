//! What an environment depends on, and what depends on it.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use anyhow::Result;
use itertools::Itertools;

use super::{EnvironmentInfo, Overview};
use crate::decide::Environment;
use crate::model::StateId;
use crate::store::Scope;

const MOST_SHOWN: usize = 30;

/// A tree of environments on one side of another. Each is in it once, as near as it can be.
pub struct Neighbours {
    /// Each is followed by those that it leads to.
    pub nodes: Vec<Neighbour>,
    /// How many further ones there are.
    pub left_out: usize,
}

pub struct Neighbour {
    pub environment: EnvironmentInfo,
    /// 1 for a direct one.
    pub depth: usize,
}

impl Overview<'_> {
    /// Those upstream, and those downstream.
    pub async fn neighbours(&self, own: &Environment) -> Result<[Neighbours; 2]> {
        let mut all = self.store.environments_in(&Scope::Only([own.repo.clone()].into())).await?;
        all.sort_by_key(|it| (it.project.clone(), it.pull));
        let by_id: HashMap<&StateId, &Environment> = all.iter().map(|it| (&it.state_id, it)).collect();
        let edges = all.iter().flat_map(|it| it.depends_on.iter().map(move |upstream| (&it.state_id, upstream)));
        let edges = edges.filter(|(_, upstream)| by_id.contains_key(upstream)).collect_vec();
        let sides = [edges.iter().copied().into_group_map(), edges.iter().map(|(a, b)| (*b, *a)).into_group_map()];
        Ok(sides.map(|next| {
            let (nodes, left_out) = tree(&own.state_id, &next, MOST_SHOWN);
            let node = |(id, depth)| Neighbour { environment: self.environment(by_id[id]), depth };
            Neighbours { nodes: nodes.into_iter().map(node).collect(), left_out }
        }))
    }
}

/// The nearest `most` nodes that `root` leads to, depth first and with their depths, and how many more there are.
fn tree<'a>(
    root: &'a StateId,
    next: &HashMap<&'a StateId, Vec<&'a StateId>>,
    most: usize,
) -> (Vec<(&'a StateId, usize)>, usize) {
    let (mut seen, mut pending) = (BTreeSet::from([root]), VecDeque::from([root]));
    let mut children: BTreeMap<&StateId, Vec<&StateId>> = BTreeMap::new();
    while let Some(parent) = pending.pop_front() {
        for child in next.get(parent).into_iter().flatten() {
            if seen.insert(child) {
                children.entry(parent).or_default().extend((seen.len() - 1 <= most).then_some(child));
                pending.push_back(child);
            }
        }
    }
    let (mut nodes, mut stack) = (Vec::new(), vec![(root, 0)]);
    while let Some((node, depth)) = stack.pop() {
        nodes.extend((depth > 0).then_some((node, depth)));
        stack.extend(children.get(node).into_iter().flatten().rev().map(|child| (*child, depth + 1)));
    }
    let left_out = seen.len() - 1 - nodes.len();
    (nodes, left_out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_node_is_shown_once_and_the_nearest_first() {
        let [a, b, c, d, e] = ["a", "b", "c", "d", "e"].map(|name| StateId(name.into()));
        let next = HashMap::from([(&a, vec![&b, &c]), (&b, vec![&c, &d]), (&d, vec![&e, &a])]);
        assert_eq!(tree(&a, &next, 9), (vec![(&b, 1), (&d, 2), (&e, 3), (&c, 1)], 0));
        assert_eq!(tree(&a, &next, 2), (vec![(&b, 1), (&c, 1)], 2));
        assert_eq!(tree(&e, &next, 2), (Vec::new(), 0));
    }
}
