//! Shared routines: the ways into and out of Rust, locking, and indirect calls.

use rjvm_classfile::descriptor::Kind;
use rjvm_heap::object::mark;
use rjvm_heap::{Life, Shape};

use super::assembler::*;
use super::faults::AbandonableCall;
use super::offsets::*;
use crate::engine::{ArrayClasses, Queries};
use crate::frame::{Operands, SAVED_ANCHOR};
use crate::profile::{MANY, MOST_SCORE, PENALTY};
use crate::{CallKind, LockStack, MemberOffsets, SlowPath};

#[derive(Default)]
pub struct Stubs {
    /// `extern "C" fn(method, arguments, thread) -> result`.
    pub call_java: usize,
    /// Where Java code returns to in `call_java`.
    pub entry_return: usize,
    /// By [`SlowPath`], with operands in `rax` and `rcx`.
    pub slow_paths: Vec<usize>,
    /// The same for optimized code, with operands in `rdi` and `rsi`. They preserve every register, and
    /// leave their result in the thread.
    pub shims: Vec<usize>,
    /// For the slow path of `MonitorEnter` and for its shim: where a continuation goes on, and the
    /// bytes that the stub has on the stack.
    pub monitor_retries: [(usize, usize); 2],
    /// The two queries, called as shims are.
    pub preserving_is_subtype: usize,
    pub preserving_select: usize,
    /// Records class `eax` in the two profile words at `r10`. Preserves the arguments.
    pub record_receiver: usize,
    pub resume: usize,
    /// These two take the object in `eax`, and may go on to a slow path.
    pub lock: usize,
    pub unlock: usize,
    /// Sets the zero flag if class `eax` is a subtype of class `ecx`. Preserves operand registers.
    pub is_subtype: usize,
    /// Replaces the interface method in `rdi` with class `eax`'s. Preserves the arguments.
    pub select: usize,
    /// Calls through the link in `rbx`, with all arguments in memory at `rsi`.
    pub call_linked: usize,
    pub leaf_entry: usize,
    /// The entry of a method that has a later version.
    pub forward: usize,
    pub abandonable_call: AbandonableCall,
    pub queries: Option<Queries>,
    pub array_classes: &'static [std::sync::atomic::AtomicU32],
}

fn stub(emit: impl FnOnce(&mut Assembler)) -> usize {
    let mut assembler = Assembler::new();
    emit(&mut assembler);
    assembler.install()
}

impl Stubs {
    pub fn generate(slow_path: *const (), queries: Queries, array_classes: &'static ArrayClasses) -> Stubs {
        let mut stubs = Stubs { array_classes, queries: Some(queries), ..Stubs::default() };
        stubs.generate_call_java();
        stubs.generate_slow_paths(slow_path);
        stubs.generate_locking();
        stubs.abandonable_call = AbandonableCall::generate();
        [stubs.preserving_is_subtype, stubs.preserving_select] =
            [queries.is_subtype as *const (), queries.select as *const ()].map(|query| {
                stub(|a| {
                    x64!(a; push rax; mov rax, rdi);
                    call_preserving(a, query, RSI);
                    x64!(a; mov [r15 + SHIM_RESULT], rax; pop rax; ret);
                })
            });
        stubs.record_receiver = stub(record_receiver);
        stubs.is_subtype = stub(|a| {
            x64!(a; mov rdx, [rcx + FILTER_BITS]; test [rax + FILTER], rdx; jnz >search; cmp eax, 0; ret; search:);
            call_preserving(a, queries.is_subtype as *const (), RCX);
            x64!(a; cmp al, 1; ret);
        });
        stubs.select = stub(|a| {
            for probe in [ITABLE_OFFSETS, ITABLE_OFFSETS + 4] {
                x64!(a
                    ; mov r10d, [rdi + probe]; mov r10, [rax + r10]
                    ; cmp r10d, edi; jne >miss
                    ; shr r10, 32; mov edi, r10d; ret
                    ; miss:
                );
            }
            call_preserving(a, queries.select as *const (), RDI);
            x64!(a; mov rdi, rax; ret);
        });
        stubs.call_linked = stub(|a| {
            x64!(a
                ; mov edi, [rbx + SECOND]; movzx r11d, BYTE [rbx + KIND]
                ; cmp r11d, CallKind::Appendix as i32; jne >load
                ; movzx ecx, BYTE [rbx + DETAIL]; neg rcx
                ; mov eax, [rbx + THIRD]; mov eax, [rax]; mov [rsi + rcx * 8], rax
                ; load:
            );
            a.load_arguments();
            for kind in [CallKind::Virtual, CallKind::Interface] {
                x64!(a; cmp r11d, kind as i32; jne >other);
                stubs.dispatch(a, kind);
                x64!(a; other:);
            }
            stubs.dispatch(a, CallKind::Direct);
        });
        stubs.forward = stub(|a| x64!(a; mov edi, [rdi + CURRENT]; jmp QWORD [rdi + ENTRY]));
        stubs.leaf_entry = stub(|a| {
            x64!(a
                ; push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax
                ; mov rax, [rdi + LEAF]; mov rdi, r15; call rax
                ; test edx, edx; jz >declined
                ; movq xmm0, rax; add rsp, 56; ret
                ; declined:
                ; pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi
            );
            a.copy_arguments_to_vectors();
            x64!(a; jmp QWORD [rdi + AFTER_LEAF]);
        });
        stubs
    }

