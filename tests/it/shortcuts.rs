//! The shortcuts give what the plain path gives: the same values, losses, plans and errors.

use std::sync::{Arc, LazyLock};

use arrow_array::cast::AsArray;
use arrow_array::{LargeBinaryArray, RecordBatch};
use arrow_pickle::io::{Dataset, ReadOptions};
use arrow_pickle::pickle::{Decoder, Encoder};
use arrow_pickle::unpack::{Extractor, Options, Plan, Summary, Unpacker};
use arrow_pickle::{Limits, OnError, PickledObjectArray, PickledObjectType};
use arrow_schema::{DataType, Field, Schema};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

type Cell = Vec<u8>;

/// Opcodes that change the stack, the memo or an earlier value, and bytes that break text.
const STRAYS: &[u8] = b"\x94h0(2Nabesut\x85\x86R\x81]})\x88K\x93q.\x00\x01\x02\xff\xc3_";

static COLUMNS: LazyLock<Vec<(Vec<Cell>, Plan)>> = LazyLock::new(|| {
    let corpus = [
        "dataclass_main",
        "map_main",
        "classes_main",
        "ray2_40_dataclass_main",
        "map_module",
    ]
    .map(|case| format!("corpus/ray/{case}"));
    let mut columns = Vec::new();
    for path in ["shortcuts.parquet".to_owned()].iter().chain(&corpus) {
        let dataset = Dataset::open(
            format!("{}/tests/data/{path}", env!("CARGO_MANIFEST_DIR")),
            &ReadOptions::new(),
        );
        let rows = dataset.unwrap().reader().next().unwrap().unwrap();
        for cells in rows
            .columns()
            .iter()
            .filter_map(|column| column.as_binary_opt::<i64>())
        {
            let cells = Vec::from_iter(cells.iter().flatten().take(18).map(Vec::from));
            let plan = summarize(&cells).plan();
            columns.push((cells, plan));
        }
    }
    columns
});

fn batch(cells: &[Cell]) -> RecordBatch {
    let schema = Schema::new(vec![PickledObjectType::field("obj")]);
    RecordBatch::try_new(
        schema.into(),
        vec![Arc::new(LargeBinaryArray::from_iter_values(cells))],
    )
    .unwrap()
}

fn summarize(cells: &[Cell]) -> Summary {
    let mut summary = Summary::new();
    summary.update(&batch(cells), &Options::new()).unwrap();
    summary
}

fn assert_unpacks_alike(cells: &[Cell], plan: &Plan, later: &Summary, options: &Options) {
    let batch = batch(cells);
    let [fast, plain] = [true, false].map(|shortcuts| {
        let options = options.clone().with_shortcuts(shortcuts);
        let unpacker = Unpacker::try_new(batch.schema_ref(), plan, &options);
        let mut unpacker = unpacker.unwrap().with_summary(true);
        let rows = unpacker.unpack(&batch).collect::<Result<Vec<_>, _>>();
        // Beside other rows, a summary shows more of itself than its own plan does.
        let mut summary = unpacker.take_summary();
        let own = summary.plan().to_json();
        summary.merge(later.clone());
        (
            rows.map_err(|error| error.to_string()),
            unpacker.report().to_json(),
            [own, summary.plan().to_json()],
        )
    });
    assert_eq!(
        fast,
        plain,
        "the last cell is {}",
        cells[cells.len() - 1].escape_ascii()
    );
}

/// Paths that some column has, whole or in part, and a type for each to fit or not.
const PARTS: [(&str, DataType); 12] = [
    ("id", DataType::Int64),
    ("id", DataType::Int8),
    ("name", DataType::Utf8),
    ("name.a", DataType::Utf8),
    ("ok", DataType::Boolean),
    ("geo", DataType::Float64),
    ("geo.lat", DataType::Float64),
    ("geo.index", DataType::Float64),
    ("geo.text", DataType::Utf8),
    ("geo.__class__", DataType::Utf8),
    ("a", DataType::Utf8),
    ("n", DataType::Utf8),
];

fn assert_extracts_alike(cells: &[Cell], options: &Options, mismatch_is_null: bool) {
    let objects = PickledObjectArray::try_from_storage(batch(cells).column(0)).unwrap();
    for (path, data_type) in PARTS {
        let [fast, plain] = [true, false].map(|shortcuts| {
            let field = Field::new("part", data_type.clone(), true);
            let options = options.clone().with_shortcuts(shortcuts);
            let extractor = Extractor::try_new(path.parse().unwrap(), field, &options);
            let mut extractor = extractor.unwrap().with_mismatch_as_null(mismatch_is_null);
            let parts = extractor.extract(&objects);
            let parts = parts.map_err(|error| error.to_string());
            (parts, extractor.report().to_json())
        });
        let last = cells[cells.len() - 1].escape_ascii();
        assert_eq!(fast, plain, "{path}; the last cell is {last}");
    }
}

