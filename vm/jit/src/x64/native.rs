//! The C calling convention, for calls whose signature is known only at run time.

use std::arch::naked_asm;

use rjvm_classfile::descriptor::Kind;
use smallvec::SmallVec;

/// The arguments of a C function, sorted into registers and stack.
#[derive(Default)]
#[repr(C)]
pub struct NativeArguments {
    integers: [u64; 6],
    floats: [u64; 8],
    integer_count: usize,
    float_count: usize,
    stack: SmallVec<[u64; 8]>,
}

/// Both result registers. Returning this from a function serves callers of any result type.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct NativeResult {
    integer: u64,
    float: f64,
}

impl NativeResult {
    pub fn new(bits: u64) -> NativeResult {
        NativeResult { integer: bits, float: f64::from_bits(bits) }
    }

    pub fn bits(self, kind: Kind) -> u64 {
        if matches!(kind, Kind::Float | Kind::Double) { self.float.to_bits() } else { self.integer }
    }
}

impl NativeArguments {
    #[inline]
    pub fn push(&mut self, kind: Kind, bits: u64) {
        let (registers, count) = match kind {
            Kind::Float | Kind::Double => (&mut self.floats[..], &mut self.float_count),
            _ => (&mut self.integers[..], &mut self.integer_count),
        };
        match registers.get_mut(*count) {
            Some(register) => (*register, *count) = (bits, *count + 1),
            None => self.stack.push(bits),
        }
    }

    /// # Safety
    /// `function` is a C function that takes these arguments.
    pub unsafe fn call(&self, function: usize) -> NativeResult {
        #[unsafe(naked)]
        unsafe extern "C" fn call(
            registers: *const u64,
            function: usize,
            stack: *const u64,
            count: usize,
        ) -> NativeResult {
            naked_asm!(
                ".cfi_startproc; push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
                "mov rbp, rsp; .cfi_def_cfa_register rbp",
                "test cl, 1; jz 2f; push rax",
                "2: sub rcx, 1; jb 3f; push qword ptr [rdx + 8 * rcx]; jmp 2b",
                "3: mov r10, rdi; mov r11, rsi",
                "mov rdi, [r10]; mov rsi, [r10 + 8]; mov rdx, [r10 + 16]",
                "mov rcx, [r10 + 24]; mov r8, [r10 + 32]; mov r9, [r10 + 40]",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
                "movq xmm\\n, qword ptr [r10 + 48 + 8 * \\n]",
                ".endr",
                "call r11; leave; ret; .cfi_endproc",
            )
        }
        // SAFETY: the caller's promise.
        unsafe { call(std::ptr::from_ref(self).cast(), function, self.stack.as_ptr(), self.stack.len()) }
    }
}

/// What a C `va_list` points to.
#[derive(Clone)]
#[repr(C)]
pub struct VaList {
    integer_offset: u32,
    float_offset: u32,
    stack: *const u64,
    registers: *const u8,
}

impl VaList {
    /// The next argument. A float arrives as a double, and is narrowed again.
    ///
    /// # Safety
    /// The list has another argument, of this kind.
    pub unsafe fn next(&mut self, kind: Kind) -> u64 {
        let (offset, end, step) = match kind {
            Kind::Float | Kind::Double => (&mut self.float_offset, 176, 16),
            _ => (&mut self.integer_offset, 48, 8),
        };
        let place = if *offset < end {
            *offset += step;
            self.registers.wrapping_add((*offset - step) as usize).cast()
        } else {
            self.stack = self.stack.wrapping_add(1);
            self.stack.wrapping_sub(1)
        };
        // SAFETY: the caller's promise.
        let bits = unsafe { *place };
        if kind == Kind::Float { (f64::from_bits(bits) as f32).to_bits().into() } else { bits }
    }
}

/// Defines a C-variadic function, which stable Rust can't, that passes its `$fixed` integer
/// arguments and then a `va_list` to `$target`.
#[macro_export]
macro_rules! variadic {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident($fixed:tt, ...) => $target:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc; sub rsp, 200; .cfi_def_cfa_offset 208",
                "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
                "movaps [rsp + 48 + 16 * \\n], xmm\\n",
                ".endr",
                concat!("mov dword ptr [rsp + 176], 8 * ", $fixed, "; mov dword ptr [rsp + 180], 48"),
                "lea rax, [rsp + 208]; mov [rsp + 184], rax; mov [rsp + 192], rsp",
                concat!("lea ", $crate::variadic!(@after $fixed), ", [rsp + 176]"),
                "call {target}; add rsp, 200; .cfi_def_cfa_offset 8; ret; .cfi_endproc",
                target = sym $target,
            )
        }
    };
    (@after 2) => { "rdx" };
    (@after 3) => { "rcx" };
    (@after 4) => { "r8" };
}
