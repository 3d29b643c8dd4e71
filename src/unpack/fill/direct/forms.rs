//! Takes a form from one value of a sample, by recording what the general path does with it.

use super::effect::Effect;
use super::holes::{MOST_HOLES, numbered};
use super::insert::{Draft, Filling};
use super::learn::Lesson;
use super::reader::{Descent, Form, Reader, Recording, Role};
use crate::limits::Budget;
use crate::pickle::Written;
use crate::python::original::Original;
use crate::python::{Data, Leaf};
use crate::unpack::fill::column::Column;
use crate::unpack::infer::node::{Node, Shape};
use crate::unpack::infer::observe::Observer;
use crate::unpack::item::Part;
use crate::unpack::kind::Kind;

/// The most forms of one reader that are for a single value or a single shape of a tensor.
const MOST_NARROW: usize = 16;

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
        let copy = is_narrow
            .then(|| self.copy(reader, column, written, &atoms))
            .flatten();
        copy.or_else(|| self.with_template(&atoms, Form::General))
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

    /// Gives the way to the column of each hole too. The bytes of the column `copied` are left out.
    pub(super) fn record(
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

    /// A form whose `atoms` go into the next template.
    pub(super) fn with_template(
        &self,
        atoms: &[Written],
        form: impl FnOnce(usize) -> Form,
    ) -> Option<Draft> {
        (atoms.len() <= MOST_HOLES).then_some(())?;
        Some(Draft {
            holes: atoms.iter().map(|&atom| (atom, None)).collect(),
            form: form(self.learnt.templates.len()),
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
