//! `Unsafe`'s bulk operations. The program vouches for every address in them.

use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::vm::vm;
use crate::model::exception::Result;
use crate::model::guard::{NoCollection, no_collection};
use crate::model::thread::Thread;
use crate::native::boundary::{Object, Unused};

/// The bytes that the program has from `Unsafe`, such as those of direct buffers.
pub static UNSAFE_BYTES: AtomicIsize = AtomicIsize::new(0);

/// Adds (1) or subtracts (-1) a block of `Unsafe`'s, and returns its address.
///
/// # Safety
/// The block is null, or from `malloc` and not yet freed.
unsafe fn count_block(block: *mut libc::c_void, sign: isize) -> usize {
    // SAFETY: the caller's promise.
    UNSAFE_BYTES.fetch_add(sign * unsafe { libc::malloc_usable_size(block) } as isize, Relaxed);
    block as usize
}

fn address(base: Object, offset: usize, guard: &NoCollection) -> *mut u8 {
    base.map_or(0, |base| base.raw(guard).address()).wrapping_add(offset) as *mut u8
}

natives!(
    fn allocate(_: Unused, size: usize) -> Result<usize> {
        // SAFETY: `malloc` has no preconditions.
        Ok(unsafe { count_block(libc::malloc(size), 1) })
    }

    fn reallocate(_: Unused, block: usize, size: usize) -> Result<usize> {
        // SAFETY: see the module.
        unsafe {
            let moved = count_block(libc::realloc(count_block(block as _, -1) as _, size), 1);
            if moved == 0 {
                count_block(block as _, 1);
            }
            Ok(moved)
        }
    }

    fn free(_: Unused, block: usize) -> Result<()> {
        // SAFETY: see the module.
        unsafe { libc::free(count_block(block as _, -1) as _) };
        Ok(())
    }

    fn copy_swapped(
        _: Unused,
        source: Object,
        from: usize,
        target: Object,
        to: usize,
        size: usize,
        element: usize,
    ) -> Result<()> {
        // SAFETY: see the module.
        no_collection(|guard| unsafe {
            let (from, to) = (address(source, from, guard), address(target, to, guard));
            vm().engine.access_mapped(&Thread::current().context, || {
                to.copy_from(from, size);
                std::slice::from_raw_parts_mut(to, size).chunks_exact_mut(element).for_each(<[u8]>::reverse);
            });
        });
        Ok(())
    }
);