    fn generate_call_java(&mut self) {
        let mut a = Assembler::new();
        x64!(a; push rbp; mov rbp, rsp; push rbx; push r12; push r13; push r14; push r15; mov r15, rdx);
        x64!(a; push QWORD [r15 + ANCHOR + 16]; push QWORD [r15 + ANCHOR + 8]; push QWORD [r15 + ANCHOR]);
        a.load_arguments();
        x64!(a; call QWORD [rdi + ENTRY]);
        let entry_return = a.offset();
        x64!(a; lea rsp, [rbp + SAVED_ANCHOR]);
        x64!(a; pop QWORD [r15 + ANCHOR]; pop QWORD [r15 + ANCHOR + 8]; pop QWORD [r15 + ANCHOR + 16]);
        x64!(a; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret);
        self.call_java = a.install();
        self.entry_return = self.call_java + entry_return;
    }

    fn generate_slow_paths(&mut self, slow_path: *const ()) {
        let call = |a: &mut Assembler, path: SlowPath| {
            x64!(a; mov rdi, r15; mov esi, path as i32; mov rdx, rax);
            a.call_rust(slow_path);
        };
        self.resume = stub(|a| {
            x64!(a
                ; mov rbp, [r15 + RESUME + 8]; mov rsp, [r15 + RESUME + 16]
                ; mov r14, [r15 + RESUME + 24]; mov r13, [r15 + RESUME + 32]
                ; mov rcx, [r15 + IMAGE + 8]; test rcx, rcx; jz >ready
                ; mov rsi, [r15 + IMAGE]; mov rdi, rsp; rep movsq; mov [r15 + IMAGE + 8], rcx
                ; ready:; jmp QWORD [r15 + RESUME]
            );
        });
        let unwind = stub(|a| {
            call(a, SlowPath::Unwind);
            a.jump(self.resume);
        });
        let mut generate = |path: SlowPath, is_shim: bool| {
            let operands = if path.discards_operands() { Operands::Dead } else { Operands::Live };
            // A continuation may leave while it waits for a monitor, so that stub keeps even what Rust would preserve.
            let kept = if path == SlowPath::MonitorEnter { &PRESERVED[..] } else { &[] };
            let (below, mut retry) = (8 * kept.len() as i32, 0);
            let room = below + if is_shim { SAVE_AREA + 8 } else { 8 };
            let take = |a: &mut Assembler, path: SlowPath| {
                x64!(a
                    ; mov rdx, [rsp + room]
                    ; mov [r15 + ANCHOR], rbp; mov [r15 + ANCHOR + 8], rdx; mov QWORD [r15 + ANCHOR + 16], operands as i32
                );
                call(a, path);
            };
            let start = stub(|a| {
                x64!(a; sub rsp, room);
                kept.iter()
                    .zip((0i32..).step_by(8))
                    .for_each(|(&register, offset)| x64!(a; mov [rsp + offset], Rq(register)));
                if is_shim {
                    transfer_registers(a, true, below);
                    x64!(a; mov rax, rdi; mov rcx, rsi);
                }
                take(a, path);
                x64!(a; taken:; cmp DWORD [r15 + EXCEPTION], 0; jne >thrown);
                if path.may_resume_elsewhere() {
                    x64!(a; test eax, eax; jz >stay);
                    a.jump(self.resume);
                    x64!(a; stay:);
                }
                if is_shim {
                    x64!(a; mov [r15 + SHIM_RESULT], rax);
                    transfer_registers(a, false, below);
                }
                kept.iter()
                    .zip((0i32..).step_by(8))
                    .for_each(|(&register, offset)| x64!(a; mov Rq(register), [rsp + offset]));
                x64!(a; add rsp, room; ret; thrown:);
                a.jump(unwind);
                if path == SlowPath::MonitorEnter {
                    retry = a.offset();
                    take(a, SlowPath::MonitorRetry);
                    x64!(a; jmp <taken);
                }
            });
            if path == SlowPath::MonitorEnter {
                self.monitor_retries[usize::from(is_shim)] = (start + retry, room as usize + 8);
            }
            start
        };
        (self.slow_paths, self.shims) =
            SlowPath::ALL.iter().map(|&path| (generate(path, false), generate(path, true))).unzip();
    }

