//! Inference: its thresholds, and that order and split never change a plan.

use std::collections::BTreeMap;

use arrow_pickle::PickledObjectArray;
use arrow_pickle::pickle::{Graph, GraphBuilder, Node};
use arrow_pickle::unpack::{Options, Plan, Summary};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value as Json, json};

use crate::unpack::{apply, batch_of, objects};
use crate::values::written;

fn summary(objects: &PickledObjectArray) -> Summary {
    let mut summary = Summary::new();
    summary.update(&batch_of(objects), &Options::new()).unwrap();
    summary
}

fn assert_fits(objects: &PickledObjectArray, plan: &Plan) {
    let saved = Plan::from_json(&plan.to_json()).unwrap();
    assert_eq!(saved.to_json(), plan.to_json());
    let (batches, _) = apply(&batch_of(objects), &saved, &Options::new())
        .unwrap_or_else(|error| panic!("{error}, under {plan}"));
    let array = batches[0].column(0);
    array.to_data().validate_full().unwrap();
    assert_eq!(array.len(), objects.len());
    assert_eq!(array.data_type(), plan.field(&["obj"]).unwrap().data_type());
}

/// The pickles of each kind of value that Python wrote, by name.
fn pickles_by_name() -> BTreeMap<&'static str, Vec<&'static [u8]>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for case in written() {
        groups.entry(&*case.name).or_default().push(&*case.pickle);
    }
    groups
}

#[test]
fn each_real_value_fits_its_plan_alone_and_beside_the_next() {
    let groups = Vec::from_iter(pickles_by_name().into_values());
    let pairs = groups.windows(2).map(|pair| vec![pair[0][0], pair[1][0]]);
    for cells in groups.iter().cloned().chain(pairs) {
        let objects = PickledObjectArray::try_from_pickles(cells.iter().map(Some)).unwrap();
        assert_fits(&objects, &summary(&objects).plan());
    }
}

