//! Fills empty tables and indexes of a SQLite file by writing their pages, in SQLite's documented file format.
//!
//! `INSERT` and `CREATE INDEX` take several times as long, and SQLite has one writer. Here the entries come in order, so
//! a tree is built from its leaves up, each page once, and all trees at the same time.
//!
//! ```text
//! page:  header   offsets of the cells ->   free   <- cells
//! ```

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rusqlite::types::ValueRef;

pub const PAGE: usize = 8192;
/// SQLite keeps the page at 1 GiB for locks.
const LOCK_PAGE: u32 = (1 << 30) / PAGE as u32 + 1;
/// Where the file's header has its count of pages.
const PAGE_COUNT_OFFSET: u64 = 28;
/// The most bytes of a row that a leaf holds, and the least where the rest overflows to other pages.
const MOST_LOCAL: usize = PAGE - 35;
const LEAST_LOCAL: usize = (PAGE - 12) * 32 / 255 - 23;
/// Bytes to a write.
const BATCH: usize = 32 * PAGE;

/// A database that no connection has open, and that grows at its end.
pub struct Pages<'a> {
    file: &'a File,
    /// Without the lock page.
    count: AtomicU32,
}

impl<'a> Pages<'a> {
    pub fn of(file: &'a File) -> io::Result<Self> {
        let count = (file.metadata()?.len() / PAGE as u64) as u32;
        Ok(Self { file, count: AtomicU32::new(count - u32::from(count >= LOCK_PAGE)) })
    }

    fn number(position: u32) -> u32 {
        position + u32::from(position >= LOCK_PAGE)
    }

    fn reserve(&self, pages: usize) -> Vec<u32> {
        let before = self.count.fetch_add(pages as u32, Relaxed);
        (before + 1..=before + pages as u32).map(Self::number).collect()
    }

    fn write(&self, numbers: &[u32], mut bytes: &[u8]) -> io::Result<()> {
        for run in numbers.chunk_by(|a, b| a + 1 == *b) {
            let (now, later) = bytes.split_at(run.len() * PAGE);
            self.file.write_all_at(now, u64::from(run[0] - 1) * PAGE as u64)?;
            bytes = later;
        }
        Ok(())
    }

    /// Writes a chain of overflow pages, and returns the first.
    fn overflow(&self, bytes: &[u8]) -> io::Result<u32> {
        let numbers = self.reserve(bytes.len().div_ceil(PAGE - 4));
        let mut pages = vec![0; numbers.len() * PAGE];
        for (at, (page, part)) in pages.chunks_mut(PAGE).zip(bytes.chunks(PAGE - 4)).enumerate() {
            page[..4].copy_from_slice(&numbers.get(at + 1).unwrap_or(&0).to_be_bytes());
            page[4..][..part.len()].copy_from_slice(part);
        }
        self.write(&numbers, &pages)?;
        Ok(numbers[0])
    }

    pub fn finish(self) -> io::Result<()> {
        self.file.write_all_at(&Self::number(self.count.into_inner()).to_be_bytes(), PAGE_COUNT_OFFSET)
    }
}

/// With the first byte of such a page.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    IndexInterior = 2,
    TableInterior = 5,
    IndexLeaf = 10,
    TableLeaf = 13,
}

impl Kind {
    fn header(self) -> usize {
        match self {
            Self::IndexLeaf | Self::TableLeaf => 8,
            Self::IndexInterior | Self::TableInterior => 12,
        }
    }

    fn above(self) -> Self {
        match self {
            Self::IndexLeaf | Self::IndexInterior => Self::IndexInterior,
            Self::TableLeaf | Self::TableInterior => Self::TableInterior,
        }
    }
}

