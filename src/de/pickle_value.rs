//! Conversions to and from `serde_pickle::Value`.

use std::collections::{BTreeMap, BTreeSet};

use serde_pickle::{HashableValue, Value as Tree};

use super::compound::Key;
use super::context::{Context, Lender};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::pickle::{Graph, GraphBuilder, Items, Kind, Node, Value};
use crate::python::{Data, Leaf};

/// Copies a value that holds only builtins. Shared parts are repeated, dicts and sets are sorted,
/// and a `bytearray` becomes bytes.
///
/// # Errors
///
/// If the value holds an instance, a global, a lone surrogate or a cycle, has keys that
/// serde-pickle cannot tell apart, or is past the [`Limits`].
impl TryFrom<Value<'_>> for Tree {
    type Error = Error;

    fn try_from(value: Value<'_>) -> Result<Self> {
        tree(&mut Context::new(Lender::Cell(&[]), value.graph()), value)
    }
}

fn tree<'g>(cx: &mut Context<'_, 'g>, value: Value<'g>) -> Result<Tree> {
    let data = cx.walk.budget.visit(value)?;
    Ok(match (value.kind(), data) {
        (Kind::None, _) => Tree::None,
        (Kind::Bool(value), _) => Tree::Bool(value),
        (Kind::Int(value), _) => Tree::I64(value),
        (Kind::BigInt(value), _) => Tree::Int(num_bigint::BigInt::from_signed_bytes_le(
            value.as_le_bytes(),
        )),
        (Kind::Float(value), _) => Tree::F64(value),
        (Kind::Str(_) | Kind::Py2Str(_), Data::Leaf(Leaf::Str(text))) => {
            Tree::String(text.to_owned())
        }
        (_, Data::Leaf(Leaf::Bytes(bytes))) => Tree::Bytes(bytes.to_owned()),
        (Kind::List(items), _) => Tree::List(trees(cx, items)?),
        (Kind::Tuple(items), _) => Tree::Tuple(trees(cx, items)?),
        (Kind::Set(items), _) => Tree::Set(members(cx, items)?),
        (Kind::FrozenSet(items), _) => Tree::FrozenSet(members(cx, items)?),
        (Kind::Dict(entries), _) => cx.nested(|cx| {
            let mut dict = BTreeMap::new();
            for (key, value) in entries {
                let mut entry = || Ok((hashable(tree(cx, key)?)?, tree(cx, value)?));
                let (key, value) = entry().map_err(|error| Key::Value(key).locate(error))?;
                dict.insert(key, value);
            }
            all_distinct(dict.len(), entries.len()).map(|()| Tree::Dict(dict))
        })?,
        (Kind::SurrogateStr(_), _) => return Err(cannot_hold("a str with a lone surrogate")),
        (_, Data::Leaf(Leaf::Global(name))) => return Err(cannot_hold(name)),
        (_, Data::Record(instance)) => {
            return Err(cannot_hold(format!("an instance of {}", instance.class())));
        }
        _ => return Err(cannot_hold("an instance of a class")),
    })
}

fn cannot_hold(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("a serde_pickle::Value cannot hold {what}"))
}

fn all_distinct(kept: usize, given: usize) -> Result<()> {
    if kept != given {
        return Err(cannot_hold("two keys that it takes to be equal"));
    }
    Ok(())
}

fn trees<'g>(cx: &mut Context<'_, 'g>, items: Items<'g>) -> Result<Vec<Tree>> {
    cx.nested(|cx| {
        let items = items.iter().enumerate();
        items
            .map(|(index, item)| tree(cx, item).map_err(|error| error.under_index(index)))
            .collect()
    })
}

fn members<'g>(cx: &mut Context<'_, 'g>, items: Items<'g>) -> Result<BTreeSet<HashableValue>> {
    let mut members = BTreeSet::new();
    // One by one, as sorting may panic on an order that is not total, which NaN makes it.
    for member in trees(cx, items)? {
        members.insert(hashable(member)?);
    }
    all_distinct(members.len(), items.len()).map(|()| members)
}

fn hashable(tree: Tree) -> Result<HashableValue> {
    tree.into_hashable()
        .map_err(|_| cannot_hold("a key that is not hashable"))
}

/// Copies a value into a graph.
///
/// # Errors
///
/// If the value is past the default [`Limits`].
impl TryFrom<&Tree> for Graph<'static> {
    type Error = Error;

    fn try_from(tree: &Tree) -> Result<Self> {
        let builder = GraphBuilder::new();
        let root = node(&builder, tree, 0)?;
        builder.finish(root)
    }
}

fn node(b: &GraphBuilder, tree: &Tree, depth: usize) -> Result<Node> {
    Limits::new().check_serde_depth(depth)?;
    let child = |tree| node(b, tree, depth + 1);
    let key = |key| key_node(b, key, depth + 1);
    Ok(match tree {
        Tree::None => b.none(),
        Tree::Bool(value) => b.bool(*value),
        Tree::I64(value) => b.int(*value),
        Tree::Int(value) => b.big_int(&value.to_signed_bytes_le()),
        Tree::F64(value) => b.float(*value),
        Tree::Bytes(bytes) => b.bytes(bytes),
        Tree::String(text) => b.str(text),
        Tree::List(items) => b.list(all(items.iter().map(child))?),
        Tree::Tuple(items) => b.tuple(all(items.iter().map(child))?),
        Tree::Set(members) => b.set(all(members.iter().map(key))?),
        Tree::FrozenSet(members) => b.frozenset(all(members.iter().map(key))?),
        Tree::Dict(entries) => b.dict(all(entries
            .iter()
            .map(|(name, value)| Ok((key(name)?, child(value)?))))?),
    })
}

fn key_node(b: &GraphBuilder, key: &HashableValue, depth: usize) -> Result<Node> {
    Limits::new().check_serde_depth(depth)?;
    let child = |key| key_node(b, key, depth + 1);
    match key {
        HashableValue::Tuple(items) => Ok(b.tuple(all(items.iter().map(child))?)),
        HashableValue::FrozenSet(members) => Ok(b.frozenset(all(members.iter().map(child))?)),
        leaf => node(b, &leaf.clone().into_value(), depth),
    }
}

fn all<T>(results: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    results.collect()
}
