//! A column of cells. Shortcuts change nothing, and an inferred plan fits its rows.
#![no_main]

use arrow_pickle::pickle::Encoder;
use arrow_pickle::unpack::{Extractor, Plan, Summary};
use arrow_pickle::{ErrorKind, PickledObjectArray};
use arrow_pickle_fuzz::{batch, decoder, options, unpack};
use arrow_schema::{DataType, Field};

/// What stands between two cells. An empty cell repeats the one before it.
const SEPARATOR: u8 = 0xf9;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut cells = Vec::from_iter(input.split(|&byte| byte == SEPARATOR).take(8));
    for row in 1..cells.len() {
        if cells[row].is_empty() {
            cells[row] = cells[row - 1];
        }
    }
    assert_decodes_alike(&cells);
    assert_extracts_alike(&cells);

    let plan = infer(&cells);
    assert_unpacks_alike(&cells, &plan);
    // The first row's plan meets rows that it does not fit.
    assert_unpacks_alike(&cells, &infer(&cells[..1]));

    cells.retain(|cell| decoder().decode(cell).is_ok());
    let strict = options().with_policy(arrow_pickle::CellPolicy::new().with_limits(arrow_pickle_fuzz::LIMITS));
    let mut summary = Summary::new();
    if summary.update(&batch(&cells), &strict).is_ok()
        && let Err(error) = unpack(&batch(&cells), &summary.plan(), &strict)
    {
        assert_ne!(error.kind(), ErrorKind::Mismatch, "{error}");
    }
});

fn infer(cells: &[&[u8]]) -> Plan {
    let [fast, plain] = [true, false].map(|shortcuts| {
        let mut summary = Summary::new();
        let options = options().with_shortcuts(shortcuts);
        summary.update(&batch(cells), &options).unwrap();
        summary.plan().to_json()
    });
    assert_eq!(fast, plain);
    Plan::from_json(&fast).unwrap()
}

/// Encoding a graph again shows its sharing as well as its values.
fn assert_decodes_alike(cells: &[&[u8]]) {
    let mut decoders = [true, false].map(|shortcuts| decoder().with_shortcuts(shortcuts));
    for cell in cells {
        let [fast, plain] = decoders.each_mut().map(|decoder| {
            let graph = decoder.decode(cell).map_err(|error| error.to_string())?;
            let mut again = Vec::new();
            let encoded = Encoder::new().encode(graph.root(), &mut again);
            let encoded = encoded.map_err(|error| error.to_string());
            Ok::<_, String>((graph.trailing_bytes().len(), encoded, again))
        });
        assert_eq!(fast, plain);
    }
}

fn assert_unpacks_alike(cells: &[&[u8]], plan: &Plan) {
    let [fast, plain] = [true, false].map(|shortcuts| {
        let options = options().with_shortcuts(shortcuts);
        unpack(&batch(cells), plan, &options).map_err(|error| error.to_string())
    });
    assert_eq!(fast, plain);
}

fn assert_extracts_alike(cells: &[&[u8]]) {
    let objects = PickledObjectArray::try_from_storage(batch(cells).column(0)).unwrap();
    for (path, data_type) in [
        ("id", DataType::Int64),
        ("name", DataType::Utf8),
        ("geo.lat", DataType::Float64),
        ("geo.text", DataType::Utf8),
    ] {
        let [fast, plain] = [true, false].map(|shortcuts| {
            let field = Field::new("part", data_type.clone(), true);
            let options = options().with_shortcuts(shortcuts);
            let mut extractor = Extractor::try_new(path.parse().unwrap(), field, &options).unwrap();
            let parts = extractor
                .extract(&objects)
                .map_err(|error| error.to_string());
            (parts, extractor.report().to_string())
        });
        assert_eq!(fast, plain);
    }
}
