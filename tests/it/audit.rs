//! Auditing pickles and columns. `python-interop/tests/test_audit.py` compares with CPython.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, LargeBinaryArray, ListArray, RecordBatch, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_pickle::audit::{Auditor, Report, Verdict};
use arrow_pickle::{CellPolicy, ErrorKind, Limits, OnError, PickledObjectType};
use arrow_schema::{DataType, Field, Schema};

use Verdict::*;

pub(crate) const GETCWD: &[u8] = b"cos\ngetcwd\n)R.";

fn audit(pickle: &[u8], allowed: &[&str]) -> Report {
    let mut auditor = Auditor::new().with_allowed(allowed.iter().copied());
    auditor.add_pickle(pickle).unwrap();
    auditor.finish()
}

pub(crate) fn findings(report: &Report) -> Vec<(Verdict, &str)> {
    report.findings().map(|f| (f.verdict(), f.name())).collect()
}

/// `torch.storage._load_from_bytes(file)`.
fn storage(file: &[u8]) -> Vec<u8> {
    let len = (file.len() as u32).to_le_bytes();
    let call = b"ctorch.storage\n_load_from_bytes\nB";
    [call, &len[..], file, b"\x85R."].concat()
}

macro_rules! cases {
    ($($name:ident: $pickle:expr => $expected:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(findings(&audit($pickle, &[])), $expected);
        }
    )*};
}

const OS: [(Verdict, &str); 1] = [(NotAllowed, "os.getcwd")];

