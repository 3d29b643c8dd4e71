//! Takes a form from one value of a sample: finds its holes, and records what becomes of the rest.

use foldhash::HashSet;

use super::effect::Effect;
use super::learn::Lesson;
use super::reader::{Descent, Elements, FirstTry, Form, Hole, Reader, Recording, Role, Step, Then};
use crate::limits::Budget;
use crate::pickle::{Atom, Literal, Value, Written, bytes_within};
use crate::python::original::Original;
use crate::python::{Data, Leaf};
use crate::tensor::{DType, Tensor};
use crate::unpack::fill::column::Column;
use crate::unpack::fill::store::Layout;
use crate::unpack::infer::node::{Node, Shape};
use crate::unpack::infer::observe::Observer;
use crate::unpack::item::Part;
use crate::unpack::kind::Kind;
use crate::unpack::types::{Number, Type};

/// The most forms of one reader, and how many of them may be for a single value or a single shape.
const MOST_FORMS: usize = 64;
const MOST_NARROW: usize = 16;
const MOST_HOLES: usize = 256;
/// Bytes of this length are taken to differ by cell, even inside an argument that is an object.
const PAYLOAD: usize = 8;

/// A form that no reader has yet.
struct Draft {
    /// In the order written, each with how it is read unless it is an atom for a template.
    holes: Vec<(Written, Option<Filling>)>,
    form: Form,
}

#[derive(Clone, PartialEq)]
struct Filling {
    role: Role,
    descent: Descent,
    depth: usize,
}

/// The elements of a tensor, which are all of one atom.
struct Packed {
    atom: Written,
    dtype: DType,
    shape: Vec<usize>,
}

impl Lesson<'_, '_> {
    pub(super) fn form(&mut self, reader: &mut Reader, column: &mut Column, written: Written) {
        self.work += 16 + column.children.len();
        let draft = match reader.role {
            Role::Fill => self.for_column(reader, column, written),
            Role::Follow(step) => self.for_path(reader, step, written),
            Role::Skip => {
                let holes = self.parts(written).unwrap_or_else(|| self.atoms(written));
                Some(passing(reader, holes, |_| Role::Skip))
            }
        };
        let Some(draft) = draft else {
            return;
        };
        let holes = Vec::from_iter(draft.holes.iter().map(|(hole, _)| *hole));
        let places = self.insert(reader, column, written, draft);
        for (hole, index) in holes.into_iter().zip(places) {
            if let Some((descent, inner)) = &mut reader.holes[index].value {
                self.value(inner, column.below(descent), hole);
            }
        }
    }

    fn for_path(&mut self, reader: &Reader, step: usize, written: Written) -> Option<Draft> {
        let holes = self.parts(written)?;
        let (path, classes) = (
            self.path.first(step + 1).after(step),
            &self.scratch.options.classes,
        );
        let followed = self.sample.look(written, numbered(&holes), |value| {
            path.follow_named(value, Some(classes), |part| match part {
                Part::Value(value) => value.as_usize(),
                Part::Item(_) => None,
            })
        });
        let number = followed.map_or(Some(0), |number| {
            number.filter(|&n| n > 0 && n <= holes.len())
        })?;
        Some(passing(reader, holes, |index| match index + 1 == number {
            true => self.path.role_at(step + 1),
            false => Role::Skip,
        }))
    }

    fn for_column(
        &mut self,
        reader: &Reader,
        column: &mut Column,
        written: Written,
    ) -> Option<Draft> {
        if let Some(holes) = self.parts(written)
            && let Some(draft) = self.replay(reader, column, written, &holes)
        {
            return Some(draft);
        }
        // JSON tells a cycle by its path from the top of the cell.
        if column.has_json {
            return None;
        }
        let is_narrow = reader.forms.len() < MOST_NARROW;
        let is_one_of_few = self.sample.look(written, [], |value| match value.data() {
            Data::Enum(_) | Data::Leaf(Leaf::Global(_) | Leaf::Missing(_)) => true,
            Data::Record(instance) => is_narrow && instance.only_arg().is_some(),
            Data::Tensor(array) => is_narrow && array.shape().contains(&0),
            _ => false,
        });
        if is_one_of_few {
            return self.replay(reader, column, written, &[]);
        }
        if !self.sample.is_object(written) || self.sample.is_fetched(written) {
            return None;
        }
        let atoms = self.atoms(written);
        let copy = (self.packed(written, &atoms).filter(|_| is_narrow))
            .and_then(|packed| self.copy(reader, column, written, (packed, &atoms)));
        copy.or_else(|| self.with_template(&atoms, Form::General))
    }

