//! Objects of libraries as plain Python values.
//!
//! A recogniser writes a pickle of an object's data, such as a list of dicts for a DataFrame. The
//! object's graph keeps the graph of that pickle, so every consumer goes on with an ordinary value.

use std::cell::Cell;
use std::sync::OnceLock;

use super::recipe::{Recipe, Recipes};
use super::write_numpy::Scalars;
use super::{Data, Name};
use crate::error::{ErrorKind, Result};
use crate::limits::Budget;
use crate::pickle::{Collection, DerivedGraph, Graph, Memo, Value, Writer};
use crate::tensor::DType;

/// How deeply lowered objects nest, as frames in the cells of frames do. A deeper one is a generic record.
const MOST_LEVELS: usize = 4;

thread_local! {
    /// How many lowerings this thread is inside. One may look at a value that needs another.
    static NESTING: Cell<usize> = const { Cell::new(0) };
}

/// An object whose data is another value.
#[derive(Clone)]
pub(crate) struct Lowered<'g> {
    /// The public name of the class.
    pub(crate) class: Name<'g>,
    /// The data. It is `None` if that is [past the budget](Self::is_past_budget).
    pub(crate) value: Value<'g>,
    pub(crate) recipes: &'g Recipes,
    /// Whether the recipes call a class that the pickle names, and not only what our code chooses.
    pub(crate) is_users_class: bool,
    made: Option<&'g Made>,
    cost: usize,
}

/// What a graph keeps about an object that a recogniser has tried to lower.
enum Outcome {
    Made(Box<Made>),
    Declined,
    PastBudget,
}

struct Made {
    graph: DerivedGraph,
    recipes: Recipes,
    /// The keys of each row, if the value is a table.
    columns: Vec<String>,
    /// Each of those as a list, once a path has asked for it.
    lists: Box<[OnceLock<Option<DerivedGraph>>]>,
}

impl<'g> Lowered<'g> {
    /// The data of `object`, which `lower` writes the first time that it is asked for. It declines by giving `None`.
    pub(super) fn of(
        object: Value<'g>,
        class: Name<'g>,
        lower: impl FnOnce(&mut Lowering<'_, '_>) -> Option<Recipes>,
    ) -> Option<Self> {
        static NO_RECIPES: Recipes = Recipes::NONE;
        if object.graph().level() >= MOST_LEVELS || NESTING.get() >= MOST_LEVELS {
            return None;
        }
        let outcome = object.note(|| {
            NESTING.set(NESTING.get() + 1);
            let outcome = make(object, lower);
            NESTING.set(NESTING.get() - 1);
            outcome
        });
        match outcome? {
            Outcome::Made(made) => Some(Self {
                made: Some(made),
                ..Self::within(
                    class,
                    made.graph.root(),
                    &made.recipes,
                    made.graph.borrow_owner().len(),
                )
            }),
            Outcome::Declined => None,
            Outcome::PastBudget => {
                Some(Self::within(class, object.none(), &NO_RECIPES, usize::MAX))
            }
        }
    }

    fn within(class: Name<'g>, value: Value<'g>, recipes: &'g Recipes, cost: usize) -> Self {
        Self {
            class,
            value,
            recipes,
            is_users_class: false,
            made: None,
            cost,
        }
    }

    /// What a walk pays for the lowering. It pays for the value as it goes on.
    pub(super) fn cost(&self) -> usize {
        self.cost
    }

    /// Whether the data would be larger than the limits allow. No walk can pay for such an object.
    pub(crate) fn is_past_budget(&self) -> bool {
        self.cost == usize::MAX
    }

    /// The keys of each row, if the value is a table: a list of dicts, which may have no rows.
    pub(crate) fn columns(&self) -> &'g [String] {
        self.made.map_or(&[], |made| &made.columns)
    }

    /// The list of what each row of a table has under `name`. It is no larger than the table, which has been paid for.
    pub(crate) fn column(&self, name: &str) -> Option<Value<'g>> {
        let position = self.columns().iter().position(|column| column == name)?;
        let list = self.made?.lists[position].get_or_init(|| {
            let (mut pickle, mut memo) = (Vec::new(), Memo::default());
            let rows = self.value.as_sequence()?.iter();
            let mut cells = rows.filter_map(|row| row.as_dict()?.at(position));
            let written = Writer::pickle(&mut pickle, |w| {
                w.begin(Collection::List);
                cells.try_for_each(|(_, cell)| memo.write(w, cell))?;
                w.end(Collection::List);
                Ok(())
            });
            written
                .and_then(|()| self.value.graph().derive(pickle))
                .ok()
        });
        list.as_ref().map(DerivedGraph::root)
    }
}

impl<'g> From<Lowered<'g>> for Data<'g> {
    fn from(lowered: Lowered<'g>) -> Self {
        Self::Lowered(lowered)
    }
}

impl Value<'_> {
    /// The value that this one is lowered to, or else itself, as one that is past the budget is.
    #[inline]
    pub(crate) fn lowered(mut self) -> Self {
        while self.as_object().is_some()
            && let Data::Lowered(lowered) = self.data()
            && !lowered.is_past_budget()
        {
            self = lowered.value;
        }
        self
    }
}

