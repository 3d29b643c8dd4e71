//! What the libraries of columns share: a column is lowered to a list, and a table to a list of dicts.

use foldhash::HashMap;

use crate::pickle::Collection;
use crate::python::Recipe;
use crate::python::lowered::Lowering;
use crate::python::recipe::{Codes, Hole};

/// Writes the value of a column in a row.
pub(super) type Encode<'a> = Box<dyn FnMut(usize, &mut Lowering<'_, '_>) -> Option<()> + 'a>;

/// What reading one column or field of a pickle costs, in bytes of budget.
pub(super) const COLUMN_COST: usize = 256;

pub(super) fn write_list(
    out: &mut Lowering<'_, '_>,
    len: usize,
    mut encode: Encode<'_>,
) -> Option<()> {
    out.meter.expect(len)?;
    out.w.begin(Collection::List);
    for row in 0..len {
        encode(row, out)?;
        out.settle(1)?;
    }
    out.w.end(Collection::List);
    Some(())
}

/// Writes a dict for each row. The `names` of the columns must differ.
pub(super) fn write_rows(
    out: &mut Lowering<'_, '_>,
    len: usize,
    names: Vec<String>,
    mut columns: Vec<Encode<'_>>,
) -> Option<()> {
    out.meter.expect(len.saturating_mul(1 + 2 * names.len()))?;
    let mut keys = vec![None; names.len()];
    let row = |row, out: &mut Lowering<'_, '_>| {
        out.w.begin(Collection::Dict);
        for ((name, key), encode) in names.iter().zip(&mut keys).zip(&mut columns) {
            out.shared_str(key, name);
            encode(row, out)?;
            out.settle(2)?;
        }
        out.w.end(Collection::Dict);
        Some(())
    };
    write_list(out, len, Box::new(row))?;
    out.columns = names;
    Some(())
}

/// The names, with `.1`, `.2` and so on after each that has come before, as pandas' `read_csv` has it.
pub(super) fn unique(mut names: Vec<String>) -> Vec<String> {
    let mut counts = HashMap::from_iter(names.iter().map(|name| (name.clone(), 0_usize)));
    for name in &mut names {
        let mut count = counts[name];
        let mut fresh = name.clone();
        while count > 0 && counts.contains_key(&fresh) {
            fresh = format!("{name}.{count}");
            count += 1;
        }
        counts.insert(fresh.clone(), 1);
        counts.insert(std::mem::replace(name, fresh), count.max(1));
    }
    names
}

/// Where a recipe finds the values of a column: under these keys in each item of a list.
#[derive(Clone, Default)]
pub(super) struct Source(Vec<String>);

impl Source {
    /// The values under `key` in each dict of a list.
    pub(super) fn column(key: &str) -> Self {
        Self::default().field(key)
    }

    /// What each of these values has under `key`.
    pub(super) fn field(&self, key: &str) -> Self {
        Self(self.0.iter().cloned().chain([key.to_owned()]).collect())
    }

    /// The list of what `item` gives for each value.
    pub(super) fn map(&self, item: impl Into<Recipe>) -> Recipe {
        (self.0.iter())
            .rfold(item.into(), |item, key| item.under(key))
            .each()
    }

    /// As [`map`](Self::map), with `missing` for each `None`.
    pub(super) fn map_or(&self, missing: Recipe, item: impl Into<Recipe>) -> Recipe {
        self.map(Recipe::IfNone(Box::new(missing), Box::new(item.into())))
    }

    /// The values, which are ints, as a `range` if they make one.
    pub(super) fn range(&self) -> Recipe {
        Hole::Range(self.0.clone()).into()
    }

    /// The last key on the way to the values.
    pub(super) fn key(&self) -> Option<&str> {
        self.0.last().map(String::as_str)
    }

    /// The `dtype` with which pandas changes none of the values.
    pub(super) fn safe_dtype(&self) -> Recipe {
        Hole::SafeDtype(self.0.clone()).into()
    }

    /// The list of the position of each value in the constant list `among`.
    pub(super) fn codes(&self, among: Recipe, missing: Option<i64>) -> Recipe {
        Recipe::Codes(Box::new(Codes {
            of: self.0.clone(),
            among,
            missing,
        }))
    }
}

/// `numpy.array(list, dtype)`.
pub(super) fn ndarray(list: Recipe, dtype: &str) -> Recipe {
    Recipe::call("numpy:array", [list, dtype.into()])
}