    fn generate_locking(&mut self) {
        let swap_state = |a: &mut Assembler, from: u64, to: u64| {
            a.decode(RSI, RAX);
            x64!(a
                ; mov r8d, eax
                ; mov rax, [rsi]; and rax, !mark::LOCK_MASK as i32
                ; lea rcx, [rax + to as i32]; or rax, from as i32
                ; lock cmpxchg [rsi], rcx
                ; mov eax, r8d; jne >slow
            );
        };
        self.lock = stub(|a| {
            x64!(a
                ; mov edx, [r15 + LOCK_TOP]; cmp edx, LockStack::CAPACITY as i32; jae >slow
                ; cmp [r15 + rdx * 4 + LOCKS], eax; je >owned
            );
            swap_state(a, mark::UNLOCKED, mark::LOCKED);
            x64!(a; owned:; inc edx; mov [r15 + rdx * 4 + LOCKS], eax; mov [r15 + LOCK_TOP], edx; ret; slow:);
            a.jump(self.slow_paths[SlowPath::MonitorEnter as usize]);
        });
        self.unlock = stub(|a| {
            x64!(a
                ; mov edx, [r15 + LOCK_TOP]; cmp [r15 + rdx * 4 + LOCKS], eax; jne >slow
                ; dec edx; cmp [r15 + rdx * 4 + LOCKS], eax; je >released
            );
            swap_state(a, mark::LOCKED, mark::UNLOCKED);
            x64!(a; released:; mov [r15 + LOCK_TOP], edx; ret; slow:);
            a.jump(self.slow_paths[SlowPath::MonitorExit as usize]);
        });
    }

    /// Jumps to what the receiver runs for the method in `rdi`.
    fn dispatch(&self, a: &mut Assembler, kind: CallKind) {
        match kind {
            CallKind::Virtual => {
                a.load_class(RAX, RDX);
                x64!(a; mov edi, [rdi + VTABLE_OFFSET]; mov edi, [rax + rdi]);
            }
            CallKind::Interface => {
                a.load_class(RAX, RDX);
                a.call(self.select);
            }
            CallKind::Direct | CallKind::Appendix => {}
        }
        x64!(a; jmp QWORD [rdi + ENTRY]);
    }
}

/// The registers that a C function may spoil.
const VOLATILE: [Register; 9] = [RAX, RCX, RDX, RSI, RDI, R8, R9, 10, 11];
/// The others that Java code uses, the interpreter's operand pointer first.
const PRESERVED: [Register; 4] = [13, 14, 12, RBX];
/// Where the stub that keeps those has that one.
pub const KEPT_OPERAND_TOP: usize = 0;
/// Room for the volatile ones, and for the low halves of the vector registers, which are all that Java code uses.
const SAVE_AREA: i32 = 208;

/// Saves them at this distance from the stack pointer, or restores them.
fn transfer_registers(a: &mut Assembler, saves: bool, start: i32) {
    for (register, offset) in VOLATILE.into_iter().zip((start..).step_by(8)) {
        if saves { x64!(a; mov [rsp + offset], Rq(register)) } else { x64!(a; mov Rq(register), [rsp + offset]) }
    }
    for (vector, offset) in (0u8..16).zip((start + 8 * VOLATILE.len() as i32..).step_by(8)) {
        if saves {
            x64!(a; movq QWORD [rsp + offset], Rx(vector))
        } else {
            x64!(a; movq Rx(vector), QWORD [rsp + offset])
        }
    }
}

