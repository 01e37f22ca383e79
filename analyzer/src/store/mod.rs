//! The SQLite database beside a dump.
//!
//! What there is one of per object or per reference is a *column*: numbers in packed chunks of [`CHUNK`], one
//! chunk to a row, which is written ten times as fast as a row per object. Everything else is a *summary*, a
//! serialized value under a name. `classes` and `roots` are also plain tables.

pub mod location;
pub mod packed;
pub mod sqlite;
pub mod writer;

use std::borrow::Cow;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, anyhow};
use rayon::prelude::*;
use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::failure::OrAbandon;
use crate::{platform, temporary};
use packed::{BLOCK, Block, Packed};
use sqlite::Access;

pub const CHUNK: usize = 1 << 16;

/// Raise it when anything stored changes its form or its meaning.
const FORMAT: u32 = 8;

#[derive(Clone, Copy, Debug, Serialize, serde::Deserialize)]
pub enum ColumnId {
    // By object.
    Address,
    /// Of its record in the dump.
    Offset,
    Class,
    Shallow,
    /// In units of 8 bytes.
    Retained,
    Trace,
    Level,
    /// The referrer on its first root path.
    Parent,
    /// The immediate dominator, XOR the parent: mostly zero.
    Dominator,
    /// Its node in the owner tree.
    Owner,
    /// The end of its references in its chunk of `Target` and `Slot`.
    EdgeEnd,
    // By reference, with one chunk for each chunk of objects, in pieces.
    Target,
    Slot,
    /// Objects in the order of their addresses.
    ByAddress,
    /// By object, in the chunks that have any: the end of its referrers in its chunk of `Referrer`. An object whose
    /// only referrer is its parent has none there.
    ReferrerEnd,
    /// In pieces, like `Target`.
    Referrer,
    /// `dominator << 32 | object`, in order, for objects that their parent doesn't dominate, and for roots.
    Far,
}

impl ColumnId {
    fn key(self, chunk: u64) -> i64 {
        (self as i64) << 48 | chunk as i64
    }
}

/// What a database must have been built from to be of use.
pub fn stamp(fingerprint: u64, heap: usize) -> String {
    format!("{} {FORMAT} {fingerprint:x} {heap}", env!("CARGO_PKG_VERSION"))
}

pub struct Store {
    /// Where it was when it was opened.
    path: Option<PathBuf>,
    connection: Mutex<Connection>,
    file: File,
    stamp: String,
}

impl Store {
    /// The database at `path`, if it has this stamp.
    fn open(path: &Path, stamp: &str) -> Option<Self> {
        if !path.is_file() {
            return None;
        }
        let file = File::options().read(true).write(true).open(path).or_else(|_| File::open(path)).ok()?;
        let store = Self::in_file(file, Some(path.into()), stamp).ok()?;
        (store.try_summary::<String>("stamp").ok()?? == stamp).then_some(store)
    }

    fn in_file(file: File, path: Option<PathBuf>, stamp: &str) -> Result<Self> {
        let connection = sqlite::connect(&file, Access::Read)?.into();
        Ok(Self { path, connection, file, stamp: stamp.into() })
    }

