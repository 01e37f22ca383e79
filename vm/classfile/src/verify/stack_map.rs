//! Reads a `StackMapTable` (JVMS 4.7.4) into whole frames.

use nom::Parser;
use nom::number::complete::{be_u8, be_u16};

use super::frame::Frame;
use super::types::Type;
use super::{Method, Verified, malformed};
use crate::format::require;
use crate::op;

fn take<'a, T>(input: &mut &'a [u8], mut parser: impl Parser<&'a [u8], Output = T, Error = ()>) -> Verified<T> {
    let Ok((rest, value)) = parser.parse(input) else { return bad("access beyond the end of attribute") };
    *input = rest;
    Ok(value)
}

fn bad<T>(problem: &str) -> Verified<T> {
    malformed(format!("StackMapTable format error: {problem}"))
}

impl Method<'_, '_, '_> {
    /// The declared frames with their bcis, in order.
    pub(super) fn stack_map(&mut self, initial: &Frame) -> Verified<Vec<(usize, Frame)>> {
        let table = self.code.attributes.find(&self.class.constants, "StackMapTable");
        let Some(mut input) = table.filter(|table| !table.is_empty()) else { return Ok(Vec::new()) };
        let input = &mut input;
        let mut frames: Vec<(usize, Frame)> = Vec::new();
        for _ in 0..take(input, be_u16)? {
            let mut locals = frames.last().map_or(initial, |(_, frame)| frame).locals.clone();
            let mut stack = Vec::new();
            let tag = take(input, be_u8)?;
            let delta = if tag < 128 { u16::from(tag % 64) } else { take(input, be_u16)? };
            match tag {
                0..64 | 251 => {}
                64..128 | 247 => self.read_types(input, 1, &mut stack)?,
                128..247 => return bad("reserved frame type"),
                248..251 => {
                    for _ in tag..251 {
                        match locals.pop() {
                            Some(Type::SecondHalf) => drop(locals.pop()),
                            Some(_) => {}
                            None => return bad("bad chop"),
                        }
                    }
                }
                252..255 => self.read_types(input, (tag - 251).into(), &mut locals)?,
                255 => {
                    locals.clear();
                    for types in [&mut locals, &mut stack] {
                        let count = take(input, be_u16)?;
                        self.read_types(input, count, types)?;
                    }
                }
            }
            if locals.len() > self.code.max_locals.into() || stack.len() > self.code.max_stack.into() {
                return bad("bad type array size");
            }
            let bci = frames.last().map_or(0, |(previous, _)| previous + 1) + usize::from(delta);
            require!(self.is_instruction(bci), "StackMapTable error: bad offset");
            let frame = Frame {
                this_uninitialized: locals.contains(&Type::UninitializedThis),
                locals,
                stack,
                subroutines: Vec::new(),
            };
            self.spend(Self::STORED * frame.size())?;
            frames.push((bci, frame));
        }
        if input.is_empty() { Ok(frames) } else { bad("wrong attribute size") }
    }

    /// A slot that is kept counts for more than one that is looked at, which bounds memory.
    pub(super) const STORED: usize = 4;

    fn read_types(&mut self, input: &mut &[u8], count: u16, into: &mut Vec<Type>) -> Verified {
        const PLAIN: [Type; 7] =
            [Type::Top, Type::Int, Type::Float, Type::Double, Type::Long, Type::Null, Type::UninitializedThis];
        for _ in 0..count {
            let read = match take(input, be_u8)? {
                tag @ 0..7 => PLAIN[usize::from(tag)],
                7 => match self.class.constants.class_name(take(input, be_u16)?) {
                    Some(name) => self.types.of_class(name),
                    None => return bad("bad class index"),
                },
                8 => match take(input, be_u16)? {
                    bci if self.is_instruction(bci.into()) && self.code.bytes[usize::from(bci)] == op::NEW => {
                        Type::Uninitialized(bci)
                    }
                    _ => return bad("bad offset for Uninitialized"),
                },
                _ => return bad("bad verification type"),
            };
            into.extend(read.slots());
        }
        Ok(())
    }
}
