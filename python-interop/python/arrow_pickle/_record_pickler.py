"""Writes a `Record` as the instance that it stood for, and a `Global` as its name.

No class is imported. The C pickler cannot write a name that it has not looked up, so this builds
on the one in Python.
"""

import io
import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import cloudpickle

from ._records import HIDDEN_ATTRIBUTES, Factory, Global, Record

PROTOCOL = 5

# The attributes that stand for what an instance holds without names.
_WRITABLE_PARTS = ("__args__", "__kwargs__", "__state__", "__items__")
_OTHER_PARTS = ("__callable__", "__entries__", "__members__", "__states__", "__assignments__")


class RecordPickler(pickle._Pickler):
    """A pickler for one value. Other objects are written as cloudpickle writes them."""

    dispatch_table = cloudpickle.Pickler.dispatch_table

    # These are the base class's, which has no annotations for them.
    memo: dict[int, Any]
    memoize: Callable[[Any], None]
    write: Callable[[bytes], None]

    def __init__(self) -> None:
        self._output = io.BytesIO()
        super().__init__(self._output, PROTOCOL)
        self._cloudpickler = cloudpickle.Pickler(io.BytesIO(), PROTOCOL)
        self._depth = 0
        self.stand_ins: list[Record | Global] = []
        """The records and globals that were written, but for those inside a record."""
        self.has_restored = False
        """Whether anything was written otherwise than cloudpickle writes it."""

    def dumps(self, value: Any) -> bytes:
        self.dump(value)
        return self._output.getvalue()

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is OrderedDict and HIDDEN_ATTRIBUTES in vars(obj):
            self.has_restored = True
            state = dict(vars(obj))
            state.update(state.pop(HIDDEN_ATTRIBUTES))
            return OrderedDict, (), state, None, iter(OrderedDict.items(obj))
        return self._cloudpickler.reducer_override(obj)

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        self.has_restored |= isinstance(obj, Record | Global | Factory)
        if isinstance(obj, Factory):
            obj = obj.value
        if not isinstance(obj, Record | Global) or id(obj) in self.memo:
            super().save(obj, save_persistent_id)  # type: ignore[misc]
            return
        if self._depth == 0:
            self.stand_ins.append(obj)
        self._depth += 1
        if isinstance(obj, Global):
            self._save_name(obj.name, obj._module)
        else:
            self._save_record(obj)
        self._depth -= 1

    def _save_name(self, dotted: str, module: str | None) -> None:
        if not all(part.isidentifier() for part in dotted.split(".")) or "." not in dotted:
            raise pickle.PicklingError(f"{dotted!r} is not a name that can be imported")
        if module is None or not dotted.startswith(f"{module}."):
            module = dotted.rpartition(".")[0]
        self.save(module)
        self.save(dotted.removeprefix(f"{module}."))
        self.write(pickle.STACK_GLOBAL)

    def _save_record(self, record: Record) -> None:
        module, construction, layout = getattr(record, "_pickled_as", (None, "new", "dict"))
        named = dict(record.attributes)
        args, kwargs, state, items = (named.pop(part, None) for part in _WRITABLE_PARTS)
        if layout == "enum":
            args, named = (named["value"],), {}
        elif layout == "tuple":
            args, named = tuple(named.values()), {}
        is_ambiguous = layout == "other" or (named and state is not None)
        if is_ambiguous or named.keys() & _OTHER_PARTS or not isinstance(items, list | dict | None):
            raise pickle.PicklingError(
                f"it does not tell how an instance of {record.class_name!r} is pickled; "
                "load it with classes=[...], or keep its cell in Arrow"
            )

        self._save_name(record.class_name, module)
        self.save(tuple(args or ()))
        if kwargs:
            self.save(kwargs)
            self.write(pickle.NEWOBJ_EX)
        else:
            self.write(pickle.REDUCE if construction == "call" else pickle.NEWOBJ)
        self.memoize(record)
        if isinstance(items, dict):
            self._save_batch([part for entry in items.items() for part in entry], pickle.SETITEMS)
        elif items:
            self._save_batch(items, pickle.APPENDS)
        if named:
            state = (None, named) if layout == "slots" else named
        if state is not None:
            self.save(state)
            self.write(pickle.BUILD)

    def _save_batch(self, parts: list[Any], opcode: bytes) -> None:
        self.write(pickle.MARK)
        for part in parts:
            self.save(part)
        self.write(opcode)
