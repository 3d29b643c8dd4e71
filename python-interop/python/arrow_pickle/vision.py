"""Images and prompts to the inputs of PaliGemma, equal to those of transformers' processor."""

import dataclasses
import functools
from typing import Any, Literal

import pyarrow as pa

from . import _native
from ._errors import InvalidArgumentError, UnsupportedError, warn_of_bad_cells
from ._options import Limits, Names, OnError, StrPath, names

__all__ = ["Processor"]


@dataclasses.dataclass(frozen=True)
class Processor:
    """Replaces a column of images and a column of prompts with a model's inputs.

    Images are pickled Pillow images or uint8 arrays, or a tensor column. The outputs are
    `pixel_values`, `input_ids` and `attention_mask`; other columns pass through.

    A processor can be shared by threads. It pickles as its arguments, so a Ray worker needs the
    model's folder at the same path.
    """

    model: StrPath
    """A folder with preprocessor_config.json, tokenizer.json and tokenizer_config.json."""
    _: dataclasses.KW_ONLY
    images: str
    """The column of images."""
    prompts: str
    """The column of prompts."""
    suffixes: str | None = None
    """A column of answers to train on, which adds `token_type_ids` and `labels`."""
    padding: Literal["longest", "max_length", "none"] = "longest"
    """What rows of tokens are padded to. The longest is that of one table or one dataset."""
    padding_side: Literal["left", "right"] | None = None
    """In place of the tokenizer's."""
    max_length: int | None = None
    """The most tokens in a row, image tokens included."""
    truncation: bool = False
    """Whether a row past `max_length` loses its end. Otherwise it is a bad cell."""
    image_seq_length: int | None = None
    """The tokens that stand for an image, in place of the model's number."""
    bos_token: str | None = None
    """In place of the tokenizer's."""
    eos_token: str | None = None
    """In place of the tokenizer's."""
    pad_token: str | None = None
    """In place of the tokenizer's."""
    horizontal_first: bool = False
    """Whether to resize tall images as Pillow did up to 12.1, not as Pillow 13."""
    on_error: OnError = "fail"
    """What a bad cell does. With "null" its outputs are null, and a warning counts such cells."""
    limits: Limits | None = None
    """Bounds on each cell."""
    threads: int | None = None
    """The threads that work on a dataset. The default is the number of cores."""

    def __post_init__(self) -> None:
        if not hasattr(_native, "VisionProcessor"):
            raise UnsupportedError("this build of arrow_pickle lacks the Cargo feature vision")
        for name in ["max_length", "image_seq_length", "threads"]:
            if (number := getattr(self, name)) is not None and not 0 < number < 2**31:
                raise InvalidArgumentError(f"{name} is {number}; expected 1 to 2**31 - 1")
        _ = self._loaded  # A bad model fails here, not at the first batch.

    @functools.cached_property
    def _loaded(self) -> "_native.VisionProcessor":
        return _native.VisionProcessor(self.model, self)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def process(self, data: object) -> pa.Table:
        """Processes a table, a batch or any Arrow stream in memory, on the calling thread."""
        batches, bad_cells = self._loaded.process(data)
        warn_of_bad_cells(*bad_cells)
        return pa.Table.from_batches(batches)

    def process_dataset(
        self,
        path: StrPath,
        out: StrPath,
        *,
        pickled: Names = (),
        compression: str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Streams a file, a directory or a glob to `out`, as the `preprocess` command does.

        `pickled` names binary columns that hold pickles but are not tagged so.
        """
        bad_cells = self._loaded.process_dataset(path, out, names(pickled), compression, overwrite)
        warn_of_bad_cells(*bad_cells)