/// The pages at one height of a tree, from left to right.
struct Level<'a> {
    pages: &'a Pages<'a>,
    kind: Kind,
    page: Box<[u8; PAGE]>,
    cells: usize,
    /// Where the last cell starts and ends.
    start: usize,
    end: usize,
    unwritten: Vec<u8>,
    written: Vec<u32>,
    /// The key that comes after each page but the last.
    dividers: Vec<Box<[u8]>>,
}

impl<'a> Level<'a> {
    fn new(pages: &'a Pages, kind: Kind) -> Self {
        let (unwritten, written, dividers) = Default::default();
        Self { pages, kind, page: Box::new([0; PAGE]), cells: 0, start: PAGE, end: PAGE, unwritten, written, dividers }
    }

    #[inline(always)]
    fn push(&mut self, cell: &[u8]) -> io::Result<()> {
        if self.kind.header() + 2 * (self.cells + 1) + cell.len() > self.start {
            self.turn_page()?;
        }
        (self.start, self.end) = (self.start - cell.len(), self.start);
        self.page[self.start..self.end].copy_from_slice(cell);
        self.page[self.kind.header() + 2 * self.cells..][..2].copy_from_slice(&(self.start as u16).to_be_bytes());
        self.cells += 1;
        Ok(())
    }

    /// A table's leaf gives the level above a copy of its last row's id. Any other page gives up its last cell.
    #[cold]
    fn turn_page(&mut self) -> io::Result<()> {
        let last = &self.page[self.start..self.end];
        let (child, divider) = match self.kind {
            Kind::TableLeaf => (&[][..], first_varint(&last[first_varint(last).len()..])),
            Kind::IndexLeaf => (&[][..], last),
            Kind::IndexInterior | Kind::TableInterior => last.split_at(4),
        };
        let child = child.to_vec();
        self.dividers.push(divider.into());
        if self.kind != Kind::TableLeaf {
            (self.cells, self.start) = (self.cells - 1, self.end);
        }
        self.close_page(&child);
        if self.unwritten.len() >= BATCH { self.flush() } else { Ok(()) }
    }

    /// `last_child` is empty for a leaf.
    fn close_page(&mut self, last_child: &[u8]) {
        self.page[0] = self.kind as u8;
        self.page[3..5].copy_from_slice(&(self.cells as u16).to_be_bytes());
        self.page[5..7].copy_from_slice(&(self.start as u16).to_be_bytes());
        self.page[8..][..last_child.len()].copy_from_slice(last_child);
        self.page[self.kind.header() + 2 * self.cells..self.start].fill(0);
        self.unwritten.extend_from_slice(&*self.page);
        (self.cells, self.start) = (0, PAGE);
    }

    fn flush(&mut self) -> io::Result<()> {
        let numbers = self.pages.reserve(self.unwritten.len() / PAGE);
        self.pages.write(&numbers, &self.unwritten)?;
        self.unwritten.clear();
        self.written.extend(numbers);
        Ok(())
    }

    /// Writes the levels above too, the highest over the page `root`.
    fn finish(mut self, last_child: &[u8], root: u32) -> io::Result<()> {
        self.close_page(last_child);
        if self.dividers.is_empty() {
            return self.pages.write(&[root], &self.unwritten);
        }
        self.flush()?;
        let mut above = Self::new(self.pages, self.kind.above());
        for (child, divider) in self.written.iter().zip(&self.dividers) {
            above.push(&[&child.to_be_bytes(), &**divider].concat())?;
        }
        above.finish(&self.written[self.dividers.len()].to_be_bytes(), root)
    }
}

pub struct Table<'a> {
    leaves: Level<'a>,
    cell: Vec<u8>,
}

impl<'a> Table<'a> {
    pub fn new(pages: &'a Pages) -> Self {
        Self { leaves: Level::new(pages, Kind::TableLeaf), cell: Vec::new() }
    }

