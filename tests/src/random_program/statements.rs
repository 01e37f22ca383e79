//! Random statements.

use super::{Generator, TYPES};

impl Generator {
    /// A loop whose counter indexes an array, and may leave its bounds or wrap round.
    pub fn counted_loop(&mut self, name: &str, depth: u32) -> String {
        let (step, slack) =
            (self.pick(&["1", "1", "1", "2", "3", "(i1 & 3) + 1"]), self.pick(&["0", "0", "1", "(i0 & 1)"]));
        let (head, index) = match self.random.u8(..8) {
            0..3 => (format!("= {slack}; {name} < row.length - 1; {name} += {step}"), name.to_owned()),
            3 => (format!("= 0; {name} <= 10 + {slack}; {name} += {step}"), name.to_owned()),
            4 => (format!("= row.length - 2; {name} >= {slack}; {name} -= {step}"), name.to_owned()),
            5 => (format!("= 10; {name} > (i0 & 15) - 1; {name} -= {step}"), name.to_owned()),
            6 => (format!("= i0, {name}s = i0; {name} < {name}s + 9; {name} += {step}"), format!("{name} + -{name}s")),
            _ => (
                format!("= Integer.MAX_VALUE - 10; {name} < Integer.MAX_VALUE - {slack}; {name} += {step}"),
                format!("{name} + (Integer.MIN_VALUE + 11)"),
            ),
        };
        let offset = self.pick(&["", "", " + 1", " - 1"]);
        let rest = if self.random.bool() { self.block(depth) } else { String::new() };
        format!(
            "for (int {name} {head}) {{ row[{index}{offset}] += {}; text[{index}] ^= row[0] + o0.i; {rest} }}",
            self.number(0, 1)
        )
    }

    pub fn block(&mut self, depth: u32) -> String {
        let statements: Vec<_> = (0..self.random.usize(1..4)).map(|_| self.statement(depth)).collect();
        format!("{{\n{}\n}}", statements.join("\n"))
    }

    pub fn statement(&mut self, depth: u32) -> String {
        let kind = self.random.usize(..4);
        let letter = TYPES[kind].1;
        self.names += 1;
        let (name, below) = (format!("n{}", self.names), depth.saturating_sub(1));
        match self.random.u8(..if depth == 0 { 14 } else { 28 }).wrapping_sub(4) {
            255 => format!("{} = {};", self.variable('p'), self.pair(2)),
            254 => format!("{}.{} += {};", self.variable('p'), self.pick(&["x", "y", "z"]), self.number(0, 2)),
            253 => self.pick(&["p0.inner = p1; i0 += p0.inner.x;", "p1.a = o0;", "if (p0 == p1) i1++;"]).into(),
            252 => format!(
                "System.arraycopy(row, {} & 3, row, 2, {} & 7 | si >> 12 & 2);",
                self.number(0, 1),
                self.number(0, 1)
            ),
            18..21 => self.counted_loop(&name, 0),
            0..3 => format!("{} {} {};", self.variable(letter), self.pick(&["=", "+=", "-="]), self.number(kind, 3)),
            3 => format!("{letter}s[{} & 7] += {};", self.number(0, 1), self.number(kind, 2)),
            4 => format!(
                "{}.{} += {};",
                self.object(1),
                self.pick(&["i", "l", "f", "d", "b", "c", "v"]),
                self.number(kind, 2)
            ),
            5 => format!("{} = {};", self.variable('o'), self.object(2)),
            6 => format!("{} = {};", self.pick(&["o0.next", "objects[i0 & 3]", "objects[i1 & 3]"]), self.object(2)),
            7 => format!("mix({});", self.number(kind, 3)),
            8 if self.method > 0 => format!(
                "l0 += m{}({}, l1, f0, {}, {}, objects);",
                self.random.usize(..self.method),
                self.number(0, 1),
                self.number(3, 1),
                self.object(1)
            ),
            8 | 9 => format!("si += {}.locked({} | 1) + new byte[i0 & 31].length;", self.object(1), self.number(0, 1)),
            10 | 11 => format!("if ({}) {} else {}", self.condition(1), self.block(below), self.block(below)),
            12 | 13 => format!(
                "for (int {name} = 0; {name} < (i1 & 3) + 1 && {name} < 4; {name}++) {{ if ({}) {}; {} }}",
                self.condition(0),
                self.pick(&["break", "continue"]),
                self.block(below)
            ),
            14 => format!(
                "try {} catch ({} {name}) {}",
                self.block(below),
                self.pick(&["RuntimeException", "ArithmeticException", "ClassCastException"]),
                self.block(below)
            ),
            15 => format!("try {} finally {{ mix(i0 + l0); }}", self.block(below)),
            21..24 => format!(
                "try {{ {} {} {} }} catch ({} {name}) {{ i1 += {name}.code; {} }}",
                self.block(below),
                self.pick(&[
                    "i0 += signals(i0 + i1);",
                    "i1 += passes(i0);",
                    "l1 += guarded(i0);",
                    "if ((i0 & 3) == 1) throw new Urgent(i1);",
                    "synchronized (o0) { l0 += signals(i1); }",
                    "for (int k = 0; k < 3; k++) i1 += signals(i0 + k);",
                ]),
                self.block(0),
                self.pick(&["Signal", "Signal", "Signal", "Urgent"]),
                self.block(below)
            ),
            16 => format!("synchronized ({}) {}", self.object(0), self.block(below)),
            _ => format!(
                "switch ({} % 5) {{ case 0: {} case 1: case -2: {} break; case 3: case 4: break; default: {} }}",
                self.number(0, 1),
                self.block(below),
                self.block(0),
                self.block(0)
            ),
        }
    }
}
