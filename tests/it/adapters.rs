//! The extension type, and the scalar, array and builder of object columns.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BinaryViewArray, DictionaryArray, Int8Array, LargeBinaryArray,
    StringArray, UInt64Array,
};
use arrow_pickle::pickle::Graph;
use arrow_pickle::{
    ErrorKind, Limits, PickledObjectArray, PickledObjectBuilder, PickledObjectType, Result,
};
use arrow_schema::{DataType, Field};

const NAME: &str = "ray.data.arrow_pickled_object";

// From `pickle.dumps(value, 5)`.
const NONE: &[u8] = b"\x80\x05N.";
const SEVEN: &[u8] = b"\x80\x05K\x07.";
const NESTED: &[u8] = b"\x80\x05\x95\x06\0\0\0\0\0\0\0]\x94]\x94a.";

type Cells<'a> = [Option<&'a [u8]>];

fn field(data_type: &DataType, name: &str, metadata: Option<&str>) -> Field {
    let mut entries = HashMap::from([("ARROW:extension:name".to_owned(), name.to_owned())]);
    entries.extend(metadata.map(|text| ("ARROW:extension:metadata".into(), text.into())));
    Field::new("obj", data_type.clone(), true).with_metadata(entries)
}

fn wrap(array: &dyn Array) -> PickledObjectArray {
    PickledObjectArray::try_new(&field(array.data_type(), NAME, None), array).unwrap()
}

/// The cells in each binary layout, and in dictionaries with null keys and with null values.
fn layouts(cells: &Cells<'_>) -> Vec<ArrayRef> {
    let plain = |cells: Vec<Option<&[u8]>>| -> [ArrayRef; 3] {
        [
            Arc::new(BinaryArray::from(cells.clone())),
            Arc::new(LargeBinaryArray::from(cells.clone())),
            Arc::new(BinaryViewArray::from(cells)),
        ]
    };
    let mut arrays = plain(cells.to_vec()).to_vec();
    let backwards = || (0..cells.len()).rev();
    for values in plain(cells.iter().rev().copied().collect()) {
        let keys = UInt64Array::from_iter_values(backwards().map(|key| key as u64));
        arrays.push(Arc::new(DictionaryArray::new(keys, values.clone())));
        let keys = backwards().zip(cells);
        let keys = Int8Array::from_iter(keys.map(|(key, cell)| cell.map(|_| key as i8)));
        arrays.push(Arc::new(DictionaryArray::new(keys, values)));
    }
    arrays
}

fn assert_holds(objects: &PickledObjectArray, cells: &Cells<'_>) {
    assert_eq!(objects.len(), cells.len());
    assert_eq!(objects.is_empty(), cells.is_empty());
    let nulls = cells.iter().filter(|cell| cell.is_none()).count();
    assert_eq!(objects.null_count(), nulls);
    assert_eq!(Vec::from_iter(objects.iter_bytes()), cells);
    for (row, &cell) in cells.iter().enumerate() {
        assert_eq!(objects.is_null(row), cell.is_none());
        assert_eq!(objects.value(row).as_bytes(), cell);
    }
    let sevens =
        (objects.iter()).map(|cell| Some(cell.decode().unwrap()?.root().as_i64() == Some(7)));
    let expected = cells.iter().map(|cell| cell.map(|cell| cell == SEVEN));
    assert!(sevens.eq(expected));

    let (field, array) = objects.to_arrow().unwrap();
    field.try_extension_type::<PickledObjectType>().unwrap();
    assert_eq!(Vec::from_iter(array.as_binary::<i64>()), cells);
}

