//! Random loops that may run in vectors.

use super::Generator;

/// The elements of the long arrays that vector loops run over, and the type of arithmetic on them.
pub const LANES: [(&str, usize); 7] =
    [("byte", 0), ("char", 0), ("short", 0), ("int", 0), ("long", 1), ("float", 2), ("double", 3)];

impl Generator {
    /// Arithmetic on elements near a counter, which are mostly of one type.
    fn lane(&mut self, (element, kind): (&str, usize), counter: &str, depth: u32) -> String {
        let Some(below) = depth.checked_sub(1) else {
            let element = if kind == 0 && self.random.u8(..6) == 0 { self.pick(&LANES[..4]).0 } else { element };
            return if self.random.u8(..4) == 0 { self.number(kind, 0) } else { self.element(element, counter) };
        };
        let [left, right] = [below, self.random.u32(..=below)].map(|depth| self.lane((element, kind), counter, depth));
        match (self.random.u8(..8), kind) {
            (0, 0 | 1) => format!("({left} {} {})", self.pick(&["<<", ">>", ">>>"]), self.pick(&[1, 7, 17, 33, -1])),
            (1 | 2, 0 | 1) => format!("({left} {} {right})", self.pick(&["&", "|", "^"])),
            (3, 0) => format!("Math.{}({left}, {right})", self.pick(&["min", "max"])),
            (4, 0) => format!("(({}) {left})", self.pick(&["byte", "char", "short"])),
            (0 | 1, _) => format!("({left} / {right})"),
            (2, 2) => format!("({left} + {})", self.element("int", counter)),
            (2, _) => format!("Math.sqrt({left})"),
            _ => format!("({left} {} {right})", self.pick(&["+", "-", "*"])),
        }
    }

    fn element(&mut self, element: &str, counter: &str) -> String {
        let offset = self.pick(&["", "", "", " + 1", " + 3", " + 7", " + 8", " + 31", " + 32", " + i1"]);
        format!("{element}{}[{counter}{offset}]", self.pick(&["P", "Q"]))
    }

    /// A method with a loop that may run in vectors. Its two arrays of each type may be the same.
    pub fn vector_method(&mut self, name: &str) -> String {
        let lane @ (element, kind) = self.pick(&LANES);
        let statements: Vec<_> = (0..self.random.u8(1..3))
            .map(|_| {
                let depth = self.random.u32(..3);
                let value = self.lane(lane, "k", depth);
                match kind == 0 && self.random.u8(..4) == 0 {
                    true => format!("total += {value};"),
                    false => format!("{} = ({element}) {value};", self.element(element, "k")),
                }
            })
            .collect();
        let arrays: String = LANES
            .iter()
            .map(|(it, _)| format!("{it}[] {it}P = {it}Lanes[0], {it}Q = {it}Lanes[i0 >> 1 & 1]; "))
            .collect();
        format!(
            "static void {name}(int i0, long l0, float f0, double d0) {{ {arrays}
            int i1 = i0 & 15, total = i0, end = {}; long l1 = ~l0; float f1 = i1; double d1 = d0 / 3;
            for (int k = 0; k < 240; k += 7) {element}P[k] = {element}Q[k + (i0 & 7)] = ({element}) (k * 1237 + i0 * 7919);
            for (int k = {}; k {} end; k++) {{ {} }}
            mix(total + java.util.Arrays.deepHashCode({element}Lanes)); }}\n",
            self.pick(&["200", "150 + (i0 & 63)", "i0 % 97 == 0 ? i0 % 300 : 190"]),
            self.pick(&["0", "5", "i0 & 3"]),
            self.pick(&["<", "<", "<="]),
            statements.join(" ")
        )
    }
}