cases! {
    plain_data: b"\x80\x04]K\x01a." => [];
    popped_call: b"cos\ngetcwd\n)R0N." => OS;
    call_left_under_the_result: b"cos\ngetcwd\n)RN." => OS;
    call_dropped_with_its_mark: b"(cos\ngetcwd\n)R1N." => OS;
    import_alone: b"cos\ngetcwd\n0N." => OS;
    inst: b"(ios\ngetcwd\n." => OS;
    obj: b"(cos\ngetcwd\no." => OS;
    memo_entry_replaced: b"\x80\x04\x8c\x08builtins\x940\x8c\x02osq\x000h\x00\x8c\x06getcwd\x93." => OS;
    memoize_after_a_gap: b"\x80\x04\x8c\x08builtinsq\x010\x8c\x02os\x940h\x01\x8c\x06getcwd\x93." => OS;
    escaped_name: b"V\\u006fs\nVgetcwd\n\x93." => OS;
    python2_name: b"\x80\x02c__builtin__\nxrange\n." => [];
    python2_name_at_protocol_3: b"\x80\x03c__builtin__\nset\n." => [(NotAllowed, "__builtin__.set")];
    python2_name_that_is_not_mapped: b"cexceptions\nset\n)R." => [(NotAllowed, "exceptions.set")];
    dotted_name_from_an_allowed_one:
        b"\x80\x04ccollections\nOrderedDict.fromkeys\n." => [(NotAllowed, "collections.OrderedDict.fromkeys")];
    allowed_text_split_elsewhere:
        b"\x80\x04cPIL\nImage.Image\n." => [(NotAllowed, "PIL.Image.Image")];
    another_package_named_cloudpickle:
        b"cx.cloudpickle\n_builtin_type\n." => [(NotAllowed, "x.cloudpickle._builtin_type")];
    zoneinfo: b"cbuiltins\ngetattr\n(czoneinfo\nZoneInfo\nV_unpickle\ntR(VUTC\nK\x01tR." => [];
    getattr_of_another_attribute:
        b"cbuiltins\ngetattr\n(czoneinfo\nZoneInfo\nVclear_cache\ntR)R."
        => [(ComputedCall, "zoneinfo.ZoneInfo.clear_cache"), (Misused, "builtins.getattr")];
    getattr_of_another_owner:
        b"cbuiltins\ngetattr\n(cbuiltins\ndict\nV_unpickle\ntR." => [(Misused, "builtins.getattr")];
    getattr_with_a_default:
        b"cbuiltins\ngetattr\n(czoneinfo\nZoneInfo\nV_unpickle\nNtR." => [(Misused, "builtins.getattr")];
    getattr_reused_from_the_memo:
        b"cbuiltins\ngetattr\nq\x00(czoneinfo\nZoneInfo\nV_unpickle\ntRh\x00(NV__class__\ntR."
        => [(Misused, "builtins.getattr")];
    getattr_as_a_value: b"]cbuiltins\ngetattr\na." => [(Misused, "builtins.getattr")];
    harmless_factory: b"ccollections\ndefaultdict\ncbuiltins\nlist\n\x85R." => [];
    unlisted_factory: b"ccollections\ndefaultdict\ncos\ngetcwd\n\x85R." => OS;
    loader_as_an_attribute:
        b"ccollections\nOrderedDict\n)R}Vextend\nctorch.storage\n_load_from_bytes\nsb."
        => [(Misused, "torch.storage._load_from_bytes")];
    special_attribute:
        b"ccollections\nOrderedDict\n)R}V__class__\ncbuiltins\ndict\nsb."
        => [(Misused, "collections.OrderedDict")];
    computed_state:
        b"cuuid\nUUID\n)\x81cbuiltins\ndict\n)Rb." => [(Misused, "uuid.UUID")];
    state_for_a_shared_zone: b"cpytz\n_UTC\n)R}b." => [(Misused, "pytz._UTC")];
    type_of_an_instance: b"cbuiltins\ntype\n]\x85R." => [(Misused, "builtins.type")];
    other_codec: b"c_codecs\nencode\n(Va\nVrot13\ntR." => [(Misused, "_codecs.encode")];
    codec_through_str: b"cbuiltins\nstr\n(C\x01aVidna\ntR." => [(Misused, "builtins.str")];
    keyword_arguments: b"cbuiltins\nstr\n)}\x92." => [(Misused, "builtins.str")];
    ndarray_called: b"cnumpy\nndarray\n(K\x01VO\ntR." => [(Misused, "numpy.ndarray")];
    arguments_shared_with_a_value:
        b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n)C\x01btq\x00Rh\x00."
        => [(Misused, "numpy.ndarray")];
    scalar_that_gives_back_its_argument:
        b"cnumpy.core.multiarray\nscalar\n(cnumpy\ndtype\n(VO\ntRcuuid\nUUID\ntR."
        => [(Misused, "numpy.core.multiarray.scalar")];
    object_dtype_without_its_flags:
        b"cnumpy\ndtype\n(VO8\n\x89\x88tR(K\x03V|\nNNNK\x08K\x08K\x00tb." => [(Misused, "numpy.dtype")];
    image_opened_by_name:
        b"cPIL.PngImagePlugin\nPngImageFile\n(Va.png\ntR." => [(Misused, "PIL.PngImagePlugin.PngImageFile")];
    image_as_the_base_of_an_instance:
        b"ccopyreg\n_reconstructor\n(cPIL.Image\nImage\ncPIL.Image\nImage\nVa\ntR."
        => [(Misused, "copyreg._reconstructor"), (Misused, "PIL.Image.Image")];
    storage_of_computed_bytes:
        b"ctorch.storage\n_load_from_bytes\ncbuiltins\nbytes\n]\x85R\x85R."
        => [(Misused, "torch.storage._load_from_bytes")];
    loader_handed_to_a_tensor_subclass:
        b"ctorch._tensor\n_rebuild_from_type_v2\n(ctorch.storage\n_load_from_bytes\nctorch\nTensor\n)}tR."
        => [(Misused, "torch._tensor._rebuild_from_type_v2")];
    instance_called: b"cbuiltins\nobject\n)R)R." => [(ComputedCall, "(a computed value)")];
    extension_code: b"\x80\x02\x82\x07)R0N." => [(ExtensionCode, "extension code 7")];
    popped_persistent_id: b"Pkey\n0N." => [(PersistentId, "persistent id")];
    junk_after_stop: b"N.\xff" => [(TrailingBytes, "bytes after STOP")];
    pickles_after_stop: b"N.N.cos\ngetcwd\n." => [(TrailingBytes, "bytes after STOP"), OS[0]];
    first_pickle_of_a_storage: &storage(b"cos\ngetcwd\n.N.N.N.N.") => OS;
    last_pickle_of_a_storage: &storage(b"N.N.N.N.cos\ngetcwd\n.") => OS;
    data_of_a_storage: &storage(b"N.N.N.N.N.cos\ngetcwd\n.") => [];
    storage_in_a_storage:
        &storage(&[&b"N.N.N.N."[..], &storage(b"N.N.N.cos\ngetcwd\n.N.")].concat()) => OS;
    storage_as_latin1_text:
        b"ctorch.storage\n_load_from_bytes\nc_codecs\nencode\n(VN.N.N.N.cos\\u000agetcwd\\u000a.\nVlatin1\ntR\x85R."
        => OS;
}

#[test]
fn counts_imports_and_calls_apart() {
    let report = audit(
        b"cos\ngetcwd\nq\x00)Rh\x00)Rc__builtin__\nset\n]\x85R.",
        &[],
    );
    let counts = report
        .entries()
        .iter()
        .map(|e| (e.name(), e.count(), e.calls()));
    assert_eq!(
        Vec::from_iter(counts),
        [("os.getcwd", 1, 2), ("builtins.set", 1, 1)]
    );
}

#[test]
fn allowing_is_exact() {
    assert!(audit(GETCWD, &["os.getcwd"]).is_clean());
    assert!(audit(GETCWD, &["os.*"]).is_clean());
    assert!(audit(b"cos.path\njoin\n.", &["os.*"]).is_clean());
    assert!(!audit(GETCWD, &["os", "getcwd", "os.get", "o.*", "*"]).is_clean());
    assert!(!audit(b"\x80\x04cpathlib\nos.getcwd\n.", &["pathlib.*"]).is_clean());
    assert!(!audit(b"cbuiltins\ngetattr\n.", &["builtins.*"]).is_clean());
}

#[test]
fn allowing_the_loader_does_not_allow_what_it_loads() {
    let pickle = storage(b"N.N.N.N.cos\ngetcwd\n.");
    assert_eq!(
        findings(&audit(&pickle, &["torch.storage._load_from_bytes"])),
        OS
    );
}

