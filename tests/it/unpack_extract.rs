//! Paths, and taking one out of each cell.

use arrow_pickle::pickle::GraphBuilder;
use arrow_pickle::unpack::{Extractor, LossKind, Options, PathCheck, ValuePath};
use arrow_pickle::{ErrorKind, PickledObjectArray, PickledObjectType};
use arrow_schema::extension::Json;
use arrow_schema::{DataType, Field};
use serde_json::json;

use crate::unpack::{lenient, losses, objects, shown};

fn extractor(path: &str, data_type: DataType, options: &Options) -> Extractor {
    let field = Field::new("out", data_type, true);
    Extractor::try_new(path.parse().unwrap(), field, options).unwrap()
}

fn as_json(path: &str, objects: &PickledObjectArray) -> Vec<String> {
    let field = Field::new("out", DataType::Utf8, true).with_extension_type(Json::default());
    let mut extractor = Extractor::try_new(path.parse().unwrap(), field, &Options::new()).unwrap();
    shown(&extractor.extract(objects).unwrap())
}

#[test]
fn paths_parse_and_display() {
    let key = |key: &str| ValuePath::new().key(key);
    for (text, path) in [
        ("", ValuePath::new()),
        ("user.tags[0]", key("user").key("tags").index(0)),
        (".a[-1].é", key("a").index(-1).key("é")),
        ("[2]", ValuePath::new().index(2)),
        (r#"["a.b\"]"]['c d']"#, key("a.b\"]").key("c d")),
        (r#"[""].0"#, key("").key("0")),
    ] {
        assert_eq!(text.parse::<ValuePath>().unwrap(), path);
        assert_eq!(path.to_string().parse::<ValuePath>().unwrap(), path);
    }
    for text in ["a.", "a..b", "a[", "a[b]", "a[0]b", "a]", "[\"a]", "[1e3]"] {
        let error = text.parse::<ValuePath>().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{text}");
    }
}

#[test]
fn a_path_goes_through_instances_dicts_and_sequences() {
    let b = GraphBuilder::new();
    let tags = b.tuple([b.str("x"), b.str("y")]);
    let by_id = b.dict([(b.int(-1), b.str("int")), (b.str("-1"), b.str("str"))]);
    let attributes = [("tags", tags), ("by_id", by_id), ("set", b.set([b.int(1)]))];
    let user = b.instance("app", "User", attributes);
    let root = b.dict([(b.str("user"), user)]);
    let graph = b.finish(root).unwrap();
    let objects = PickledObjectArray::try_from_values([Some(graph.root()), None]).unwrap();
    for (path, expected) in [
        ("user.tags", r#"["x","y"]"#),
        ("user.tags[0]", r#""x""#),
        ("user.tags[-1]", r#""y""#),
        ("user.by_id[-1]", r#""int""#),
        ("user.by_id.-1", r#""str""#),
        ("user.tags[2]", "null"),
        ("user.tags[-3]", "null"),
        ("user.tags[-9223372036854775808]", "null"),
        ("user.tags[0][0]", "null"),
        ("user.tags.x", "null"),
        ("user.set[0]", "null"),
        ("nobody.tags", "null"),
    ] {
        assert_eq!(as_json(path, &objects), [expected, "null"], "{path}");
    }
}

#[cfg(feature = "parquet")]
#[test]
fn a_path_goes_into_arrays_named_tuples_and_enums() {
    use arrow_pickle::io::{Dataset, ReadOptions};

    for (case, row, path, expected) in [
        ("numpy_arrays", 1, "array[1][0]", "3.0"),
        ("numpy_arrays", 2, "array[-1]", "[3,5]"),
        ("numpy_arrays", 2, "array[0][2]", "null"),
        ("numpy_arrays", 12, "array[1][1][2]", "3"),
        ("numpy_arrays", 15, "array[0].xy[1]", "1.5"),
        ("numpy_arrays", 18, "array[1]", "[3,null,5]"),
        ("torch_tensors", 6, "tensor[3][1]", "7.0"),
        ("dataclass_main", 1, "box.y", "300"),
        ("dataclass_main", 1, "box[1]", "300"),
        ("dataclass_main", 1, "color.name", "\"GREEN\""),
        ("dataclass_main", 1, "color.value", "\"green\""),
        ("classes_module", 4, "__args__[1]", "\"two\""),
    ] {
        let folder = crate::support::data("corpus/ray").join(case);
        let dataset = Dataset::open(folder, &ReadOptions::new()).unwrap();
        let batch = crate::io::whole(dataset.reader());
        let objects = PickledObjectArray::try_from_storage(&batch["obj"]).unwrap();
        assert_eq!(as_json(path, &objects.slice(row, 1)), [expected], "{path}");
    }
}

#[test]
fn the_array_has_exactly_the_chosen_type() {
    let rows = objects(json!([{"n": 1, "s": "x", "all": [1, 2]}, {}]));
    let item = || Field::new("element", DataType::Int16, true);
    let names = DataType::Dictionary(Box::new(DataType::UInt8), Box::new(DataType::Utf8));
    let only_n = DataType::Struct(vec![Field::new("n", DataType::Int8, true)].into());
    for (path, data_type, expected) in [
        ("n", DataType::UInt8, ["1", "null"]),
        ("n", DataType::Float32, ["1.0", "null"]),
        ("n", DataType::Decimal256(5, 2), ["1.00", "null"]),
        ("s", DataType::Utf8View, ["x", "null"]),
        ("s", names, ["x", "null"]),
        (
            "all",
            DataType::LargeList(item().into()),
            ["[1, 2]", "null"],
        ),
        (
            "all",
            DataType::FixedSizeList(item().into(), 2),
            ["[1, 2]", "null"],
        ),
        ("", only_n, ["{n: 1}", "{n: null}"]),
    ] {
        let array = extractor(path, data_type.clone(), &Options::new()).extract(&rows);
        let array = array.unwrap();
        assert_eq!(array.data_type(), &data_type);
        assert_eq!(shown(&array), expected);
    }
}

#[test]
fn a_part_can_stay_an_object() {
    let field = PickledObjectType::field("part");
    let mut extractor = Extractor::try_new("a".parse().unwrap(), field, &Options::new()).unwrap();
    let array = extractor.extract(&objects(json!([{"a": [1]}, {"a": null}, {}])));
    let parts = PickledObjectArray::try_new(&extractor.field(), &array.unwrap()).unwrap();
    let texts = parts.iter_bytes().map(|cell| {
        let graph = arrow_pickle::pickle::Graph::decode(cell?).unwrap();
        Some(graph.root().to_string())
    });
    assert_eq!(
        Vec::from_iter(texts),
        [Some("[1]".to_owned()), Some("None".to_owned()), None]
    );
}

#[test]
fn a_value_of_another_type_is_a_bad_cell_or_null() {
    let rows = objects(json!([{"n": 1}, {"n": "2"}, {"n": 2.5}, {"n": true}, {"n": 256}]));
    let expected = ["1", "null", "null", "null", "null"];
    let mut strict = extractor("n", DataType::UInt8, &Options::new());
    let error = strict.extract(&rows).unwrap_err();
    assert_eq!((error.column(), error.row()), (Some("obj"), Some(1)));

    let mut tolerant = extractor("n", DataType::UInt8, &lenient());
    assert_eq!(shown(&tolerant.extract(&rows).unwrap()), expected);
    assert_eq!(losses(tolerant.report()), [("n", LossKind::BadCell, 4)]);

    let mut sql = strict.with_mismatch_as_null(true);
    assert_eq!(shown(&sql.extract(&rows).unwrap()), expected);
    assert_eq!(losses(sql.report()), []);
}

#[test]
fn a_call_that_fails_adds_nothing_to_the_report() {
    let mut extractor = extractor("", DataType::Float64, &Options::new());
    extractor.extract(&objects(json!([1, "x"]))).unwrap_err();
    extractor.extract(&objects(json!([0.5]))).unwrap();
    assert_eq!(losses(extractor.report()), []);
}

#[test]
fn a_path_that_no_array_has_fails_the_check() {
    let checked = |path: &str| {
        let mut check = PathCheck::new(path.parse().unwrap(), &Options::new());
        for row in [json!(5), json!({"user": {"name": null, "a\u{1b}": 1}})] {
            check.update(&PickledObjectArray::try_from_serialize([None, Some(row)]).unwrap());
        }
        check.finish().map_err(|error| error.to_string())
    };
    assert_eq!(checked(""), Ok(()));
    assert_eq!(checked("user.name"), Ok(()));
    assert_eq!(
        checked("user.Nmae[0]").unwrap_err(),
        "no cell has user.Nmae[0]; did you mean user.name?"
    );
    assert!(!checked("user.zzz").unwrap_err().contains('\u{1b}'));
    let unused = PathCheck::new("user".parse().unwrap(), &Options::new());
    assert!(unused.finish().is_ok());
}
