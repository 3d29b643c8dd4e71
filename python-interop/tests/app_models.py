"""Classes as an application has them: imported, so that their pickles hold no definitions."""

import collections
import dataclasses
import enum
import typing

import attrs
import pydantic


class Color(enum.Enum):
    RED = 1
    GREEN = 2
    CRIMSON = 1


class Role(enum.StrEnum):
    USER = "user"
    BOT = "bot"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Planet(enum.Enum):
    EARTH = (5.9, 6.3)
    MARS = (0.6, 3.3)


class Box(typing.NamedTuple):
    k0: int
    k1: float


Single = collections.namedtuple("Single", "k0")


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    k0: object
    k1: object


@dataclasses.dataclass
class Plain:
    k0: object
    k1: object = None


@dataclasses.dataclass
class Other:
    k0: object
    k2: object = None


@dataclasses.dataclass(slots=True)
class Slotted:
    k0: object


class Both(Slotted):
    def __init__(self, k0, k1):
        super().__init__(k0)
        self.k1 = k1


@attrs.define
class Attrs:
    k0: object


class Model(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="allow")
    k0: typing.Any
    k1: int = 7
    _k3: str = "private"


class Root(pydantic.RootModel):
    root: list[int]


class Outer:
    @dataclasses.dataclass
    class Inner:
        k0: object


class Tags(list):
    pass


class Config(dict):
    pass


class Name(str):
    __slots__ = ()


class Stateful:
    def __init__(self, text):
        self.text = text

    def __getstate__(self):
        return (1, self.text.encode())

    def __setstate__(self, state):
        self.text = state[1].decode()


class Message:
    """Pickles as a protobuf message does."""

    def __getstate__(self):
        return {"serialized": b"\x08\x01"}


class Empty:
    pass