    /// The values inside `written`, if it is the same data whatever they are.
    ///
    /// An element is taken for one of them if an int in its place comes out in the place of that.
    fn parts(&mut self, written: Written) -> Option<Vec<Written>> {
        let ids = |value: Value<'_>| {
            let parts = value
                .free_parts()
                .filter(|parts| parts.len() <= MOST_HOLES)?;
            Some(Vec::from_iter(
                parts.iter().map(|part| (part.id(), part.as_i64())),
            ))
        };
        let parts = self.sample.look(written, [], ids)?;
        let known = HashSet::from_iter(parts.iter().map(|(id, _)| *id));
        let search = |this: &mut Self, is_hole: &mut dyn FnMut(&mut Self, Written) -> bool| {
            let (mut holes, mut pending) = (Vec::new(), this.sample.operands(written).to_vec());
            for _ in 0..4 * MOST_HOLES {
                let Some(inner) = pending.pop() else { break };
                let is_equal =
                    this.sample.is_element(inner) && known.contains(&this.sample.id(inner));
                if is_equal && is_hole(this, inner) {
                    holes.push(inner);
                } else if !this.sample.is_object(inner) {
                    pending.extend(this.sample.operands(inner));
                }
            }
            holes.sort_by_key(|&hole| this.sample.span(hole).start);
            (holes.len() == parts.len()).then_some(holes)
        };
        // Mostly no other element equals a part. An int that was there before shows in one probe only.
        let comes_out = |this: &mut Self, holes: &[Written], sign: i64| {
            let ints = numbered(holes).map(|(hole, int)| (hole, sign * int));
            let probed = this.sample.look(written, ints, ids).unwrap_or_default();
            let mut ints = Vec::from_iter(
                probed
                    .iter()
                    .map(|(_, int)| int.and_then(|int| int.checked_mul(sign))),
            );
            ints.sort_unstable();
            ints.into_iter().eq((1..).map(Some).take(holes.len()))
        };
        self.work += parts.len();
        if let Some(holes) = search(self, &mut |_, _| true)
            && comes_out(self, &holes, 1)
            && comes_out(self, &holes, -1)
        {
            return Some(holes);
        }
        search(self, &mut |this, inner| {
            this.work += parts.len() / 8;
            let other = (this.sample.atom(inner).and_then(Atom::as_int)).map_or(0, |int| int ^ 1);
            let probed = this
                .sample
                .look(written, [(inner, other)], ids)
                .unwrap_or_default();
            let mut changed = parts.iter().zip(&probed).filter(|(old, new)| old != new);
            matches!((changed.next(), changed.next()), (Some((_, new)), None)
                if (new.1, probed.len()) == (Some(other), parts.len()))
        })
    }

    /// The numbers and strings that an object is made from, and the long bytes of objects among those.
    fn atoms(&self, written: Written) -> Vec<Written> {
        let (mut atoms, mut pending) = (Vec::new(), vec![(written, true)]);
        while let Some((outer, is_own)) = pending.pop() {
            for &inner in self.sample.operands(outer) {
                let Some(atom) = self.sample.atom(inner) else {
                    pending.push((inner, is_own && !self.sample.is_object(inner)));
                    continue;
                };
                let is_payload = atom.bytes().is_some_and(|bytes| bytes.len() >= PAYLOAD);
                if self.sample.is_element(inner) && (is_payload || (is_own && !atom.is_singleton()))
                {
                    atoms.push(inner);
                }
            }
        }
        atoms.sort_by_key(|&atom| self.sample.span(atom).start);
        atoms
    }

    /// A form whose `holes` fill their own columns.
    fn replay(
        &mut self,
        reader: &Reader,
        column: &mut Column,
        written: Written,
        holes: &[Written],
    ) -> Option<Draft> {
        let (recording, descents) = self.record(reader, column, (written, holes), None)?;
        let fillings = (descents.into_iter().zip(&recording.holes)).map(|(descent, (_, way))| {
            let (role, depth) = (Role::Fill, reader.depth + way.len());
            Some(Filling {
                role,
                descent,
                depth,
            })
        });
        Some(Draft {
            holes: holes.iter().copied().zip(fillings).collect(),
            form: Form::Replay(recording),
        })
    }

    fn record(
        &mut self,
        reader: &Reader,
        column: &mut Column,
        (written, holes): (Written, &[Written]),
        copied: Option<usize>,
    ) -> Option<(Recording, Vec<Descent>)> {
        let scratch = &mut *self.scratch;
        self.sample.look(written, numbered(holes), |value| {
            let data = value.data();
            // The ints that stand for the holes must be the only ones.
            if let (Data::Map(mapping), [_, ..]) = (&data, holes) {
                (mapping.entries().iter()).try_for_each(|(key, _)| key.as_str().map(drop))?;
            }
            let (effect, descents) = Effect::record((column, scratch), value, holes.len(), copied)?;
            let (mut node, original) = (Node::default(), Original::of(value, &data));
            let mut observer = Observer::new(Budget::of(value), reader.depth, &scratch.options);
            observer.data(&mut node, value, &data, &original).ok()?;
            let mut ways = vec![None; holes.len()];
            if !holes.is_empty() {
                take_holes(&mut node, &mut Vec::new(), &mut ways)?;
            }
            let recording = Recording {
                effect,
                node,
                holes: (ways.into_iter().map(|way| Some((0, way?)))).collect::<Option<_>>()?,
                tally: 0,
            };
            Some((recording, descents))
        })
    }

    fn packed(&mut self, written: Written, atoms: &[Written]) -> Option<Packed> {
        let input = self.sample.input();
        let (bytes, dtype, shape) = self.sample.look(written, [], |value| {
            with_tensor(value, |tensor| {
                let bytes = bytes_within(input, tensor.as_packed_bytes()?)?;
                Some((bytes, tensor.dtype().clone(), tensor.shape().to_vec()))
            })
        })?;
        let is_it = |atom: &&Written| {
            let range = self.sample.atom(**atom).and_then(Atom::bytes);
            range.is_some_and(|range| std::ptr::eq(&input[range], bytes))
        };
        let mut found = atoms.iter().filter(is_it);
        let (Some(&atom), None) = (found.next(), found.next()) else {
            return None;
        };
        Some(Packed { atom, dtype, shape })
    }

    /// A form for tensors whose elements the column stores as they are.
    fn copy(
        &mut self,
        reader: &Reader,
        column: &mut Column,
        written: Written,
        (packed, atoms): (Packed, &[Written]),
    ) -> Option<Draft> {
        // The elements go to a first child, and among mixed values to one of the kind's own.
        let kinds = if let Type::Kinds(_) = column.target {
            &column.children[..]
        } else {
            std::slice::from_ref(&*column)
        };
        let innermost = kinds.iter().filter_map(|kind| {
            std::iter::successors(Some(kind), |column| column.children.first()).last()
        });
        let stores_them = |column: &&Column| {
            column.plain_dtype() == Some(&packed.dtype) && cfg!(target_endian = "little")
        };
        let ids = Vec::from_iter(innermost.filter(stores_them).map(|column| column.id));
        let count = packed.shape.iter().product::<usize>();
        let (id, mut recording) = ids.into_iter().find_map(|id| {
            let (recording, _) = self.record(reader, column, (written, &[]), Some(id))?;
            (recording.effect.copied() == Some(count)).then_some((id, recording))
        })?;
        let (width, mut holes) = (packed.dtype.width(), vec![packed.atom]);
        let len = width * count;
        let is_list = column.store.layout == Layout::List && column.id + 1 == id;
        let elements = match packed.shape[..] {
            [] => Elements::Scalar(Number::of(&packed.dtype)),
            [len]
                if len > 1
                    && is_list
                    && let Some(count) = self.count(written, &packed, atoms) =>
            {
                let is_count_first =
                    self.sample.span(count).start < self.sample.span(holes[0]).start;
                holes.insert(usize::from(!is_count_first), count);
                recording.effect.cost -= len as u64;
                Elements::Vector {
                    width,
                    is_count_first,
                }
            }
            _ => Elements::Fixed(len),
        };
        self.with_template(&holes, |template| Form::Copy(recording, elements, template))
    }

    /// The atom that is the length of a vector: one less needs an element less, and then gives that.
    fn count(&mut self, written: Written, packed: &Packed, atoms: &[Written]) -> Option<Written> {
        let (len, sample) = (packed.shape[0], &mut self.sample);
        let is_len =
            |atom: &&Written| sample.atom(**atom).and_then(Atom::as_int) == Some(len as i64);
        let count = *atoms.iter().find(is_len)?;
        let mut template = sample.template(written, &[packed.atom, count])?;
        let (bytes, shorter) = (sample.atom(packed.atom)?, Atom::int(len as i64 - 1));
        let mut shape = |bytes| {
            let graph = template.graph(sample.input(), &[bytes, shorter])?;
            with_tensor(graph.root(), |tensor| Some(tensor.shape().to_vec()))
        };
        let cut = bytes.cut((len - 1) * packed.dtype.width());
        (shape(bytes).is_none() && shape(cut)? == [len - 1]).then_some(count)
    }

    fn with_template(&self, atoms: &[Written], form: impl FnOnce(usize) -> Form) -> Option<Draft> {
        (atoms.len() <= MOST_HOLES).then_some(())?;
        Some(Draft {
            holes: atoms.iter().map(|&atom| (atom, None)).collect(),
            form: form(self.learnt.templates.len()),
        })
    }

    /// Adds `draft` to the reader's tree, unless it is there. Gives the index of each of its holes,
    /// or of none if it cannot be added.
    fn insert(
        &mut self,
        reader: &mut Reader,
        column: &mut Column,
        written: Written,
        mut draft: Draft,
    ) -> Vec<usize> {
        let holes = Vec::from_iter(draft.holes.iter().map(|(hole, _)| *hole));
        let learnt = &mut *self.learnt;
        let Some(mut literals) = (self.sample).literals(written, &holes, &mut learnt.constants)
        else {
            return Vec::new();
        };
        self.work += literals
            .iter()
            .map(|literal| 4 + literal.len() / 4)
            .sum::<usize>();
        let mut places = Vec::new();
        while let Some(step) = (reader.steps_after(places.last()).iter()).find(|step| {
            let is_same = match (step.then, draft.holes.get(places.len())) {
                (Then::Hole(index), Some((_, filling))) => {
                    reader.holes[index].filling() == *filling
                }
                (then, hole) => matches!(then, Then::End(_)) && hole.is_none(),
            };
            is_same && step.literal == literals[places.len()]
        }) {
            match step.then {
                Then::Hole(index) => places.push(index),
                Then::End(_) => return places,
            }
        }
        let new = literals.split_off(places.len());
        let mut size: usize = new.iter().map(Literal::len).sum();
        let fits = reader.forms.len() < MOST_FORMS && learnt.has_room_for(new.len());
        let template = match draft.form {
            _ if !fits || size > learnt.room => return Vec::new(),
            Form::General(_) | Form::Copy(..) => match self.sample.template(written, &holes) {
                Some(template) => Some(template),
                None => return Vec::new(),
            },
            Form::Skip | Form::Replay(_) => None,
        };
        size += template.as_ref().map_or(0, |template| template.size());
        learnt.room = learnt.room.saturating_sub(size);
        learnt.templates.extend(template);
        for literal in new {
            let (after, hole) = (places.last().copied(), draft.holes.get(places.len()));
            let then = hole.map_or(Then::End(reader.forms.len()), |(_, filling)| {
                let value = filling.clone().map(|filling| {
                    let column = column.below(&filling.descent);
                    (
                        filling.descent,
                        learnt.reader(filling.role, column, filling.depth),
                    )
                });
                let steps = Vec::new();
                places.push(reader.holes.len());
                reader.holes.push(Hole {
                    value,
                    steps,
                    floats: 0,
                });
                Then::Hole(reader.holes.len() - 1)
            });
            let steps = after.map_or(&mut reader.steps, |after| &mut reader.holes[after].steps);
            let place = steps.partition_point(|step| step.literal.len() >= literal.len());
            steps.insert(place, Step { literal, then });
        }
        if let Form::Replay(recording) | Form::Copy(recording, ..) = &mut draft.form {
            recording.tally = learnt.tally();
            (recording.holes.iter_mut().zip(&places)).for_each(|(hole, place)| hole.0 = *place);
        }
        reader.forms.push(draft.form);
        reader.find_floats();
        if reader.first_try == FirstTry::Skip {
            reader.first_try = FirstTry::Nothing;
        }
        self.has_added = true;
        places
    }
}

