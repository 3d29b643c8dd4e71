//! The addresses, networks and interfaces of `ipaddress`, whose data is their text.

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Entry, Form};
use crate::pickle::{Kind, Value};
use crate::python::reduction::Reduction;
use crate::python::{Data, Formatted, Leaf};

#[rustfmt::skip]
pub(super) const ENTRIES: &[Entry] = &[
    Entry::new("ipaddress", "IPv4Address IPv6Address IPv4Network IPv6Network IPv4Interface \
        IPv6Interface").allowed_as(Form::Value).read_by(address),
];

/// No address is longer, with its scope and its prefix.
const LONGEST: usize = 128;

/// The class is called with its text or, if it is an address, perhaps with its number.
fn address<'g>(call: &Reduction<'g>) -> Option<Data<'g>> {
    let (name, [argument]) = (call.name(), call.plain_args()?.exactly()?);
    let (is_v4, is_address) = (name.starts_with("IPv4"), name.ends_with("Address"));
    let text: Box<dyn Display> = match argument.as_str() {
        Some(text) if is_valid(text, is_v4, is_address) => Box::new(text),
        None if is_address => Box::new(from_number(argument, is_v4)?),
        _ => return None,
    };
    let cost = LONGEST;
    Some(Leaf::Formatted(Formatted { name, cost, text }).into())
}

fn from_number(number: Value<'_>, is_v4: bool) -> Option<IpAddr> {
    let bits = match number.kind() {
        Kind::Int(small) => small.try_into().ok()?,
        Kind::BigInt(big) => big.to_u128()?,
        _ => return None,
    };
    Some(match is_v4 {
        true => Ipv4Addr::from_bits(bits.try_into().ok()?).into(),
        false => Ipv6Addr::from_bits(bits).into(),
    })
}

/// Whether `text` is `address[%scope][/prefix]`, with a prefix unless it is of a bare address.
fn is_valid(text: &str, is_v4: bool, is_address: bool) -> bool {
    if text.len() > LONGEST {
        return false;
    }
    let (host, prefix) = text.split_once('/').unzip();
    let host = host.unwrap_or(text);
    let (parses, bits) = match host.split_once('%') {
        _ if is_v4 => (host.parse::<Ipv4Addr>().is_ok(), 32),
        Some((address, _scope)) => (address.parse::<Ipv6Addr>().is_ok(), 128),
        None => (host.parse::<Ipv6Addr>().is_ok(), 128),
    };
    let fits = |prefix: &str| prefix.parse::<u8>().is_ok_and(|length| length <= bits);
    parses && prefix.map_or(is_address, |prefix| !is_address && fits(prefix))
}
