//! Statements: code that leaves the stack with the kinds that it found there.

use rjvm_classfile::descriptor::Kind;
use rjvm_classfile::op;

use super::{Generator, Handler, Item, KINDS, Label, Target, local};

impl Generator<'_> {
    pub fn statements(&mut self, depth: u32) {
        for _ in 0..self.random.u8(1..4) {
            self.statement(depth);
        }
    }

    fn statement(&mut self, depth: u32) {
        let (below, may_go_back) = (depth.saturating_sub(1), !self.is_constructing);
        match self.random.u8(..if depth == 0 { 7 } else { 21 }) {
            0 | 1 if may_go_back && !self.targets.is_empty() => self.jump_out(),
            2 => self.change_resting_operand(),
            3 if self.random.u8(..3) == 0 => self.lock_out_of_order(),
            7 | 8 => self.under_operand(below),
            9 | 10 => self.choice(below),
            11 => self.switch(below),
            12..16 if may_go_back => self.repetition(below),
            16 | 17 if may_go_back => self.attempt(below),
            18 if may_go_back => self.detour(below),
            19 => self.construction(below),
            20 if may_go_back && self.is_wild => self.subroutine(),
            _ => self.assignment(),
        }
    }

    fn under_operand(&mut self, depth: u32) {
        let kind = self.pick(&KINDS);
        self.value(kind, 1);
        self.resting.push(kind);
        self.statements(depth);
        self.resting.pop();
        self.consume(kind);
    }

    fn change_resting_operand(&mut self) {
        match self.resting.last() {
            Some(&kind) if kind != Kind::Reference => self.combine(kind, 1),
            _ => self.assignment(),
        }
    }

    fn choice(&mut self, depth: u32) {
        let (other, end) = (self.label(), self.label());
        self.jump_if(other, 1);
        self.statements(depth);
        if self.random.bool() {
            let opcode = self.pick(&[op::GOTO, op::GOTO_W]);
            self.branch(opcode, end);
        }
        self.place(other);
        self.statements(depth);
        self.place(end);
    }

    /// Its cases share labels, and fall into each other.
    fn switch(&mut self, depth: u32) {
        let labels = [(); 3].map(|()| self.label());
        self.value(Kind::Int, 1);
        self.emit(&[op::BIPUSH, 7, op::IREM]);
        let cases = (0..self.random.u8(1..8)).map(|_| self.pick(&labels)).collect();
        let (is_table, first, default) = (self.random.bool(), self.random.i32(-3..2), self.pick(&labels));
        self.code.push(Item::Switch { is_table, first, default, cases });
        for label in labels {
            self.place(label);
            self.statement(depth);
        }
    }

    /// To the head or the end of any loop around it.
    fn jump_out(&mut self) {
        let target = self.targets[self.random.usize(..self.targets.len())];
        if target.operands == self.resting.len() && self.random.bool() {
            return self.jump_if(target.label, 1);
        }
        let stay = self.label();
        self.jump_if(stay, 1);
        for kind in self.resting.clone().into_iter().skip(target.operands).rev() {
            self.consume(kind);
        }
        if self.random.bool() {
            let (constant, index) = (self.pick(&[op::ICONST_0, op::ICONST_1]), self.variable(Kind::Int));
            self.emit(&[constant, op::ISTORE, index as u8]);
        }
        self.branch(op::GOTO, target.label);
        self.place(stay);
    }

    /// The head counts the rounds, so the loop ends whichever way leads back to it.
    fn repetition(&mut self, depth: u32) {
        let ([head, middle, end], counter) = ([(); 3].map(|()| self.label()), (local::COUNTERS + self.loops) as u8);
        let rounds: &[u8] = if self.loops == 0 { &[op::ILOAD, local::ROUNDS as u8] } else { &[op::ICONST_3] };
        self.emit(rounds);
        self.emit(&[op::ISTORE, counter]);
        if self.is_wild && self.random.bool() {
            self.jump_if(middle, 0);
        }
        self.place(head);
        self.emit(&[op::IINC, counter, -1i8 as u8, op::ILOAD, counter]);
        self.branch(op::IFLT, end);
        self.loops += 1;
        self.targets.extend([head, head, end].map(|label| Target { label, operands: self.resting.len() }));
        self.statements(depth);
        self.place(middle);
        self.statement(depth);
        self.targets.truncate(self.targets.len() - 3);
        self.loops -= 1;
        self.branch(op::GOTO, head);
        self.place(end);
    }

    /// Puts code after the method's end, from where it jumps back.
    fn out_of_line(&mut self, start: Label, emit: impl FnOnce(&mut Self)) {
        let in_line = std::mem::take(&mut self.code);
        self.place(start);
        emit(self);
        let mut code = std::mem::replace(&mut self.code, in_line);
        self.outlying.append(&mut code);
    }

    fn detour(&mut self, depth: u32) {
        let (away, back) = (self.label(), self.label());
        self.branch(op::GOTO, away);
        self.out_of_line(away, |this| {
            this.statements(depth);
            this.branch(op::GOTO, back);
        });
        self.place(back);
    }

    /// The handler finds the stack empty, and pushes new operands. Plain code may fall into it as well.
    fn attempt(&mut self, depth: u32) {
        let [start, end, handler, calm, after] = [(); 5].map(|()| self.label());
        self.place(start);
        self.statements(depth);
        self.jump_if(calm, 0);
        let exception = self.file.member("RunBytecode", "EXCEPTION", "Ljava/lang/RuntimeException;");
        self.emit_with(op::GETSTATIC, exception);
        self.emit(&[op::ATHROW]);
        self.place(calm);
        self.emit(&[op::NOP]);
        self.place(end);
        if self.resting.is_empty() && self.random.bool() {
            self.emit(&[op::ACONST_NULL]);
        } else {
            self.branch(op::GOTO, after);
        }
        self.place(handler);
        self.consume(Kind::Reference);
        for kind in self.resting.clone() {
            self.value(kind, 0);
        }
        self.place(after);
        let class = if self.random.bool() { 0 } else { self.file.class("java/lang/RuntimeException") };
        self.handlers.push(Handler { start, end, handler, class });
    }

    /// Statements run between `new` and the constructor, with the object on the stack.
    fn construction(&mut self, depth: u32) {
        self.emit_class(op::NEW, self.name);
        self.emit(&[op::DUP]);
        let was_constructing = std::mem::replace(&mut self.is_constructing, true);
        self.resting.extend([Kind::Reference; 2]);
        self.statements(depth);
        self.value(Kind::Int, 1);
        self.resting.truncate(self.resting.len() - 2);
        self.is_constructing = was_constructing;
        self.emit_member(op::INVOKESPECIAL, "<init>", "(I)V");
        self.emit_local(op::ISTORE, Kind::Reference, local::OWN);
    }

    /// No handler releases the locks, so nothing between may throw.
    fn lock_out_of_order(&mut self) {
        let own = [op::ALOAD, local::OWN as u8];
        self.emit(&own);
        self.emit(&[op::MONITORENTER]);
        self.emit_member(op::GETSTATIC, "array4", "[I");
        self.emit(&[op::DUP, op::MONITORENTER, op::IINC, 0, 1]);
        self.emit(&own);
        if self.random.bool() {
            self.emit(&[op::SWAP]);
        }
        self.emit(&[op::MONITOREXIT, op::MONITOREXIT]);
    }

    /// It is called twice, with a variable of another kind each time, which it leaves alone.
    fn subroutine(&mut self) {
        let start = self.label();
        for kind in [Kind::Reference, Kind::Int] {
            self.value(kind, 0);
            self.emit_local(op::ISTORE, kind, local::SCRATCH);
            self.branch(op::JSR, start);
            self.emit_local(op::ILOAD, kind, local::SCRATCH);
            self.consume(kind);
        }
        self.out_of_line(start, |this| {
            this.emit_local(op::ISTORE, Kind::Reference, local::RETURN_ADDRESS);
            this.emit(&[
                op::BIPUSH,
                100,
                op::NEWARRAY,
                Kind::Long as u8,
                op::POP,
                op::RET,
                local::RETURN_ADDRESS as u8,
            ]);
        });
    }
}
