//! The report's text, its file format, and strict options.

use arrow_pickle::unpack::Options;
use serde_json::{Map, Value as Json, json};

use crate::support::data;
use crate::unpack::{apply, batch_of, lenient, objects, plan_at};

#[test]
fn the_json_is_that_of_version_1() {
    let target = json!({"struct": {"fields": {"a": "float32", "b": "utf8"}}});
    let batch = batch_of(&objects(json!([{"a": 0.1}, {"a": 0.5}, "a misfit"])));
    let (_, report) = apply(&batch, &plan_at(&["obj"], target).unwrap(), &lenient()).unwrap();
    let fixture = std::fs::read_to_string(data("unpack/report_v1.json")).unwrap();
    let parsed = |text: &str| serde_json::from_str::<Json>(text).unwrap();
    assert_eq!(parsed(&report.to_json()), parsed(&fixture));
}

#[test]
fn no_kind_of_loss_is_hidden_by_many_of_another() {
    let each = |prefix: &str, count, value: Json| {
        Vec::from_iter((0..count).map(|n| (format!("{prefix}{n:02}"), value.clone())))
    };
    let rounded = |value| each("a", 25, value);
    let whole = |value| each("b", 40, value);
    let mut fields = Map::from_iter([rounded(json!("float32")), whole(json!("float64"))].concat());
    fields.insert("c".into(), json!("bool"));
    let plan = plan_at(&["obj"], json!({"struct": {"fields": fields}})).unwrap();
    let row = Map::from_iter([rounded(json!(0.1)), whole(json!(1))].concat());
    let (_, report) = apply(&batch_of(&objects(json!([row]))), &plan, &Options::new()).unwrap();

    let text = report.to_string();
    let lines = Vec::from_iter(text.lines().skip(2));
    assert_eq!(lines[0], "  obj.a00: float rounded (1)");
    assert_eq!(
        lines[20..],
        [
            "  obj.c: missing key became null (1)",
            "  at 5 more paths: float rounded (5); at 40 paths: int became an equal float (40)",
        ]
    );

    assert!(report.check_strict(&Options::new()).is_ok());
    let error = report
        .check_strict(&Options::new().with_strict(true))
        .unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("obj.a00: float rounded (1), and 65 more"),
        "{error}"
    );
}
