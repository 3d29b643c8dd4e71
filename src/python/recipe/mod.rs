//! How a [lowered](super::lowered) object is made again from its data.
//!
//! A recipe is an expression with holes. Plans store it as JSON, so the form of a node never
//! changes its meaning. `docs/values.md` has the table of nodes.

mod codes;
mod holes;
mod literal;
mod rebuild;
mod write;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use self::codes::Codes;
pub(crate) use self::holes::Hole;
pub use self::rebuild::Rebuild;

/// The two ways to make a lowered object again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Recipes {
    /// Gives an equal object. It holds all that the data does not tell, and nothing that depends on the number of rows.
    pub(crate) exact: Recipe,
    /// Gives an object of the same kind. It depends only on the class and on the shape of the data.
    pub(crate) loose: Recipe,
}

impl Recipes {
    pub(super) const NONE: Self = Self {
        exact: Recipe::None,
        loose: Recipe::None,
    };

    /// For an object whose data tells all.
    pub(super) fn only(recipe: Recipe) -> Self {
        Self {
            exact: recipe.clone(),
            loose: recipe,
        }
    }
}

/// An expression over one value, which at the top is the lowered object's data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Recipe {
    /// A class, a function or a constant, as `module:name`.
    Global(String),
    /// As text, since JSON has no NaN.
    Float(String),
    /// In base64.
    Bytes(String),
    Tuple(Vec<Recipe>),
    Dict(Vec<(Recipe, Recipe)>),
    /// The value, or something that follows from it.
    Hole(Hole),
    /// A recipe over what the value, a dict, has under a key. That is `None` if it has nothing, or is `None` itself.
    Field(String, Box<Recipe>),
    /// The list of what a recipe gives for each item of the value.
    Each(Box<Recipe>),
    /// The first recipe if the value is `None`, and else the second.
    IfNone(Box<Recipe>, Box<Recipe>),
    /// The second recipe, over the constant that the first gives.
    Given(Box<Recipe>, Box<Recipe>),
    Codes(Box<Codes>),
    #[serde(untagged)]
    None,
    #[serde(untagged)]
    Bool(bool),
    #[serde(untagged)]
    Int(i64),
    /// One that is too large for `Int`.
    #[serde(untagged)]
    UInt(u64),
    #[serde(untagged)]
    Str(String),
    #[serde(untagged)]
    Call(Box<Call>),
    #[serde(untagged)]
    List(Vec<Recipe>),
}

/// A call of a global.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    /// As `module:name`. It is flattened so that a JSON array is never taken for a call.
    #[serde(flatten)]
    function: Function,
    args: Vec<Recipe>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    kwargs: BTreeMap<String, Recipe>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Function {
    call: String,
}

/// What a pickle needs to pass keywords to a function.
const PARTIAL: (&str, &str) = ("functools", "partial");

/// The module and the name in `module:name`.
fn split(global: &str) -> (&str, &str) {
    global.split_once(':').unwrap_or(("", global))
}

impl Recipe {
    /// The value as it is.
    pub(super) const VALUE: Self = Self::Hole(Hole::Value);

    /// A call of `function`, which is `module:name`.
    pub(super) fn call(function: impl Into<String>, args: impl IntoIterator<Item = Self>) -> Self {
        Self::Call(Box::new(Call {
            function: Function {
                call: function.into(),
            },
            args: args.into_iter().collect(),
            kwargs: BTreeMap::new(),
        }))
    }

    /// This call with one more keyword argument.
    pub(super) fn with(mut self, keyword: &str, argument: Self) -> Self {
        if let Self::Call(call) = &mut self {
            call.kwargs.insert(keyword.to_owned(), argument);
        }
        self
    }

    /// This recipe, over what the value has under `key`.
    pub(super) fn under(self, key: &str) -> Self {
        Self::Field(key.to_owned(), Box::new(self))
    }

    /// This recipe, over a constant.
    pub(super) fn given(self, constant: Self) -> Self {
        Self::Given(Box::new(constant), Box::new(self))
    }