    /// Ids rise, and are below 2^56. A column that is the `INTEGER PRIMARY KEY` is given as null.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, id: u64, values: [ValueRef; N]) -> io::Result<()> {
        let size = encode(&mut self.cell, Some(id), values);
        if size > MOST_LOCAL {
            let local = LEAST_LOCAL + (size - LEAST_LOCAL) % (PAGE - 4);
            let cut = self.cell.len() - size + if local <= MOST_LOCAL { local } else { LEAST_LOCAL };
            let first = self.leaves.pages.overflow(&self.cell[cut..])?;
            self.cell.truncate(cut);
            self.cell.extend(first.to_be_bytes());
        }
        self.leaves.push(&self.cell)
    }

    /// `root` is the page that `sqlite_schema` names.
    pub fn finish(self, root: u32) -> io::Result<()> {
        self.leaves.finish(&[], root)
    }
}

/// An index of one column of integers.
pub struct Index<'a> {
    leaves: Level<'a>,
    cell: Vec<u8>,
}

impl<'a> Index<'a> {
    pub fn new(pages: &'a Pages) -> Self {
        Self { leaves: Level::new(pages, Kind::IndexLeaf), cell: Vec::new() }
    }

    /// Entries come in the order of their keys, and then of their rows.
    #[inline(always)]
    pub fn push(&mut self, key: i64, row: u64) -> io::Result<()> {
        encode(&mut self.cell, None, [ValueRef::Integer(key), ValueRef::Integer(row as i64)]);
        self.leaves.push(&self.cell)
    }

    /// `root` is the page that `sqlite_schema` names.
    pub fn finish(self, root: u32) -> io::Result<()> {
        self.leaves.finish(&[], root)
    }
}

/// Makes `cell` the size of the record, the id if there is one, and the record. Returns that size.
#[inline(always)]
fn encode<const N: usize>(cell: &mut Vec<u8>, id: Option<u64>, values: [ValueRef; N]) -> usize {
    const { assert!(N <= 14, "the size of the record's header must fit one byte") };
    let (mut types, mut header, mut body) = ([Type::default(); N], 1, 0);
    for (its_type, value) in types.iter_mut().zip(values) {
        *its_type = Type::of(value);
        header += varint_size(its_type.code);
        body += its_type.bytes;
    }
    cell.clear();
    push_varint(cell, (header + body) as u64);
    if let Some(id) = id {
        push_varint(cell, id);
    }
    cell.push(header as u8);
    for its_type in &types {
        push_varint(cell, its_type.code);
    }
    for (its_type, value) in types.iter().zip(values) {
        match value {
            ValueRef::Null => {}
            ValueRef::Integer(number) => push_low_bytes(cell, number as u64, its_type.bytes),
            ValueRef::Real(number) => cell.extend_from_slice(&number.to_be_bytes()),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => cell.extend_from_slice(bytes),
        }
    }
    header + body
}

/// SQLite's *serial type* of a value, and the size that it stands for.
#[derive(Clone, Copy, Default)]
struct Type {
    code: u64,
    bytes: usize,
}

impl Type {
    #[inline(always)]
    fn of(value: ValueRef) -> Self {
        let (code, bytes) = match value {
            ValueRef::Null => (0, 0),
            ValueRef::Integer(number @ (0 | 1)) => (8 + number as usize, 0),
            ValueRef::Integer(number) => {
                let bits_with_sign = 65 - (number ^ (number >> 63)).leading_zeros() as usize;
                [(1, 1), (2, 2), (3, 3), (4, 4), (5, 6), (5, 6), (6, 8), (6, 8)][(bits_with_sign - 1) / 8]
            }
            ValueRef::Real(_) => (7, 8),
            ValueRef::Blob(bytes) => (12 + 2 * bytes.len(), bytes.len()),
            ValueRef::Text(bytes) => (13 + 2 * bytes.len(), bytes.len()),
        };
        Self { code: code as u64, bytes }
    }
}

