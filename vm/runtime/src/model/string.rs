//! `java.lang.String`, and the table of interned ones.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use parking_lot::Mutex;
use rjvm_classfile::mutf8;
use rjvm_heap::{Extent, Slot};

use crate::base::vm::vm;
use crate::model::class::Class;
use crate::model::exception::Result;
use crate::model::handle::Handle;
use crate::model::live::Live;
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

/// The hash of a string's contents, and a weak root.
struct Entry {
    hash: u32,
    string: Cell<u32>,
}

/// A young collection sees only the first table.
struct Interned {
    young: HashTable<Entry>,
    old: HashTable<Entry>,
}

static INTERNED: Mutex<Interned> = Mutex::new(Interned { young: HashTable::new(), old: HashTable::new() });

impl Entry {
    fn slot(&self) -> Slot {
        // SAFETY: the cell holds a reference, and the slot is used only while the table is locked.
        unsafe { Slot::at(self.string.as_ptr() as usize) }
    }

    fn wide_hash(&self) -> u64 {
        u64::from(self.hash) << 32 | u64::from(self.hash)
    }

    fn add_to(self, table: &mut HashTable<Entry>) {
        table.insert_unique(self.wide_hash(), self, Entry::wide_hash);
    }
}

fn hash_of(bytes: &[u8]) -> u32 {
    foldhash::fast::FixedState::default().hash_one(bytes) as u32
}

impl Interned {
    fn find(&self, hash: u32, bytes: &[u8], coder: i8) -> Option<&Entry> {
        let wanted = Entry { hash, string: Cell::new(0) };
        let is_equal = |entry: &Entry| {
            // SAFETY: the table is locked, and a collection removes the entries that it clears.
            let other = unsafe { Handle::at(entry.slot()) };
            entry.hash == wanted.hash
                && with_contents(other, |theirs, their_coder| (bytes, coder) == (theirs, their_coder))
        };
        [&self.old, &self.young].into_iter().find_map(|table| table.find(wanted.wide_hash(), is_equal))
    }
}

pub fn intern(string: Handle) -> Handle {
    let (coder, value) = (string.get(&known::STRING_CODER), string.get(&known::STRING_VALUE));
    let mut tables = INTERNED.lock();
    let look_up = |bytes: &[u8]| {
        let hash = hash_of(bytes);
        (hash, tables.find(hash, bytes, coder).map(Entry::slot))
    };
    let (hash, known) = value.map_or_else(|| look_up(&[]), |value| value.with_bytes(|bytes| look_up(bytes)));
    if let Some(known) = known {
        return Handle::from_slot(known).expect("an entry holds its string");
    }
    let new = Entry { hash, string: Cell::new(0) };
    string.store_in(new.slot());
    new.add_to(&mut tables.young);
    string
}

pub fn interned(text: &str) -> Result<Handle> {
    let bytes = text.as_bytes();
    let known = text.is_ascii().then(|| Handle::from_slot(INTERNED.lock().find(hash_of(bytes), bytes, LATIN1)?.slot()));
    known.flatten().map_or_else(|| new(text).map(intern), Ok)
}

/// As `Class.getName` gives it.
pub fn name_of(class: Live<Class>) -> Result<Handle> {
    let mirror = class.mirror();
    if let Some(name) = mirror.get(&known::CLASS_NAME) {
        return Ok(name);
    }
    let name = interned(&class.to_string())?;
    mirror.set(&known::CLASS_NAME, name);
    Ok(name)
}

/// Visits the table's weak roots, and forgets those that are cleared.
pub fn for_each_interned(extent: Extent, mut visit: impl FnMut(Slot)) {
    let Interned { young, old } = &mut *INTERNED.lock();
    if extent == Extent::All {
        old.retain(|entry| {
            visit(entry.slot());
            !entry.slot().is_empty()
        });
    }
    let before = young.len();
    let has_left = |entry: &mut Entry| {
        visit(entry.slot());
        !vm().heap.holds_young(entry.slot())
    };
    for promoted in young.extract_if(has_left).filter(|entry| !entry.slot().is_empty()) {
        promoted.add_to(old);
    }
    // A walk of the table takes as long as its capacity.
    young.shrink_to(2 * before, Entry::wide_hash);
}
