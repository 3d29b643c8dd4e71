//! Which parts of a graph can be reached from some of its values.

use foldhash::HashSet;

use crate::pickle::{Id, Kind, Object, Value};

/// A set of containers, names and calls. Each is visited once, however often it is shared.
#[derive(Default)]
pub(super) struct Reachable {
    seen: HashSet<Id>,
}

impl Reachable {
    /// Adds all that `starts` lead to, going into only those calls that `enter` accepts.
    pub(super) fn extend<'g>(
        &mut self,
        starts: impl IntoIterator<Item = Value<'g>>,
        enter: impl Fn(Object<'g>) -> bool,
    ) {
        let mut pending = Vec::new();
        let mut meet = |value: Value<'g>, pending: &mut Vec<Value<'g>>| {
            if !is_leaf(value) && self.seen.insert(value.id()) {
                pending.push(value);
            }
        };
        starts.into_iter().for_each(|v| meet(v, &mut pending));
        while let Some(value) = pending.pop() {
            let mut meet = |value| meet(value, &mut pending);
            match value.kind() {
                Kind::Tuple(items)
                | Kind::List(items)
                | Kind::Set(items)
                | Kind::FrozenSet(items) => items.iter().for_each(meet),
                Kind::Dict(entries) => entries.iter().flat_map(<[_; 2]>::from).for_each(meet),
                Kind::PersistentId(id) => meet(id),
                Kind::Object(call) if enter(call) => {
                    [call.callable(), call.args_from(0), call.kwargs_value()]
                        .into_iter()
                        .chain(call.states().iter().flat_map(<[_; 2]>::from))
                        .chain(call.contents())
                        .for_each(meet);
                }
                _ => {}
            }
        }
    }

    pub(super) fn contains(&self, value: Value<'_>) -> bool {
        self.seen.contains(&value.id())
    }
}

fn is_leaf(value: Value<'_>) -> bool {
    use Kind::*;
    match value.kind() {
        Tuple(items) | List(items) | Set(items) | FrozenSet(items) => items.is_empty(),
        Dict(entries) => entries.is_empty(),
        Global(_) | Extension(_) | PersistentId(_) | Object(_) => false,
        _ => true,
    }
}
