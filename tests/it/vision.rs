//! The processor against what transformers made of the same rows. `make_vision.py` has the recipe.

use std::fs;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_pickle::io::{Dataset, ReadOptions, WriteOptions};
use arrow_pickle::vision::{Padding, PaddingSide, Processor, ProcessorOptions};
use arrow_pickle::{CellPolicy, Error, ErrorKind, OnError, PickledObjectBuilder, Result};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::concat::concat_batches;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::data;

/// The fixture model's `image_seq_length`.
const IMAGE_TOKENS: usize = 6;

fn read(path: impl AsRef<std::path::Path>) -> RecordBatch {
    let dataset = Dataset::open(path, &ReadOptions::new()).unwrap();
    let batches = Vec::from_iter(dataset.reader().map(Result::unwrap));
    concat_batches(&dataset.schema(), &batches).unwrap()
}

fn photos() -> RecordBatch {
    read(data("vision/photos.parquet"))
}

fn options() -> ProcessorOptions {
    ProcessorOptions::new("image", "prompt")
}

fn processor(options: &ProcessorOptions) -> Processor {
    Processor::load(data("vision/model"), options).unwrap()
}

fn process(batch: RecordBatch, options: &ProcessorOptions) -> Result<RecordBatch> {
    Ok(processor(options).process(&[batch])?.batches.remove(0))
}

fn rows<T>(batch: &RecordBatch, name: &str, each: impl Fn(&ArrayRef) -> T) -> Vec<Option<T>> {
    let column = &batch[name];
    let lists = match column.as_fixed_size_list_opt() {
        Some(lists) => Vec::from_iter(lists.iter()),
        None => Vec::from_iter(column.as_list::<i32>().iter()),
    };
    lists.iter().map(|row| row.as_ref().map(&each)).collect()
}

fn ids(batch: &RecordBatch, name: &str) -> Vec<Option<Vec<i64>>> {
    rows(batch, name, |row| {
        row.as_primitive::<Int64Type>().values().to_vec()
    })
}

fn pixels(batch: &RecordBatch) -> Vec<Option<Vec<f32>>> {
    rows(batch, "pixel_values", |row| {
        row.as_primitive::<Float32Type>().values().to_vec()
    })
}

fn assert_as_transformers(made: &RecordBatch, case: &str) {
    let expected = read(data("vision/expected.parquet"));
    assert_eq!(pixels(made), pixels(&expected));
    for name in ["input_ids", "attention_mask", "token_type_ids", "labels"] {
        let key = format!("{case} {name}");
        let expected = expected.column_by_name(&key).map(|_| ids(&expected, &key));
        assert_eq!(
            made.column_by_name(name).map(|_| ids(made, name)),
            expected,
            "{key}"
        );
    }
}

/// The first photos, with these prompts.
fn with_prompts(prompts: ArrayRef) -> RecordBatch {
    let field = Field::new("prompt", prompts.data_type().clone(), true);
    replace(&photos().slice(0, prompts.len()), field, prompts)
}

fn prompts(texts: &[&str]) -> RecordBatch {
    with_prompts(Arc::new(StringArray::from(texts.to_vec())))
}

fn replace(batch: &RecordBatch, field: Field, column: ArrayRef) -> RecordBatch {
    let at = batch.schema().index_of(field.name()).unwrap();
    let (mut fields, mut columns) = (batch.schema().fields().to_vec(), batch.columns().to_vec());
    (fields[at], columns[at]) = (field.into(), column);
    RecordBatch::try_new(Schema::new(fields).into(), columns).unwrap()
}

/// The first photos, with these values pickled in one column.
fn with_pickled(name: &str, values: &[Value]) -> RecordBatch {
    let mut cells = PickledObjectBuilder::new();
    for value in values {
        cells.append_serialize(value).unwrap();
    }
    let (field, cells) = cells.finish().with_name(name).to_arrow().unwrap();
    replace(
        &photos().slice(0, values.len()),
        Field::clone(&field),
        cells,
    )
}

/// A copy of the model in which `edit` has changed one file.
fn edited_model(file: &str, edit: impl FnOnce(&mut Value)) -> TempDir {
    let folder = TempDir::new().unwrap();
    for entry in fs::read_dir(data("vision/model"))
        .unwrap()
        .map(Result::unwrap)
    {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let path = folder.path().join(file);
    let mut settings = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut settings);
    fs::write(path, settings.to_string()).unwrap();
    folder
}

