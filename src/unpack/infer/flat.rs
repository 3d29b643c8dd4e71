//! A tree of nodes as a list, each node before its children. Nested, it would be deeper than
//! serde_json reads.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::node::{MOST_LEVELS, Node};

/// An object of a library adds nodes that are no level of their own.
const DEEPEST: usize = 8 * MOST_LEVELS;

pub(super) fn serialize<S: Serializer>(root: &Node, serializer: S) -> Result<S::Ok, S::Error> {
    let (mut nodes, mut pending) = (Vec::new(), vec![root.clone()]);
    while let Some(mut node) = pending.pop() {
        pending.extend(children(&mut node).rev().map(std::mem::take));
        nodes.push(node);
    }
    nodes.serialize(serializer)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Node, D::Error> {
    let mut nodes = Vec::deserialize(deserializer)?.into_iter();
    let root = tree(&mut nodes, DEEPEST).filter(|_| nodes.len() == 0);
    root.ok_or_else(|| de::Error::custom("the nodes are no tree"))
}

fn tree(nodes: &mut impl Iterator<Item = Node>, levels: usize) -> Option<Node> {
    let mut node = nodes.next()?;
    for child in children(&mut node) {
        *child = tree(nodes, levels.checked_sub(1)?)?;
    }
    Some(node)
}

fn children(node: &mut Node) -> impl DoubleEndedIterator<Item = &mut Node> {
    (node.variants.iter_mut()).flat_map(|variant| variant.shape.nodes_mut())
}
