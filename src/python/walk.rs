//! The one walk over the values of a graph.
//!
//! A pickle can share a value a billion times, and a value can hold itself. So a [`Walk`] has a
//! budget and knows the containers that it is inside, which also gives an error its path.
//! A consumer that follows a type recurses through [`Walk::descend`]. One that follows the value, and
//! so can go to any depth, is a [`Visitor`].

use std::iter::Enumerate;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Data, Fields, ObjectElements};
use crate::error::{Error, Result};
use crate::limits::Budget;
use crate::pickle::{Entries, EntriesIter, Id, Items, ItemsIter, Kind, Text, Value};
use crate::tensor::Dims;

/// Up to this depth, searching the enclosing containers is quicker than hashing them.
const SHALLOW: usize = 24;
/// How many containers on the way to a fault an error names.
pub(crate) const PATH_STEPS: usize = 32;

/// The way from a container to one of its children.
#[derive(Clone, Copy)]
pub(crate) enum Step<'g> {
    Index(usize),
    Key(&'g str),
    SurrogateKey(Text<'g>),
    /// To the key (0) or the value (1) of the entry with this index.
    Pair(usize, usize),
    /// To the element at this position in C order of an array of objects with this shape. JSON has the
    /// elements inside this many objects, under the key `data`.
    Element(Items<'g>, usize, u8),
}

/// The way from a JSON array or object to one of its children.
#[derive(Clone, Copy)]
pub(crate) enum Segment<'g> {
    Index(usize),
    Name(&'g str),
    Surrogate(Text<'g>),
}

impl<'g> Step<'g> {
    /// The step to the value under `key`, which is a `str`.
    #[inline]
    pub(crate) fn key(key: Value<'g>) -> Self {
        match key.kind() {
            Kind::SurrogateStr(text) => Self::SurrogateKey(text),
            _ => Self::Key(key.as_str().unwrap_or_default()),
        }
    }

    /// Puts this step in front of the error's path.
    #[cold]
    pub(crate) fn locate(self, error: Error) -> Error {
        match self {
            Self::Index(index) => error.under_index(index),
            Self::Key(key) => error.under_key(key),
            Self::SurrogateKey(key) => error.under_key(&key.to_string_lossy()),
            Self::Pair(index, side) => error.under_index(side).under_index(index),
            Self::Element(shape, position, _) => element_indices(shape, position)
                .into_iter()
                .rfold(error, Error::under_index),
        }
    }

    fn push_segments(self, segments: &mut Vec<Segment<'g>>) {
        match self {
            Self::Index(index) => segments.push(Segment::Index(index)),
            Self::Key(key) => segments.push(Segment::Name(key)),
            Self::SurrogateKey(key) => segments.push(Segment::Surrogate(key)),
            Self::Pair(index, side) => segments.extend([index, side].map(Segment::Index)),
            Self::Element(shape, position, wrappers) => {
                segments.extend(std::iter::repeat_n(Segment::Name("data"), wrappers.into()));
                let indices = element_indices(shape, position);
                segments.extend(indices.into_iter().map(Segment::Index));
            }
        }
    }
}

fn element_indices(shape: Items<'_>, position: usize) -> Dims {
    let shape = Dims::from_iter(shape.iter().filter_map(|len| len.as_usize()));
    unravel(&shape, position)
}

/// The index along each axis of the element at `position` in C order.
pub(crate) fn unravel(shape: &[usize], mut position: usize) -> Dims {
    let mut indices = Dims::from_slice(shape);
    for index in indices.iter_mut().rev() {
        let len = (*index).max(1);
        (*index, position) = (position % len, position / len);
    }
    indices
}

/// The state of one walk over one graph.
pub(crate) struct Walk<'g> {
    pub(crate) budget: Budget,
    /// The containers that the walk is inside. A part of an array has no identity, since nothing can
    /// refer to it.
    containers: SmallVec<[Option<Id>; 8]>,
    /// The step from each to its current child, in a walk that [descends](Self::descend).
    steps: SmallVec<[Step<'g>; 4]>,
    /// The depths of those below [`SHALLOW`].
    deep: Option<HashMap<Id, usize>>,
}

impl<'g> Walk<'g> {
    #[inline]
    pub(crate) fn new(budget: Budget) -> Self {
        Self {
            budget,
            containers: SmallVec::new(),
            steps: SmallVec::new(),
            deep: None,
        }
    }

    /// How many containers the walk is inside.
    #[inline]
    pub(crate) fn depth(&self) -> usize {
        self.containers.len()
    }

    /// The depth of the container `id`, if the walk is inside it, so that meeting it is a cycle.
    #[inline]
    pub(crate) fn depth_of(&self, id: Id) -> Option<usize> {
        let mut shallow = self.containers.iter().take(SHALLOW);
        shallow
            .position(|container| *container == Some(id))
            .or_else(|| self.deep.as_ref()?.get(&id).copied())
    }

    /// Goes inside a container, for a consumer that needs no steps. Every call is matched by one of
    /// [`leave`](Self::leave).
    #[inline(always)]
    pub(crate) fn enter(&mut self, container: Option<Id>) {
        if self.depth() >= SHALLOW {
            self.note_deep(container);
        }
        self.containers.push(container);
    }

    #[cold]
    fn note_deep(&mut self, container: Option<Id>) {
        let depth = self.depth();
        (self.deep.get_or_insert_default()).extend(container.map(|id| (id, depth)));
    }

    #[inline(always)]
    pub(crate) fn leave(&mut self) {
        let container = self.containers.pop();
        self.steps.truncate(self.containers.len());
        if let (Some(deep), Some(Some(id))) = (&mut self.deep, container) {
            deep.remove(&id);
        }
    }

    /// Goes from `container` to the child at `step`. Every call is matched by one of
    /// [`ascend`](Self::ascend).
    #[inline]
    pub(crate) fn descend(&mut self, container: Option<Id>, step: Step<'g>) {
        self.enter(container);
        self.steps.push(step);
    }

    /// Comes back from a child with its result, and puts the step in front of an error's path.
    #[inline]
    pub(crate) fn ascend<T>(&mut self, result: Result<T>) -> Result<T> {
        match result {
            Ok(_) => self.leave(),
            Err(error) => return Err(self.unwind(self.depth() - 1, error)),
        }
        result
    }

    /// The way through the plain JSON form of the root to the value that the walk met at `depth`.
    pub(crate) fn route(&self, depth: usize) -> Vec<Segment<'g>> {
        let mut segments = Vec::new();
        for step in &self.steps[..depth] {
            step.push_segments(&mut segments);
        }
        segments
    }

    /// Leaves the containers from `depth` on, and puts their steps in front of the error's path.
    #[cold]
    pub(crate) fn unwind(&mut self, depth: usize, mut error: Error) -> Error {
        while self.depth() > depth {
            if self.depth() <= depth + PATH_STEPS {
                error = self.steps[self.depth() - 1].locate(error);
            }
            self.leave();
        }
        error
    }

    /// Shows `visitor` the value `root` and all that it holds, depth first and without recursion.
    /// After an error the walk is still where it happened.
    pub(crate) fn traverse<V: Visitor<'g>>(
        &mut self,
        root: Value<'g>,
        visitor: &mut V,
    ) -> Result<(), V::Error> {
        let mut open = SmallVec::<[(Children<'g>, V::Container, usize); 4]>::new();
        let mut value = root;
        loop {
            let data = value.data();
            self.budget.pay(value, &data)?;
            if !matches!(data, Data::Leaf(_))
                && let Some(depth) = self.depth_of(value.id())
            {
                visitor.cycle(self, depth)?;
            } else if let Some((children, container)) = visitor.start(self, value, data)? {
                self.descend(Some(value.id()), Step::Index(0));
                open.push((children, container, 0));
            }
            value = loop {
                let Some((children, container, started)) = open.last_mut() else {
                    return Ok(());
                };
                if let Some((step, child)) = children.next() {
                    *self.steps.last_mut().expect("it is inside the container") = step;
                    visitor.separate(self, container, *started, step)?;
                    *started += 1;
                    break child;
                }
                self.leave();
                visitor.end(self, container, *started)?;
                open.pop();
            };
        }
    }
}

/// What [`Walk::traverse`] shows values to.
pub(crate) trait Visitor<'g> {
    /// What the visitor keeps about a container until its end.
    type Container;
    type Error: From<Error>;

    /// Takes a value that has been paid for. Gives the children to go on to, if it has any.
    fn start(
        &mut self,
        walk: &mut Walk<'g>,
        value: Value<'g>,
        data: Data<'g>,
    ) -> Result<Option<(Children<'g>, Self::Container)>, Self::Error>;

    /// Comes before each child.
    fn separate(
        &mut self,
        walk: &mut Walk<'g>,
        container: &Self::Container,
        index: usize,
        step: Step<'g>,
    ) -> Result<(), Self::Error>;

    /// Comes after the last child.
    fn end(
        &mut self,
        walk: &mut Walk<'g>,
        container: &Self::Container,
        children: usize,
    ) -> Result<(), Self::Error>;

    /// Takes the place of [`start`](Self::start) for the container that the walk entered at `depth`.
    fn cycle(&mut self, walk: &mut Walk<'g>, depth: usize) -> Result<(), Self::Error>;
}

/// The children of a container, each with the step to it.
pub(crate) enum Children<'g> {
    Items(Enumerate<ItemsIter<'g>>),
    /// The values of a dict whose keys are all `str`.
    Members(EntriesIter<'g>),
    Fields(Fields<'g>),
    Other(Box<dyn Iterator<Item = (Step<'g>, Value<'g>)> + 'g>),
}

impl<'g> Children<'g> {
    pub(crate) fn items(items: Items<'g>) -> Self {
        Self::Items(items.iter().enumerate())
    }

    /// The keys and the values of a dict in turn.
    pub(crate) fn pairs(entries: Entries<'g>) -> Self {
        let pair =
            |(index, (key, value))| [(Step::Pair(index, 0), key), (Step::Pair(index, 1), value)];
        Self::Other(Box::new(entries.iter().enumerate().flat_map(pair)))
    }

    /// See [`Step::Element`] for `wrappers`.
    pub(crate) fn elements(objects: ObjectElements<'g>, wrappers: u8) -> Self {
        let element = move |at| Some((objects.step(at, wrappers), objects.get(at)?));
        Self::Other(Box::new((0..).map_while(element)))
    }
}

impl<'g> Iterator for Children<'g> {
    type Item = (Step<'g>, Value<'g>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Self::Items(items) => items.next().map(|(at, item)| (Step::Index(at), item)),
            Self::Members(entries) => entries.next().map(|(key, value)| (Step::key(key), value)),
            Self::Fields(fields) => fields.next().map(|(name, value)| (Step::Key(name), value)),
            Self::Other(children) => children.next(),
        }
    }
}
