//! Structural equality of values, in near-linear time whatever their sharing and cycles.

use foldhash::HashMap;

use super::arena::{Slot, Tag};
use super::value::Value;

/// Shorter spans are quicker to compare again than to remember.
const WORTH_REMEMBERING: usize = 64;

impl<'h> PartialEq<Value<'h>> for Value<'_> {
    fn eq(&self, other: &Value<'h>) -> bool {
        let (left, right) = (self.graph, other.graph);
        let mut assumed = Classes::default();
        let mut pending = vec![(
            std::slice::from_ref(&self.slot),
            std::slice::from_ref(&other.slot),
        )];
        while let Some((lefts, rights)) = pending.last_mut() {
            let (a, b) = match (lefts.split_off_first(), rights.split_off_first()) {
                (Some(&a), Some(&b)) if a.tag() == b.tag() => (a, b),
                (None, None) => {
                    pending.pop();
                    continue;
                }
                _ => return false,
            };
            let equal = match a.tag() {
                Tag::None | Tag::Bool | Tag::Int | Tag::Float => a == b,
                _ if a.is_bytes() => {
                    let (x, y) = (left.bytes(a), right.bytes(b));
                    (x.len() >= WORTH_REMEMBERING && !assumed.join(a, b)) || x == y
                }
                Tag::Global | Tag::Extension => {
                    pending.push((
                        &left.arena().globals[a.index()],
                        &right.arena().globals[b.index()],
                    ));
                    true
                }
                _ => {
                    if assumed.join(a, b) {
                        pending.extend(
                            left.arena()
                                .children(a)
                                .into_iter()
                                .zip(right.arena().children(b)),
                        );
                    }
                    let construction =
                        |value: Value<'_>| value.as_object().map(|object| object.construction());
                    construction(self.sibling(a)) == construction(other.sibling(b))
                }
            };
            if !equal {
                return false;
            }
        }
        true
    }
}

impl Eq for Value<'_> {}

/// A node of the left or the right graph.
type Node = (bool, Slot);

/// Nodes that are taken to be equal until a difference shows: a union-find forest.
#[derive(Default)]
struct Classes {
    parents: HashMap<Node, Node>,
}

impl Classes {
    /// Puts the two in one class. False if they already were.
    fn join(&mut self, left: Slot, right: Slot) -> bool {
        let (left, right) = (self.root((false, left)), self.root((true, right)));
        if left != right {
            self.parents.insert(left, right);
        }
        left != right
    }

    fn root(&mut self, mut node: Node) -> Node {
        while let Some(&parent) = self.parents.get(&node) {
            if let Some(&grandparent) = self.parents.get(&parent) {
                self.parents.insert(node, grandparent);
            }
            node = parent;
        }
        node
    }
}
