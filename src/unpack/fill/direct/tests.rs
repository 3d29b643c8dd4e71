//! The direct path gives the arrays, the report, the summary and the errors of the general one.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeBinaryArray};
use arrow_schema::{DataType, Field};
use foldhash::quality::FixedState;
use indexmap::IndexMap;

use crate::io::{ReadOptions, Reader};
use crate::unpack::fill::Filler;
use crate::unpack::infer::node::{Node, Shape};
use crate::unpack::infer::record::Owner;
use crate::unpack::infer::{ColumnSummary, choose};
use crate::unpack::kind::Kind;
use crate::unpack::types::Type;
use crate::unpack::{Options, Report, ValuePath};
use crate::{CellPolicy, OnError, PickledObjectArray};

type Cells = Vec<Option<Vec<u8>>>;

static SHAPES: LazyLock<IndexMap<String, Cells>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/shapes.parquet");
    let mut shapes = IndexMap::<_, Cells>::new();
    for batch in Reader::open(path, &ReadOptions::new()).unwrap() {
        let batch = batch.unwrap();
        let (names, cells) = (
            batch["shape"].as_string::<i32>(),
            batch["cell"].as_binary::<i64>(),
        );
        for (name, cell) in names.iter().flatten().zip(cells) {
            shapes
                .entry(name.to_owned())
                .or_default()
                .push(cell.map(Vec::from));
        }
    }
    shapes
});

fn objects(cells: &[Option<Vec<u8>>]) -> PickledObjectArray {
    let cells = LargeBinaryArray::from_iter(cells.iter().map(Option::as_ref));
    PickledObjectArray::try_from_storage(&cells).unwrap()
}

fn infer(cells: &[Option<Vec<u8>>]) -> choose::Chosen {
    let mut summary = ColumnSummary::default();
    summary
        .update(&objects(cells), &Options::new(), |_| {})
        .unwrap();
    choose::column(&summary.root, summary.style)
}

fn options(on_error: OnError) -> Options {
    Options::new().with_policy(CellPolicy::new().with_on_error(on_error))
}

/// All that a plan can depend on, without the order in which it was met.
fn describe(node: &Node) -> String {
    let mut node = node.clone();
    // Whether a NaN is counted among the floats depends on which came first.
    if let Some(nan) = node.variants.iter().position(|v| v.kind == Kind::Nan)
        && node.variants.iter().any(|v| v.kind == Kind::Float)
    {
        let nan = node.variants.remove(nan);
        node.variant(Kind::Float).merge(nan);
    }
    let mut variants = Vec::from_iter(node.variants.iter_mut().map(|variant| {
        let shape = match &mut variant.shape {
            Shape::Record(record) => {
                let classes = match &record.owner {
                    Owner::Classes(classes) => {
                        Vec::from_iter(classes.iter().map(|c| format!("{c:?}")))
                    }
                    other => vec![format!("{other:?}")],
                };
                let owners = |bits: u64| {
                    let owners = (0..)
                        .zip(&classes)
                        .filter(|(at, _)| bits >> at & 1 == 1_u64);
                    std::collections::BTreeSet::from_iter(owners.map(|(_, class)| class))
                };
                let members = record.members().into_iter().map(|(key, member)| {
                    (
                        key,
                        member.position,
                        owners(member.owners),
                        describe(&member.node),
                    )
                });
                format!("{:?} {:?}", owners(u64::MAX), Vec::from_iter(members))
            }
            shape => {
                let nodes = shape.nodes_mut().into_iter();
                let nodes = Vec::from_iter(nodes.map(|node| describe(&std::mem::take(node))));
                format!("{shape:?} {nodes:?}")
            }
        };
        let shape = shape.replace(['\\', '"'], "");
        format!(
            "{:?} {} {:?} {shape}",
            variant.kind, variant.count, variant.original
        )
    }));
    variants.sort();
    format!("{} {:?} {variants:?}", node.nulls, node.null)
}

/// Fills `cells` in three batches both ways. Gives the last array, and how many of its cells were
/// read directly.
fn assert_alike(
    name: &str,
    cells: &[Option<Vec<u8>>],
    options: &Options,
    summarises: bool,
    new: impl Fn(&Options) -> Filler,
) -> (Option<ArrayRef>, usize) {
    let mut fillers =
        [true, false].map(|shortcuts| new(&options.clone().with_shortcuts(shortcuts)));
    let mut last = None;
    for batch in cells.chunks(cells.len().div_ceil(3)) {
        let [fast, plain] = fillers.each_mut().map(|filler| {
            let (mut summary, mut report) = (ColumnSummary::default(), Report::default());
            let filled = filler.fill(
                &objects(batch),
                u64::MAX,
                summarises.then_some(&mut summary),
            );
            filler.take_losses(&mut report);
            let bad = filler.take_error().map(|error| error.to_string());
            let filled = filled.map_err(|error| error.to_string());
            filled.map(|array| (array, report.to_json(), bad, describe(&summary.root)))
        });
        assert_eq!(fast, plain, "{name}");
        last = fast.ok().and_then(|(array, ..)| array);
    }
    (
        last,
        fillers[0]
            .direct
            .as_ref()
            .map_or(0, |direct| direct.batch.cells),
    )
}

