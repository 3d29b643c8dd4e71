//! Auditing datasets, checkpoints and bare pickles by path.

use std::fs;

use arrow_pickle::audit::{Auditor, Report, Verdict};
use arrow_pickle::io::ReadOptions;

use crate::audit::{GETCWD, findings};
use crate::support::data;

fn audit(path: &str) -> Report {
    let mut auditor = Auditor::new();
    auditor.add_path(data(path), &ReadOptions::new()).unwrap();
    auditor.finish()
}

#[test]
fn ordinary_data_is_clean() {
    for case in ["datetimes", "numpy_arrays", "numpy_scalars", "pil_images"] {
        for version in ["", "ray2_40_", "ray2_51_"] {
            let report = audit(&format!("corpus/ray/{version}{case}"));
            assert!(report.is_clean() && report.num_pickles() > 0, "{report}");
        }
    }
    for path in [
        "corpus/ray/torch_tensors",
        "corpus/ray/scipy_sparse",
        "corpus/ray/ray2_51_tensors",
        "corpus/torch/[dlos]*.pt",
        "checkpoint/not_strict",
        "checkpoint/real/unreadable.pt",
    ] {
        let report = audit(path);
        assert!(report.is_clean() && report.num_pickles() > 0, "{report}");
    }
}

#[test]
fn an_embedded_class_is_one_finding() {
    let report = audit("corpus/ray/map_main");
    let classes = ["__main__.Detection", "__main__.Point", "__main__.Color"];
    assert_eq!(
        findings(&report),
        classes.map(|name| (Verdict::EmbeddedClass, name))
    );
    let first = report.findings().next().unwrap();
    assert_eq!(
        (first.count(), first.calls(), first.row()),
        (200, 200, Some(0))
    );
    assert!(!report.to_string().contains("cloudpickle"));
}

#[test]
fn a_directory_may_mix_formats() {
    let dir = tempfile::tempdir().unwrap();
    fs::copy(data("corpus/torch/legacy.pt"), dir.path().join("model.bin")).unwrap();
    fs::copy(
        data("corpus/ray/ray2_40_datetimes/data.parquet"),
        dir.path().join("t"),
    )
    .unwrap();
    fs::write(dir.path().join("old.pkl"), GETCWD).unwrap();
    fs::write(dir.path().join("notes.txt"), "text").unwrap();
    let mut auditor = Auditor::new();
    auditor.add_path(dir.path(), &ReadOptions::new()).unwrap();
    let report = auditor.finish();
    assert_eq!((report.num_files(), report.num_pickles()), (3, 13 + 5 + 1));
    assert_eq!(report.skipped(), [dir.path().join("notes.txt")]);
    let files = Vec::from_iter(report.findings().map(|finding| finding.file()));
    assert_eq!(files, [Some(&*dir.path().join("old.pkl"))]);
}

#[test]
fn a_broken_checkpoint_is_never_clean() {
    // These two are broken only in the bytes of a storage, which an audit does not read.
    let unread = ["2_storage_crc.pt", "7_inflates_too_far.pt"];
    for entry in fs::read_dir(data("checkpoint/broken")).unwrap() {
        let path = entry.unwrap().path();
        let mut auditor = Auditor::new();
        _ = auditor.add_path(&path, &ReadOptions::new());
        let expected = unread.iter().any(|name| path.ends_with(name));
        assert_eq!(auditor.finish().is_clean(), expected, "{path:?}");
    }
}

#[test]
fn json_of_version_1_keeps_its_keys() {
    let mut auditor = Auditor::new();
    auditor
        .add_pickle(b"cos\ngetcwd\n)Rcdecimal\nDecimal\n.")
        .unwrap();
    let written: serde_json::Value = serde_json::from_str(&auditor.finish().to_json()).unwrap();
    let kept = fs::read(data("audit/report_v1.json")).unwrap();
    assert_eq!(
        written,
        serde_json::from_slice::<serde_json::Value>(&kept).unwrap()
    );
}