/// Keeps the words of a call's [profile](crate::profile). Other threads may do so too, so each is written whole.
fn record_receiver(a: &mut Assembler) {
    let scores = Shape::ALIGNMENT as i32 - 1;
    x64!(a
        ; cmp DWORD [r10 + 4], MANY as i32; jne >candidate
        ; mov r11d, [r10]; xor r11d, eax; cmp r11d, scores; ja >other
        ; cmp r11d, MOST_SCORE as i32; jae >done
        ; lea r11d, [rax + r11 + 1]; mov [r10], r11d; done:; ret
        ; other:; xor r11d, eax; test r11d, scores & !(PENALTY as i32); jz >candidate
        ; sub r11d, PENALTY as i32; mov [r10], r11d; ret

        ; candidate:; cmp BYTE [rax + Shape::LIFE_OFFSET as i32], Life::Permanent as i8; je >lasting
        ; mov r11d, [rbp + crate::frame::METHOD]; mov r11, [r11 + HOLDER]; mov r11, [r11 + METADATA]
        ; cmp r11, [rax + METADATA]; jne >foreign
        ; lasting:; cmp DWORD [r10 + 4], 0; jne >many
        ; cmp DWORD [r10], 0; jne >second; mov [r10], eax; ret
        ; second:; mov [r10 + 4], eax; ret
        ; many:; mov DWORD [r10 + 4], MANY as i32; lea r11d, [rax + 1]; mov [r10], r11d; done:; ret

        ; foreign:; cmp DWORD [r10 + 4], MANY as i32; je <done
        ; push rax; mov r11d, [rbp + crate::frame::METHOD]; shl r11, 32; or rax, r11
    );
    call_preserving(a, crate::loans::record_foreign_receiver as *const (), R10);
    x64!(a; pop rax; ret);
}

/// Calls `function(rax, second)`, and preserves every register but `rax`.
fn call_preserving(a: &mut Assembler, function: *const (), second: Register) {
    x64!(a; push rbp; mov rbp, rsp; sub rsp, SAVE_AREA; and rsp, -16);
    transfer_registers(a, true, 0);
    x64!(a; mov rsi, Rq(second); mov rdi, rax);
    a.call_rust(function);
    x64!(a; mov [rsp], rax);
    transfer_registers(a, false, 0);
    x64!(a; leave);
}

/// The bytes of each of the [`exits`].
pub const EXIT_SIZE: usize = 16;

/// Code to which calls from stale optimized code return, with results of these kinds. Each exit calls the runtime from an
/// address of its own, so that the frame's site can still be told.
pub fn exits(stubs: &Stubs, results: impl Iterator<Item = Kind>) -> Assembler {
    let mut a = Assembler::new();
    for (result, index) in results.zip(1..) {
        x64!(a; xor edi, edi);
        if result.is_floating() {
            x64!(a; movq rsi, xmm0)
        } else {
            x64!(a; mov rsi, rax)
        }
        a.call(stubs.shims[SlowPath::Deoptimize as usize]);
        while a.offset() < index * EXIT_SIZE {
            x64!(a; int3);
        }
    }
    a
}

pub fn invoke_basic(offsets: MemberOffsets) -> usize {
    stub(|a| {
        a.load_word(RDI, RDX, offsets.form as i32);
        a.load_word(RDI, RDI, offsets.entry as i32);
        a.load_word(RDI, RDI, offsets.target as i32);
        x64!(a; jmp QWORD [rdi + ENTRY]);
    })
}

/// The target never looks at the slot past its own arguments, so the `MemberName` stays there.
pub fn link_to(stubs: &Stubs, kind: CallKind, argument_slots: usize, offsets: MemberOffsets) -> usize {
    stub(|a| {
        match ARGUMENTS.get(argument_slots - 1) {
            Some(&register) => a.copy(RDI, register),
            None => a.load_slot(RDI, Address(RSI, -8 * (argument_slots as i32 - 1))),
        }
        a.load_word(RDI, RDI, offsets.target as i32);
        if kind != CallKind::Direct {
            x64!(a; test edx, edx; jnz >present);
            a.jump(stubs.slow_paths[SlowPath::NullPointer as usize]);
            x64!(a; present:);
        }
        if kind == CallKind::Virtual {
            // A default method is in no table, though it is called through a class.
            x64!(a; cmp DWORD [rdi + VTABLE_OFFSET], 0; jne >in_table);
            stubs.dispatch(a, CallKind::Interface);
            x64!(a; in_table:);
        }
        stubs.dispatch(a, kind);
    })
}