impl Reader {
    fn steps_after(&self, hole: Option<&usize>) -> &[Step] {
        hole.map_or(&self.steps, |&hole| &self.holes[hole].steps)
    }
}

impl Hole {
    fn filling(&self) -> Option<Filling> {
        self.value.as_ref().map(|(descent, reader)| Filling {
            role: reader.role,
            descent: descent.clone(),
            depth: reader.depth,
        })
    }
}

/// A form that fills nothing itself.
fn passing(reader: &Reader, holes: Vec<Written>, role: impl Fn(usize) -> Role) -> Draft {
    let filling = |index| Filling {
        role: role(index),
        descent: Descent::new(),
        depth: reader.depth + 1,
    };
    Draft {
        holes: (holes.into_iter().zip((0..).map(filling).map(Some))).collect(),
        form: Form::Skip,
    }
}

/// Each hole with the int that stands for it.
fn numbered(holes: &[Written]) -> impl Iterator<Item = (Written, i64)> {
    holes.iter().copied().zip(1..)
}

/// Takes the [`numbered`] holes out of `node`, and notes the way to each.
fn take_holes(
    node: &mut Node,
    way: &mut Vec<usize>,
    ways: &mut [Option<Vec<usize>>],
) -> Option<()> {
    let [variant] = &mut node.variants[..] else {
        return node.variants.is_empty().then_some(());
    };
    let (Kind::Int, Shape::Number(numbers)) = (&variant.kind, &variant.shape) else {
        return (variant.shape.nodes_mut().into_iter().enumerate()).try_for_each(
            |(index, node)| {
                way.push(index);
                take_holes(node, way, ways)?;
                way.pop().map(drop)
            },
        );
    };
    // The items of a list are all in one node.
    let holes = match usize::try_from(numbers.greatest()).ok()? {
        number if variant.count == 1 => number.checked_sub(1)?..number,
        _ => (variant.count == ways.len() as u64).then_some(0..ways.len())?,
    };
    ways.get_mut(holes)?.fill(Some(way.clone()));
    *node = Node::default();
    Some(())
}

/// What `look` makes of the tensor that `value` is, if none of its elements is masked.
fn with_tensor<T>(value: Value<'_>, look: impl FnOnce(&Tensor<'_>) -> Option<T>) -> Option<T> {
    match &value.data() {
        Data::Leaf(Leaf::Packed(tensor)) => look(tensor),
        Data::Tensor(array) if array.mask().is_none() => look(array.tensor()?),
        _ => None,
    }
}
