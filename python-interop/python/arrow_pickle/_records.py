"""Inert stand-ins for what a safe load does not rebuild."""

import contextvars
import dataclasses
from typing import Any, NoReturn

_MOST_SHOWN = 100
# How many more records the outermost `repr` may show, and the ones that it is inside.
_showing: contextvars.ContextVar[tuple[list[int], set[int]]] = contextvars.ContextVar("showing")


class Record:
    """An instance of a class that was not rebuilt: its name and its attributes, as data.

    `record.x` is `record.attributes["x"]`. What the instance holds without names is under
    `__args__`, `__kwargs__`, `__state__` and `__items__` in `attributes`.

    Records compare by value but hash by identity, so a set or a dict never merges two of them.
    """

    # The loader sets `_pickled_as` unless the instance was pickled in the usual way, as `__new__`
    # and a dict. It is the class's module, how the instance is made, and where its attributes go.
    __slots__ = ("class_name", "attributes", "_pickled_as")
    __module__ = "arrow_pickle"
    _pickled_as: tuple[str | None, str, str]

    def __init__(self, class_name: str, attributes: dict[str, Any]) -> None:
        self.class_name = class_name
        self.attributes = attributes

    def __getattr__(self, name: str) -> Any:
        # A file must not choose the answer to a protocol such as `__array_interface__`.
        if name.startswith("__") or name in Record.__slots__:
            raise AttributeError(name)
        try:
            return self.attributes[name]
        except KeyError:
            raise AttributeError(f"{self.class_name!r} has no attribute {name!r}") from None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Record):
            return NotImplemented
        return (self.class_name, self.attributes) == (other.class_name, other.attributes)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        left, inside = _showing.get(([_MOST_SHOWN], set()))
        name = _printable(self.class_name.rpartition(".")[2])
        if left[0] == 0 or id(self) in inside:
            return f"{name}(...)"
        left[0] -= 1
        token = _showing.set((left, inside | {id(self)}))
        try:
            parts = [_as_argument(key, value) for key, value in self.attributes.items()]
            return f"{name}({', '.join(filter(None, parts))})"
        finally:
            _showing.reset(token)

    def __dir__(self) -> list[str]:
        names = [key for key in self.attributes if isinstance(key, str) and key.isidentifier()]
        return [*super().__dir__(), *(name for name in names if not name.startswith("__"))]

    def to_dict(self) -> dict[str, Any]:
        """The attributes, at any depth, as data that `json.dumps` and `pd.json_normalize` take.

        Records become dicts; tuples, sets and arrays become lists; times become ISO 8601, durations
        seconds and bytes base64. Any other value, such as a `Decimal`, becomes its text.

        Raises:
            UnsupportedError: If the record contains itself.
        """
        from ._plain import to_plain

        plain: dict[str, Any] = to_plain(self)
        return plain


def _printable(name: object) -> str:
    """A name from a file, quoted if it could pass for anything else or steer a terminal."""
    return name if isinstance(name, str) and name.isidentifier() else repr(name)


def _as_argument(name: str, value: Any) -> str:
    """An attribute as it would stand in a call of the class."""
    if name == "__args__" and type(value) is tuple:
        return ", ".join(map(repr, value))
    if name == "__kwargs__" and type(value) is dict:
        return ", ".join(f"{_printable(key)}={item!r}" for key, item in value.items())
    return f"{_printable(name)}={value!r}"


@dataclasses.dataclass(frozen=True)
class Global:
    """A class, a function or a constant that was not imported."""

    __module__ = "arrow_pickle"

    name: str
    """`module.name`."""
    # Known only for a nested name, whose last dot is not the one after the module.
    _module: str | None = dataclasses.field(default=None, compare=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Factory:
    """The `default_factory` of a `defaultdict`, if it was not rebuilt. It is only written back."""

    value: Any
    """A `Global`, or a `Record` of a callable instance."""

    def __call__(self) -> NoReturn:
        raise KeyError(f"the key is missing, and the default factory was not loaded: {self.value}")


# Where an `OrderedDict` keeps the attributes that are not safe to set, to write them back.
HIDDEN_ATTRIBUTES = "_arrow_pickle_hidden"


def unwritable(class_name: str, attributes: dict[str, Any]) -> Record:
    """A record whose attributes are of our own choosing, and so not the state of its class."""
    record = Record(class_name, attributes)
    record._pickled_as = (None, "new", "other")
    return record
