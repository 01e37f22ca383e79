//! Searches the heap's strings.

use memchr::memmem::Finder;
use rayon::prelude::*;
use rjvm_hprof::BasicType;
use serde::Serialize;

use super::Brief;
use super::waste::primitive_arrays;
use crate::heap::Heap;

#[derive(Serialize)]
pub struct Matches {
    pub strings: Vec<Match>,
}

#[derive(Serialize)]
pub struct Match {
    pub object: Brief,
    pub value: String,
}

impl Matches {
    /// The first `count` strings that contain `text`.
    pub fn of(heap: &Heap, text: &str, count: usize) -> Self {
        let latin: Option<Vec<u8>> = text.chars().map(|c| u8::try_from(c).ok()).collect();
        let wide = [u16::to_be_bytes, u16::to_le_bytes]
            .map(|encode| text.encode_utf16().flat_map(encode).collect::<Vec<u8>>());
        // The raw bytes rule out most arrays, and decoding settles the rest.
        let finders: Vec<_> = latin.iter().chain(&wide).map(Finder::new).collect();
        let (string, mut found) = (heap.classes().named("java.lang.String"), Vec::new());
        let chunks: Vec<usize> = (0..heap.columns.class.chunk_count()).collect();
        for some in chunks.chunks(2 * rayon::current_num_threads()) {
            found.par_extend(some.par_iter().flat_map_iter(|&chunk| {
                let mut here = Vec::new();
                primitive_arrays(heap, chunk, |array, element, record, items| {
                    let length = record.header.body as usize;
                    let mut holds = || {
                        length > 1 << 20
                            || finders.iter().any(|finder| {
                                items
                                    .window
                                    .at(record.body, length)
                                    .get(..length)
                                    .is_some_and(|bytes| finder.find(bytes).is_some())
                            })
                    };
                    if here.len() < count && matches!(element, BasicType::Byte | BasicType::Char) && holds() {
                        let strings = heap.referrers(array).filter(|&holder| Some(heap.class_id(holder)) == string);
                        here.extend(strings.filter(|&holder| {
                            heap.string(holder, usize::MAX).is_some_and(|value| value.contains(text))
                        }));
                    }
                });
                here
            }));
            if found.len() >= count {
                break;
            }
        }
        let strings = found.into_iter().take(count).map(|object| Match {
            object: Brief::of(heap, object),
            value: heap.literal(object, 200).unwrap_or_default(),
        });
        Self { strings: strings.collect() }
    }
}
