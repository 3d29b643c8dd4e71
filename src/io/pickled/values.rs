//! The graph of a pickle, a joblib dump, a `.npy` array or an `.npz` archive.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::io::store::Whole;
use crate::limits::Limits;
use crate::pickle::{Collection, Decoder, Graph, Value, Writer, split, write_value};
use crate::python::types::joblib::WRAPPERS;
use crate::python::write_numpy::npy_array;
use crate::tensor::npy::{self, Header};

self_cell::self_cell!(
    /// A graph with the bytes that it was decoded from.
    pub(super) struct OwnedGraph {
        owner: Whole,
        #[covariant]
        dependent: Graph,
    }
);

/// One value of a file.
pub(super) struct Decoded<'a> {
    pub(super) root: Value<'a>,
    /// The graph of which it is the root, unless that was made from a numpy header.
    pub(super) graph: Option<&'a Arc<OwnedGraph>>,
    /// Its bytes, if they are an ordinary pickle.
    pub(super) pickle: Option<Whole>,
    /// What the data of its arrays may lie in.
    pub(super) stores: &'a [Whole],
    /// Where the next value starts, if there is one.
    pub(super) next: Option<usize>,
}

/// Where a value starts after one that ends at `end`. Line ends and zeros may lie between them.
pub(super) fn next_start(content: &[u8], end: usize) -> Option<usize> {
    let is_padding = |byte: &u8| byte.is_ascii_whitespace() || *byte == 0;
    Some(end + content[end..].iter().position(|byte| !is_padding(byte))?)
}

/// The ordinary pickle at `start`, found without decoding it. `None` for any other value.
pub(super) fn pickle_at(content: &[u8], start: usize) -> Result<Option<&[u8]>> {
    let rest = &content[start..];
    if rest.starts_with(npy::MAGIC) {
        return Ok(None);
    }
    let len = split::pickle_len(rest).map_err(|error| error.after_bytes(start))?;
    Ok(len.map(|len| &rest[..len]))
}

/// Gives `consume` the value at `start` of `content`.
pub(super) fn decode_at<T>(
    content: &Whole,
    mut start: usize,
    limits: Limits,
    consume: impl FnOnce(Decoded<'_>) -> Result<T>,
) -> Result<T> {
    let (stores, mut decoder) = (
        std::slice::from_ref(content),
        Decoder::new().with_limits(limits),
    );
    if content[start..].starts_with(npy::MAGIC) {
        let (file, locate) = (&content[start..], |e: Error| e.after_bytes(start));
        let header = Header::parse(file).map_err(locate)?;
        if !header.dtype.has_objects() {
            let (data, mut pickle) = (header.data(file).map_err(locate)?, Vec::new());
            Writer::pickle(&mut pickle, |writer| npy_array(writer, &header))?;
            let buffers = [&file[data.clone()]];
            return consume(Decoded {
                root: decoder.decode_with_buffers(&pickle, &buffers)?.root(),
                graph: None,
                pickle: None,
                stores,
                next: next_start(content, start + data.end),
            });
        }
        start += header.len;
    }
    let mut gaps = Vec::new();
    let owned = OwnedGraph::try_new(content.slice(start..content.len()), |bytes| {
        decoder.into_graph_with_arrays(bytes, WRAPPERS, &mut gaps)
    });
    let owned = Arc::new(owned.map_err(|error| error.after_bytes(start))?);
    let graph = owned.borrow_dependent();
    let end = content.len() - graph.trailing_bytes().len();
    content.note_read(end - start);
    consume(Decoded {
        root: graph.root(),
        graph: Some(&owned),
        pickle: gaps.is_empty().then(|| content.slice(start..end)),
        stores,
        next: next_start(content, end),
    })
}

/// Gives `consume` the dict of the members of an `.npz` archive. As in numpy, a member that is not
/// an array is its bytes.
pub(super) fn decode_npz<T>(
    members: &[(String, Whole)],
    limits: Limits,
    consume: impl FnOnce(Decoded<'_>) -> Result<T>,
) -> Result<T> {
    let (mut pickle, mut stores) = (Vec::new(), Vec::new());
    let mut write_member = |writer: &mut Writer<'_>, member: &Whole| {
        if !member.starts_with(npy::MAGIC) {
            writer.bytes(member);
            return Ok(());
        }
        let header = Header::parse(member)?;
        if header.dtype.has_objects() {
            return decode_at(member, 0, limits, |array| write_cell(writer, array.root));
        }
        stores.push(member.slice(header.data(member)?));
        npy_array(writer, &header)
    };
    Writer::pickle(&mut pickle, |writer| {
        writer.begin(Collection::Dict);
        for (key, member) in members {
            writer.str(key);
            write_member(writer, member).map_err(|error| error.under_key(key))?;
        }
        writer.end(Collection::Dict);
        Ok(())
    })?;
    let buffers = Vec::from_iter(stores.iter().map(|store| &store[..]));
    let mut decoder = Decoder::new().with_limits(limits);
    consume(Decoded {
        root: decoder.decode_with_buffers(&pickle, &buffers)?.root(),
        graph: None,
        pickle: None,
        stores: &stores,
        next: None,
    })
}

/// Writes a value of a file so that it reads as it does there.
#[inline]
pub(super) fn write_cell(writer: &mut Writer<'_>, value: Value<'_>) -> Result<()> {
    use crate::pickle::Kind::*;
    writer.keeps_python2_text = true;
    match value.kind() {
        kind @ (None | Bool(_) | Int(_) | Float(_) | Str(_) | Bytes(_)) => writer.scalar(kind),
        _ => write_value(writer, value),
    }
}
