//! `java.lang.String`, and the table of interned ones.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use parking_lot::Mutex;
use rjvm_classfile::mutf8;
use rjvm_heap::Slot;

use crate::base::vm::vm;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::scope::scope;
use crate::model::{known, memory};

const LATIN1: i8 = 0;
const UTF16: i8 = 1;

fn with_value(bytes: &[u8], coder: i8) -> Result<Handle> {
    if coder == LATIN1 && !vm().options.flags.compact_strings.is_on() {
        return with_value(&bytes.iter().flat_map(|&byte| u16::from(byte).to_ne_bytes()).collect::<Vec<_>>(), UTF16);
    }
    let value = memory::new_bytes(bytes)?;
    let string = memory::new_instance(known::STRING.get())?;
    string.set(&known::STRING_VALUE, value);
    string.set(&known::STRING_CODER, coder);
    Ok(string)
}

pub fn from_units(units: &[u16]) -> Result<Handle> {
    match units.iter().map(|&unit| u8::try_from(unit)).collect::<Result<Vec<_>, _>>() {
        Ok(latin1) => with_value(&latin1, LATIN1),
        Err(_) => with_value(&units.iter().flat_map(|unit| unit.to_ne_bytes()).collect::<Vec<_>>(), UTF16),
    }
}

pub fn from_modified_utf8(bytes: &[u8]) -> Result<Handle> {
    if bytes.is_ascii() { with_value(bytes, LATIN1) } else { from_units(&mutf8::decode(bytes)) }
}

pub fn new(text: &str) -> Result<Handle> {
    if text.is_ascii() { with_value(text.as_bytes(), LATIN1) } else { from_units(&mutf8::units_from_name(text)) }
}

pub fn optional(text: Option<&str>) -> Result<Option<Handle>> {
    text.map(new).transpose()
}

pub fn array<T: AsRef<str> + Sync>(texts: &[T]) -> Result<Handle> {
    memory::array_of(known::STRING.get(), texts, |text| new(text.as_ref()))
}

fn with_contents<T: Send>(string: Handle, read: impl FnOnce(&[u8], i8) -> T + Send) -> T {
    let coder = string.get(&known::STRING_CODER);
    scope(|| match string.get(&known::STRING_VALUE) {
        Some(value) => value.with_bytes(|bytes| read(bytes, coder)),
        None => read(&[], coder),
    })
}

pub fn length(string: Handle) -> usize {
    with_contents(string, |bytes, coder| bytes.len() >> coder)
}

pub fn units(string: Handle) -> Vec<u16> {
    units_in(string, 0..length(string)).unwrap_or_default()
}

pub fn units_in(string: Handle, range: Range<usize>) -> Option<Vec<u16>> {
    with_contents(string, |bytes, coder| match coder {
        LATIN1 => Some(bytes.get(range)?.iter().map(|&byte| byte.into()).collect()),
        _ => Some(bytes.as_chunks().0.get(range)?.iter().map(|&pair| u16::from_ne_bytes(pair)).collect()),
    })
}

pub fn to_rust(string: Handle) -> String {
    let ascii = with_contents(string, |bytes, coder| {
        (coder == LATIN1 && bytes.is_ascii()).then(|| String::from_utf8_lossy(bytes).into_owned())
    });
    ascii.unwrap_or_else(|| mutf8::name_from_units(&units(string)))
}

/// Each entry is the hash of a string's contents, and a weak root.
static INTERNED: Mutex<HashTable<(u32, Cell<u32>)>> = Mutex::new(HashTable::new());

fn slot(entry: &(u32, Cell<u32>)) -> Slot {
    // SAFETY: the cell holds a reference, and the slot is used only while the table is locked.
    unsafe { Slot::at(entry.1.as_ptr() as usize) }
}

pub fn intern(string: Handle) -> Handle {
    let hash = with_contents(string, |bytes, _| foldhash::fast::FixedState::default().hash_one(bytes)) as u32;
    let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
    let is_equal = |entry: Slot| {
        // SAFETY: the table is locked, and a collection removes the entries that it clears.
        let other = unsafe { Handle::at(entry) };
        with_contents(string, |ours, coder| with_contents(other, |theirs, other| (ours, coder) == (theirs, other)))
    };
    let mut table = INTERNED.lock();
    let entry = table
        .entry(spread(hash), |entry| entry.0 == hash && is_equal(slot(entry)), |entry| spread(entry.0))
        .or_insert_with(|| (hash, Cell::new(0)));
    Handle::from_slot(slot(entry.get())).unwrap_or_else(|| {
        string.store_in(slot(entry.get()));
        string
    })
}

pub fn interned(text: &str) -> Result<Handle> {
    new(text).map(intern)
}

/// Visits the table's weak roots, and forgets those that are cleared.
pub fn for_each_interned(mut visit: impl FnMut(Slot)) {
    INTERNED.lock().retain(|entry| {
        visit(slot(entry));
        entry.1.get() != 0
    });
}