fn assert_fills_alike(
    name: &str,
    cells: &[Option<Vec<u8>>],
    plan: &choose::Chosen,
    on_error: OnError,
) -> (Option<ArrayRef>, usize) {
    let planned = (&plan.target, Some(&plan.python));
    let new = |options: &Options| {
        Filler::try_new(name.into(), planned, ValuePath::new(), options).unwrap()
    };
    assert_alike(name, cells, &options(on_error), true, new)
}

/// Paths to some parts of an array, each with the type of that part.
fn parts(data_type: &DataType, path: ValuePath, found: &mut Vec<(ValuePath, Type)>) {
    let own = Type::from_field(&Field::new("", data_type.clone(), true));
    found.extend(own.ok().map(|own| (path.clone(), own)));
    match data_type {
        DataType::Struct(fields) => {
            for (field, index) in fields.iter().zip(0..3) {
                let is_position = field.name().parse::<i64>().is_ok();
                let path = path.clone();
                let path = if is_position {
                    path.index(index)
                } else {
                    path.key(field.name())
                };
                parts(field.data_type(), path, found);
            }
        }
        DataType::List(item) | DataType::FixedSizeList(item, _) => {
            parts(
                item.data_type(),
                path.index(-(found.len() as i64 % 2)),
                found,
            );
        }
        _ => {}
    }
}

fn assert_extracts_alike(name: &str, cells: &[Option<Vec<u8>>], array: &ArrayRef) {
    let mut found = vec![(ValuePath::new().key("absent"), Type::Int64)];
    parts(array.data_type(), ValuePath::new(), &mut found);
    for (index, (path, target)) in found.into_iter().enumerate().take(10) {
        let new = |options: &Options| {
            let filler = Filler::try_new(name.into(), (&target, None), path.clone(), options);
            let mut filler = filler.unwrap();
            filler.set_misfit_is_null(index % 2 == 0);
            filler
        };
        assert_alike(
            &format!("{name}: {path}"),
            cells,
            &options(OnError::Null),
            false,
            new,
        );
    }
}

#[test]
fn usual_shapes_are_read_directly_once_they_have_been_met() {
    for (name, cells) in SHAPES.iter().filter(|(name, _)| name.starts_with("usual_")) {
        let thrice = [&cells[..], cells, cells].concat();
        let (_, direct) = assert_fills_alike(name, &thrice, &infer(cells), OnError::Fail);
        assert_eq!(direct, cells.len(), "{name}");
    }
}

#[test]
fn a_path_is_followed_directly() {
    for (name, path, target) in [
        ("usual_pydantic", "address.city", Type::Utf8),
        ("usual_tokens", "[0].text", Type::Utf8),
        ("usual_sparse", "id", Type::Int64),
        ("usual_embedded", "b[0]", Type::Float64),
        ("usual_ordered", "a", Type::Int64),
    ] {
        let (cells, path) = (&SHAPES[name][..], path.parse::<ValuePath>().unwrap());
        let new = |options: &Options| {
            Filler::try_new(name.into(), (&target, None), path.clone(), options).unwrap()
        };
        let (_, direct) = assert_alike(name, &[cells; 3].concat(), &Options::new(), false, new);
        assert_eq!(direct, cells.len(), "{name}");
    }
}

#[test]
fn every_shape_is_alike_under_its_own_plan_and_under_a_guess() {
    for (name, cells) in SHAPES.iter().filter(|(name, _)| *name != "usual_frames") {
        let mut cells = cells.clone();
        cells.insert(cells.len() / 2, None);
        let (array, _) = assert_fills_alike(name, &cells, &infer(&cells), OnError::Fail);
        assert_extracts_alike(name, &cells, &array.expect("a plan fits its own rows"));
        for on_error in [OnError::Fail, OnError::Null] {
            assert_fills_alike(name, &cells, &infer(&cells[..2]), on_error);
        }
    }
}

/// Each change comes after enough sound cells to keep the direct path from resting.
#[test]
fn changed_cells_are_alike() {
    const STRAYS: &[u8] = b"\x94h0(2Nabesut\x85\x86R\x81]})\x88K\x93q.\x00\x01\x02\x03\xff\xc3\x95";
    for (name, sound) in SHAPES.iter().filter(|(name, _)| *name != "usual_frames") {
        let mut cells = sound.clone();
        for round in 0..16 {
            let random =
                |purpose: u8| FixedState::default().hash_one((name, round, purpose)) as usize;
            let mut cell = sound[random(0) % sound.len()].clone().unwrap();
            // Most changes are after any definition.
            let at = cell.len() - 1 - random(1) % cell.len().min(40 << (round % 4 * 2));
            match (random(2) % 5, STRAYS[random(3) % STRAYS.len()]) {
                (0, byte) => cell[at] = byte,
                (1, _) => cell[at] = cell[at].wrapping_add(1),
                (2, _) => cell[at] = cell[at].wrapping_sub(1),
                (3, byte) => cell.insert(at, byte),
                _ => drop(cell.remove(at)),
            }
            if let [_, _, 0x95, frame @ ..] = &mut cell[..] {
                frame.iter_mut().take(8).for_each(|byte| *byte = 0);
            }
            // The second may be read by what was learnt from the first.
            cells.extend([Some(cell.clone()), Some(cell)]);
            cells.extend(sound.iter().cycle().skip(round * 6).take(6).cloned());
        }
        let (array, _) = assert_fills_alike(name, &cells, &infer(sound), OnError::Null);
        assert_extracts_alike(name, &cells[..60], &array.expect("bad cells are null"));
    }
}
