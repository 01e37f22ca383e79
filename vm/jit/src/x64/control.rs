//! Templates for comparisons, branches, switches and `athrow`.

use dynasmrt::DynamicLabel;
use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::arithmetic::integer;
use super::assembler::Condition::*;
use super::assembler::*;
use super::emitter::{Emitter, Tier};
use super::offsets::BYTECODE;
use super::operands::Value;
use crate::SlowPath;
use crate::frame::METHOD;
use crate::reference_map::RETURN_ADDRESS_TAG;

const CONDITIONS: [Condition; 6] = [Equal, NotEqual, Less, GreaterOrEqual, Greater, LessOrEqual];

impl Emitter<'_> {
    fn compare_integers(&mut self, kind: Kind, right: Option<Value>) {
        let right = right.unwrap_or_else(|| self.pop(kind));
        let left = self.pop(kind);
        let left = self.in_register_or(left, RAX);
        integer!(self, kind, cmp left, right);
    }

    /// `lcmp` and the floating-point comparisons, fused with an `if` that follows.
    pub fn compare(&mut self) {
        let fused = self.take_following_if().map(|opcode| CONDITIONS[usize::from(opcode - op::IFEQ)]);
        if self.opcode == op::LCMP {
            self.compare_integers(Kind::Long, None);
            if fused.is_some() {
                return self.branch(fused);
            }
            x64!(self.a; setg al; setl cl; sub al, cl; movsx eax, al);
            return self.push_from(Kind::Int, RAX);
        }
        let kind = if self.opcode <= op::FCMPG { Kind::Float } else { Kind::Double };
        let (right, left) = (self.pop(kind), self.pop(kind));
        let (left, right) = (self.in_vector_or(left, 0), self.in_vector_or(right, 1));
        // The flags for "unordered" read as "below", so the `g` variants compare the other way round.
        let is_swapped = matches!(self.opcode, op::FCMPG | op::DCMPG);
        if is_swapped {
            self.compare_floating(kind, right, left)
        } else {
            self.compare_floating(kind, left, right)
        }
        let Some(condition) = fused else {
            x64!(self.a; seta al; setb cl; sub al, cl; movsx eax, al);
            if is_swapped {
                x64!(self.a; neg eax);
            }
            return self.push_from(Kind::Int, RAX);
        };
        self.spill();
        let target = self.target_label();
        match (condition, is_swapped) {
            (Equal, _) => x64!(self.a; jp >unordered; je =>target; unordered:),
            (NotEqual, _) => x64!(self.a; jp =>target; jne =>target),
            (Less, false) | (Greater, true) => x64!(self.a; jb =>target),
            (LessOrEqual, false) | (GreaterOrEqual, true) => x64!(self.a; jbe =>target),
            (Greater, false) | (Less, true) => x64!(self.a; ja =>target),
            (GreaterOrEqual, false) | (LessOrEqual, true) => x64!(self.a; jae =>target),
        }
    }

    pub fn conditional_branch(&mut self) {
        let (first, right) = match self.opcode {
            op::IFEQ..=op::IFLE => (op::IFEQ, Some(Value::Constant(0))),
            op::IF_ICMPEQ..=op::IF_ICMPLE => (op::IF_ICMPEQ, None),
            op::IF_ACMPEQ | op::IF_ACMPNE => (op::IF_ACMPEQ, None),
            _ => (op::IFNULL, Some(Value::Constant(0))),
        };
        self.compare_integers(Kind::Int, right);
        self.branch(Some(CONDITIONS[usize::from(self.opcode - first)]));
    }

    /// Goes to the instruction's target, if the flags meet the condition.
    pub fn branch(&mut self, condition: Option<Condition>) {
        self.commit_stack();
        let target = match self.tier {
            Tier::Baseline(_) => self.target_label(),
            Tier::Interpreter { branch, .. } => {
                let is_far = matches!(self.opcode, op::GOTO_W | op::JSR_W);
                self.cold(move |e| {
                    if is_far {
                        x64!(e.a; mov eax, [r14 + 1]; bswap eax; movsxd rax, eax)
                    } else {
                        x64!(e.a; movzx eax, WORD [r14 + 1]; rol ax, 8; movsx rax, ax)
                    }
                    x64!(e.a; jmp =>branch);
                })
            }
        };
        match condition {
            Some(condition) => self.a.jump_if(condition, target),
            None => x64!(self.a; jmp =>target),
        }
    }

    /// Only interpreted: no compiler has emitted subroutines since Java 6.
    pub fn jump_to_subroutine(&mut self) {
        let length = i32::from(op::TABLE[usize::from(self.opcode)].length);
        self.a.constant(RAX, *RETURN_ADDRESS_TAG);
        x64!(self.a; mov ecx, [rbp + METHOD]; sub rax, [rcx + BYTECODE]; lea rax, [rax + r14 + length]);
        self.push_from(Kind::Int, RAX);
        self.branch(None);
    }

    pub fn return_from_subroutine(&mut self) {
        let (_, Address(base, offset)) = self.local_operand();
        x64!(self.a
            ; movzx r14d, WORD [Rq(base) + offset]; mov QWORD [Rq(base) + offset], 0
            ; mov ecx, [rbp + METHOD]; add r14, [rcx + BYTECODE]
        );
        self.dispatch(0);
    }

    pub fn switch(&mut self) {
        let key = self.pop(Kind::Int);
        self.load_into(RDX, key);
        self.commit_stack();
        let Tier::Interpreter { branch, .. } = self.tier else {
            let (default, cases) = self.instruction().and_then(|switch| switch.switch()).expect("a switch");
            let cases: Vec<_> = cases.into_iter().map(|(key, target)| (key, self.label_at(target))).collect();
            let default = self.label_at(default);
            return self.search(&cases, default);
        };
        // `rsi` is the table, which is aligned from the start of the code; `rdi` will be the offset's address.
        x64!(self.a
            ; mov ecx, [rbp + METHOD]; mov rcx, [rcx + BYTECODE]
            ; lea rsi, [r14 + 4]; sub rsi, rcx; and rsi, -4; add rsi, rcx
            ; mov rdi, rsi; mov eax, [rsi + 4]; bswap eax
        );
        if self.opcode == op::TABLESWITCH {
            x64!(self.a
                ; mov ecx, [rsi + 8]; bswap ecx; sub ecx, eax; sub edx, eax
                ; cmp edx, ecx; ja >found
                ; lea rdi, [rsi + rdx * 4 + 12]
            );
        } else {
            x64!(self.a
                ; bswap edx
                ; next:; sub eax, 1; jb >found
                ; add rsi, 8; cmp edx, [rsi]; jne <next
                ; lea rdi, [rsi + 4]
            );
        }
        x64!(self.a; found:; mov eax, [rdi]; bswap eax; movsxd rax, eax; jmp =>branch);
    }

    /// Jumps to the case whose key is in `edx`: through a table where the keys are consecutive.
    fn search(&mut self, cases: &[(i32, DynamicLabel)], default: DynamicLabel) {
        if cases.len() <= 4 {
            cases.iter().for_each(|&(key, target)| x64!(self.a; cmp edx, key; je =>target));
            return x64!(self.a; jmp =>default);
        }
        let (low, high) = (cases[0].0, cases[cases.len() - 1].0);
        if high.abs_diff(low) as usize == cases.len() - 1 {
            x64!(self.a
                ; sub edx, low; cmp edx, cases.len() as i32; jae =>default
                ; lea rax, [>table]; lea rdx, [rdx + rdx * 4]; add rax, rdx; jmp rax
                ; table:
            );
            return cases.iter().for_each(|&(_, target)| x64!(self.a; jmp DWORD =>target));
        }
        let ((lower, upper), upper_half) = (cases.split_at(cases.len() / 2), self.a.label());
        x64!(self.a; cmp edx, upper[0].0; jge =>upper_half);
        self.search(lower, default);
        self.a.bind(upper_half);
        self.search(upper, default);
    }

    pub fn throw(&mut self) {
        let exception = self.pop_object(RAX);
        self.a.copy(RAX, exception);
        self.slow_path(SlowPath::Throw);
    }
}
