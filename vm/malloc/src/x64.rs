//! The exported functions' first instructions, and all else of this crate that is x86-64's.
//!
//! A hook needs its return address, which Rust can't name. And the C library makes and frees a small block in 20 cycles,
//! so `malloc` and `free` have their common paths here, with no frame and one jump each.

use std::arch::{asm, global_asm, naked_asm};
use std::cell::Cell;

use crate::{hooks, live, next, pace};

// Each thread's countdowns. `thread_local!` would give them no name to use here.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".globl rjvm_malloc_countdowns",
    ".hidden rjvm_malloc_countdowns",
    ".balign 8",
    "rjvm_malloc_countdowns: .zero {size}",
    ".popsection",
    size = const size_of::<Countdowns>(),
);

pub type Countdowns = [Cell<usize>; pace::LINES];

#[inline(always)]
pub fn with_countdowns<T>(work: impl FnOnce(&Countdowns) -> T) -> T {
    let countdowns: *const Countdowns;
    // SAFETY: this is the address of the calling thread's copy, which starts as zeros and lasts as long as the thread.
    unsafe {
        asm!(
            "mov {0}, fs:[0]",
            "lea {0}, [{0} + rjvm_malloc_countdowns@tpoff]",
            out(reg) countdowns,
            options(nostack, preserves_flags, pure, readonly)
        );
        work(&*countdowns)
    }
}

/// [`pace::passes`], and then the next allocator's. A countdown that has run out is put back for the hook to see.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn malloc() {
    naked_asm!(
        "cmp rdi, {small}",
        "jae 2f",
        "sub fs:[rjvm_malloc_countdowns@tpoff + 8 * {small_line}], rdi",
        "jb 3f",
        "jmp [rip + {next}]",
        "2:",
        "bsr rax, rdi",
        "sub fs:[8 * rax + rjvm_malloc_countdowns@tpoff], rdi",
        "jb 4f",
        "jmp [rip + {next}]",
        "3:",
        "mov eax, {small_line}",
        "4:",
        "add fs:[8 * rax + rjvm_malloc_countdowns@tpoff], rdi",
        "mov rsi, [rsp]",
        "jmp {hook}",
        small = const pace::SMALL,
        small_line = const pace::line_of(0),
        next = sym next::malloc::CELL,
        hook = sym hooks::malloc_from,
    )
}

/// The next allocator's, if the block's entry in the filter is empty.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn free() {
    naked_asm!(
        "imul eax, edi, {multiplier}",
        "lea rcx, [rip + {filter}]",
        "shr eax, 32 - {bits}",
        "cmp word ptr [rcx + 2 * rax], 0",
        "jne {hook}",
        "jmp [rip + {next}]",
        multiplier = const live::MULTIPLIER,
        bits = const live::BUCKET_BITS,
        filter = sym live::FILTER,
        next = sym next::free::CELL,
        hook = sym hooks::free,
    )
}

/// Exports a function that goes on to a hook, with its return address as one more argument in this register.
macro_rules! with_caller {
    ($($name:ident => $register:literal, $hook:ident;)*) => {
        $(
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                naked_asm!(concat!("mov ", $register, ", [rsp]"), "jmp {}", sym hooks::$hook)
            }
        )*
    };
}

with_caller! {
    calloc => "rdx", calloc_from;
    realloc => "rdx", realloc_from;
    memalign => "rdx", memalign_from;
    aligned_alloc => "rdx", aligned_alloc_from;
    posix_memalign => "rcx", posix_memalign_from;
    valloc => "rsi", valloc_from;
    munmap => "rdx", munmap_from;
    mremap => "r9", mremap_from;
}

// `dlsym` has one version for libraries that were built for old C libraries, and one for the others.
global_asm!(
    ".globl rjvm_malloc_newer_dlsym",
    ".type rjvm_malloc_newer_dlsym, @function",
    ".symver rjvm_malloc_newer_dlsym, dlsym@GLIBC_2.34",
    "rjvm_malloc_newer_dlsym: jmp {}",
    sym dlsym,
);

/// What `RTLD_NEXT` (-1) and `RTLD_DEFAULT` (0) find depends on the return address, so those look-ups keep theirs.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym() {
    naked_asm!(
        "lea rax, [rdi + 1]",
        "cmp rax, 1",
        "ja {hook}",
        "push rdi",
        "push rsi",
        "push rax",
        "call {next}",
        "pop rcx",
        "pop rsi",
        "pop rdi",
        "jmp rax",
        hook = sym hooks::dlsym,
        next = sym next::dlsym,
    )
}

/// Its hook's seventh argument has to go on the stack.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap() {
    naked_asm!(
        ".cfi_startproc",
        "push qword ptr [rsp]",
        ".cfi_adjust_cfa_offset 8",
        "call {}",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_endproc",
        sym hooks::mmap_from
    )
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64() {
    naked_asm!("jmp {}", sym mmap)
}