#[test]
fn nothing_allows_bytecode() {
    let code = b"ccloudpickle.cloudpickle\n_builtin_type\n(VCodeType\ntR(C\x00tR0N.";
    let report = audit(
        code,
        &[
            "cloudpickle.*",
            "cloudpickle.cloudpickle._builtin_type",
            "(unnamed)",
        ],
    );
    assert_eq!(findings(&report), [(EmbeddedCode, "(unnamed)")]);
}

#[test]
fn what_cannot_be_parsed_is_an_error_and_hides_nothing() {
    let start = b"\x80\x04cos\ngetcwd\n)R";
    for (rest, cause) in [
        (&b""[..], "without STOP"),
        (b"cuuid\nUUID\n}b.", "BUILD"),
        (b"U\x02osVgetcwd\n\x93.", "must be strings"),
        (b"\x95\x02\0\0\0\0\0\0\0C\x02ab.", "frame"),
        (b"\x95\x04\0\0\0\0\0\0\0N.N.", "frame"),
        (b"\x95\x0b\0\0\0\0\0\0\0\x95\x01\0\0\0\0\0\0\0N.", "frame"),
        (&storage(b"N.N."), "pickle 3 of torch's 5"),
    ] {
        let mut auditor = Auditor::new();
        let error = auditor.add_pickle(&[start, rest].concat()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        let report = auditor.finish();
        assert_eq!((findings(&report), report.error_count()), (OS.to_vec(), 1));
    }
}

#[test]
fn shared_parts_cannot_multiply_the_work() {
    let long = [&b"X\0\0\x01\0"[..], &[b'a'; 1 << 16]].concat();
    let names = [
        &b"\x80\x04"[..],
        &long,
        b"\x94",
        &b"h\0h\0\x93".repeat(1000),
        b".",
    ]
    .concat();
    let mut storages = storage(&[&b"N.N.N.N."[..], &long, b"."].concat());
    storages.truncate(storages.len() - 2);
    storages.extend([&b"q\x010q\x00"[..], &b"h\0h\x01R".repeat(1000), b"."].concat());
    for pickle in [names, storages] {
        let mut auditor = Auditor::new()
            .with_policy(CellPolicy::new().with_limits(Limits::new().with_max_expansion(0)));
        assert_eq!(
            auditor.add_pickle(&pickle).unwrap_err().kind(),
            ErrorKind::Limit
        );
    }
}

#[test]
fn names_cannot_steer_a_terminal() {
    let report = audit("c\u{1b}[2J\n\u{9b}\u{202e}\n.".as_bytes(), &[]);
    for text in [report.to_string(), report.to_json()] {
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
    assert_eq!(json["findings"][0]["name"], "\u{1b}[2J.\u{9b}\u{202e}");
}

fn one_column(field: Field, array: ArrayRef) -> RecordBatch {
    RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![array]).unwrap()
}

#[test]
fn nested_cells_have_their_top_level_row() {
    let cells = LargeBinaryArray::from_iter([Some(&b"N."[..]), None, Some(b"N."), Some(GETCWD)]);
    let item = Arc::new(PickledObjectType::field("item"));
    let lists = ListArray::new(
        item,
        OffsetBuffer::from_lengths([2, 0, 2]),
        Arc::new(cells),
        None,
    );
    let structs: ArrayRef =
        Arc::new(StructArray::try_from(vec![("l", Arc::new(lists) as _)]).unwrap());
    let batch = one_column(Field::new("s", structs.data_type().clone(), true), structs);
    let mut auditor = Auditor::new();
    auditor.add_batch(&batch).unwrap();
    let report = auditor.finish();
    let first = &report.entries()[0];
    assert_eq!(
        (first.column(), first.row(), report.num_pickles()),
        (Some("s.l.item"), Some(2), 3)
    );
}

#[test]
fn going_on_past_a_bad_cell_is_still_not_clean() {
    let cells = Arc::new(LargeBinaryArray::from_vec(vec![b"N.", b"N", b"N."]));
    let mut auditor = Auditor::new().with_policy(CellPolicy::new().with_on_error(OnError::Null));
    auditor
        .add_batch(&one_column(PickledObjectType::field("obj"), cells))
        .unwrap();
    let report = auditor.finish();
    assert_eq!((report.is_clean(), report.num_pickles()), (false, 3));
    assert!(report.errors()[0].starts_with("column \"obj\", row 1"));
}

#[test]
fn untagged_pickles_are_a_finding_until_they_are_named() {
    let cells = BinaryArray::from_vec(vec![b"N.", b"\x80\x02cos\ngetcwd\n."]);
    let batch = one_column(Field::new("b", DataType::Binary, true), Arc::new(cells));
    for (pickled, expected) in [(None, (UntaggedColumn, "b")), (Some("b"), OS[0])] {
        let mut auditor = Auditor::new().with_pickled(pickled);
        auditor.add_batch(&batch).unwrap();
        assert_eq!(findings(&auditor.finish()), [expected]);
    }
    let error = Auditor::new()
        .with_pickled(["c"])
        .add_batch(&batch)
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
}