    /// Its name, if it still has it.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| platform::is_named(&self.file, path))
    }

    /// Another connection, for reading.
    pub fn connect(&self) -> rusqlite::Result<Connection> {
        sqlite::connect(&self.file, Access::Read)
    }

    fn blob(&self, query: &str, key: impl rusqlite::ToSql) -> Result<Option<Vec<u8>>> {
        let connection = self.connection.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let row =
            connection.prepare_cached(query)?.query_row([key], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
        drop(connection);
        let check =
            |(data, sum): (Vec<u8>, i64)| if checksum(&data) == sum { Ok(data) } else { Err(anyhow!("bad checksum")) };
        row.map(check).transpose()
    }

    fn try_summary<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let data = self.blob("SELECT data, checksum FROM summaries WHERE name = ?", name)?;
        Ok(data.map(|data| postcard::from_bytes(&data)).transpose()?)
    }

    /// A read that fails leaves the file of no use, so it goes, and the next run builds it anew.
    fn or_discard<T>(&self, result: Result<Option<T>>) -> T {
        let result = result.and_then(|found| found.ok_or_else(|| anyhow!("a row is missing")));
        if let (Err(_), Some(path)) = (&result, self.path()) {
            let _ = std::fs::remove_file(path);
        }
        result.or_abandon("the dump's database was damaged and has been removed; run the command again")
    }

    pub fn summary<T: DeserializeOwned>(&self, name: &str) -> T {
        self.or_discard(self.try_summary(name))
    }

    /// The result of `compute`, which runs only if no earlier run has stored it under `name`.
    pub fn remembered<T: Serialize + DeserializeOwned>(&self, name: &str, compute: impl FnOnce() -> T) -> T {
        if let Ok(Some(value)) = self.try_summary(name) {
            return value;
        }
        let value = compute();
        // It is only a cache: a read-only or busy database goes without.
        let _ = self.remember(name, &value);
        value
    }

    fn remember(&self, name: &str, value: &impl Serialize) -> Result<usize> {
        let (db, data) = (sqlite::connect(&self.file, Access::Update)?, postcard::to_stdvec(value)?);
        db.busy_timeout(std::time::Duration::from_millis(50))?;
        let insert = "INSERT OR REPLACE INTO summaries VALUES (?, ?, ?)";
        Ok(temporary::uninterrupted(|| db.execute(insert, (name, checksum(&data), &data)))?)
    }

    /// Equal only for databases of the same dump.
    pub fn stamp(&self) -> &str {
        &self.stamp
    }

    fn chunk(&self, column: ColumnId, chunk: u64) -> Vec<u8> {
        self.or_discard(self.blob("SELECT data, checksum FROM chunks WHERE key = ?", column.key(chunk)))
    }
}

fn checksum(data: &[u8]) -> i64 {
    xxh3_64(data) as i64
}

/// Reads a column, keeping the chunks that single look-ups touch.
pub struct Column {
    store: Arc<Store>,
    id: ColumnId,
    /// Added to a chunk's number to make its key.
    first_key: u64,
    count: usize,
    chunks: Box<[OnceLock<Vec<u8>>]>,
}

impl Column {
    pub fn new(store: &Arc<Store>, id: ColumnId, first_key: u64, count: usize) -> Self {
        let chunks = (0..count.div_ceil(CHUNK)).map(|_| OnceLock::new()).collect();
        Self { store: store.clone(), id, first_key, count, chunks }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> u64 {
        let kept = self.chunks[index / CHUNK].get().unwrap_or_else(|| self.keep(index / CHUNK));
        Packed::from_bytes(&**kept).get(index % CHUNK)
    }

    /// Returns a `get` that is faster where one index is mostly near the one before.
    pub fn cursor(&self) -> impl FnMut(usize) -> u64 {
        let (mut number, mut block) = (usize::MAX, Block::default());
        move |index| {
            if index / BLOCK != number {
                number = index / BLOCK;
                block = Block::of(self.keep(index / CHUNK), index % CHUNK / BLOCK);
            }
            block.get(index % BLOCK)
        }
    }

    #[cold]
    fn keep(&self, chunk: usize) -> &Vec<u8> {
        self.chunks[chunk].get_or_init(|| self.store.chunk(self.id, self.first_key + chunk as u64))
    }

    /// A chunk that is not kept, for passes over the whole column.
    pub fn chunk(&self, chunk: usize) -> Packed<Cow<'_, [u8]>> {
        Packed::from_bytes(match self.chunks[chunk].get() {
            Some(kept) => kept.into(),
            None => self.store.chunk(self.id, self.first_key + chunk as u64).into(),
        })
    }

    /// The indexes of the values that pass `test`, in order.
    pub fn find_all(&self, test: impl Fn(u64) -> bool + Sync) -> Vec<u32> {
        let found = (0..self.chunks.len()).into_par_iter().map(|chunk| self.find_in(chunk, &test));
        found.collect::<Vec<_>>().concat()
    }

    pub fn find_in(&self, chunk: usize, test: impl Fn(u64) -> bool) -> Vec<u32> {
        let mut found = Vec::new();
        self.chunk(chunk).for_each(|at, value| {
            if test(value) {
                found.push((chunk * CHUNK + at) as u32);
            }
        });
        found
    }

    /// The first index whose value fails `before`, where all that pass come first.
    pub fn partition_point(&self, before: impl Fn(u64) -> bool) -> usize {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low + (high - low) / 2;
            if before(self.get(middle)) { low = middle + 1 } else { high = middle }
        }
        low
    }
}
