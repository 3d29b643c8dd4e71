//! No reader of JSON makes a pickle that an audit would not pass, unless it is told to.

use std::io::Cursor;

use arrow_pickle::audit::Auditor;
use arrow_pickle::json::Reader;
use arrow_pickle::pack::{JsonOptions, JsonReader};
use arrow_pickle::{CellPolicy, Error, ErrorKind, OnError};

fn call(module: &str, name: &str) -> String {
    format!(r#"{{"$arrow-pickle":1,"value":{{"$call":{{"$global":["{module}","{name}"]}}}}}}"#)
}

fn lines() -> Cursor<String> {
    let cells = ["1".to_owned(), call("os", "getcwd"), call("os", "getpid")];
    Cursor::new(cells.map(|cell| format!("{{\"v\":{cell}}}\n")).concat())
}

#[test]
fn a_reader_takes_only_what_is_allowed() {
    let text = call("os", "getcwd");
    let error = Reader::new().read(text.as_bytes()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().ends_with("--allow os.getcwd"), "{error}");
    let readers = [
        (Reader::new().with_allowed(["os.getcwd"]), true),
        (Reader::new().with_allowed(["os.*"]), true),
        (Reader::new().with_trusted(true), true),
        (Reader::new().with_allowed(["os.getpid"]), false),
        (Reader::new().with_trusted(true).with_tagged(false), false),
    ];
    for (mut reader, passes) in readers {
        assert_eq!(reader.read(text.as_bytes()).is_ok(), passes, "{reader:?}");
    }
}

#[test]
fn the_error_has_the_first_place_and_every_name() {
    let mut reader = JsonReader::try_new(lines(), &JsonOptions::new()).unwrap();
    let error = Error::from(reader.next().unwrap().unwrap_err());
    assert_eq!((error.column(), error.line()), (Some("v"), Some(2)));
    let flags = "--allow os.getcwd --allow os.getpid";
    assert!(error.to_string().ends_with(flags), "{error}");
    assert!(reader.next().is_none());
}

#[test]
fn a_refused_cell_can_become_null() {
    let options = JsonOptions::new().with_allowed(["os.getpid"]);
    let mut reader = JsonReader::try_new(
        lines(),
        &options.with_policy(CellPolicy::new().with_on_error(OnError::Null)),
    )
    .unwrap();
    let batch = reader.next().unwrap().unwrap();
    assert_eq!(
        (batch["v"].null_count(), reader.take_errors().len()),
        (1, 1)
    );
    let mut auditor = Auditor::new().with_allowed(["os.getpid"]);
    auditor.add_batch(&batch).unwrap();
    assert!(auditor.finish().is_clean());
}

#[cfg(feature = "zanj")]
#[test]
fn a_zanj_archive_is_held_to_the_same() {
    use std::io::Write;

    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    zip.start_file("__zanj__.json", options).unwrap();
    zip.write_all(call("os", "getcwd").as_bytes()).unwrap();
    let archive = zip.finish().unwrap();
    let error = Reader::new().read_zanj(archive.clone()).unwrap_err();
    assert!(error.to_string().ends_with("--allow os.getcwd"), "{error}");
    assert!(Reader::new().with_trusted(true).read_zanj(archive).is_ok());
}
