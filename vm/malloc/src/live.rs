//! The samples that have not been freed.
//!
//! Every `free` must learn whether its block is one, and can't afford a lock. So a *filter* has an entry for each
//! bucket of hashed addresses: nothing, a fingerprint of the one sample in it, or a mark that says "several".
//!
//! All but [`may_have`] must be called under [`crate::untracked`].

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use crate::pace::{self, DISTANCE, SHORTEST_DISTANCE};
use crate::{Kind, Sample};

/// At this many, a part is forgotten and the others stand for more.
const MOST_SAMPLES: usize = 8192;
/// It spreads blocks that lie at even distances over the buckets.
pub const MULTIPLIER: u32 = 0x61c8_8647;
pub const BUCKET_BITS: u32 = 15;
const EMPTY: u16 = 0;
const SEVERAL: u16 = u16::MAX;

pub static FILTER: [AtomicU16; 1 << BUCKET_BITS] = [const { AtomicU16::new(EMPTY) }; 1 << BUCKET_BITS];
/// The standard library's lock, which allocates nothing.
static TABLE: Mutex<Table> = Mutex::new(Table { blocks: BTreeMap::new(), mappings: BTreeMap::new() });

struct Table {
    blocks: BTreeMap<Key, Sample>,
    /// By address, since any part of one can be unmapped.
    mappings: BTreeMap<usize, Sample>,
}

/// An address after its bucket, so that those of one bucket are neighbours.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    bucket: u32,
    address: usize,
}

impl Key {
    #[inline(always)]
    fn of(address: usize) -> Key {
        Key { bucket: (address as u32).wrapping_mul(MULTIPLIER) >> (u32::BITS - BUCKET_BITS), address }
    }

    #[inline(always)]
    fn entry(self) -> &'static AtomicU16 {
        &FILTER[self.bucket as usize]
    }

    fn neighbours(self) -> RangeInclusive<Key> {
        Key { address: 0, ..self }..=Key { address: usize::MAX, ..self }
    }

    #[inline(always)]
    fn fingerprint(self) -> u16 {
        (self.address.wrapping_mul(MULTIPLIER as usize) >> 32) as u16 | 1
    }
}

fn lock() -> MutexGuard<'static, Table> {
    TABLE.lock().expect("a panic in a hook ends the process")
}

impl Table {
    fn len(&self) -> usize {
        self.blocks.len() + self.mappings.len()
    }

    fn update_filter(&self, key: Key) {
        let mut bucket = self.blocks.range(key.neighbours());
        let entry = match (bucket.next(), bucket.next()) {
            (None, _) => EMPTY,
            (Some((only, _)), None) => only.fingerprint(),
            _ => SEVERAL,
        };
        key.entry().store(entry, Relaxed);
    }

    /// Leaves the samples that a longer distance between them would have given.
    fn keep_bounded(&mut self) {
        if self.len() < MOST_SAMPLES / 8 {
            DISTANCE.store(SHORTEST_DISTANCE, Relaxed);
        } else if self.len() >= MOST_SAMPLES {
            while self.len() > MOST_SAMPLES / 4 * 3 {
                let distance = DISTANCE.load(Relaxed).saturating_mul(2);
                DISTANCE.store(distance, Relaxed);
                self.thin(distance as f64);
            }
        }
    }

    fn thin(&mut self, distance: f64) {
        let stays = |sample: &mut Sample| {
            let earlier = sample.chance;
            sample.chance = earlier.min(pace::chance(sample.size, distance));
            pace::random() * earlier < sample.chance
        };
        self.mappings.retain(|_, sample| stays(sample));
        let forgotten: Vec<Key> = self.blocks.extract_if(.., |_, sample| !stays(sample)).map(|(key, _)| key).collect();
        for key in forgotten {
            self.update_filter(key);
        }
    }
}

/// True of every sampled block. Whoever frees one got its address after it was added, and so sees its entry.
#[inline(always)]
pub fn may_have(address: usize) -> bool {
    let key = Key::of(address);
    let entry = key.entry().load(Relaxed);
    if entry == EMPTY {
        return false;
    }
    std::hint::cold_path();
    entry == SEVERAL || entry == key.fingerprint()
}

pub fn add(mut sample: Sample) {
    let mut table = lock();
    if matches!(sample.kind, Kind::Own | Kind::Malloc) {
        let key = Key::of(sample.address);
        table.blocks.insert(key, sample);
        table.update_filter(key);
    } else {
        sample.size = sample.size.next_multiple_of(crate::hooks::PAGE);
        table.mappings.insert(sample.address, sample);
    }
    table.keep_bounded();
}

pub fn remove_block(address: usize) -> Option<Sample> {
    let (key, mut table) = (Key::of(address), lock());
    let sample = table.blocks.remove(&key)?;
    table.update_filter(key);
    table.keep_bounded();
    Some(sample)
}

/// Returns the parts of mappings that lay in `range`.
pub fn remove_mapped(range: Range<usize>) -> Vec<Sample> {
    let mut table = lock();
    let below_end = table.mappings.range(..range.end).rev().map(|(_, &sample)| sample);
    let mut touched: Vec<Sample> = below_end.take_while(|sample| sample.address + sample.size > range.start).collect();
    for sample in &mut touched {
        let (start, end) = (sample.address, sample.address + sample.size);
        table.mappings.remove(&start);
        for rest in [start..range.start, range.end..end].into_iter().filter(|rest| !rest.is_empty()) {
            table.mappings.insert(rest.start, Sample { address: rest.start, size: rest.len(), ..*sample });
        }
        sample.address = start.max(range.start);
        sample.size = end.min(range.end) - sample.address;
    }
    table.keep_bounded();
    touched
}

/// For a signal handler, which can neither allocate nor wait for a thread that does. The mappings that reach into
/// `range` end where it starts, and so may be left empty. If the table stays locked, they stay as they are.
pub fn cut_mapped(range: Range<usize>) {
    const ATTEMPTS: usize = 1000;
    let attempt = |_| TABLE.try_lock().inspect_err(|_| std::thread::yield_now()).ok();
    let Some(mut table) = (0..ATTEMPTS).find_map(attempt) else { return };
    let below_end = table.mappings.range_mut(..range.end).rev().map(|(_, sample)| sample);
    for sample in below_end.take_while(|sample| sample.address + sample.size > range.start) {
        sample.size = range.start.saturating_sub(sample.address);
    }
}

pub fn set_handle(address: usize, handle: usize) {
    let Table { blocks, mappings } = &mut *lock();
    if let Some(sample) = blocks.get_mut(&Key::of(address)).or_else(|| mappings.get_mut(&address)) {
        sample.label.handle = handle;
    }
}

pub fn all() -> Vec<Sample> {
    let table = lock();
    table.blocks.values().chain(table.mappings.values()).filter(|sample| sample.size > 0).copied().collect()
}
