//! The types in the local variables and on the operand stack at one instruction.

use super::types::Type;

#[derive(Clone, Default)]
pub struct Frame {
    /// Those past the end are `Top`.
    pub locals: Vec<Type>,
    pub stack: Vec<Type>,
    /// A constructor has not yet called another.
    pub this_uninitialized: bool,
    /// The entries of the subroutines that every path here is inside of, outermost first.
    pub subroutines: Vec<usize>,
}

impl Frame {
    pub fn local(&self, slot: usize) -> Type {
        self.locals.get(slot).copied().unwrap_or(Type::Top)
    }

    /// Overwriting half of a long or a double spoils the other half.
    pub fn set_local(&mut self, slot: usize, value: Type) {
        let end = slot + value.slots().count();
        if self.locals.len() < end {
            self.locals.resize(end, Type::Top);
        }
        if slot > 0 && self.locals[slot - 1].is_wide() {
            self.locals[slot - 1] = Type::Top;
        }
        if let Some(next @ Type::SecondHalf) = self.locals.get_mut(end) {
            *next = Type::Top;
        }
        self.locals[slot..end].iter_mut().zip(value.slots()).for_each(|(slot, value)| *slot = value);
    }

    pub fn replace(&mut self, old: Type, new: Type) {
        self.locals.iter_mut().chain(&mut self.stack).filter(|slot| **slot == old).for_each(|slot| *slot = new);
    }

    pub fn size(&self) -> usize {
        self.locals.len() + self.stack.len() + self.subroutines.len()
    }
}
