"""Virtual arrays against numpy."""

import random

import numpy as np
import pytest

import arrow_pickle
from arrow_pickle import manifest
from arrow_pickle.manifest import ManifestArray

DTYPES = ["<f4", ">f8", "<f2", ">i2", "u1", "?", ">c8", "<M8[s]", ">m8[ns]", ">U2", "S3"]


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


class Chain:
    """Applies random operations to a virtual array and to its values."""

    def __init__(self, seed, directory):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.files = [directory / "a", directory / "b"]
        self.dtype = np.dtype(DTYPES[seed % len(DTYPES)])
        self.has_nan = self.dtype.kind in "fcmM"
        self.fill = None if self.has_nan and seed % 2 else np.array(1).astype(self.dtype)[()]
        shape = [self.length() for _ in range(self.random.randrange(4))]
        self.virtual, self.values = self.make(
            shape, [self.random.choice([1, 1, 2, 3]) for _ in shape]
        )

    def length(self):
        return self.random.choice([0] + [1, 1, 2, 3, 4, 6] * 5)

    def make(self, shape, chunk_shape):
        grid = [-(-length // chunk) for length, chunk in zip(shape, chunk_shape, strict=True)]
        padded = np.array(self.numbers.integers(0, 99, np.multiply(grid, chunk_shape).astype(int)))
        padded = padded.astype(self.dtype)
        nan = np.array("NaT" if self.dtype.kind in "mM" else np.nan)
        chunks = []
        for index in np.ndindex(*grid):
            at = (*(slice(i * c, i * c + c) for i, c in zip(index, chunk_shape, strict=True)), ...)
            kind = self.random.choice(["inline", "missing", *self.files])
            if kind == "missing":
                padded[at] = nan if self.fill is None else self.fill
                chunks.append(None)
            elif kind == "inline":
                chunks.append(padded[at].tobytes())
            else:
                with kind.open("ab") as file:
                    file.write(bytes(self.random.randrange(3)))
                    chunks.append((str(kind), file.tell(), padded[at].nbytes))
                    file.write(padded[at].tobytes())
        virtual = ManifestArray(self.dtype, shape, chunk_shape, chunks)
        if self.fill is not None:
            virtual = virtual.with_fill_value(self.fill)
        return virtual, padded[(*map(slice, shape), ...)]

    def apply(self, function, *args):
        self.virtual, self.values = function(self.virtual, *args), function(self.values, *args)

    def join(self, function, axis, shape):
        parts = [(self.virtual, self.values)] * self.random.randint(1, 2)
        parts += [self.make(shape, self.virtual.chunk_shape)] * self.random.randint(0, 2)
        self.random.shuffle(parts)
        virtuals, values = zip(*parts, strict=True)
        self.virtual = function(virtuals, axis=axis)
        self.values = function(values, axis=axis, dtype=self.dtype)

    def step(self):
        shape, chunks, rank = list(self.values.shape), self.virtual.chunk_shape, self.values.ndim
        operation = self.random.choice(["concatenate", "stack", "expand", "broadcast", "export"])
        new_axis = self.random.randint(-rank - 1, rank)
        whole = [axis for axis in range(-rank, rank) if shape[axis] % chunks[axis] == 0]
        if operation == "concatenate" and whole:
            axis = self.random.choice(whole)
            shape[axis] = chunks[axis] * self.random.randrange(3)
            self.join(np.concatenate, axis, shape)
        elif operation == "stack":
            self.join(np.stack, new_axis, shape)
        elif operation == "expand":
            self.apply(np.expand_dims, new_axis)
        elif operation == "broadcast":
            axes = zip(shape, chunks, strict=True)
            target = [self.length() if axis == (1, 1) else axis[0] for axis in axes]
            self.apply(np.broadcast_to, [2] * self.random.randrange(2) + target)
        else:
            self.virtual = manifest.from_kerchunk(manifest.to_kerchunk({"x": self.virtual}))["x"]


@pytest.mark.parametrize("seed", range(330))
def test_a_random_chain_of_operations_equals_numpy(seed, tmp_path):
    chain = Chain(seed, tmp_path)
    for _ in range(6):
        if chain.values.size < 500:
            chain.step()
        assert isinstance(chain.virtual, ManifestArray)
        assert_same(chain.virtual.read(), chain.values)
    virtual, values = chain.virtual, chain.values
    assert np.result_type(virtual, virtual, values.dtype) == values.dtype
    assert_same(np.full_like(virtual, 1), np.full_like(values, 1))
    assert_same(np.full_like(virtual, 0.5, dtype="f4"), np.full_like(values, 0.5, dtype="f4"))
    if chain.dtype.kind not in "US":
        assert_same(np.isnan(virtual), np.isnan(values))
    for index in list(np.ndindex(virtual.grid_shape))[-3:]:
        at = (slice(i * c, i * c + c) for i, c in zip(index, virtual.chunk_shape, strict=True))
        assert_same(virtual.read_chunk(index), values[(*at, ...)])


def inline(values):
    values = np.asarray(values)
    return ManifestArray(values.dtype, values.shape, values.shape, [values.tobytes()])


def test_operations_move_chunks_and_read_nothing():
    chunks = [("/gone", 8, 1), b"\x01", None]
    array = ManifestArray("u1", 3, 1, chunks)
    assert list(np.concatenate([array, array]).iter_chunks()) == chunks * 2
    assert list(np.broadcast_to(array, (2, 3)).iter_chunks()) == chunks * 2
    assert list(np.stack([array, array], axis=-1).iter_chunks())[::2] == chunks
    assert np.expand_dims(array, (0, -1)).shape == np.expand_dims(np.ones(3), (0, -1)).shape
    with pytest.raises(FileNotFoundError, match="/gone"):
        np.asarray(array.with_fill_value(0))


def test_isnan_reads_the_values():
    for values in ([1.0, np.nan], [1j, complex(0, np.nan)], np.array([1, "NaT"], "M8[s]")):
        assert np.isnan(inline(values)).tolist() == [False, True]


def test_dtypes_that_numpy_lacks_are_their_bits():
    array = ManifestArray("bfloat16", 2, 1, [b"\x80\x3f", None])
    assert (array.dtype, array.true_dtype) == ("<u2", "bfloat16")
    assert np.isnan(array).tolist() == [False, True]
    upper_half = np.float32(1.5).view("u4") >> 16
    assert np.full_like(array, 1.5).tolist() == [upper_half] * 2


def test_a_time_is_a_fill_value_in_any_unit_that_is_exact():
    array = ManifestArray(">M8[s]", 1, 1, [None])
    day = np.datetime64("2020-01-02")
    assert array.with_fill_value(day).fill_value == array.with_fill_value(day).read()[0] == day
    with pytest.raises(ValueError, match="cannot hold"):
        array.with_fill_value(np.datetime64(1, "ms"))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: np.concatenate([x, x], axis=None), "flattened"),
        (lambda x: np.concatenate([x, np.ones(2)]), "found ndarray"),
        (lambda x: np.stack([x, inline([1, 2])]), "2 dtypes: float64, int64"),
        (lambda x: np.result_type(x, "f4", np.ones(1, "i1")), "3 dtypes"),
        (lambda x: np.stack([x], axis=-3), "out of bounds"),
        (lambda x: np.expand_dims(x, (0, 0)), "repeats"),
        (lambda x: np.broadcast_to(x, (-1, 2)), "from 0"),
        (lambda x: np.isnan(inline(["a"])), "numbers or times"),
        (lambda x: x.with_fill_value(None), "cannot hold"),
        (lambda x: x.read_chunk(1), "no chunk"),
        (lambda x: manifest.stack([]), "at least one"),
        (lambda x: ManifestArray(object, 1, 1, [None]), "no bytes"),
    ],
)
def test_a_broken_rule_is_named(call, words):
    with pytest.raises(arrow_pickle.Error, match=words):
        call(inline([1.0, 2.0]))


@pytest.mark.parametrize("function", [np.sum, np.sin])
def test_other_functions_do_not_read_unasked(function):
    with pytest.raises(TypeError, match="ManifestArray"):
        function(inline([1.0]))
