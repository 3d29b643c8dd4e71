"""`arrow_pickle.vision` against what transformers made of the fixture, and the docs' examples."""

import pickle
import re
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import arrow_pickle
from arrow_pickle.vision import Processor

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "data" / "vision"
PHOTOS = FIXTURES / "photos.parquet"


def processor(**options):
    return Processor(FIXTURES / "model", images="image", prompts="prompt", **options)


def assert_as_transformers(made, case):
    expected = pq.read_table(FIXTURES / "expected.parquet").to_pydict()
    assert made["pixel_values"].type == pa.fixed_shape_tensor(pa.float32(), [3, 10, 14])
    assert made["pixel_values"].to_pylist() == expected["pixel_values"]
    text = {key.split()[1]: rows for key, rows in expected.items() if key.startswith(case)}
    assert made.select(made.column_names[-len(text) :]).to_pydict() == text


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("longest", {}),
        ("none", {"padding": "none"}),
        ("suffixes", {"suffixes": "answer"}),
        ("right", {"padding": "max_length", "max_length": 48, "padding_side": "right"}),
        ("truncated", {"max_length": 12, "truncation": True, "threads": 2}),
    ],
)
def test_tables_and_datasets_equal_transformers(tmp_path, case, options):
    chunked = pa.Table.from_batches(pq.read_table(PHOTOS).to_batches(2))
    assert_as_transformers(processor(**options).process(chunked), case)
    processor(**options).process_dataset(PHOTOS, tmp_path / "out.parquet", compression="zstd")
    assert_as_transformers(pq.read_table(tmp_path / "out.parquet"), case)


def test_the_callers_tokens_replace_the_models():
    tokens = {"bos_token": "<mask>", "eos_token": "<unk>", "pad_token": "<eos>"}
    options = {"image_seq_length": 1, "padding": "max_length", "max_length": 6} | tokens
    empty_texts = pq.read_table(PHOTOS)[3:4]
    made = processor(suffixes="answer", **options).process(empty_texts)
    pad, also_pad, _image, bos, _newline, eos = made["input_ids"][0].as_py()
    assert (pad, also_pad, bos, eos) == (1, 1, 4, 3)


def test_horizontal_first_changes_only_the_tall_image():
    new, old = (processor(horizontal_first=b).process(pq.read_table(PHOTOS)) for b in [False, True])
    rows = zip(new.to_pylist(), old.to_pylist(), strict=True)
    assert [a["name"] for a, b in rows if a != b] == ["tall"]


def test_a_processor_can_be_pickled():
    copy = pickle.loads(pickle.dumps(processor(suffixes="answer")))
    assert_as_transformers(copy.process(pq.read_table(PHOTOS)), "suffixes")


def test_a_table_without_batches_gives_the_columns():
    made = processor().process(pa.Table.from_batches([], pq.read_schema(PHOTOS)))
    assert made.shape == (0, 5)


def test_a_bad_cell_raises_or_warns(tmp_path):
    table = pq.read_table(PHOTOS)[:2].set_column(2, "prompt", [["a", "<image><image>"]])
    with pytest.raises(arrow_pickle.MismatchError) as caught:
        processor().process(table)
    assert (caught.value.column, caught.value.row) == ("prompt", 1)
    with pytest.warns(arrow_pickle.BadCellWarning, match="1 bad cell became null.*row 1"):
        assert processor(on_error="null").process(table)["input_ids"].null_count == 1
    pq.write_table(table, tmp_path / "in.parquet")
    with pytest.warns(arrow_pickle.BadCellWarning, match="in.parquet.*row 1"):
        processor(on_error="null").process_dataset(tmp_path / "in.parquet", tmp_path / "out")


@pytest.mark.parametrize(
    "options", [{"padding": "max_length"}, {"padding": "most"}, {"max_length": -1}]
)
def test_bad_options_fail_at_once(options):
    with pytest.raises(arrow_pickle.InvalidArgumentError):
        processor(**options)


def test_a_missing_model_fails_at_once(tmp_path):
    with pytest.raises(FileNotFoundError, match="has no preprocessor_config.json"):
        Processor(tmp_path, images="image", prompts="prompt")


def test_the_examples_in_the_docs_run(cli, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "vision.md").read_text()
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    command = re.search(r"^arrow-pickle (preprocess(?:.*\\\n)*.*)", page, re.MULTILINE)[1]
    cli(*shlex.split(command.replace("\\\n", "")))
    assert_as_transformers(pq.read_table("inputs.parquet"), "suffixes")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], scope := {})
    assert scope["pixels"].shape == (13, 3, 10, 14)
