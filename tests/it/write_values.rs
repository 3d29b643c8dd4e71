//! Library types written from Rust. That Python loads them as the real thing is tested in
//! `python-interop/tests/test_encode.py`.

use arrow_pickle::ErrorKind;
use arrow_pickle::pickle::GraphBuilder;
use arrow_pickle::python::{Time, TimeDelta, TimeZone, View};
use arrow_pickle::tensor::{DType, Tensor};

#[test]
fn decimals_are_what_python_takes() {
    let b = GraphBuilder::new();
    let taken = "0 -1.50 +.5 5. 1E+50 1e-7 NaN -sNaN12 inf -Infinity";
    for text in taken.split(' ') {
        b.decimal(text).unwrap();
    }
    for text in " . - 1e e1 1.2.3 --1 0x1 nanx infinit 1e9999999999999999999 é".split(' ') {
        assert_eq!(
            b.decimal(text).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
    }
}

#[test]
fn what_python_cannot_hold_is_refused() {
    let b = GraphBuilder::new();
    let noon = Time::new(12, 0, 0, 0).unwrap();
    let a_day_ahead = TimeZone::Fixed {
        seconds: 86_400,
        label: None,
    };
    let bfloat16 = Tensor::try_new(DType::BFloat16, &[1], vec![0, 0]).unwrap();
    for (result, cause) in [
        (b.time(Time::new(0, 0, 0, 1).unwrap()), "microsecond"),
        (
            b.timedelta(TimeDelta::from_nanos(-1).unwrap()),
            "microsecond",
        ),
        (b.time(noon.with_zone(TimeZone::Named("Mars/Base"))), "IANA"),
        (b.time(noon.with_zone(a_day_ahead)), "a day or more"),
        (b.ndarray(&bfloat16), "numpy has no dtype bfloat16"),
    ] {
        let error = result.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    let none = b.none();
    assert!(b.finish(none).unwrap().root().is_none());
}

#[test]
fn a_zone_is_spelt_as_its_file_is() {
    let b = GraphBuilder::new();
    let noon = Time::new(12, 0, 0, 0).unwrap();
    let root = b.time(noon.with_zone(TimeZone::Named("asia/tokyo")));
    let graph = b.finish(root.unwrap()).unwrap();
    let View::Time(time) = graph.root().view() else {
        panic!("{graph:?}")
    };
    assert_eq!(time.zone(), Some(TimeZone::Named("Asia/Tokyo")));
}

#[test]
fn written_arrays_are_recognised_again() {
    for code in ["<f8", "<U2", "|S8", "<M8[15m]", "<m8"] {
        let (dtype, _) = DType::parse(code).unwrap();
        let tensor = Tensor::try_new(dtype, &[1, 1], b"a\0\0\0b\0\0\0".as_slice()).unwrap();
        let b = GraphBuilder::new();
        let root = b.ndarray(&tensor).unwrap();
        let graph = b.finish(root).unwrap();
        let View::Array(array) = graph.root().view() else {
            panic!("{graph:?}")
        };
        let read = array.tensor().unwrap();
        assert_eq!(
            (read.dtype(), read.shape()),
            (tensor.dtype(), tensor.shape())
        );
        assert_eq!(read.as_bytes(), tensor.as_bytes());
    }
}

#[test]
fn an_array_cannot_be_a_key() {
    let b = GraphBuilder::new();
    let array = b.ndarray(&Tensor::from_slice(&[1], &[1_u8]).unwrap());
    let root = b.set([array.unwrap()]);
    let graph = b.finish(root).unwrap();
    let error = arrow_pickle::PickledObjectArray::try_from_values([Some(graph.root())]);
    assert!(error.unwrap_err().to_string().contains("a numpy array"));
}
