//! The keys that a reader of dicts knows. Most are short, and are compared as one number.

use foldhash::HashMap;

use super::reader::Reader;
use crate::pickle::{HEAD, head, same_bytes};

#[derive(Default)]
pub(super) struct Keys {
    pub(super) all: Vec<Key>,
    /// The indices of the keys shorter than [`HEAD`] by their [`word`], and of the others by their text.
    short: HashMap<u128, usize>,
    long: HashMap<Box<[u8]>, usize>,
}

pub(super) struct Key {
    word: u128,
    pub(super) text: String,
    pub(super) reader: Reader,
}

impl Keys {
    /// Adds a new key at `index` or at the end, and gives its index.
    pub(super) fn insert(&mut self, index: usize, text: &str, reader: Reader) -> usize {
        let (index, word) = (index.min(self.all.len()), word(text.as_bytes(), text.len()));
        let text = text.to_owned();
        self.all.insert(index, Key { word, text, reader });
        for (index, key) in self.all.iter().enumerate().skip(index) {
            match key.text.len() < HEAD {
                true => self.short.insert(key.word, index),
                false => self.long.insert(key.text.as_bytes().into(), index),
            };
        }
        index
    }

    /// The key that is the first `len` of `bytes`. Rows mostly have their keys in one order, so
    /// `guess` saves hashing.
    #[inline(always)]
    pub(super) fn find(&self, bytes: &[u8], len: usize, guess: usize) -> Option<(usize, &Reader)> {
        let word = word(bytes, len);
        let is_it = |key: &&Key| {
            key.word == word && (len < HEAD || same_bytes(key.text.as_bytes(), &bytes[..len]))
        };
        let index = match self.all.get(guess).filter(is_it) {
            Some(key) => return Some((guess, &key.reader)),
            None if len < HEAD => *self.short.get(&word)?,
            None => *self.long.get(&bytes[..len])?,
        };
        Some((index, &self.all[index].reader))
    }
}

/// The bytes of a key, and its length in the top byte, as far as they fit.
#[inline(always)]
fn word(bytes: &[u8], len: usize) -> u128 {
    head(bytes, len.min(HEAD - 1)) | (len.min(HEAD) as u128) << (8 * (HEAD - 1))
}
