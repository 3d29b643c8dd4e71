//! The plan's file format.

use arrow_pickle::ErrorKind;
use arrow_pickle::unpack::{CLASS_KEY, KEY_KEY, Plan};
use arrow_schema::DataType;
use serde_json::{Value as Json, json};

use crate::support::data;
use crate::unpack::{apply, batch_of, lenient, objects, plan_at};

fn fixture() -> String {
    std::fs::read_to_string(data("unpack/plan_v1.json")).unwrap()
}

#[test]
fn a_version_1_plan_with_every_type_is_read_and_written_back() {
    let plan = Plan::from_json(&fixture()).unwrap();
    assert_eq!(
        plan.to_string(),
        "obj: shapes.Sample<null: null, bool: bool, signed: tuple<int8, int16, int32, int64>, \
         unsigned: tuple<uint8, uint16, uint32, uint64>, floats: tuple<float16, float32, float64>, \
         complex64: complex64, complex128: complex128, fraction: fraction, price: decimal(7, 2), \
         Price_1: decimal(50, 0), utf8: utf8, binary: binary, uuid: uuid, date: date, \
         time: time[ns], duration: duration[s], naive: timestamp[ms], \
         aware: timestamp[us, Europe/Paris], enum: enum shapes.Color, list: list<int64>, \
         vector: list<float32>[3], map: map<int64, utf8>, tensor: tensor<uint8>[2, 3], \
         ragged: tensor<uint8>[?, 3], image: image<uint8>[4, 4, 3], json: json, pickle: pickle>\n\
         history.item: json\n"
    );
    let parsed = |text: &str| serde_json::from_str::<Json>(text).unwrap();
    assert_eq!(parsed(&plan.to_json()), parsed(&fixture()));

    let field = plan.field(&["obj"]).unwrap();
    assert_eq!(field.metadata()[CLASS_KEY], "shapes.Sample");
    let DataType::Struct(fields) = field.data_type() else {
        panic!("{field} is not a struct");
    };
    let (_, renamed) = fields.find("Price_1").unwrap();
    assert_eq!(renamed.metadata()[KEY_KEY], "Price");
    assert_eq!(renamed.data_type(), &DataType::Decimal256(50, 0));
}

#[test]
fn every_type_can_be_null() {
    let plan = Plan::from_json(&fixture()).unwrap();
    let batch = batch_of(&objects(json!([null, "a misfit"])));
    let (batches, _) = apply(&batch, &plan, &lenient()).unwrap();
    batches[0]["obj"].to_data().validate_full().unwrap();
    assert_eq!(batches[0]["obj"].null_count(), 2);
}

#[test]
fn an_editor_s_byte_order_mark_and_line_ends_change_nothing() {
    let saved = format!("\u{feff}\r\n{}\r\n", fixture().replace('\n', "\r\n"));
    assert_eq!(
        Plan::from_json(&saved).unwrap(),
        Plan::from_json(&fixture()).unwrap()
    );
}

#[test]
fn a_type_that_arrow_cannot_have_is_refused_with_the_reason() {
    let tensor = |element, shape| json!({"tensor": {"element": element, "shape": shape}});
    let huge = 1_u64 << 40;
    for (target, reason) in [
        (json!("int"), "unknown variant `int`"),
        (json!({"time": "s"}), "us or ns"),
        (json!({"decimal": {"precision": 77, "scale": 0}}), "1 to 76"),
        (json!({"decimal": {"precision": 2, "scale": 3}}), "scale"),
        (json!({"timestamp": {"unit": "us", "zone": "Mars"}}), "IANA"),
        (
            json!({"timestamp": {"unit": "us", "zone": "+29:00"}}),
            "IANA",
        ),
        (json!({"timestamp": {"unit": "us", "tz": "UTC"}}), "`tz`"),
        (
            json!({"fixed_size_list": {"item": "bool", "size": 0}}),
            "from 1",
        ),
        (
            json!({"map": {"key": "json", "value": "bool"}}),
            "key of a map",
        ),
        (
            json!({"enum": {"class": "E", "members": ["A", "A"]}}),
            "\"A\"",
        ),
        (json!({"tuple": []}), "needs a field"),
        (json!({"struct": {"fields": {}}}), "needs a field"),
        (
            json!({"struct": {"fields": {"a": "bool"}, "rename": {"b": "c"}}}),
            "\"b\" is renamed",
        ),
        (
            json!({"struct": {"fields": {"a": "bool", "b": "bool"}, "rename": {"b": "a"}}}),
            "two fields",
        ),
        (tensor("json", json!([1])), "plain type"),
        (tensor("bool", json!([])), "one axis"),
        (tensor("bool", json!([2, 0])), "give null"),
        (tensor("bool", json!([huge, huge])), "shape"),
    ] {
        let error = plan_at(&["obj"], target).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn text_that_is_no_plan_is_refused() {
    let with_columns = |columns| format!(r#"{{"arrow_pickle_plan": 1, "columns": [{columns}]}}"#);
    let with_type = |target| with_columns(format!(r#"{{"column": ["a"], "type": {target}}}"#));
    let column = r#"{"column": ["a"], "type": "bool"}"#;
    for (text, reason) in [
        (String::new(), "line 1"),
        ("{}".to_owned(), "arrow_pickle_plan"),
        (fixture()[..200].to_owned(), "EOF"),
        (with_columns(format!("{column}, {column}")), "of its own"),
        (
            with_type(r#"{"list": "#.repeat(100_000)),
            "not a valid plan",
        ),
        (
            with_type(r#"{"struct": {"fields": {"x": "bool", "x": "utf8"}}}"#.to_owned()),
            "\"x\" comes twice",
        ),
    ] {
        let error = Plan::from_json(&text).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    let later = Plan::from_json(r#"{"arrow_pickle_plan": 3, "new": true}"#).unwrap_err();
    assert_eq!(later.kind(), ErrorKind::Unsupported);
}
