//! Adds a form to the tree of a reader's forms.

use super::learn::Lesson;
use super::reader::{Descent, FirstTry, Form, Hole, Reader, Role, Step, Then};
use crate::pickle::{Literal, Written};
use crate::unpack::fill::column::Column;

/// The most forms of one reader.
const MOST_FORMS: usize = 64;

/// A form that no reader has yet.
pub(super) struct Draft {
    /// In the order written, each with how it is read unless it is an atom for a template.
    pub(super) holes: Vec<(Written, Option<Filling>)>,
    pub(super) form: Form,
}

/// How the value in a hole is read.
#[derive(Clone, PartialEq)]
pub(super) struct Filling {
    pub(super) role: Role,
    pub(super) descent: Descent,
    pub(super) depth: usize,
}

impl Lesson<'_, '_> {
    /// Adds `draft` to the reader's tree, unless it is there. Gives the index of each of its holes,
    /// or of none if it cannot be added.
    pub(super) fn insert(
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
