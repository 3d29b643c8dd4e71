//! A model's tokenizer, with the tokens that PaliGemma's processor adds.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use tokenizers::{AddedToken, PaddingDirection};

use crate::error::{Error, ErrorKind, Result};
use crate::io::guard::guarded;

use super::model::{self, Settings};
use super::options::{PaddingSide, ProcessorOptions};

const IMAGE: &str = "<image>";

/// The keys of the tokens that have a role, in the order in which transformers adds them, and
/// what Gemma's tokenizer class takes for each when the configuration is silent.
const ROLES: [(&str, Option<&str>); 7] = [
    ("bos_token", Some("<bos>")),
    ("eos_token", Some("<eos>")),
    ("unk_token", Some("<unk>")),
    ("sep_token", None),
    ("pad_token", Some("<pad>")),
    ("cls_token", None),
    ("mask_token", Some("<mask>")),
];

/// A special token, which a configuration gives as its text or as some of its fields.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct TokenSetting(AddedToken);

impl TryFrom<Value> for TokenSetting {
    type Error = &'static str;

    fn try_from(setting: Value) -> Result<Self, Self::Error> {
        let mut token = json!(AddedToken::from("", true));
        token["content"] = setting.get("content").unwrap_or(&setting).clone();
        for flag in ["single_word", "lstrip", "rstrip", "normalized"] {
            token[flag] = setting.get(flag).cloned().unwrap_or(false.into());
        }
        let token = AddedToken::deserialize(token).map(Self);
        token.map_err(|_| "expected a token's text, or an object with its content")
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list or an object of tokens")]
enum TokenSettings {
    List(Vec<TokenSetting>),
    Named(indexmap::IndexMap<String, TokenSetting>),
}

pub(super) struct Tokenizer {
    inner: tokenizers::Tokenizer,
    image_id: u32,
    pub(super) image_tokens: usize,
    bos: String,
    eos: Option<String>,
    pub(super) pad_id: Option<u32>,
    pub(super) padding_side: PaddingSide,
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer").finish_non_exhaustive()
    }
}

impl Tokenizer {
    /// Reads the tokenizer in `folder`. It looks for the EOS and pad tokens only if `options` needs them.
    pub(super) fn load(
        folder: &Path,
        image_tokens: usize,
        options: &ProcessorOptions,
    ) -> Result<Self> {
        const NAME: &str = "tokenizer.json";
        let path = folder.join(NAME);
        let json = model::read(&path)?.ok_or_else(|| model::missing(folder, NAME))?;
        let inner = call(|| tokenizers::Tokenizer::from_bytes(json));
        let mut inner = inner.map_err(|error| error.in_file(&path))?;
        let settings = Settings::read(folder, "tokenizer_config.json")?.unwrap_or_default();
        let older = Settings::read(folder, "special_tokens_map.json")?.unwrap_or_default();
        let class: String = settings.get("tokenizer_class")?.unwrap_or_default();
        let is_gemma = class.starts_with("GemmaTokenizer");
        let saved_padding = inner.get_padding().cloned();

        let mut roles = Vec::<(&str, AddedToken)>::new();
        for (key, gemma) in ROLES {
            let saved =
                (saved_padding.as_ref().filter(|_| key == "pad_token")).map(|p| &*p.pad_token);
            let default = saved.or(gemma.filter(|_| is_gemma));
            let default = default.map(|text| TokenSetting(AddedToken::from(text, true)));
            let token = settings.get(key)?.or(older.get(key)?).or(default);
            roles.extend(token.map(|token| (key, token.0)));
        }
        let mut tokens =
            configured_tokens(&settings, roles.iter().map(|(_, token)| token.clone()))?;
        let mut choose = |key: &str, chosen: &Option<String>| match chosen {
            Some(text) if inner.token_to_id(text).is_none() => Err(Error::invalid_argument(
                format_args!("the {key} {text:?} is not in the vocabulary"),
            )),
            Some(text) => {
                tokens.push(AddedToken::from(text, true));
                Ok(text.clone())
            }
            None => match roles.iter().find(|(role, _)| *role == key) {
                Some((_, token)) => Ok(token.content.clone()),
                None => Err(Error::invalid_argument(format_args!(
                    "tokenizer_config.json names no {key}; give one with {key} (--{})",
                    key.replace('_', "-")
                ))),
            },
        };
        let mut choose = |key, chosen| choose(key, chosen).map_err(|error| error.in_file(folder));
        let bos = choose("bos_token", &options.bos_token)?;
        let eos = (options.suffixes.is_some()).then(|| choose("eos_token", &options.eos_token));
        let pad = (options.pads()).then(|| choose("pad_token", &options.pad_token));
        let (eos, pad) = (eos.transpose()?, pad.transpose()?);
        let image_id =
            call(|| prepare(&mut inner, tokens)).map_err(|error| error.in_file(&path))?;
        let pad_id = pad.map(|pad| {
            let empty = || Error::invalid_argument("the pad_token is empty").in_file(folder);
            inner.token_to_id(&pad).ok_or_else(empty)
        });

        let pads_left = match saved_padding {
            Some(padding) => matches!(padding.direction, PaddingDirection::Left),
            None => is_gemma || class.starts_with("LlamaTokenizer"),
        };
        let padding_side = match (
            options.padding_side,
            settings.get::<String>("padding_side")?,
        ) {
            (Some(side), _) => side,
            (None, Some(name)) => name
                .parse()
                .map_err(|e| settings.locate("padding_side", e))?,
            (None, None) if pads_left => PaddingSide::Left,
            (None, None) => PaddingSide::Right,
        };
        Ok(Self {
            pad_id: pad_id.transpose()?,
            inner,
            image_id,
            image_tokens,
            bos,
            eos,
            padding_side,
        })
    }

