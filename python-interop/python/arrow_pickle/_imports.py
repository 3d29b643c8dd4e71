"""Runs a function once a module has been imported, without importing it."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Watcher:
    """A finder that leaves the finding to those after it, and adds a step to the loading."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                if spec.loader is not None:
                    self._extend(spec.loader)
                return spec
        return None

    def _extend(self, loader: Any) -> None:
        execute = loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == self._name:
                self._action()

        loader.exec_module = execute_and_act


def after_import(name: str, action: Callable[[], None]) -> None:
    """Calls `action` now if the module `name` has been imported, and else as soon as it is."""
    if sys.modules.get(name) is None:
        sys.meta_path.insert(0, _Watcher(name, action))
        return
    # This waits for a thread that is still importing it.
    importlib.import_module(name)
    action()