/// A value whose leaves are places in a row of real values.
#[derive(Clone, Debug)]
enum Tree {
    None,
    Leaf(usize),
    List(Vec<Tree>),
    Tuple(Vec<Tree>),
    Dict(BTreeMap<&'static str, Tree>),
    IntKeys(Vec<Tree>),
    Instance(&'static str, BTreeMap<&'static str, Tree>),
}

impl Tree {
    fn build(&self, b: &GraphBuilder, leaves: &[Graph<'_>]) -> Node {
        let all = |items: &[Self]| Vec::from_iter(items.iter().map(|item| item.build(b, leaves)));
        let named = |fields: &BTreeMap<&'static str, Self>| {
            Vec::from_iter(fields.iter().map(|(key, v)| (*key, v.build(b, leaves))))
        };
        match self {
            Self::None => b.none(),
            Self::Leaf(index) => b.copy(leaves[*index].root()),
            Self::List(items) => b.list(all(items)),
            Self::Tuple(items) => b.tuple(all(items)),
            Self::Dict(fields) => b.dict(named(fields).into_iter().map(|(k, v)| (b.str(k), v))),
            Self::IntKeys(items) => b.dict((0..).map(|key| b.int(key)).zip(all(items))),
            Self::Instance(class, fields) => b.instance("app", class, named(fields)),
        }
    }
}

const LEAVES: usize = 3;

/// Values of one family at each level, since a mix of families is only ever JSON.
fn trees(families: &[u8]) -> BoxedStrategy<Tree> {
    let Some((family, rest)) = families.split_first() else {
        return prop_oneof![1 => Just(Tree::None), 6 => (0..LEAVES).prop_map(Tree::Leaf)].boxed();
    };
    let items = |sizes| prop::collection::vec(trees(rest), sizes);
    let keys = prop::sample::select(&["a", "A", "b", "c", "1"][..]);
    let fields = prop::collection::btree_map(keys, trees(rest), 0..3);
    let classes = prop::sample::select(&["P", "Q"][..]);
    let tree = match family {
        0 => items(2..3).prop_map(Tree::Tuple).boxed(),
        1 => prop_oneof![
            items(0..3).prop_map(Tree::List),
            items(1..3).prop_map(Tree::Tuple)
        ]
        .boxed(),
        2 => fields.prop_map(Tree::Dict).boxed(),
        3 => prop_oneof![
            fields.prop_map(Tree::Dict),
            items(0..2).prop_map(Tree::IntKeys)
        ]
        .boxed(),
        _ => (classes, fields)
            .prop_map(|(class, fields)| Tree::Instance(class, fields))
            .boxed(),
    };
    prop_oneof![1 => Just(Tree::None), 9 => tree].boxed()
}

#[test]
fn any_order_and_split_gives_one_plan_which_fits() {
    // Sorted by name, so neighbours are mostly of one type.
    let groups = Vec::from_iter(pickles_by_name().into_values());
    let rows = prop::collection::vec(0..5_u8, 0..3).prop_flat_map(|families| {
        // A row, its place in another order, and the part that it goes to.
        prop::collection::vec((trees(&families), any::<u8>(), 0..3_usize), 1..6)
    });
    let config = Config {
        cases: 800,
        failure_persistence: None,
        ..Config::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&(0..groups.len() - LEAVES, rows), |(first, mut rows)| {
        let leaves = groups[first..][..LEAVES].iter();
        let leaves =
            Vec::from_iter(leaves.map(|group| Graph::decode(group[group.len() - 1]).unwrap()));
        let column = |rows: &mut dyn Iterator<Item = &(Tree, u8, usize)>| {
            let graphs = Vec::from_iter(rows.map(|(tree, ..)| {
                let builder = GraphBuilder::new();
                let root = tree.build(&builder, &leaves);
                builder.finish(root).unwrap()
            }));
            PickledObjectArray::try_from_values(graphs.iter().map(|g| Some(g.root()))).unwrap()
        };
        let whole = column(&mut rows.iter());
        let plan = summary(&whole).plan();
        assert_fits(&whole, &plan);

        rows.sort_by_key(|row| row.1);
        let mut merged = Summary::new();
        for part in 0..3 {
            let part = summary(&column(&mut rows.iter().filter(|row| row.2 == part)));
            merged.merge(Summary::from_bytes(&part.to_bytes()).unwrap());
        }
        // As JSON, since the order of a struct's fields counts.
        prop_assert_eq!(merged.plan().to_json(), plan.to_json());
        Ok(())
    });
    outcome.unwrap();
}

/// The plan of `rows`, which must be that of its halves too, and fit.
fn inferred(rows: impl IntoIterator<Item = Json>) -> String {
    let objects = objects(Json::from_iter(rows));
    let (plan, half) = (summary(&objects).plan(), objects.len() / 2);
    let mut merged = summary(&objects.slice(half, objects.len() - half));
    merged.merge(Summary::from_bytes(&summary(&objects.slice(0, half)).to_bytes()).unwrap());
    assert_eq!(merged.plan().to_json(), plan.to_json());
    assert_fits(&objects, &plan);
    plan.to_string()["obj: ".len()..].trim_end().to_owned()
}

fn dict(keys: impl IntoIterator<Item = usize>, value: impl Fn(usize) -> Json) -> Json {
    Json::from_iter(keys.into_iter().map(|key| (format!("k{key}"), value(key))))
}

#[test]
fn many_or_sparse_keys_make_a_map() {
    let int = |_| json!(1);
    let mixed = |key: usize| [json!(1), json!("a")][key % 2].clone();
    let is_struct = |text: String| text.starts_with("struct<k0: int64");
    assert!(is_struct(inferred([dict(0..500, int), dict(0..1000, int)])));
    let wide = [dict(0..501, int), dict(501..1001, int)];
    assert_eq!(inferred(wide), "map<utf8, int64>");

    assert!(is_struct(inferred((0..32).map(|key| dict([key], int)))));
    assert_eq!(
        inferred((0..33).map(|key| dict([key], int))),
        "map<utf8, int64>"
    );
    assert!(is_struct(inferred((0..256).map(|key| dict([key], mixed)))));
    assert_eq!(
        inferred((0..257).map(|key| dict([key], mixed))),
        "map<utf8, kinds<str: utf8, int: int64>>"
    );
}

#[test]
fn optional_keys_keep_their_order() {
    let rows = [&[("z", 1), ("a", 1)][..], &[("z", 1), ("m", 1), ("a", 1)]];
    let rows = rows.map(|row| Some(indexmap::IndexMap::<_, _>::from_iter(row.iter().copied())));
    let plan = summary(&PickledObjectArray::try_from_serialize(rows).unwrap()).plan();
    assert_eq!(
        plan.to_string(),
        "obj: struct<z: int64, m: int64, a: int64>\n"
    );
}

#[test]
fn deep_and_wide_trees_are_cut() {
    let deep = (0..60).fold(json!(1), |inner, _| json!({"a": inner}));
    assert_eq!(
        inferred([deep.clone(), deep]),
        format!("{}json{}", "struct<a: ".repeat(20), ">".repeat(20))
    );
    let wide = (0..14).fold(json!(1), |inner, _| json!({"l": inner, "r": inner}));
    assert_eq!(inferred([wide]).matches("json").count(), 4096);
}

#[test]
fn bytes_that_are_no_summary_are_refused() {
    let bytes = summary(&objects(json!([{"a": 1}]))).to_bytes();
    for bytes in [&b""[..], b"[2,[]]", &bytes[..bytes.len() - 1]] {
        assert!(Summary::from_bytes(bytes).is_err());
    }
}
