//! Rust's allocator, whose refusal ends the process as it ends HotSpot.

use rjvm_heap::memory::refused;
use rjvm_malloc::OwnAllocator;

#[global_allocator]
static ALLOCATOR: OwnAllocator = OwnAllocator { refused };
