//! shapely's geometries, whose data is their WKB.
//!
//! shapely pickles PostGIS' extended WKB. GeoParquet wants ISO's, which has other codes for Z and M
//! and no SRID, so the headers are written again. The coordinates are only copied.

use super::Entry;
use crate::pickle::Value;
use crate::python::lowered::Lowering;
use crate::python::reduction::Reduction;
use crate::python::{Data, Lowered, Name, Recipe, Recipes};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("shapely.io", "from_wkb").read_by(from_wkb),
    Entry::new("shapely.geometry.polygon", "_unpickle_linearring").read_by(from_wkb),
    Entry::new("shapely.geometry.point", "Point").read_by(from_state),
    Entry::new("shapely.geometry.linestring", "LineString").read_by(from_state),
    Entry::new("shapely.geometry.polygon", "Polygon LinearRing").read_by(from_state),
    Entry::new("shapely.geometry.multipoint", "MultiPoint").read_by(from_state),
    Entry::new("shapely.geometry.multilinestring", "MultiLineString").read_by(from_state),
    Entry::new("shapely.geometry.multipolygon", "MultiPolygon").read_by(from_state),
    Entry::new("shapely.geometry.collection", "GeometryCollection").read_by(from_state),
];

pub(crate) const CLASS: &str = "shapely.Geometry";

/// How deeply collections may nest. GEOS reads them by recursion.
const MOST_LEVELS: usize = 64;

const HAS_Z: u32 = 1 << 31;
const HAS_M: u32 = 1 << 30;
const HAS_SRID: u32 = 1 << 29;

/// `from_wkb(bytes)`.
fn from_wkb<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let [wkb] = call.plain_args()?.exactly()?;
    geometry(call, wkb)
}

/// shapely 1 calls the class, and gives it the WKB as its state.
fn from_state<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    geometry(call, call.object.state().filter(|_| call.is_bare())?)
}

fn geometry<'g>(call: &Reduction<'g>, wkb: Value<'g>) -> Option<Data<'g>> {
    let wkb = wkb.as_bytes()?;
    let lower = |out: &mut Lowering<'_, '_>| {
        out.meter.spend(wkb.len())?;
        let mut copier = Copier {
            rest: wkb,
            iso: Vec::with_capacity(wkb.len()),
            srid: 0,
        };
        copier.geometry(0).filter(|()| copier.rest.is_empty())?;
        out.w.bytes(&copier.iso);
        let loose = Recipe::call("shapely.io:from_wkb", [Recipe::VALUE]);
        let mut exact = loose.clone();
        // WKB has no rings, so one is written as a line.
        if matches!(call.name(), "_unpickle_linearring" | "LinearRing") {
            exact = Recipe::call("shapely:LinearRing", [exact]);
        }
        if copier.srid != 0 {
            out.has_label = true;
            exact = Recipe::call("shapely:set_srid", [exact, Recipe::Int(copier.srid.into())]);
        }
        Some(Recipes { exact, loose })
    };
    let (module, name) = CLASS.split_once('.')?;
    Lowered::of(call.object.value(), Name::new(module, name), lower).map(Data::from)
}

/// Checks WKB of either kind, and copies it as ISO's.
struct Copier<'a> {
    rest: &'a [u8],
    iso: Vec<u8>,
    srid: i32,
}

impl Copier<'_> {
    fn geometry(&mut self, level: usize) -> Option<()> {
        let order = *self.rest.split_off_first().filter(|order| **order <= 1)?;
        let is_little = order == 1;
        let code = self.word(is_little)?;
        if code & HAS_SRID != 0 {
            let srid = self.word(is_little)?.cast_signed();
            self.srid = if level == 0 { srid } else { self.srid };
        }
        let iso = code & !(HAS_Z | HAS_M | HAS_SRID);
        let (kind, extra) = (
            iso % 1000,
            (iso / 1000) | u32::from(code & HAS_Z != 0) | (u32::from(code & HAS_M != 0) * 2),
        );
        if extra > 3 || level > MOST_LEVELS {
            return None;
        }
        self.iso.push(order);
        self.push(kind + 1000 * extra, is_little);
        let point = 8 * (2 + extra.count_ones() as usize);
        match kind {
            1 => self.bytes(point),
            2 => self.points(point, is_little),
            3 => (0..self.count(is_little)?).try_for_each(|_| self.points(point, is_little)),
            4..=7 => (0..self.count(is_little)?).try_for_each(|_| self.geometry(level + 1)),
            _ => None,
        }
    }

    fn word(&mut self, is_little: bool) -> Option<u32> {
        let word = u32::from_le_bytes(self.rest.split_off(..4)?.try_into().ok()?);
        Some(if is_little { word } else { word.swap_bytes() })
    }

    fn push(&mut self, word: u32, is_little: bool) {
        self.iso.extend(if is_little {
            word.to_le_bytes()
        } else {
            word.to_be_bytes()
        });
    }

    fn count(&mut self, is_little: bool) -> Option<usize> {
        let count = self.word(is_little)?;
        self.push(count, is_little);
        Some(count as usize)
    }

    fn points(&mut self, width: usize, is_little: bool) -> Option<()> {
        let count = self.count(is_little)?;
        self.bytes(count.checked_mul(width)?)
    }

    fn bytes(&mut self, len: usize) -> Option<()> {
        self.iso.extend(self.rest.split_off(..len)?);
        Some(())
    }
}
