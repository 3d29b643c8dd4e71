//! A recipe as a program that a safe loader can run.

use crate::error::Result;
use crate::limits::Budget;
use crate::pickle::{Kind, Value, Writer, opcode as op};
use crate::python::{Data, Name};

/// How the Python package makes an object of a library, such as a DataFrame, from its data.
#[doc(hidden)]
#[derive(Debug)]
pub struct Rebuild<'g> {
    /// The public name of the class.
    pub class: Name<'g>,
    /// A pickle that calls only what this crate has chosen. Its persistent ids are positions in `parts`.
    pub pickle: Vec<u8>,
    /// The values in the data that are more than a number or a text. They are as untrusted as any.
    pub parts: Vec<Value<'g>>,
}

impl<'g> Rebuild<'g> {
    /// Whether `value`, which has been viewed, may be an object of a library. This is quick.
    #[inline]
    pub fn applies_to(value: Value<'_>) -> bool {
        value.has_note()
    }

    /// How to make `value`, if it is an object of a library.
    ///
    /// # Errors
    ///
    /// If that takes more than `budget` has.
    pub fn of(value: Value<'g>, budget: &mut Budget) -> Result<Option<Self>> {
        let lowered = match value.data() {
            Data::Lowered(lowered) if !lowered.is_users_class => lowered,
            _ => return Ok(None),
        };
        budget.spend(lowered.cost() as u64)?;
        let (mut pickle, mut parts) = (Vec::new(), Vec::new());
        let mut fill = |w: &mut Writer<'_>, part: Value<'g>| match part.kind() {
            kind @ (Kind::None
            | Kind::Bool(_)
            | Kind::Int(_)
            | Kind::Float(_)
            | Kind::Str(_)
            | Kind::Bytes(_)) => w.scalar(kind),
            _ => {
                w.int(parts.len() as i64);
                w.op(op::BINPERSID);
                parts.push(part);
                Ok(())
            }
        };
        Writer::pickle(&mut pickle, |w| {
            lowered
                .recipes
                .exact
                .write_with(w, lowered.value, budget, &mut fill)
        })?;
        Ok(Some(Self {
            class: lowered.class,
            pickle,
            parts,
        }))
    }
}
