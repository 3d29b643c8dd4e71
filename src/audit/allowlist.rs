//! The names that pass: ours, each in one form, and the user's.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};

use super::forms::Form;
use crate::pickle::{Global, Value};

const CLOUDPICKLE: &str = "cloudpickle.cloudpickle cloudpickle.cloudpickle_fast \
    ray.cloudpickle.cloudpickle ray.cloudpickle.cloudpickle_fast";
const MULTIARRAY: &str = "numpy.core.multiarray numpy._core.multiarray";

/// Modules, names in each of them, and their form. `docs/audit.md` lists the same.
#[rustfmt::skip]
const GROUPS: &[(&str, &str, Form)] = &[
    ("builtins", "Ellipsis NotImplemented", Form::Named),
    ("builtins", "bool int float complex tuple frozenset range slice object", Form::Value),
    ("builtins", "str bytes bytearray", Form::Text),
    ("builtins", "list dict set", Form::Instance),
    ("builtins", "BaseException Exception ArithmeticError AssertionError AttributeError \
        BrokenPipeError ConnectionError ConnectionRefusedError ConnectionResetError EOFError \
        FileExistsError FileNotFoundError ImportError IndexError IsADirectoryError KeyError \
        KeyboardInterrupt LookupError MemoryError ModuleNotFoundError NameError \
        NotADirectoryError NotImplementedError OSError OverflowError PermissionError \
        RecursionError RuntimeError StopIteration SyntaxError TimeoutError TypeError \
        UnicodeDecodeError UnicodeEncodeError UnicodeError ValueError ZeroDivisionError",
        Form::Instance),
    ("builtins", "getattr", Form::ZoneGetattr),
    ("builtins", "type", Form::TypeOfConstant),
    ("_codecs", "encode", Form::Latin1),
    ("copyreg", "_reconstructor", Form::Reconstructor),
    ("collections", "OrderedDict defaultdict deque Counter ChainMap UserDict UserList UserString",
        Form::Instance),
    ("types", "SimpleNamespace", Form::Instance),
    ("argparse", "Namespace", Form::Instance),
    (CLOUDPICKLE, "_builtin_type", Form::DataType),
    (CLOUDPICKLE, "_make_dict_keys _make_dict_values _make_dict_items", Form::Function),
    ("datetime", "date time datetime timedelta timezone tzinfo", Form::Value),
    ("zoneinfo backports.zoneinfo", "ZoneInfo", Form::Named),
    ("pytz", "_p _UTC FixedOffset", Form::Function),
    ("dateutil.tz.tz", "tzutc tzoffset tzlocal", Form::Instance),
    ("dateutil.tz.tz dateutil.tz._tzfile", "tzfile", Form::ZoneFile),
    ("dateutil.tz._tzfile", "_unpickle", Form::ZoneData),
    ("decimal", "Decimal", Form::Value),
    ("fractions", "Fraction", Form::Value),
    ("uuid", "UUID", Form::Instance),
    ("pathlib pathlib._local", "Path PosixPath WindowsPath PurePath PurePosixPath PureWindowsPath",
        Form::Value),
    ("ipaddress", "IPv4Address IPv6Address IPv4Network IPv6Network IPv4Interface IPv6Interface",
        Form::Value),
    ("time", "struct_time", Form::Value),
    ("array", "array", Form::Value),
    ("array", "_array_reconstructor", Form::Function),
    ("re", "_compile", Form::Function),

    ("numpy", "dtype", Form::DType),
    ("numpy", "ndarray matrix recarray record", Form::ArrayClass),
    ("numpy.rec", "recarray", Form::ArrayClass),
    ("numpy.ma numpy.ma.core", "MaskedArray", Form::ArrayClass),
    ("numpy", "bool bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 \
        float64 complex64 complex128 str_ bytes_ datetime64 timedelta64", Form::Named),
    (MULTIARRAY, "_reconstruct", Form::Array(1)),
    ("numpy.ma.core", "_mareconstruct", Form::Array(2)),
    (MULTIARRAY, "scalar", Form::FromBytes(1)),
    ("numpy.core.numeric numpy._core.numeric", "_frombuffer", Form::FromBytes(0)),
    ("numpy._core._internal", "_convert_to_stringdtype_kwargs", Form::Function),
    ("scipy.sparse._csr", "csr_matrix csr_array", Form::Attributes),
    ("scipy.sparse._csc", "csc_matrix csc_array", Form::Attributes),
    ("scipy.sparse._coo", "coo_matrix coo_array", Form::Attributes),

    ("pandas pandas._libs.missing", "NA", Form::Named),
    ("pandas._libs.tslibs.timestamps", "_unpickle_timestamp", Form::Function),
    ("pandas._libs.tslibs.timedeltas", "_timedelta_unpickle", Form::Function),
    ("pandas._libs.tslibs.nattype", "_nat_unpickle __nat_unpickle", Form::Function),
    ("pandas pandas._libs.interval", "Interval", Form::Function),
    ("pandas pandas._libs.tslibs.period", "Period", Form::Function),
    ("pandas._libs.tslibs.offsets", "YearEnd QuarterEnd MonthEnd Week BusinessDay Day Hour Minute \
        Second Milli Micro Nano", Form::Function),

    ("PIL.Image", "Image", Form::Image),
    ("PIL.AvifImagePlugin", "AvifImageFile", Form::Image),
    ("PIL.BmpImagePlugin", "BmpImageFile DibImageFile", Form::Image),
    ("PIL.GifImagePlugin", "GifImageFile", Form::Image),
    ("PIL.Jpeg2KImagePlugin", "Jpeg2KImageFile", Form::Image),
    ("PIL.JpegImagePlugin", "JpegImageFile", Form::Image),
    ("PIL.MpoImagePlugin", "MpoImageFile", Form::Image),
    ("PIL.PngImagePlugin", "PngImageFile", Form::Image),
    ("PIL.PngImagePlugin", "iTXt", Form::Instance),
    ("PIL.PpmImagePlugin", "PpmImageFile", Form::Image),
    ("PIL.TgaImagePlugin", "TgaImageFile", Form::Image),
    ("PIL.TiffImagePlugin", "TiffImageFile IFDRational", Form::Image),
    ("PIL.WebPImagePlugin", "WebPImageFile", Form::Image),

    ("torch", "Size device", Form::Value),
    ("torch", "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 \
        float64 complex32 complex64 complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 \
        float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2 bits8 bits16 qint8 qint32 quint8 \
        quint4x2 quint2x4 per_tensor_affine per_tensor_symmetric per_channel_affine \
        per_channel_symmetric per_channel_affine_float_qparams", Form::Named),
    ("torch torch.cuda", "BoolStorage ByteStorage CharStorage ShortStorage IntStorage LongStorage \
        HalfStorage BFloat16Storage FloatStorage DoubleStorage ComplexFloatStorage \
        ComplexDoubleStorage QInt8Storage QInt32Storage QUInt8Storage QUInt4x2Storage \
        QUInt2x4Storage", Form::Named),
    ("torch.storage", "UntypedStorage _UntypedStorage", Form::Named),
    ("torch.storage", "_load_from_bytes", Form::Storage),
    ("torch._utils", "_rebuild_tensor _rebuild_tensor_v2 _rebuild_tensor_v3 _rebuild_parameter \
        _rebuild_qtensor _rebuild_sparse_tensor _rebuild_nested_tensor \
        _rebuild_meta_tensor_no_storage _rebuild_device_tensor_from_numpy \
        _rebuild_device_tensor_from_cpu_tensor", Form::Tensor),
    ("torch._utils", "_rebuild_parameter_with_state", Form::ParameterWithState),
    ("torch._tensor", "_rebuild_from_type_v2", Form::TypedTensor),
    ("torch", "Tensor", Form::TensorClass),
    ("torch.nn.parameter", "Parameter", Form::TensorClass),
    ("torch.serialization", "_get_layout", Form::Function),
];

