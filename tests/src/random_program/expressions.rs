//! Random expressions.

use super::{Generator, TYPES};

impl Generator {
    pub fn object(&mut self, depth: u32) -> String {
        match self.random.u8(..if depth == 0 { 5 } else { 9 }) {
            0..4 => self.variable('o'),
            4 => "kept".into(),
            5 => format!("new {}({})", self.pick(&["A", "B", "C"]), self.number(0, depth - 1)),
            6 => format!("objects[{} & 3]", self.number(0, depth - 1)),
            7 => format!("({} ? {} : {})", self.condition(depth - 1), self.object(depth - 1), self.object(depth - 1)),
            _ => format!("make({} & 1, i0)", self.number(0, depth - 1)),
        }
    }

    /// An object that may never escape.
    pub fn pair(&mut self, depth: u32) -> String {
        match self.random.u8(..if depth == 0 { 2 } else { 5 }) {
            0..2 => self.variable('p'),
            2 => format!("{}.plus({})", self.pair(depth - 1), self.pair(depth - 1)),
            _ => format!("new Pair({}, l0, {})", self.number(0, depth - 1), self.object(depth - 1)),
        }
    }

    pub fn condition(&mut self, depth: u32) -> String {
        let kind = self.random.usize(..4);
        match self.random.u8(..if depth == 0 { 5 } else { 8 }) {
            0..3 => format!(
                "{} {} {}",
                self.number(kind, depth),
                self.pick(&["<", "<=", ">", ">=", "==", "!="]),
                self.number(kind, depth)
            ),
            3 => format!("(Object) {} instanceof {}", self.object(depth), self.pick(&["B", "C", "Op", "Runnable"])),
            4 => format!("{}.next {} null", self.object(depth), self.pick(&["==", "!="])),
            5 => format!("!({})", self.condition(depth - 1)),
            _ => format!("({} {} {})", self.condition(depth - 1), self.pick(&["&&", "||"]), self.condition(depth - 1)),
        }
    }

    /// An expression of the type at this index of [`TYPES`].
    pub fn number(&mut self, kind: usize, depth: u32) -> String {
        let ((name, letter), is_integer) = (TYPES[kind], kind < 2);
        let Some(below) = depth.checked_sub(1) else {
            let edges = [
                "0",
                "1",
                "-1",
                "7",
                "-64",
                "1000003",
                "Integer.MIN_VALUE",
                "Long.MAX_VALUE",
                "0.5",
                "-0.0",
                "1e30",
                "Double.NaN",
            ];
            return if self.random.u8(..3) == 0 {
                format!("(({name}) {})", self.pick(&edges))
            } else {
                self.variable(letter)
            };
        };
        let other = self.random.usize(..4);
        match self.random.u8(..28) {
            0..4 => {
                format!("({} {} {})", self.number(kind, below), self.pick(&["+", "-", "*"]), self.number(kind, below))
            }
            4 if is_integer => format!(
                "({} {} ({} | {}))",
                self.number(kind, below),
                self.pick(&["/", "%"]),
                self.number(kind, below),
                self.pick(&[0, 1, 1, 1, 1])
            ),
            4 => format!("({} {} {})", self.number(kind, below), self.pick(&["/", "%"]), self.number(kind, below)),
            5 | 6 if is_integer => format!(
                "({} {} {})",
                self.number(kind, below),
                self.pick(&["&", "|", "^", "<<", ">>", ">>>"]),
                self.number(0, below)
            ),
            7 => format!("(({name}) {})", self.number(other, below)),
            8 => format!("(({name}) ({}) {})", self.pick(&["byte", "char", "short"]), self.number(0, below)),
            9 => format!("{}.{letter}", self.object(below)),
            10 => format!("{letter}s[{} & {}]", self.number(0, below), self.pick(&[7, 7, 7, 7, 7, 7, 8])),
            11 => format!("({} ? {} : {})", self.condition(below), self.number(kind, below), self.number(kind, below)),
            12 => format!(
                "(({name}) (({}) {}).apply({}))",
                self.pick(&["A", "Op", "A", "Op", "B"]),
                self.object(below),
                self.number(0, below)
            ),
            13 => format!(
                "(({name}) {}.wide({}, {}, i1, l0))",
                self.object(below),
                self.number(1, below),
                self.number(3, below)
            ),
            15 => format!("(({name}) caught({}, {}))", self.number(0, below), self.number(1, below)),
            16 => format!("(({name}) nested({}, {}))", self.number(3, below), self.object(below)),
            14 => format!(
                "Math.{}({}, {})",
                self.pick(&["min", "max"]),
                self.number(kind, below),
                self.number(kind, below)
            ),
            17 if is_integer => format!(
                "({} {} ({name}) {})",
                self.number(kind, below),
                self.pick(&["/", "%"]),
                self.pick(&[
                    "2",
                    "3",
                    "-7",
                    "16",
                    "-64",
                    "641",
                    "1000003",
                    "-1",
                    "Integer.MIN_VALUE",
                    "Long.MIN_VALUE",
                    "Long.MAX_VALUE"
                ])
            ),
            18 => format!(
                "(({name}) {}.{})",
                self.pair(below),
                self.pick(&["x", "y", "z", "a.i", "tried(i0)", "scaled(i1 | 1)", "scaled(i0 % 701)"])
            ),
            19 => format!("(({name}) total({}, {}, i1))", self.number(0, below), self.number(0, below)),
            20 if self.random.bool() => format!("(({name}) late.get({}))", self.number(0, below)),
            20 => format!("(({name}) applied(leaf, applied({}, i0)))", self.object(below)),
            21 => format!("(({name}) handled({}, {}))", self.object(below), self.number(0, below)),
            22 => format!("(({name}) (int) FIELD.getAndAdd({}, {}))", self.object(below), self.number(0, below)),
            23 => format!("(({name}) (\"x\" + {} + i0).hashCode())", self.number(other & 1, below)),
            24 => format!("(({name}) absorbs({}))", self.number(0, below)),
            25 => format!("{letter}s.clone()[{} & 7]", self.number(0, below)),
            26 => format!("({letter}0 > {letter}1 ? {letter}0 - {} : {})", self.number(kind, 0), self.number(kind, 0)),
            _ => format!("({}{})", self.variable(letter), self.pick(&["++", "--", " *= 3"])),
        }
    }
}
