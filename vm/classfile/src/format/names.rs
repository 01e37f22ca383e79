//! The grammar of names and descriptors (JVMS 4.2 and 4.3).

use super::{Checked, require};

fn is_unqualified(name: &str) -> bool {
    !name.is_empty() && !name.bytes().any(|byte| matches!(byte, b'.' | b';' | b'[' | b'/'))
}

fn is_binary_name(name: &str) -> bool {
    name.split('/').all(is_unqualified)
}

/// What follows the field descriptor at the start of `text`, if one is there.
fn after_field_type(text: &str) -> Checked<Option<&str>> {
    let element = text.trim_start_matches('[');
    if text.len() - element.len() > 255 {
        return Ok(None);
    }
    let Some((name, rest)) = element.strip_prefix('L').and_then(|rest| rest.split_once(';')) else {
        return Ok(element.strip_prefix(['B', 'C', 'D', 'F', 'I', 'J', 'S', 'Z']));
    };
    require!(is_binary_name(name), "Class name is empty or contains illegal character in descriptor");
    Ok(Some(rest))
}

pub fn class(name: &str) -> Checked {
    let legal = if name.starts_with('[') { after_field_type(name)? == Some("") } else { is_binary_name(name) };
    require!(legal, "Illegal class name \"{name}\"");
    Ok(())
}

pub fn field_name(name: &str) -> Checked {
    require!(is_unqualified(name), "Illegal field name \"{name}\"");
    Ok(())
}

pub fn field(name: &str, descriptor: &str) -> Checked {
    require!(after_field_type(descriptor)? == Some(""), "Field \"{name}\" has illegal signature \"{descriptor}\"");
    field_name(name)
}

pub fn method_descriptor(name: &str, descriptor: &str) -> Checked {
    let mut rest = descriptor.strip_prefix('(');
    while let Some(parameters) = rest.filter(|rest| !rest.starts_with(')')) {
        rest = after_field_type(parameters)?;
    }
    let legal = match rest {
        Some(rest) => rest == ")V" || after_field_type(&rest[1..])? == Some(""),
        None => false,
    };
    require!(legal, "Method \"{name}\" has illegal signature \"{descriptor}\"");
    Ok(())
}

pub fn method(name: &str, descriptor: &str) -> Checked {
    let special = matches!(name, "<init>" | "<clinit>");
    require!(special || (is_unqualified(name) && !name.contains(['<', '>'])), "Illegal method name \"{name}\"");
    method_descriptor(name, descriptor)?;
    require!(!special || descriptor.ends_with(")V"), "Method \"{name}\" has illegal signature \"{descriptor}\"");
    Ok(())
}

/// Class files before version 48 may encode a character in more bytes than it needs.
pub fn is_modified_utf8(mut bytes: &[u8], version: u16) -> bool {
    if bytes.is_ascii() {
        return !bytes.contains(&0);
    }
    loop {
        let (length, shortest) = match *bytes {
            [] => return true,
            [0x01..=0x7f, ..] => (1, true),
            [first @ 0xc0..=0xdf, second @ 0x80..=0xbf, ..] => (2, first >= 0xc2 || [first, second] == [0xc0, 0x80]),
            [first @ 0xe0..=0xef, second @ 0x80..=0xbf, 0x80..=0xbf, ..] => (3, first > 0xe0 || second >= 0xa0),
            _ => return false,
        };
        if !shortest && version >= 48 {
            return false;
        }
        bytes = &bytes[length..];
    }
}