    /// The image tokens, BOS, the prompt and a newline; and where the image tokens end.
    pub(super) fn encode_prompt(&self, prompt: &str) -> Result<(Vec<u32>, usize)> {
        let (before, after) = prompt.split_once(IMAGE).unwrap_or(("", prompt));
        // The tokenizer splits the text at an added token, so encoding one image token and then
        // repeating its id gives the same as encoding them all.
        let mut ids = self.encode(&[before, IMAGE, &self.bos, after, "\n"].concat())?;
        let mut places = (0..ids.len()).filter(|&at| ids[at] == self.image_id);
        let (Some(at), None) = (places.next(), places.next()) else {
            return Err(Error::mismatch(format_args!(
                "a row has one image, so its prompt may hold {IMAGE} once at most"
            )));
        };
        ids.splice(
            at..=at,
            std::iter::repeat_n(self.image_id, self.image_tokens),
        );
        Ok((ids, at + self.image_tokens))
    }

    /// The suffix and EOS.
    pub(super) fn encode_suffix(&self, suffix: &str) -> Result<Vec<u32>> {
        let ids = self.encode(&[suffix, self.eos.as_deref().unwrap_or_default()].concat())?;
        match ids.contains(&self.image_id) {
            true => Err(Error::mismatch(format_args!(
                "a suffix may not hold {IMAGE}"
            ))),
            false => Ok(ids),
        }
    }

    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        call(|| Ok(self.inner.encode_fast(text, false)?.get_ids().to_vec()))
    }
}

/// Calls the tokenizers crate, which panics on some damaged files.
fn call<T>(f: impl FnOnce() -> tokenizers::Result<T>) -> Result<T> {
    guarded(ErrorKind::Malformed, "the tokenizer failed", || {
        f().map_err(Error::malformed)
    })
}

/// The tokens that transformers adds on loading, in the order that decides their ids.
fn configured_tokens(
    settings: &Settings,
    roles: impl Iterator<Item = AddedToken>,
) -> Result<Vec<AddedToken>> {
    let by_id: Option<BTreeMap<u32, TokenSetting>> = settings.get("added_tokens_decoder")?;
    let mut tokens = Vec::from_iter(by_id.unwrap_or_default().into_values().map(|token| token.0));
    tokens.extend(roles);
    for key in ["additional_special_tokens", "extra_special_tokens"] {
        match settings.get(key)? {
            Some(TokenSettings::List(list)) => tokens.extend(list.into_iter().map(|token| token.0)),
            Some(TokenSettings::Named(map)) => {
                tokens.extend(map.into_values().map(|token| token.0))
            }
            None => {}
        }
    }
    Ok(tokens)
}

/// Adds the tokens and turns off what is done here instead. Gives the image token's id.
fn prepare(
    tokenizer: &mut tokenizers::Tokenizer,
    mut configured: Vec<AddedToken>,
) -> tokenizers::Result<u32> {
    tokenizer.with_padding(None).with_truncation(None)?;
    tokenizer.with_post_processor(None::<tokenizers::PostProcessorWrapper>);
    let added = tokenizer.get_added_vocabulary().get_vocab().keys();
    let mut added = std::collections::HashSet::<String>::from_iter(added.cloned());
    configured.retain(|token| added.insert(token.content.clone()));
    let locations = (0..1024).map(|index| format!("<loc{index:04}>"));
    let segments = (0..128).map(|index| format!("<seg{index:03}>"));
    let ordinary = locations
        .chain(segments)
        .map(|text| AddedToken::from(text, false));
    // A token that is in the vocabulary keeps its id.
    let tokens = configured
        .into_iter()
        .chain([AddedToken::from(IMAGE, true)]);
    tokenizer.add_tokens(tokens.chain(ordinary))?;
    Ok(tokenizer
        .token_to_id(IMAGE)
        .ok_or("the image token was not added")?)
}