#[test]
fn the_type_writes_empty_metadata_and_takes_it_empty_or_absent() {
    let large = DataType::LargeBinary;
    assert_eq!(
        PickledObjectType::field("obj"),
        field(&large, NAME, Some(""))
    );
    let parse = |field: Field| field.try_extension_type::<PickledObjectType>();
    parse(field(&large, NAME, None)).unwrap();
    parse(field(&large, NAME, Some(""))).unwrap();
    for (field, cause) in [
        (field(&large, NAME, Some("{}")), "takes no metadata"),
        (field(&large, "arrow.uuid", None), "arrow.uuid"),
        (field(&DataType::Binary, NAME, None), "found Binary"),
    ] {
        let error = parse(field).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn every_layout_reads_alike() {
    let mixed = [Some(SEVEN), None, Some(NONE), Some(NESTED), Some(SEVEN)];
    for cells in [&mixed[..], &mixed[2..], &[None, None], &[]] {
        for array in layouts(cells) {
            assert_holds(&wrap(&array), cells);
            for start in 0..=cells.len() {
                let len = (cells.len() - start).min(3);
                assert_holds(&wrap(&array.slice(start, len)), &cells[start..][..len]);
                assert_holds(&wrap(&array).slice(start, len), &cells[start..][..len]);
            }
        }
    }
}

#[test]
fn a_dictionary_of_no_values_is_all_null() {
    let values = Arc::new(BinaryArray::new_null(0));
    let array = DictionaryArray::new(Int8Array::new_null(2), values);
    assert_holds(&wrap(&array), &[None, None]);
}

#[test]
fn large_binary_is_never_copied() {
    let array = LargeBinaryArray::from_vec(vec![NONE, SEVEN]);
    let (_, back) = wrap(&array).slice(1, 1).to_arrow().unwrap();
    let back = back.as_binary::<i64>();
    assert_eq!(back.value(0).as_ptr(), array.value(1).as_ptr());
}

#[test]
fn a_wrong_tag_or_layout_is_refused() {
    let binary = BinaryArray::from_vec(vec![NONE]);
    let text = StringArray::from(vec!["N."]);
    let cases: [(&dyn Array, Field, &str); 4] = [
        (&binary, Field::new("obj", DataType::Binary, true), "none"),
        (&binary, field(&DataType::Binary, "other", None), "other"),
        (&binary, field(&DataType::Binary, NAME, Some("x")), "\"x\""),
        (&text, field(&DataType::Utf8, NAME, None), "Utf8"),
    ];
    for (array, field, found) in cases {
        let error = PickledObjectArray::try_new(&field, array).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        assert_eq!(error.column(), Some("obj"));
        assert!(error.to_string().ends_with(found), "{error}");
    }
}

#[test]
fn a_bad_cell_names_its_place_and_spares_the_rest() {
    for array in layouts(&[None, Some(b"\x80\x05K"), Some(SEVEN)]) {
        let rows = Vec::from_iter(wrap(&array).deserialize_iter::<i64>());
        let message = rows[1].as_ref().unwrap_err().to_string();
        assert!(message.starts_with("column \"obj\", row 1, byte 2:"));
        assert_eq!(rows[2].as_ref().unwrap(), &Some(7));

        let bare = PickledObjectArray::try_from_storage(&array).unwrap();
        let error = bare.value(1).decode().unwrap_err();
        assert_eq!((error.column(), error.row()), (None, Some(1)));
    }
}

#[test]
fn limits_reach_every_way_of_decoding() {
    let limits = Limits::new().with_max_depth(1);
    let objects = wrap(&BinaryArray::from_vec(vec![NESTED]));
    objects.value(0).decode().unwrap();
    let objects = objects.with_limits(limits).slice(0, 1);
    let mut builder = PickledObjectBuilder::new().with_limits(limits);
    for error in [
        objects.value(0).decode().unwrap_err(),
        objects.deserialize::<serde::de::IgnoredAny>().unwrap_err(),
        builder.append_pickle(NESTED).unwrap_err(),
    ] {
        assert_eq!((error.kind(), error.row()), (ErrorKind::Limit, Some(0)));
    }
}

#[test]
fn a_dictionary_cannot_expand_without_bound() {
    let values = Arc::new(BinaryArray::from_vec(vec![&vec![0; 1 << 20]]));
    let array = DictionaryArray::new(Int8Array::from(vec![0; 10_000]), values);
    assert_eq!(
        wrap(&array).to_arrow().unwrap_err().kind(),
        ErrorKind::Limit
    );
}

#[test]
fn the_field_keeps_its_name_and_metadata() {
    let mut field = field(&DataType::Binary, NAME, None).with_nullable(false);
    field
        .metadata_mut()
        .insert("unit".to_owned(), "m".to_owned());
    let objects = PickledObjectArray::try_new(&field, &BinaryArray::from_vec(vec![NONE]));
    let (back, _) = objects.unwrap().to_arrow().unwrap();
    assert_eq!((back.name().as_str(), back.is_nullable()), ("obj", false));
    assert_eq!(back.metadata().get("unit").unwrap(), "m");
}

#[test]
fn the_builder_outlives_a_refused_value() {
    let mut builder = PickledObjectBuilder::new();
    builder.append_serialize(&7_u8).unwrap();
    builder.append_null();
    let list_as_key = b"]}]Nsa.";
    let errors = [
        builder.append_serialize(&[BTreeMap::from([(vec![1], ())])]),
        builder.append_value(Graph::decode(list_as_key).unwrap().root()),
        builder.append_pickle(list_as_key),
    ];
    for error in errors.map(Result::unwrap_err) {
        assert_eq!((error.row(), error.path()), (Some(2), Some("[0]")));
    }
    let error = builder.append_pickle(b"\x80\x05K").unwrap_err();
    assert_eq!((error.row(), error.offset()), (Some(2), Some(2)));
    builder.append_pickle(NESTED).unwrap();
    assert_holds(&builder.finish(), &[Some(SEVEN), None, Some(NESTED)]);

    builder.append_serialize(&None::<u8>).unwrap();
    assert_holds(&builder.finish(), &[Some(NONE)]);
    assert_holds(&builder.finish(), &[]);
}

#[test]
fn constructors_tell_null_from_none() {
    let cells = [Some(SEVEN), None, Some(NONE)];
    let graphs = cells.map(|cell| cell.map(|cell| Graph::decode(cell).unwrap()));
    let values = graphs.iter().map(|graph| graph.as_ref().map(Graph::root));
    for objects in [
        PickledObjectArray::try_from_serialize([Some(Some(7_u8)), None, Some(None)]),
        PickledObjectArray::try_from_values(values),
        PickledObjectArray::try_from_pickles(cells),
    ] {
        assert_holds(&objects.unwrap(), &cells);
    }
}
