//! Lays out the picture of an environment's dependencies: a row for each, indented by its distance.
//!
//! Those that it depends on are above it and its dependants below, so the picture grows downwards and fits a phone.

use crate::service::overview::{EnvironmentInfo, Neighbour, Neighbours};

/// In pixels.
const ROW: usize = 40;
pub const HEIGHT: usize = 28;
const INDENT: usize = 32;
/// From a box's left side to the lines that leave or enter it.
const RAIL: usize = 14;
/// A little over the width of a character of the style sheet's fixed-width font.
const CHARACTER: usize = 8;

pub struct Graph {
    pub width: usize,
    pub height: usize,
    pub boxes: Vec<Box>,
    /// SVG paths, each from an environment to one that depends on it.
    pub arrows: Vec<String>,
    /// How many are left out.
    pub more_upstream: usize,
    pub more_downstream: usize,
}

pub struct Box {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub id: String,
    pub name: String,
    pub badge: &'static str,
    /// In words, for those who cannot see the picture. `None` for the page's own environment.
    pub relation: Option<&'static str>,
}

impl Box {
    fn new(environment: &EnvironmentInfo, row: usize, depth: usize, relation: Option<&'static str>) -> Self {
        let (name, badge) = (environment.name.clone(), environment.badge());
        let width = (name.chars().count() + badge.len() + 4) * CHARACTER;
        Self { x: 1 + depth * INDENT, y: 1 + row * ROW, width, id: environment.id.clone(), name, badge, relation }
    }
}

impl Graph {
    /// `None` if it stands alone.
    pub fn of(own: &EnvironmentInfo, [upstream, downstream]: [Neighbours; 2]) -> Option<Self> {
        let middle = upstream.nodes.len();
        let (mut boxes, mut arrows) = (vec![Box::new(own, middle, 0, None)], Vec::new());
        for (side, is_upstream) in [(&upstream, true), (&downstream, false)] {
            // The position in `boxes` of the latest box at each depth.
            let mut path = vec![0];
            for (away, Neighbour { environment, depth }) in (1..).zip(&side.nodes) {
                let (row, relation) =
                    if is_upstream { (middle - away, "upstream") } else { (middle + away, "downstream") };
                let (node, nearer) = (Box::new(environment, row, *depth, Some(relation)), &boxes[path[depth - 1]]);
                let (rail, side, level) = (nearer.x + RAIL, node.x, node.y + HEIGHT / 2);
                arrows.push(match is_upstream {
                    true => format!("M{side} {level}H{rail}V{}", nearer.y),
                    false => format!("M{rail} {}V{level}H{side}", nearer.y + HEIGHT),
                });
                path.truncate(*depth);
                path.push(boxes.len());
                boxes.push(node);
            }
        }
        boxes.sort_by_key(|it| it.y);
        let (width, height) = (boxes.iter().map(|it| it.x + it.width).max()? + 1, boxes.last()?.y + HEIGHT + 1);
        (!arrows.is_empty()).then_some(Self {
            width,
            height,
            boxes,
            arrows,
            more_upstream: upstream.left_out,
            more_downstream: downstream.left_out,
        })
    }
}