/// Copying all eight bytes is faster than copying a varying number of them.
#[inline(always)]
fn push_low_bytes(cell: &mut Vec<u8>, value: u64, count: usize) {
    let end = cell.len() + count;
    cell.extend_from_slice(&value.rotate_right(8 * count as u32).to_be_bytes());
    cell.truncate(end);
}

#[inline(always)]
fn varint_size(value: u64) -> usize {
    if value < 0x80 { 1 } else { (value.ilog2() / 7 + 1) as usize }
}

/// Seven bits to a byte, the highest first. All bytes but the last have their top bit set.
#[inline(always)]
fn push_varint(cell: &mut Vec<u8>, value: u64) {
    for later in (1..varint_size(value)).rev() {
        cell.push((value >> (7 * later)) as u8 | 0x80);
    }
    cell.push(value as u8 & 0x7f);
}

fn first_varint(bytes: &[u8]) -> &[u8] {
    &bytes[..=bytes.iter().take_while(|&&byte| byte >= 0x80).count()]
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;
    use rusqlite::types::ValueRef;

    use super::{Index, LOCK_PAGE, PAGE, Pages, Table};
    use crate::store::sqlite::{self, Access};

    /// Writes the rows after `unused` empty pages, and has SQLite read them by scan, by id and by index.
    fn round_trip(rows: &[(i64, String)], unused: u32) -> Connection {
        let file = tempfile::tempfile().unwrap();
        let schema = format!("PRAGMA page_size = {PAGE}; CREATE TABLE t (a INTEGER, b TEXT); CREATE INDEX i ON t (a)");
        sqlite::connect(&file, Access::Create).unwrap().execute_batch(&schema).unwrap();
        file.set_len(u64::from(3 + unused) * PAGE as u64).unwrap();
        let pages = Pages::of(&file).unwrap();
        let (mut table, mut index) = (Table::new(&pages), Index::new(&pages));
        let mut entries = Vec::new();
        for (id, (number, text)) in (1..).zip(rows) {
            table.push(id, [ValueRef::Integer(*number), text.as_str().into()]).unwrap();
            entries.push((*number, id));
        }
        entries.sort_unstable();
        for &(number, id) in &entries {
            index.push(number, id).unwrap();
        }
        table.finish(2).and(index.finish(3)).and(pages.finish()).unwrap();

        let db = sqlite::connect(&file, Access::Read).unwrap();
        let by_index = "SELECT o.a, o.b FROM t o CROSS JOIN t INDEXED BY i ON t.a = o.a AND t.rowid = o.rowid";
        for query in ["SELECT a, b FROM t NOT INDEXED", by_index] {
            let mut query = db.prepare(query).unwrap();
            let found = query.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
            assert!(found.map(Result::unwrap).eq(rows.iter().cloned()));
        }
        db
    }

    fn assert_sound(rows: &[(i64, String)]) {
        let verdict: String = round_trip(rows, 0).query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(verdict, "ok", "{} rows", rows.len());
    }

    #[test]
    fn sqlite_reads_trees_of_every_height() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut row = |_| (random.i64(..) >> random.u32(..64), "x".repeat(random.usize(..100)));
        let rows: Vec<_> = (0..400_000).map(&mut row).collect();
        // The range has the counts at which an index's first page fills.
        for count in [0, 1, 2, rows.len()].into_iter().chain(600..800) {
            assert_sound(&rows[..count]);
        }
    }

    #[test]
    fn long_rows_overflow() {
        let lengths = (1..4).flat_map(|pages| (pages * PAGE - 60..pages * PAGE + 10).chain([pages * PAGE + 2000]));
        assert_sound(&lengths.map(|length| (7, "0123456789".repeat(3000)[..length].into())).collect::<Vec<_>>());
    }

    #[test]
    fn the_lock_page_stays_unused() {
        let rows: Vec<_> = (0..2000).map(|number| (number, "x".repeat(number as usize))).collect();
        round_trip(&rows, LOCK_PAGE - 10);
    }
}
