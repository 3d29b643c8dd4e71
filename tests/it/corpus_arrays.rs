//! The values of numpy, torch, pandas and scipy in the notation of the corpus's `describe.py`.
//!
//! Frames and sparse matrices are generic instances, so this takes their parts as a user would.

use arrow_pickle::pickle::Value;
use arrow_pickle::python::{ArrayOrigin, Elements, Instance, NdArray, View};
use arrow_pickle::tensor::{ByteOrder, DType, RecordType, Scalar, Tensor};
use serde::Deserialize;

use crate::corpus_text::describe;
use crate::tensor_text::{hex, list_text, nested_text, scalar_text, tuple_text};

fn code(dtype: &DType, order: ByteOrder) -> String {
    match dtype {
        DType::Record(record) => descr(record, dtype.width()),
        DType::String => "StringDType()".to_owned(),
        _ => dtype.numpy_code(order).unwrap(),
    }
}

/// numpy's `descr`, which lists gaps as fields without names.
fn descr(record: &RecordType, width: usize) -> String {
    let gap = |len: usize| (len > 0).then(|| format!("('', '|V{len}')"));
    let (mut parts, mut end) = (Vec::new(), 0);
    for field in record.fields() {
        parts.extend(gap(field.offset() - end));
        let code = code(field.dtype(), field.byte_order());
        let mut part = vec![format!("'{}', '{code}'", field.name())];
        part.extend((!field.shape().is_empty()).then(|| tuple_text(field.shape())));
        parts.push(format!("({})", part.join(", ")));
        end = field.offset() + field.dtype().width() * field.shape().iter().product::<usize>();
    }
    parts.extend(gap(width - end));
    format!("[{}]", parts.join(", "))
}

fn elements(array: &NdArray<'_>) -> Vec<String> {
    let mut texts: Vec<_> = match array.elements() {
        Elements::Tensor(tensor) => tensor.scalars().unwrap().map(scalar_text).collect(),
        Elements::Objects(objects) => objects.values().iter().map(describe).collect(),
    };
    let mask = array
        .mask()
        .into_iter()
        .flat_map(|mask| mask.scalars().unwrap());
    for (text, _) in texts
        .iter_mut()
        .zip(mask)
        .filter(|(_, bit)| *bit == Scalar::Bool(true))
    {
        *text = "None".to_owned();
    }
    texts
}

pub(crate) fn torch_text(class: &str, tensor: &Tensor<'_>) -> String {
    let width = tensor.dtype().width();
    format!(
        "{class}({}, shape={}, stride={}, offset={}, {})",
        tensor.dtype().torch_name().unwrap(),
        tuple_text(tensor.shape()),
        tuple_text(tensor.strides().iter().map(|stride| stride / width)),
        tensor.offset() / width,
        list_text(tensor)
    )
}

/// Short bytes in full, and long ones by their length and checksum.
pub(crate) fn digest(bytes: &[u8]) -> String {
    match bytes.len() {
        ..=64 => hex(bytes),
        len => format!("<{len} bytes, crc32={:08x}>", crc32fast::hash(bytes)),
    }
}

pub(crate) fn array_text(array: &NdArray<'_>) -> String {
    if array.origin() != ArrayOrigin::Numpy {
        let class = array.origin().class_name().rsplit('.').next().unwrap();
        return torch_text(class, array.tensor().unwrap());
    }
    let data = match array.tensor().filter(|tensor| tensor.len() > 64) {
        Some(tensor) => {
            let sum: i64 = tensor.to_vec::<i64>().unwrap().iter().sum();
            format!(
                "sum={sum}, data={}",
                digest(&tensor.to_packed_bytes().unwrap())
            )
        }
        None => nested_text(array.shape(), &mut elements(array).into_iter()),
    };
    let class = array
        .subclass()
        .map_or("ndarray", |class| class.as_global().unwrap().name());
    let order = array.tensor().map_or(ByteOrder::Little, Tensor::byte_order);
    let (code, shape) = (code(array.dtype(), order), tuple_text(array.shape()));
    format!("{class}({code}, shape={shape}, {data})")
}

pub(crate) fn numpy_scalar_text(scalar: &Tensor<'_>) -> String {
    let text = list_text(scalar);
    let bare = text
        .strip_prefix('\'')
        .map_or(&*text, |text| text.trim_end_matches('\''));
    format!(
        "numpy.scalar({}, {bare})",
        code(scalar.dtype(), scalar.byte_order())
    )
}

/// Follows attribute names, keys and indices, joined by dots.
fn at<'g>(value: Value<'g>, path: &str) -> Value<'g> {
    path.split('.').fold(value, |value, step| {
        let found = match value.view() {
            View::Instance(instance) => instance.get(step),
            View::Mapping(mapping) => mapping.entries().get(step),
            _ => value.as_sequence().unwrap().get(step.parse().unwrap()),
        };
        found.unwrap_or_else(|| panic!("no {step} in {value}"))
    })
}

