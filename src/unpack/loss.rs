//! The kinds of loss.

use std::fmt;

use serde::Serialize;

/// Something that the input had and the output has not. It displays as a short phrase.
///
/// The kinds are in order of gravity. A report's JSON has their names in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LossKind {
    /// The file at this path is cut short or damaged, and was left out with all its rows.
    DamagedFile,
    /// The cell was malformed, past a limit or unfit for the plan, and is null.
    BadCell,
    /// The cell had bytes after the end of its pickle, which `pickle.loads` ignores too.
    TrailingBytes,
    /// The plan leaves a key out, or gives keys a type in which two are one and the later counts.
    DroppedKey,
    /// A lone surrogate became U+FFFD, as the plan asks for `utf8`.
    Surrogate,
    /// A float was rounded to the narrower type that the plan gives.
    Rounded,
    /// An element of a masked array is null, and what the mask hid is gone.
    Masked,
    /// A datetime keeps its instant, at which its zone shows another time. The clocks skipped its
    /// own, or pytz had pinned it at another offset.
    WallClock,
    /// An empty array is an empty list, which does not tell the lengths of the later axes.
    Shape,
    /// An image's `info`, the attributes of an `OrderedDict` or a torch tensor, a Series' name or a
    /// geometry's SRID are gone.
    Extras,
    /// The value is JSON text, which does not keep Python's types.
    Json,
    /// A column without objects has another type, as its files disagree or the output's format lacks it.
    Type,
    /// Metadata of a column or a file is left out, as files disagree on it or it is not text.
    Metadata,
    /// A datetime is the same instant, in another zone or without its zone's name.
    TimeZone,
    /// A function or class is only its name.
    Code,
    /// An instance's class is not recorded.
    Class,
    /// An object is not made as the plan records for its class, or a library's object differs from the
    /// others in what its values do not tell, such as dtypes, categories or a name.
    Construction,
    /// An enum member is its name, and the metadata does not have its value.
    EnumValue,
    /// A `Decimal` is an equal one with the column's number of places, and a zero has no sign.
    Scale,
    /// A time or a datetime had a `fold` that its instant does not tell.
    Fold,
    /// A `default_factory`, a `maxlen`, a UUID's `is_safe`, which fields of a pydantic model were
    /// set, which of a state's two dicts had an attribute, or the length of a palette is not recorded.
    Settings,
    /// The key differs from another only in case, is empty or has a NUL, or the plan renames it.
    Renamed,
    /// A `Decimal`, path, UUID, date or enum member is its text.
    Text,
    /// An int is a float of the same value.
    IntAsFloat,
    /// An array's dtype is not the one that the type of its elements stands for.
    #[serde(rename = "dtype")]
    DType,
    /// A value is of another Python type than its column stands for, such as a numpy scalar, a
    /// `bytearray`, a pandas `Timestamp` or a torch tensor.
    PythonType,
    /// A tuple, set or deque is a list or a struct; a kin of dict is a struct or a map.
    Container,
    /// A dict had its keys in another order than the struct has.
    KeyOrder,
    /// `NaT`, `NA` or a NaN among values that are no numbers is null, like `None`.
    MissingValue,
    /// A missing key is null, like `None`.
    MissingKey,
}

impl LossKind {
    pub(super) const COUNT: usize = Self::MissingKey as usize + 1;

    /// Whether a value is changed or gone, and not only its type or what describes it.
    pub fn is_value_loss(self) -> bool {
        self <= Self::Extras
    }
}

impl fmt::Display for LossKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DamagedFile => "damaged file left out",
            Self::BadCell => "bad cell became null",
            Self::TrailingBytes => "bytes after the pickle's STOP left out",
            Self::DroppedKey => "key left out",
            Self::Surrogate => "lone surrogate became U+FFFD",
            Self::Rounded => "float rounded",
            Self::Masked => "masked data became null",
            Self::WallClock => "time that its zone skips became another, instant kept",
            Self::Shape => "shape of an empty array lost",
            Self::Extras => "extra attributes left out",
            Self::Json => "stored as JSON",
            Self::Type => "type not kept",
            Self::Metadata => "metadata left out",
            Self::TimeZone => "time zone lost, instant kept",
            Self::Code => "function or class kept by name only",
            Self::Class => "class not recorded",
            Self::Construction => "how the object is made not recorded (state, dtypes, name..)",
            Self::EnumValue => "enum member's value not recorded",
            Self::Scale => "Decimal's own scale or sign of zero lost",
            Self::Fold => "fold lost",
            Self::Settings => "setting lost (default_factory, maxlen, fields_set..)",
            Self::Renamed => "field renamed",
            Self::Text => "stored as text",
            Self::IntAsFloat => "int became an equal float",
            Self::DType => "array's dtype not recorded",
            Self::PythonType => "Python type not recorded (numpy scalar, bytearray, torch..)",
            Self::Container => "kind of container lost (tuple, set, deque, Counter..)",
            Self::KeyOrder => "order of keys lost",
            Self::MissingValue => "NaN, NaT or NA became null",
            Self::MissingKey => "missing key became null",
        })
    }
}