/// Encoding a graph again shows its sharing as well as its values.
fn assert_decodes_alike(cells: &[Cell], limits: Limits) {
    let mut decoders =
        [true, false].map(|shortcuts| Decoder::new().with_limits(limits).with_shortcuts(shortcuts));
    for cell in cells {
        let [fast, plain] = decoders.each_mut().map(|decoder| {
            let graph = decoder.decode(cell).map_err(|error| error.to_string())?;
            let mut again = Vec::new();
            let encoded = Encoder::new()
                .encode(graph.root(), &mut again)
                .map_err(|error| error.to_string());
            Ok::<_, String>((
                graph.trailing_bytes().len(),
                graph.root().to_string(),
                encoded,
                again,
            ))
        });
        assert!(fast == plain, "{}", cell.escape_ascii());
    }
}

/// Changes a cell, and keeps its frame within it.
fn mutate(cell: &mut Cell, how: u8, at: usize, byte: u8) {
    match how % 5 {
        0 => cell[at] = byte,
        1 => cell[at] = cell[at].wrapping_add(1),
        2 => cell[at] = cell[at].wrapping_sub(1),
        3 => cell.insert(at, byte),
        _ => drop(cell.remove(at)),
    }
    if let [_, _, 0x95, frame @ ..] = &mut cell[..]
        && at > 10
    {
        frame.iter_mut().take(8).for_each(|byte| *byte = 0);
    }
}

#[test]
fn whole_columns_are_alike() {
    let summaries = Vec::from_iter(COLUMNS.iter().map(|(cells, _)| summarize(cells)));
    for (cells, plan) in COLUMNS.iter() {
        assert_decodes_alike(cells, Limits::new());
        for later in &summaries {
            assert_unpacks_alike(cells, plan, later, &Options::new());
        }
        assert_extracts_alike(cells, &Options::new(), true);
        assert_extracts_alike(
            cells,
            &Options::new()
                .with_policy(arrow_pickle::CellPolicy::new().with_on_error(OnError::Null)),
            false,
        );
    }
}

#[test]
fn a_cell_that_changes_a_cached_class_leaves_it_whole_for_the_next() {
    let class = b"\x80\x05\x8c\x01m\x94\x8c\x01f\x94\x93\x94]\x94\x85R\x94h\x02h\x04}\x94\x86R0";
    let tails: [&[u8]; 5] = [
        b".",
        b"h\x03K\x01a0.",
        b"K\x01b.",
        b"K\x01a.",
        b"h\x05K\x01K\x02s0.",
    ];
    let order = [0, 0, 0, 1, 0, 2, 0, 3, 0, 4, 0];
    assert_decodes_alike(
        &order.map(|tail| [class, tails[tail]].concat()),
        Limits::new(),
    );
}

#[test]
fn text_from_a_cached_class_is_borrowed_from_its_own_cell() {
    #[derive(serde::Deserialize)]
    struct Named<'a> {
        name: &'a str,
    }
    let class: &[u8] =
        b"\x8c\x01m\x94\x8c\x01f\x94\x93\x94)R\x94h\x02h\x03N\x86R0)\x81}\x8c\x04nameh\x00sb.";
    // The class lies at another offset in each cell.
    let cells =
        Vec::from_iter((0..6).map(|pad| [b"\x80\x05", &b"N0".repeat(pad)[..], class].concat()));
    let objects = PickledObjectArray::try_from_pickles(cells.iter().map(Some)).unwrap();
    let rows = objects.deserialize::<Named<'_>>().unwrap();
    for (row, cell) in rows.iter().flatten().zip(objects.iter_bytes().flatten()) {
        assert!(row.name == "m" && cell.as_ptr_range().contains(&row.name.as_ptr()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn mixed_and_mutated_columns_are_alike(
        (main, other) in any::<(Index, Index)>(),
        rows in prop::collection::vec((any::<Index>(), 0..8_u8, prop::collection::vec(any::<(u8, Index, Index)>(), 1..3)), 1..16),
        fails in any::<bool>(),
        tightness in 0..8_u8,
    ) {
        let [(cells, plan), (others, _)] = [main, other].map(|index| index.get(&COLUMNS));
        let cells = Vec::from_iter(rows.iter().map(|(row, kind, changes)| {
            let mut cell = row.get(if *kind == 0 { others } else { cells }).clone();
            for (how, at, byte) in changes.iter().filter(|_| (1..=2).contains(kind)) {
                // Half of the changes are after any definition.
                let within = if *kind == 1 { cell.len() } else { cell.len().min(100) };
                let at = cell.len() - 1 - at.index(within);
                mutate(&mut cell, *how, at, *byte.get(STRAYS));
            }
            cell
        }));
        let limits = match tightness {
            0 => Limits::new().with_max_depth(6),
            1 => Limits::new().with_max_nodes(300),
            2 => Limits::new().with_max_expansion(0),
            _ => Limits::new(),
        };
        assert_decodes_alike(&cells, limits);
        let on_error = if fails { OnError::Fail } else { OnError::Null };
        let options = Options::new().with_policy(arrow_pickle::CellPolicy::new().with_limits(limits).with_on_error(on_error));
        assert_unpacks_alike(&cells, plan, &summarize(others), &options);
        assert_extracts_alike(&cells, &options, tightness % 2 == 0);
    }
}
