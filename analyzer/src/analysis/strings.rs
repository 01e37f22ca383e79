//! Searches the heap's text: strings, builders, and arrays of characters or bytes that belong to neither.

use memchr::memmem::Finder;
use rayon::prelude::*;
use rjvm_hprof::BasicType;
use xxhash_rust::xxh3::xxh3_64;

use super::waste::primitive_arrays;
use crate::graph::model::ObjectId;
use crate::heap::{Heap, task};

/// A longer text is decoded a piece at a time, since it may take gigabytes.
const PIECE: usize = 1 << 20;

pub struct Match {
    pub object: ObjectId,
    /// Equal for texts that are equal, or if they are long, whose pieces with the first match are.
    pub hash: u64,
}

/// The first `most` objects whose text contains `wanted`.
pub fn search(heap: &Heap, wanted: &str, most: usize) -> Vec<Match> {
    let latin: Option<Vec<u8>> = wanted.chars().map(|c| u8::try_from(c).ok()).collect();
    let wide = |encode: fn(u16) -> [u8; 2]| wanted.encode_utf16().flat_map(encode).collect::<Vec<u8>>();
    let mut encodings = vec![wanted.as_bytes().to_vec(), wide(u16::to_be_bytes), wide(u16::to_le_bytes)];
    encodings.extend(latin.filter(|_| !wanted.is_ascii()));
    let finders: Vec<_> = encodings.iter().map(Finder::new).collect();
    let (chunks, mut found) = (Vec::from_iter(0..heap.columns.class.chunk_count()), Vec::new());
    for some in chunks.chunks(2 * rayon::current_num_threads()) {
        task::advance("Searching the text", some[0], chunks.len());
        found.par_extend(some.par_iter().flat_map_iter(|&chunk| search_chunk(heap, chunk, wanted, &finders)));
        if found.len() >= most {
            break;
        }
    }
    found.truncate(most);
    found
}

/// The first piece of the object's text that contains `wanted`.
pub fn piece_with(heap: &Heap, object: ObjectId, wanted: &str) -> Option<String> {
    for start in (0..).step_by(PIECE) {
        // Pieces overlap, so that no match falls between two.
        let piece = heap.readable(object, start..start + PIECE + wanted.len())?;
        if piece.contains(wanted) {
            return Some(piece);
        }
        if piece.len() < PIECE {
            break;
        }
        task::advance("Searching a long text", start, 0);
    }
    None
}

/// The raw bytes rule out most arrays, and decoding settles the rest.
fn search_chunk(heap: &Heap, chunk: usize, wanted: &str, finders: &[Finder]) -> Vec<Match> {
    let mut found = Vec::new();
    primitive_arrays(heap, chunk, |array, element, record, items| {
        if !matches!(element, BasicType::Byte | BasicType::Char) {
            return;
        }
        let length = record.header.body as usize;
        if length <= PIECE {
            let bytes = items.window.at(record.body, length).get(..length).unwrap_or_default();
            if finders.iter().all(|finder| finder.find(bytes).is_none()) {
                return;
            }
        }
        let mut holders: Vec<ObjectId> = heap.referrers(array).filter(|&holder| heap.is_text(holder)).collect();
        if holders.is_empty() {
            holders.push(array);
        }
        for object in holders {
            if let Some(text) = piece_with(heap, object, wanted) {
                found.push(Match { object, hash: xxh3_64(text.as_bytes()) });
            }
        }
    });
    found
}