/// The form in which `global` passes, if it is on our list.
///
/// Module and name are matched apart: from protocol 4 a dotted name is a walk through attributes,
/// so the same text split elsewhere can be another object.
pub(super) fn form(global: Global<'_>) -> Option<Form> {
    static FORMS: LazyLock<HashMap<(&str, &str), Form>> = LazyLock::new(|| {
        let group = |&(modules, names, form): &(&'static str, &'static str, Form)| {
            let in_module = move |module| names.split(' ').map(move |name| ((module, name), form));
            modules.split(' ').flat_map(in_module)
        };
        GROUPS.iter().flat_map(group).collect()
    });
    let forms: &HashMap<(&str, &str), Form> = &FORMS;
    forms.get(&global.parts()).copied()
}

/// The form of `value`, if it is a global on our list.
pub(super) fn form_of(value: Value<'_>) -> Option<Form> {
    form(value.as_global()?)
}

/// The names that the user trusts, in any form.
#[derive(Clone, Debug, Default)]
pub(super) struct Trusted {
    names: HashSet<String>,
    packages: Vec<String>,
}

impl Trusted {
    pub(super) fn add(&mut self, name: String) {
        match name.strip_suffix(".*") {
            Some(package) => self.packages.push(package.to_owned()),
            None => drop(self.names.insert(name)),
        }
    }

    /// Whether a name, given as `module.name`, was trusted in full.
    pub(super) fn names(&self, dotted: &str) -> bool {
        self.names.contains(dotted)
    }

    /// Whether a wildcard covers `global`. It never covers a dotted name, which could walk from
    /// the package to any module that the package imports.
    pub(super) fn covers(&self, global: Global<'_>) -> bool {
        let holds = |package: &String| {
            (global.module().strip_prefix(package.as_str()))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.packages.iter().any(holds) && !global.name().contains('.')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_exactly_these_names() {
        let (_, section) = (include_str!("../../docs/audit.md").split_once("### Names"))
            .expect("the manual has the section");
        let quoted = |cell: &str| Vec::from_iter(cell.split('`').skip(1).step_by(2)).join(" ");
        let rows = section.lines().filter(|line| line.starts_with("| `"));
        let documented = Vec::from_iter(rows.map(|row| {
            let cells = Vec::from_iter(row.split('|'));
            (quoted(cells[1]), quoted(cells[2]))
        }));
        let listed = GROUPS.iter().map(|&(m, n, _)| (m.to_owned(), n.to_owned()));
        assert_eq!(documented, Vec::from_iter(listed));
    }
}