/// The dtype and the elements of one of the arrays that pandas keeps data in.
fn column(value: Value<'_>) -> (String, Vec<String>) {
    let instance = match value.view() {
        View::Array(array) => return (array.dtype().to_string(), elements(&array)),
        View::Instance(instance) => instance,
        other => panic!("{other:?}"),
    };
    let (dtype, texts) = match instance.class().name() {
        "ArrowStringArray" => ("str", arrow_strings(at(value, "_pa_array.__args__.0"))),
        "IntegerArray" => {
            let mask: Vec<bool> = at(value, "_mask").deserialize().unwrap();
            let cells = column(at(value, "_data")).1.into_iter().zip(mask);
            let cells = cells.map(|(text, missing)| if missing { "<NA>".to_owned() } else { text });
            ("Int64", cells.collect())
        }
        _ => {
            let categories = index(at(value, "__state__.0.categories"));
            let codes: Vec<usize> = at(value, "__state__.1").deserialize().unwrap();
            (
                "category",
                codes.iter().map(|&code| categories[code].clone()).collect(),
            )
        }
    };
    (dtype.to_owned(), texts)
}

fn arrow_strings(parts: Value<'_>) -> Vec<String> {
    let buffer = |index| {
        let buffer = at(parts, &format!("4.{index}"));
        (!buffer.is_none()).then(|| at(buffer, "__args__.0").as_bytes().unwrap())
    };
    let (offsets, _) = buffer(1).unwrap().as_chunks();
    let offset = |row: usize| u64::from_le_bytes(offsets[row]) as usize;
    let text = |row: usize| match buffer(0) {
        Some(valid) if valid[0] >> row & 1 == 0 => "nan".to_owned(),
        _ => {
            let bytes = &buffer(2).unwrap()[offset(row)..offset(row + 1)];
            format!("'{}'", str::from_utf8(bytes).unwrap())
        }
    };
    (0..at(parts, "1").deserialize().unwrap())
        .map(text)
        .collect()
}

fn index(value: Value<'_>) -> Vec<String> {
    let settings = at(value, "__args__.1");
    match settings.as_dict().unwrap().get("data") {
        Some(data) => column(data).1,
        None => {
            let range = ["start", "stop", "step"].map(|name| at(settings, name));
            let [start, stop, step] = range.map(|number| number.deserialize::<usize>().unwrap());
            (start..stop)
                .step_by(step)
                .map(|label| label.to_string())
                .collect()
        }
    }
}

pub(crate) fn series_text(series: &Instance<'_>) -> String {
    let manager = series.get("_mgr").unwrap();
    let (dtype, cells) = column(at(manager, "__state__.1.0"));
    format!(
        "Series(name={}, index=[{}], {dtype}[{}])",
        describe(series.get("_name").unwrap()),
        index(at(manager, "__state__.0.0")).join(", "),
        cells.join(", ")
    )
}

pub(crate) fn dataframe_text(frame: &Instance<'_>) -> String {
    let manager = frame.get("_mgr").unwrap();
    let mut columns = index(at(manager, "__args__.1.0"));
    let labels = index(at(manager, "__args__.1.1"));
    for block in at(manager, "__args__.0").as_sequence().unwrap() {
        let (dtype, cells) = column(at(block, "__args__.0"));
        let [start, _, step] = at(block, "__args__.1.__args__")
            .deserialize::<[usize; 3]>()
            .unwrap();
        for (place, cells) in (start..).step_by(step).zip(cells.chunks(labels.len())) {
            columns[place] += &format!(": {dtype}[{}]", cells.join(", "));
        }
    }
    format!(
        "DataFrame(index=[{}], {})",
        labels.join(", "),
        columns.join(", ")
    )
}

pub(crate) fn sparse_text(matrix: &Instance<'_>) -> String {
    fn part<'g, T: Deserialize<'g>>(matrix: &Instance<'g>, name: &str) -> T {
        matrix.get(name).unwrap().deserialize().unwrap()
    }
    let compressed = || {
        let starts: Vec<usize> = part(matrix, "indptr");
        let runs = starts.windows(2).enumerate();
        let lines = runs.flat_map(|(line, run)| std::iter::repeat_n(line, run[1] - run[0]));
        (Vec::from_iter(lines), part::<Vec<usize>>(matrix, "indices"))
    };
    let class = matrix.class().name();
    let (rows, columns) = match &class[..3] {
        "coo" => part(matrix, "coords"),
        "csr" => compressed(),
        _ => (compressed().1, compressed().0),
    };
    let (height, width): (usize, usize) = part(matrix, "_shape");
    let mut dense = vec![vec![0.0; width]; height];
    for (place, number) in part::<Vec<f64>>(matrix, "data").into_iter().enumerate() {
        dense[rows[place]][columns[place]] = number;
    }
    format!(
        "{class}({}, {dense:?})",
        column(matrix.get("data").unwrap()).0
    )
}
