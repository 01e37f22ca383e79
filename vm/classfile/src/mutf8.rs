//! Modified UTF-8, and names as Rust text.
//!
//! Java text may hold unpaired surrogates, which `str` and the `cesu8` crate refuse. In a *name*,
//! each stands as one of the last 2048 private-use characters, so that names convert both ways.

const SURROGATES: std::ops::Range<u32> = 0xd800..0xe000;
const STAND_INS: u32 = 0x10_f800;

/// The UTF-16 units that `bytes` encode. A byte that starts no sequence stands for itself.
pub fn decode(mut bytes: &[u8]) -> Vec<u16> {
    let mut units = Vec::with_capacity(bytes.len());
    let tail = |byte: u8| u16::from(byte & 0x3f);
    loop {
        let (unit, length) = match *bytes {
            [] => return units,
            [a @ 0xc0..=0xdf, b @ 0x80..=0xbf, ..] => (u16::from(a & 0x1f) << 6 | tail(b), 2),
            [a @ 0xe0..=0xef, b @ 0x80..=0xbf, c @ 0x80..=0xbf, ..] => {
                (u16::from(a & 0x0f) << 12 | tail(b) << 6 | tail(c), 3)
            }
            [a, ..] => (u16::from(a), 1),
        };
        units.push(unit);
        bytes = &bytes[length..];
    }
}

pub fn encode(units: &[u16]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(units.len());
    for &unit in units {
        let tail = |shift: u16| 0x80 | (unit >> shift & 0x3f) as u8;
        match unit {
            1..=0x7f => bytes.push(unit as u8),
            0..=0x7ff => bytes.extend([0xc0 | (unit >> 6) as u8, tail(0)]),
            _ => bytes.extend([0xe0 | (unit >> 12) as u8, tail(6), tail(0)]),
        }
    }
    bytes
}

pub fn name_from_units(units: &[u16]) -> String {
    let stand_in = |unit: u16| char::from_u32(u32::from(unit) - SURROGATES.start + STAND_INS);
    char::decode_utf16(units.iter().copied())
        .filter_map(|decoded| decoded.map_or_else(|error| stand_in(error.unpaired_surrogate()), Some))
        .collect()
}

pub fn units_from_name(name: &str) -> Vec<u16> {
    let mut units = Vec::with_capacity(name.len());
    for character in name.chars() {
        match u32::from(character).checked_sub(STAND_INS) {
            Some(offset) => units.push((SURROGATES.start + offset) as u16),
            None => units.extend_from_slice(character.encode_utf16(&mut [0; 2])),
        }
    }
    units
}
