//! Keys that come more than once.

use std::hash::Hash;

use indexmap::IndexMap;

/// This many keys are quicker to compare with each other than to hash.
const FEW_KEYS: usize = 12;

/// Whether two of `keys` are equal. It stops at the first that is.
#[inline]
pub(crate) fn has_repeats<K: Eq + Hash>(mut keys: impl ExactSizeIterator<Item = K>) -> bool {
    if keys.len() > FEW_KEYS {
        let mut seen = foldhash::HashSet::default();
        return keys.any(|key| !seen.insert(key));
    }
    let mut seen = smallvec::SmallVec::<[K; FEW_KEYS]>::new();
    for key in keys {
        if seen.contains(&key) {
            return true;
        }
        seen.push(key);
    }
    false
}

/// What a Python dict holds once it has been given `entries`: each key at its first place, with
/// its last value.
pub(crate) fn as_assigned<K: Eq + Hash, V>(
    entries: impl IntoIterator<Item = (K, V)>,
) -> impl Iterator<Item = (K, V)> {
    IndexMap::<K, V, foldhash::fast::RandomState>::from_iter(entries).into_iter()
}
