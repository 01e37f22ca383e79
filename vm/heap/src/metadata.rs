//! The memory of classes that are unloaded together: those of a loader, or one hidden class.

use std::ops::Range;

use parking_lot::Mutex;

use crate::memory::{Arena, CLASS_SPACE, CODE_CACHE, METASPACE};

/// A few lambdas fit the first chunk, and a large application wastes little of its last.
const CHUNK_SIZES: Range<usize> = 1 << 10..64 << 10;

/// Chunks of one arena, the last of which is being filled.
struct Chunks {
    arena: &'static Arena,
    taken: Vec<Range<usize>>,
    free: Range<usize>,
    used: usize,
}

impl Chunks {
    const fn new(arena: &'static Arena) -> Mutex<Chunks> {
        Mutex::new(Chunks { arena, taken: Vec::new(), free: 0..0, used: 0 })
    }

    fn allocate(&mut self, size: usize, alignment: usize) -> Option<usize> {
        let size = size.max(1);
        let mut start = self.free.start.next_multiple_of(alignment);
        if start + size <= self.free.end {
            self.free.start = start + size;
        } else {
            let desired = (self.used / 2).clamp(CHUNK_SIZES.start, CHUNK_SIZES.end);
            let chunk = self.arena.take_chunk(size.max(desired))?;
            start = chunk.start;
            if chunk.len() - size > self.free.len() {
                self.free = start + size..chunk.end;
            }
            self.taken.push(chunk);
        }
        self.used += size;
        self.arena.count_use(size as isize, 0);
        Some(start)
    }
}

impl Drop for Chunks {
    fn drop(&mut self) {
        self.arena.count_use(-(self.used as isize), 0);
        self.taken.drain(..).for_each(|chunk| self.arena.give_back(chunk));
    }
}

/// Drops the values at an address.
struct Destructor(unsafe fn(usize, usize), usize, usize);

impl Drop for Destructor {
    fn drop(&mut self) {
        // SAFETY: it was made for these values, which nothing uses any more.
        unsafe { self.0(self.1, self.2) }
    }
}

/// Gives out `'static` references, which really last until [`Metadata::release`].
pub struct Metadata {
    // These are dropped before the chunks in which their values lie.
    destructors: Mutex<Vec<Destructor>>,
    class_space: Mutex<Chunks>,
    other: Mutex<Chunks>,
    code: Mutex<Chunks>,
}

/// For all that is never unloaded.
pub static PERMANENT: Metadata = Metadata::empty();

fn no_room(arena: &Arena) -> ! {
    panic!("no room for more class metadata in {} MiB", arena.usage().reserved >> 20)
}

impl Metadata {
    const fn empty() -> Metadata {
        Metadata {
            destructors: Mutex::new(Vec::new()),
            class_space: Chunks::new(&CLASS_SPACE),
            other: Chunks::new(&METASPACE),
            code: Chunks::new(&CODE_CACHE),
        }
    }

    pub fn create() -> &'static Metadata {
        Box::leak(Box::new(Metadata::empty()))
    }

    /// # Safety
    /// It came from [`Metadata::create`], and neither it nor anything in it is used again.
    pub unsafe fn release(&'static self) {
        // SAFETY: the caller's promise.
        drop(unsafe { Box::from_raw(std::ptr::from_ref(self).cast_mut()) });
    }

    /// Without code.
    pub fn chunk_bytes(&self) -> usize {
        [&self.class_space, &self.other]
            .map(|chunks| chunks.lock().taken.iter().map(Range::len).sum::<usize>())
            .iter()
            .sum()
    }

    /// Zeroed memory for a [`Shape`](crate::Shape) and what follows it.
    pub fn allocate_shape(&self, size: usize) -> usize {
        let alignment = crate::Shape::ALIGNMENT;
        self.class_space
            .lock()
            .allocate(size.next_multiple_of(alignment), alignment)
            .unwrap_or_else(|| no_room(&CLASS_SPACE))
    }

    /// `None` when the code cache is full.
    pub fn allocate_code(&self, size: usize, alignment: usize) -> Option<usize> {
        self.code.lock().allocate(size, alignment)
    }

    /// Zeroed memory below 2 GiB.
    pub fn allocate(&self, size: usize, alignment: usize) -> usize {
        self.other.lock().allocate(size, alignment).unwrap_or_else(|| no_room(&METASPACE))
    }

    /// Moves a value below 2 GiB.
    pub fn keep<T>(&self, value: T) -> &'static T {
        &self.keep_all([value].into_iter())[0]
    }

    pub fn keep_all<T>(&self, values: impl ExactSizeIterator<Item = T>) -> &'static [T] {
        unsafe fn drop_all<T>(start: usize, length: usize) {
            // SAFETY: the destructor is given the values written below.
            unsafe { std::ptr::slice_from_raw_parts_mut(start as *mut T, length).drop_in_place() }
        }
        let length = values.len();
        let start = self.allocate(length * size_of::<T>(), align_of::<T>()) as *mut T;
        // SAFETY: the memory is fresh, aligned and large enough.
        let written =
            values.take(length).enumerate().map(|(index, value)| unsafe { start.add(index).write(value) }).count();
        if std::mem::needs_drop::<T>() && !std::ptr::eq(self, &PERMANENT) {
            self.destructors.lock().push(Destructor(drop_all::<T>, start as usize, written));
        }
        // SAFETY: these were just written.
        unsafe { std::slice::from_raw_parts(start, written) }
    }

    /// Keeps bytes where they are, and counts `counted` of them as part of the metaspace.
    pub fn adopt(&self, bytes: Vec<u8>, counted: usize) -> &'static [u8] {
        struct Counted(Vec<u8>, usize);
        impl Drop for Counted {
            fn drop(&mut self) {
                METASPACE.count_use(0, -(self.1 as isize));
            }
        }
        METASPACE.count_use(0, counted as isize);
        &self.keep(Counted(bytes, counted)).0
    }

    pub fn keep_text(&self, text: &str) -> &'static str {
        std::str::from_utf8(self.keep_all(text.bytes())).expect("a copy of text")
    }
}