#[track_caller]
fn assert_says(error: Error, parts: &[&str]) {
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn outputs_equal_transformers() {
    let fixed = |length| {
        options()
            .with_padding(Padding::MaxLength)
            .with_max_length(length)
    };
    for (case, options) in [
        ("longest", options()),
        ("none", options().with_padding(Padding::None)),
        ("suffixes", options().with_suffixes("answer")),
        ("right", fixed(48).with_padding_side(PaddingSide::Right)),
        ("truncated", fixed(12).with_truncation(true)),
    ] {
        assert_as_transformers(&process(photos(), &options).unwrap(), case);
    }
}

#[test]
fn longest_is_that_of_all_batches() {
    let photos = photos();
    let mut single = Vec::from_iter((0..photos.num_rows()).map(|row| photos.slice(row, 1)));
    single.push(photos.slice(0, 0));
    let made = processor(&options()).process(&single).unwrap().batches;
    assert_as_transformers(
        &concat_batches(made[0].schema_ref(), &made).unwrap(),
        "longest",
    );
}

#[test]
fn a_dataset_in_small_batches_keeps_its_order_on_any_number_of_threads() {
    let read_options = ReadOptions::new().with_batch_bytes(1);
    let input = Dataset::open(data("vision/photos.parquet"), &read_options).unwrap();
    let folder = TempDir::new().unwrap();
    for (threads, name) in [(1, "a.parquet"), (3, "b.arrow"), (2, "directory")] {
        let (out, mut done) = (folder.path().join(name), 0);
        processor(&options().with_suffixes("answer").with_threads(threads))
            .process_dataset(&input, &out, &WriteOptions::new(), |rows, _| {
                done += rows;
                Ok(())
            })
            .unwrap();
        let made = read(out);
        assert_as_transformers(&made, "suffixes");
        assert_eq!((done, &made["name"]), (made.num_rows(), &photos()["name"]));
    }
}

#[test]
fn prompts_may_be_in_any_text_layout_or_pickled() {
    let texts = ["caption en", "detect cat"];
    let expected = process(prompts(&texts), &options()).unwrap();
    let dictionary = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
    let layouts = [DataType::LargeUtf8, DataType::Utf8View, dictionary];
    let cast = |to| with_prompts(arrow_cast::cast(&prompts(&texts)["prompt"], &to).unwrap());
    let pickled = with_pickled("prompt", &texts.map(Value::from));
    for batch in layouts.map(cast).into_iter().chain([pickled]) {
        assert_eq!(
            process(batch, &options()).unwrap().columns(),
            expected.columns()
        );
    }
}

#[test]
fn nulls_and_none_give_null() {
    let made = process(
        with_pickled("prompt", &[json!("a"), json!(null)]),
        &options(),
    )
    .unwrap();
    assert_eq!(
        (
            made["input_ids"].null_count(),
            made["pixel_values"].null_count()
        ),
        (1, 0)
    );
    let made = process(with_pickled("image", &[json!(null)]), &options()).unwrap();
    assert_eq!(
        (
            made["input_ids"].null_count(),
            made["pixel_values"].null_count()
        ),
        (0, 1)
    );
}

#[test]
fn a_row_without_a_suffix_has_no_labels() {
    let options = options().with_suffixes("answer");
    let made = process(with_pickled("answer", &[json!(null)]), &options).unwrap();
    let plain = process(photos().slice(0, 1), &self::options()).unwrap();
    assert_eq!(&made["input_ids"], &plain["input_ids"]);
    assert!(
        ids(&made, "labels")[0]
            .as_ref()
            .unwrap()
            .iter()
            .all(|&label| label == -100)
    );
}

#[test]
fn unequal_numbers_of_images_and_prompts_are_refused() {
    let error = process(with_pickled("prompt", &[json!(["a", "b"])]), &options()).unwrap_err();
    assert_says(error, &[r#"column "prompt", row 0"#, "expected one str"]);
    let error = process(with_pickled("image", &[json!([])]), &options()).unwrap_err();
    assert_says(
        error,
        &[r#"column "image", row 0"#, "expected one Pillow image"],
    );
    let lists = DataType::new_list(DataType::Utf8, true);
    let lists = arrow_cast::cast(&photos()["prompt"], &lists).unwrap();
    assert_says(
        process(with_prompts(lists), &options()).unwrap_err(),
        &["one text for each row"],
    );
}

#[test]
fn image_tokens_are_never_truncated() {
    let cut = |length| options().with_max_length(length).with_truncation(true);
    let error = Processor::load(data("vision/model"), &cut(IMAGE_TOKENS - 1)).unwrap_err();
    assert_says(error, &["would cut image tokens"]);
    let error = process(prompts(&["a", "a<image>"]), &cut(IMAGE_TOKENS)).unwrap_err();
    assert_says(error, &["row 1", "would cut image tokens"]);
}

#[test]
fn a_long_row_is_cut_only_on_request() {
    let error = process(photos(), &options().with_max_length(12)).unwrap_err();
    assert_eq!(
        (error.kind(), error.column()),
        (ErrorKind::Limit, Some("prompt"))
    );
}

#[test]
fn an_image_token_in_a_prompt_adds_no_stray_one() {
    let made = process(prompts(&["caption en", "<image>caption en"]), &options()).unwrap();
    let made = ids(&made, "input_ids");
    assert_eq!(made[0], made[1]);
    let error = process(prompts(&["<image>a<image>"]), &options()).unwrap_err();
    assert_says(error, &["row 0", "<image> once at most"]);
    let batch = with_pickled("answer", &[json!("an <image>")]);
    let error = process(batch, &options().with_suffixes("answer")).unwrap_err();
    assert_says(
        error,
        &[r#"column "answer", row 0"#, "may not hold <image>"],
    );
}

#[test]
fn bad_cells_can_become_null_and_are_counted_across_batches() {
    let batch = with_pickled("prompt", &[json!("a"), json!(7)]);
    let processor =
        processor(&options().with_policy(CellPolicy::new().with_on_error(OnError::Null)));
    let made = processor.process(&[batch.clone(), batch]).unwrap();
    assert_eq!(
        Vec::from_iter(made.errors.iter().map(Error::row)),
        [Some(1), Some(3)]
    );
    assert!(made.batches[1]["input_ids"].is_null(1) && made.batches[1]["input_ids"].is_valid(0));
}

#[test]
fn wrong_columns_are_refused() {
    let fails =
        |images, prompts| process(photos(), &ProcessorOptions::new(images, prompts)).unwrap_err();
    assert_says(
        fails("picture", "prompt"),
        &[r#"no column "picture""#, r#""image""#],
    );
    assert_says(
        fails("name", "prompt"),
        &[r#"column "name""#, "expected pickled images"],
    );
    let photos = photos();
    let mut fields = photos.schema().fields().to_vec();
    fields[0] = Field::new("input_ids", DataType::Utf8, true).into();
    let taken = RecordBatch::try_new(Schema::new(fields).into(), photos.columns().to_vec());
    assert_says(
        process(taken.unwrap(), &options()).unwrap_err(),
        &["an output has this name"],
    );
}

#[test]
fn bad_settings_are_refused_by_file_and_key() {
    let (images, text) = ("preprocessor_config.json", "tokenizer_config.json");
    for (file, key, value) in [
        (images, "resample", json!(5)),
        (images, "size", json!({"shortest_edge": 224})),
        (images, "size", json!({"height": 0, "width": 1})),
        (images, "size", json!({"height": 1, "width": 1_u64 << 40})),
        (images, "image_mean", json!([0.5, 0.5])),
        (images, "image_std", json!([0.5, 0.0, 0.5])),
        (images, "do_center_crop", json!(true)),
        (images, "image_seq_length", json!(null)),
        (images, "image_seq_length", json!(-1)),
        (text, "padding_side", json!("up")),
        (text, "bos_token", json!(2)),
    ] {
        let model = edited_model(file, |settings| settings[key] = value);
        let error = Processor::load(&model, &options()).unwrap_err();
        assert_eq!(
            (error.file(), error.path()),
            (Some(&*model.path().join(file)), Some(key))
        );
    }
}

#[test]
fn a_damaged_or_missing_model_is_an_error() {
    let model = edited_model("tokenizer.json", |tokenizer| {
        tokenizer["normalizer"] = json!({"type": "Precompiled", "precompiled_charsmap": "AA=="});
    });
    let load = |folder| Processor::load(folder, &options()).unwrap_err();
    assert_eq!(load(model.path()).kind(), ErrorKind::Malformed);
    fs::remove_file(model.path().join("tokenizer.json")).unwrap();
    assert_says(load(model.path()), &["has no tokenizer.json"]);
    assert_says(load(&model.path().join("absent")), &["no such folder"]);
}

#[test]
fn tokens_that_the_model_lacks_come_from_the_caller() {
    let model = edited_model("tokenizer_config.json", |settings| *settings = json!({}));
    assert_says(
        Processor::load(&model, &options()).unwrap_err(),
        &["names no bos_token"],
    );
    let named = options().with_bos_token("<bos>").with_pad_token("<pda>");
    assert_says(
        Processor::load(&model, &named).unwrap_err(),
        &["<pda>", "not in the vocabulary"],
    );
    let named = named
        .with_pad_token("<pad>")
        .with_padding_side(PaddingSide::Left);
    let made = Processor::load(&model, &named)
        .unwrap()
        .process(&[photos()])
        .unwrap();
    assert_as_transformers(&made.batches[0], "longest");
}

#[test]
fn settings_may_have_a_byte_order_mark_or_be_nested_in_the_processors() {
    let model = edited_model("tokenizer.json", |_| ());
    let flat = model.path().join("preprocessor_config.json");
    let nested = format!(
        "\u{feff}{{\"image_processor\":\r\n{}}}",
        fs::read_to_string(&flat).unwrap()
    );
    fs::write(model.path().join("processor_config.json"), nested).unwrap();
    fs::remove_file(flat).unwrap();
    let made = Processor::load(&model, &options())
        .unwrap()
        .process(&[photos()])
        .unwrap();
    assert_as_transformers(&made.batches[0], "longest");
}
