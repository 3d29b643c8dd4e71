//! Reading the tagged form.

use std::iter::repeat_n;

use foldhash::HashMap;

use super::{MARKER, VERSION};
use crate::error::{Error, Result};
use crate::json::load_array::base64;
use crate::json::parsed::{containers, expected, get, items, member, members, text, utf8};
use crate::limits::Limits;
use crate::pickle::text::push_code_point;
use crate::pickle::{Construction, Graph, GraphBuilder, Kind, Node, Value, bigint};

const CALL_PARTS: [&str; 7] = [
    "args", "kwargs", "items", "entries", "members", "state", "states",
];

/// The value in an envelope. It may be one that Python cannot make, so it is only fit for encoding.
pub(in crate::json) fn load(envelope: Value<'_>, limits: Limits) -> Result<Graph<'static>> {
    let (root, builder) = (content(envelope)?, GraphBuilder::new().with_limits(limits));
    let mut reader = Reader {
        b: &builder,
        limits,
        labelled: HashMap::default(),
        unfilled: Vec::new(),
    };
    for json in containers(root).filter(|&json| get(json, "$id").is_some()) {
        let (label, value) = (member(json, "$id", label)?, member(json, "value", Ok)?);
        if reader.labelled.insert(label, (value, None)).is_some() {
            return Err(Error::malformed(format_args!("$id {label} occurs twice")));
        }
    }
    let root = reader.value(root)?;
    while let Some((container, contents)) = reader.unfilled.pop() {
        let children = match contents {
            Contents::Values(values) => reader.values(values)?,
            Contents::Call(json, callable) => reader.call(json, callable)?,
        };
        builder.fill(container, children);
    }
    builder.finish(root)
}

/// The number in an envelope that holds only a NaN or an infinity.
pub(crate) fn enveloped_float(json: Value<'_>) -> Option<f64> {
    let tagged = get(json, MARKER).and_then(|_| content(json).ok())?;
    float(get(tagged, "$float")?).ok()
}

fn content(envelope: Value<'_>) -> Result<Value<'_>> {
    let version = member(envelope, MARKER, label)?;
    if version != VERSION {
        return Err(Error::unsupported(format_args!(
            "version {version} of the tagged form is not known; this program reads {VERSION}"
        )));
    }
    check_members(envelope, MARKER, &["value"])?;
    member(envelope, "value", Ok)
}

/// What goes into a value that exists already.
enum Contents<'t> {
    Values(Vec<Value<'t>>),
    /// The object that describes a call, and its callable.
    Call(Value<'t>, Value<'t>),
}

struct Reader<'a, 't> {
    b: &'a GraphBuilder,
    limits: Limits,
    /// The value of each `$id`, and what has been made of it.
    labelled: HashMap<i64, (Value<'t>, Option<Node>)>,
    unfilled: Vec<(Node, Contents<'t>)>,
}

impl<'t> Reader<'_, 't> {
    /// The value, without its contents for now.
    fn value(&mut self, json: Value<'t>) -> Result<Node> {
        let (tag, argument) = match tag_of(json)? {
            Some((tag @ ("$id" | "$ref"), argument)) => (tag, argument),
            tag => return self.unlabelled(json, tag),
        };
        let label = label(argument).map_err(|error| error.context(tag))?;
        let value = match self.labelled.get(&label) {
            None => return Err(Error::malformed(format_args!("no value has $id {label}"))),
            Some(&(_, Some(made))) => return Ok(made),
            Some(&(value, None)) => value,
        };
        let made = self.unlabelled(value, tag_of(value)?)?;
        self.labelled.insert(label, (value, Some(made)));
        Ok(made)
    }

    fn values(&mut self, values: Vec<Value<'t>>) -> Result<Vec<Node>> {
        values.into_iter().map(|json| self.value(json)).collect()
    }

    fn unlabelled(&mut self, json: Value<'t>, tag: Option<(&str, Value<'t>)>) -> Result<Node> {
        if let Some((tag, argument)) = tag {
            return (self.tagged(json, tag, argument)).map_err(|error| error.context(tag));
        }
        let b = self.b;
        Ok(match json.kind() {
            Kind::Bytes(digits) => b.big_int(&bigint::parse_decimal(digits, &self.limits)?),
            Kind::List(items) => self.later(b.list([]), items),
            Kind::Dict(members) => self.later(b.dict([]), members.iter().flat_map(<[_; 2]>::from)),
            _ => b.copy(json),
        })
    }

    fn tagged(&mut self, json: Value<'t>, tag: &str, argument: Value<'t>) -> Result<Node> {
        let b = self.b;
        let blanks = || items(argument).map(|items| repeat_n(b.none(), items.len()));
        Ok(match tag {
            "$float" => b.float(float(argument)?),
            "$str" => b.text(&pieces(argument)?),
            "$bytes" => b.bytes(&base64(argument)?),
            "$bytearray" => b.bytearray(&base64(argument)?),
            "$tuple" => self.later(b.tuple(blanks()?), items(argument)?),
            "$set" => self.later(b.set([]), items(argument)?),
            "$frozenset" => self.later(b.frozenset(blanks()?), items(argument)?),
            "$dict" => self.later(b.dict([]), pairs(argument)?),
            "$global" => {
                let [module, name] = pair(argument)?;
                b.global(text(module)?, text(name)?)
            }
            "$extension" => match argument.as_i64().map(i32::try_from) {
                Some(Ok(code @ 1..)) => b.extension(code as u32),
                _ => return Err(expected(argument, "a positive code")),
            },
            "$persistent" => self.later(b.persistent_id(b.none()), [argument]),
            "$call" => self.object(Construction::Call, json, argument),
            "$new" => self.object(Construction::New, json, argument),
            "$classic" => self.object(Construction::Classic, json, argument),
            _ => return Err(Error::malformed("no such tag can stand here")),
        })
    }

    /// Notes what `container` is to be filled with.
    fn later(&mut self, container: Node, values: impl IntoIterator<Item = Value<'t>>) -> Node {
        self.unfilled
            .push((container, Contents::Values(Vec::from_iter(values))));
        container
    }

    fn object(&mut self, construction: Construction, json: Value<'t>, callable: Value<'t>) -> Node {
        let object = self.b.object(construction, self.b.none(), self.b.tuple([]));
        self.unfilled.push((object, Contents::Call(json, callable)));
        object
    }

    /// What [`GraphBuilder::fill`] takes for the object that `json` describes.
    fn call(&mut self, json: Value<'t>, callable: Value<'t>) -> Result<Vec<Node>> {
        let b = self.b;
        let kwargs = get(json, "kwargs")
            .map(|json| self.value(json))
            .transpose()?;
        if kwargs.is_some_and(|kwargs| !kwargs.is_dict() || get(json, "$new").is_none()) {
            return Err(Error::malformed("kwargs must be a dict, and go with $new"));
        }
        let states = match (get(json, "state"), get(json, "states")) {
            (None, None) => Vec::new(),
            (Some(state), None) => vec![json.none(), state],
            (None, Some(states)) => pairs(states).map_err(|error| error.context("states"))?,
            _ => return Err(Error::malformed("a call has both state and states")),
        };
        let (callable, states) = (self.value(callable)?, self.values(states)?);
        let mut parts = vec![callable, b.tuple([]), kwargs.unwrap_or(b.none())];
        parts.extend([b.none(); 3]);
        for (index, name) in [(1, "args"), (3, "items"), (4, "entries"), (5, "members")] {
            let Some(array) = get(json, name) else {
                continue;
            };
            let values = items(array).map_err(|error| error.context(name))?;
            parts[index] = match name {
                "args" => self.later(b.tuple(repeat_n(b.none(), values.len())), values),
                "items" => self.later(b.list([]), values),
                "entries" => self.later(b.dict([]), pairs(array)?),
                _ => self.later(b.set([]), values),
            };
        }
        Ok([parts, states].concat())
    }
}

/// The tag of an object that has one, and the tag's value.
fn tag_of(json: Value<'_>) -> Result<Option<(&str, Value<'_>)>> {
    let is_tag = |name| utf8(name).is_some_and(|name| name.starts_with(b"$"));
    let mut members = json.as_dict().into_iter().flatten();
    let Some((tag, argument)) = members.find(|&(name, _)| is_tag(name)) else {
        return Ok(None);
    };
    let tag = tag.as_str().unwrap_or("$");
    let others: &[&str] = match tag {
        "$id" => &["value"],
        "$call" | "$new" | "$classic" => &CALL_PARTS,
        _ => &[],
    };
    check_members(json, tag, others)?;
    Ok(Some((tag, argument)))
}

fn check_members(json: Value<'_>, tag: &str, others: &[&str]) -> Result<()> {
    for (name, _) in members(json)? {
        if !name.is_str(tag) && !others.iter().any(|other| name.is_str(other)) {
            return Err(Error::malformed(format_args!(
                "{tag} cannot have the member {name:?}"
            )));
        }
    }
    Ok(())
}

fn label(json: Value<'_>) -> Result<i64> {
    json.as_i64().ok_or_else(|| expected(json, "an integer"))
}

fn pair(json: Value<'_>) -> Result<[Value<'_>; 2]> {
    items(json)?
        .exactly()
        .ok_or_else(|| expected(json, "an array of 2"))
}

/// Both halves of each pair in an array.
fn pairs(json: Value<'_>) -> Result<Vec<Value<'_>>> {
    let pairs: Result<Vec<_>> = items(json)?.iter().map(pair).collect();
    Ok(pairs?.into_flattened())
}

fn float(json: Value<'_>) -> Result<f64> {
    let value = match text(json)? {
        "NaN" => Some(f64::NAN),
        "Infinity" => Some(f64::INFINITY),
        "-Infinity" => Some(f64::NEG_INFINITY),
        bits if bits.len() == 16 => u64::from_str_radix(bits, 16).ok().map(f64::from_bits),
        _ => None,
    };
    value.ok_or_else(|| expected(json, "NaN, Infinity, -Infinity or 16 hex digits"))
}

/// Joins strings and the numbers of surrogates.
fn pieces(json: Value<'_>) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    for piece in items(json)? {
        match (utf8(piece), piece.as_i64()) {
            (Some(piece), _) => text.extend_from_slice(piece),
            (_, Some(point @ 0xd800..0xe000)) => push_code_point(&mut text, point as u32),
            _ => return Err(expected(piece, "a string or the number of a surrogate")),
        }
    }
    Ok(text)
}