fn make(
    object: Value<'_>,
    lower: impl FnOnce(&mut Lowering<'_, '_>) -> Option<Recipes>,
) -> Outcome {
    let graph = object.graph();
    let mut meter = Meter::new(graph.allowance());
    let spent_before = meter.budget.spent();
    let mut columns = Vec::new();
    let made = derive(graph, &mut meter, |out| {
        let recipes = lower(out).filter(|_| out.memo.is_apart_from(object))?;
        columns = std::mem::take(&mut out.columns);
        Some(recipes)
    });
    graph.spend_allowance(meter.budget.spent() - spent_before);
    match made {
        _ if meter.is_exceeded => Outcome::PastBudget,
        Some((graph, recipes)) => Outcome::Made(Box::new(Made {
            graph,
            recipes,
            lists: columns.iter().map(|_| OnceLock::new()).collect(),
            columns,
        })),
        None => Outcome::Declined,
    }
}

/// The graph of the one value that `write` writes from the objects of `parent`, and what `write` gives.
pub(super) fn derive<T>(
    parent: &Graph<'_>,
    meter: &mut Meter,
    write: impl FnOnce(&mut Lowering<'_, '_>) -> Option<T>,
) -> Option<(DerivedGraph, T)> {
    meter.spend(Budget::PER_VALUE as usize)?;
    let (mut pickle, mut result) = (Vec::new(), None);
    let written = Writer::pickle(&mut pickle, |w| {
        let mut out = Lowering {
            w,
            meter,
            parent,
            scalars: Scalars::default(),
            columns: Vec::new(),
            memo: Memo::default(),
            paid: 0,
            values: 0,
        };
        let given = write(&mut out);
        result = out.settle(0).and(given);
        Ok(())
    });
    let result = written.ok().and(result)?;
    let graph = meter.ok(parent.derive(pickle))?;
    meter.spend(graph.footprint())?;
    Some((graph, result))
}

/// A budget for code that gives up with `None`. It remembers whether a limit was the cause.
pub(crate) struct Meter {
    pub(super) budget: Budget,
    is_exceeded: bool,
}

impl Meter {
    pub(super) fn new(budget: Budget) -> Self {
        Self {
            budget,
            is_exceeded: false,
        }
    }

    pub(super) fn ok<T>(&mut self, result: Result<T>) -> Option<T> {
        result
            .map_err(|error| self.is_exceeded |= error.kind() == ErrorKind::Limit)
            .ok()
    }

    pub(super) fn spend(&mut self, bytes: usize) -> Option<()> {
        let paid = self.budget.spend(bytes as u64);
        self.ok(paid)
    }

    /// Checks that there is room for `count` values, before any is written.
    pub(super) fn expect(&mut self, count: usize) -> Option<()> {
        let room = self.budget.clone().spend_values(count);
        self.ok(room)
    }
}

/// The pickle of an object's data, as it is being written.
pub(crate) struct Lowering<'a, 'w> {
    pub(super) w: &'a mut Writer<'w>,
    pub(super) meter: &'a mut Meter,
    parent: &'a Graph<'a>,
    scalars: Scalars,
    /// The keys of each row, for the recogniser of a table to set.
    pub(super) columns: Vec<String>,
    memo: Memo,
    /// How much of the pickle has been paid for.
    paid: usize,
    /// How many values the loops have written.
    values: usize,
}

impl Lowering<'_, '_> {
    /// Pays for what has been written, and checks that its `values` will have room in the graph. A loop calls this at each turn.
    pub(super) fn settle(&mut self, values: usize) -> Option<()> {
        let before = std::mem::replace(&mut self.paid, self.w.position());
        self.values += values;
        self.meter.spend(self.paid - before)?;
        self.meter.expect(self.values)
    }

    /// Has `write` write a value the first time, and refers to that one by `index` from then on.
    pub(super) fn shared(
        &mut self,
        index: &mut Option<u32>,
        write: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<()> {
        match *index {
            Some(index) => self.w.get(index),
            None => *index = write(self).map(|()| self.w.memoize()),
        }
        index.map(drop)
    }

    /// As [`shared`](Self::shared), for a text.
    pub(super) fn shared_str(&mut self, index: &mut Option<u32>, text: &str) {
        self.shared(index, |out| {
            out.w.str(text);
            Some(())
        });
    }

    /// The graph of a value that `write` writes apart from this one, and what `write` gives.
    pub(super) fn derive<T>(
        &mut self,
        write: impl FnOnce(&mut Lowering<'_, '_>) -> Option<T>,
    ) -> Option<(DerivedGraph, T)> {
        derive(self.parent, self.meter, write)
    }

    /// See [`Recipe::literal`].
    pub(super) fn literal(&mut self, value: Value<'_>) -> Option<Recipe> {
        Recipe::literal(value, self.meter)
    }

    /// The value that `write` writes apart from this one, as a constant for a recipe.
    pub(super) fn constant(
        &mut self,
        write: impl FnOnce(&mut Lowering<'_, '_>) -> Option<()>,
    ) -> Option<Recipe> {
        let (graph, ()) = self.derive(write)?;
        self.literal(graph.root())
    }

    /// Writes a value of the object's own graph.
    pub(super) fn copy(&mut self, value: Value<'_>) -> Option<()> {
        self.meter.ok(self.memo.write(self.w, value))
    }

    /// Writes the numpy scalar that has these little-endian bytes.
    pub(super) fn scalar(&mut self, dtype: &DType, bytes: &[u8]) -> Option<()> {
        self.scalars.write(self.w, dtype, bytes).ok()
    }
}