    /// This recipe, for each item of the value.
    pub(super) fn each(self) -> Self {
        Self::Each(Box::new(self))
    }

    /// Shows `visit` the module and name of every global that the recipe can write.
    pub(crate) fn globals(&self, visit: &mut dyn FnMut(&str, &str)) {
        match self {
            Self::Global(global) => visit(split(global).0, split(global).1),
            Self::Call(call) => {
                let (module, name) = split(&call.function.call);
                visit(module, name);
                if !call.kwargs.is_empty() {
                    visit(PARTIAL.0, PARTIAL.1);
                }
                (call.args.iter().chain(call.kwargs.values())).for_each(|part| part.globals(visit));
            }
            Self::Tuple(parts) | Self::List(parts) => {
                parts.iter().for_each(|part| part.globals(visit))
            }
            Self::Dict(entries) => {
                (entries.iter().flat_map(|(key, value)| [key, value]))
                    .for_each(|part| part.globals(visit));
            }
            Self::Hole(Hole::Range(_)) => visit("builtins", "range"),
            Self::Codes(codes) => codes.among.globals(visit),
            Self::Field(_, part) | Self::Each(part) => part.globals(visit),
            Self::IfNone(first, second) | Self::Given(first, second) => {
                first.globals(visit);
                second.globals(visit);
            }
            Self::Hole(_)
            | Self::UInt(_)
            | Self::Float(_)
            | Self::Bytes(_)
            | Self::None
            | Self::Bool(_)
            | Self::Int(_)
            | Self::Str(_) => {}
        }
    }
}

impl From<&str> for Recipe {
    fn from(text: &str) -> Self {
        Self::Str(text.to_owned())
    }
}

impl From<Hole> for Recipe {
    fn from(hole: Hole) -> Self {
        Self::Hole(hole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pickle::{Graph, Writer};

    const STORED: &str = r#"{"call":"m:f","args":[null,true,1,"s",["m:g",[]],{"float":"NaN"},{"bytes":"AQ=="},{"global":"m:c"},{"tuple":[{"hole":"len"}]},{"dict":[["k",{"each":{"field":["a",{"if_none":[0,{"hole":"value"}]}]}}]]},{"given":[[7],{"hole":"len"}]}]}"#;

    /// `[{"a": 5}, {"b": None}]`
    const ROWS: &[u8] = b"\x80\x05](}\x8c\x01aK\x05s}\x8c\x01bNse.";

    fn written(recipe: &str) -> crate::Result<String> {
        let recipe: Recipe = serde_json::from_str(recipe).unwrap();
        let (rows, mut pickle) = (Graph::decode(ROWS)?, Vec::new());
        Writer::pickle(&mut pickle, |w| recipe.write(w, rows.root()))?;
        Ok(Graph::decode(&pickle)?.root().to_string())
    }

    #[test]
    fn the_stored_form_keeps_its_meaning() {
        let recipe: Recipe = serde_json::from_str(STORED).unwrap();
        assert_eq!(serde_json::to_string(&recipe).unwrap(), STORED);
        let call = written(STORED).unwrap();
        let args = r"None, True, 1, 's', ['m:g', []], nan, b'\x01', <m.c>, (2,), {'k': [5, 0]}, 1";
        assert!(call.contains(args), "{call}");
        let mut globals = Vec::new();
        recipe.globals(&mut |module, name| globals.push(format!("{module} {name}")));
        assert_eq!(globals, ["m f", "m c"]);
    }

    #[test]
    fn an_edited_recipe_gives_an_error() {
        let cube = (0..40).fold("1".to_owned(), |inner, _| {
            format!(r#"{{"given":[[1,1,1],{{"each":{inner}}}]}}"#)
        });
        for recipe in [
            r#"{"float":"x"}"#,
            r#"{"bytes":"!"}"#,
            r#"{"global":"f"}"#,
            r#"{"field":["a",1]}"#,
            r#"{"each":{"each":1}}"#,
            r#"{"each":{"hole":"len"}}"#,
            &cube,
        ] {
            assert!(written(recipe).is_err(), "{recipe}");
        }
    }
}
