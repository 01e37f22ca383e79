//! Small methods in the shapes where a pass is most likely to go wrong.
//!
//! A large random method soon throws, and hides a wrong value behind its others. Each of these does one thing,
//! on an input `x` and the round `n`, and returns all that it computed.

use super::{Generator, LOCALS, PARAMETERS, RESULT};

const RELATIONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];
const OPERATORS: [&str; 9] = ["+", "-", "*", "&", "|", "^", "<<", ">>", ">>>"];
/// Numbers at which a rule about ranges, widths or signs changes its answer.
const EDGES: [i64; 20] =
    [0, 1, -1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 127, 128, 255, 65535, 65536, i32::MAX as i64, i32::MIN as i64];

/// The arguments with which each is called.
pub const ARGUMENTS: &str = "(x, n, objects[n & 3], objects[x >> 3 & 3])";

pub fn method(name: &str, body: &str) -> String {
    format!(
        "static long {name}(int x, int n, A a, A b) {{ long r = 0; int s = x >> 4; int[] u = is, w = (n & 2) == 0 ? is : row;
        {body} return r * 31 + s; }}\n"
    )
}

impl Generator {
    pub fn hazard_method(&mut self, name: &str) -> String {
        let body = match self.random.u8(..13) {
            0 => self.state_machine(),
            1 => self.guarded_invariant(),
            2 => self.repeat(3..8, Generator::memory_access),
            3 => self.memory_in_loop(),
            4 => self.captive_objects(),
            5 => self.repeat(6..12, Generator::identity),
            6 => self.repeat(2..5, Generator::choice),
            7 => self.repeat(3..6, Generator::type_test),
            8 => self.repeat(12..24, Generator::constant_operation),
            9 => self.repeat(4..8, Generator::floating_comparison),
            10 => self.rare_escapes(),
            11 => self.long_loop(),
            _ => self.range_at_its_edge(),
        };
        method(name, &body)
    }

    /// It is called so seldom that it is entered in one of its loops.
    pub fn long_running_method(&mut self, name: &str) -> String {
        let [before, inner, after] = [0, 1, 0].map(|depth| self.block(depth));
        format!(
            "static long {name}{PARAMETERS} {{ {LOCALS} Object any = things[i0 & 7]; int[][] grid = new int[3][5];
            for (int outer = 0; outer < 30; outer++) try {{ {before}
                for (int round = 0; round < 70; round++) {{ grid[1][round % 5] += i1; sink = held(any, any instanceof Cell); {inner} }}
                {after} }} catch (RuntimeException e) {{ i1++; }}
            mix(grid[1][2]); {RESULT}"
        )
    }

    pub fn repeat(&mut self, times: std::ops::Range<usize>, statement: fn(&mut Generator) -> String) -> String {
        (0..self.random.usize(times)).map(|_| statement(self) + "\n").collect()
    }

    /// A value whose range a rule might think it knows, in a use that depends on that.
    fn use_of(&mut self, value: &str) -> String {
        match self.random.u8(..5) {
            0 | 1 => format!("({value} & 1)"),
            2 => format!("({}) {value}", self.pick(&["byte", "char", "short"])),
            3 => format!("({value} {} {} ? 3 : 5)", self.pick(&RELATIONS), self.pick(&[0, 1, 2])),
            _ => format!("(byteLanes[1][250] = (byte) {value})"),
        }
    }

    /// A loop with several back edges, most of which bring constants.
    fn state_machine(&mut self) -> String {
        let mut arms = String::new();
        for bit in 0..self.random.u8(2..5) {
            let (used, next) = (self.use_of("state"), self.pick(&["0", "1", "1", "y", "y", "state + 2"]));
            let arm = format!("r = r * 3 + {used}; state = {next};");
            arms += &match self.random.bool() {
                true => format!("if ((y >> {bit} & 1) == 0) {{ {arm} continue; }}\n"),
                false => format!("if ((y >> {bit} & 1) == 0) {{ {arm} }} else {{ state = {}; continue; }}\n", bit & 1),
            };
        }
        format!(
            "int state = {}, k = 0; while (k < 9) {{ int y = x * 77 >> k++; {arms} }} s += state;",
            self.random.u8(..2)
        )
    }

    /// An operation that doesn't vary in a loop, and is safe only under a condition that does.
    fn guarded_invariant(&mut self) -> String {
        let (object, checked) = self.pick(&[
            ("boxed", "boxed.intValue()"),
            ("plain", "plain.more"),
            ("row", "row.length"),
            ("things[n % 9]", "0"),
            ("things[n % 10]", "0"),
        ]);
        let (class, operation) = self.pick(&[
            ("Cell", "sink = held(o, is)"),
            ("Cell", "sink = held(o, is)"),
            ("Object[]", "sink = first(o, is)"),
            ("int[]", "r += third(o, is)"),
            ("A", "r += through(o, is)"),
            ("Cell", "if (is) r += ((Cell) o).wide"),
            ("Object", "if (is) r += o.getClass().getName().length()"),
            ("Object", "if (is && d != 0) r += 1000 / d + 1000L % d"),
            ("Object", "if (is && d == 0) r += u[d * 500_000_000]"),
        ]);
        format!(
            "Object o = {object}; s += {checked}; int d = n % 3, mask = o instanceof {class} ? x | 5 : 0;
            for (int k = 0; k < 9; k++) {{ boolean is = (mask >> k & 1) != 0; {operation}; {} }}",
            self.pick(&["", "", "sink = new long[k];"])
        )
    }

    /// A read or a write of a cell that others may or may not be.
    fn memory_access(&mut self) -> String {
        let cells =
            ["a.i", "b.i", "a.b", "b.b", "kept.i", "si", "u[1]", "w[1]", "u[2]", "w[n & 3]", "u[x & 3]", "cell.n"];
        let cell = self.pick(&cells);
        match self.random.u8(..9) {
            0..3 => format!("r = r * 5 + {cell};"),
            3 | 4 => format!("r += {cell}; {} += ++s; r = r * 5 + {cell};", self.pick(&cells)),
            5 => format!("r += {cell}; if ((x & 2) == 0) {cell} += s; r = r * 5 + {cell};"),
            6 => format!("r += {cell}; a.locked(1); nested(0, b); r = r * 5 + {cell};"),
            7 => format!("r += {cell}; System.arraycopy(row, 4, w, 0, 4); r = r * 5 + {cell};"),
            _ => format!("{cell} += 3; s += rare(n > 2500 ? 0x7ead : 0) + 100 / (n % 499 - 498 | n >> 31);"),
        }
    }

    fn memory_in_loop(&mut self) -> String {
        let before = self.repeat(0..3, Generator::memory_access);
        let inside = self.repeat(1..4, Generator::memory_access);
        format!("{before} for (int k = 0; k < 5; k++) {{ {inside} }}")
    }

    /// Objects that need not be made, until late rounds leave the compiled code while they are live.
    fn captive_objects(&mut self) -> String {
        let change = |this: &mut Generator| {
            let statements = [
                "p.x += s++;",
                "q.y = p.y * 3 + q.x;",
                "p.z += x;",
                "t[1] = t[0] + p.x; t[0]++;",
                "if ((x & 4) == 0) p.x = 7; else q.x ^= p.x;",
                "for (int k = 0; k < (x & 3); k++) { p.x += q.x; t[2] += k; }",
                "p.inner = q; p.inner.x++;",
                "s += p.scaled(n % 701);",
                "if (n > 2000 && n % 97 == 0) sink = p;",
                "if (n > 1000 && n % 89 == 0) r += p.x * 3 + q.y + t[1];",
                "try { s += fragile(n > 1500 ? x : 1); } catch (IllegalStateException e) { r += q.x; }",
                "synchronized (q) { q.x += t[0]; }",
                "r += p == q ? 1 : p.inner == q ? 2 : 3;",
            ];
            this.pick(&statements).to_owned()
        };
        format!(
            "Pair p = new Pair(x, n, a), q = new Pair(n, x, b); int[] t = {{x, n, 0}}; {}
            r = ((r * 7 + p.x) * 7 + p.y + p.z) * 7 + q.x * 3 + q.y + t[0] * 5 + t[1] * 11 + t[2];",
            self.repeat(3..7, change)
        )
    }

    /// Objects that escape on some ways only, after changes that a copy must have, and before others that it must get.
    fn rare_escapes(&mut self) -> String {
        let change = |this: &mut Generator| {
            let statements = [
                "p.x += s++;",
                "q.y = p.y * 3 + q.x;",
                "t[1] = t[0] + p.x; t[0]++;",
                "if ((x & 4) == 0) p.x = 7; else q.x ^= p.x;",
                "for (int k = 0; k < (x & 3); k++) { p.x += q.x; t[2] += k; }",
                "p.inner = q;",
                "s += p.scaled(n % 701);",
                "r += p == q ? 1 : p.inner == q ? 2 : 3;",
                "s += rare(n > 2500 ? 0x7ead : 0);",
            ];
            this.pick(&statements).to_owned()
        };
        let all = "((r * 7 + p.x) * 7 + p.y) * 7 + q.x * 3 + q.y + t[0] * 5 + t[1] * 11 + t[2] + box";
        let mut text =
            "Pair p = new Pair(x, n, a), q = new Pair(n, x, b); int[] t = {x, n, 0}; Integer box = x >> 24;".to_owned();
        for way in 0..self.random.u8(1..4) {
            let (before, after) = (self.repeat(0..3, change), self.repeat(0..3, change));
            let escape = self.pick(&[
                "sink = p; ((Pair) sink).x++;",
                "si++; sink = q; nested(0, b); r += sink == q ? 1 : 2;",
                "for (int k = 0; k < 2; k++) { sink = t; ((int[]) sink)[k] += 5; }",
                "if ((x & 8) == 0) sink = p; else sink = q; ((Pair) sink).y--;",
                "Pair either = (x & 8) == 0 ? p : q; either.x += 9;",
                "sink = box; r += sink == box ? 1 : 2;",
            ]);
            let end = if self.random.u8(..5) == 0 { String::new() } else { format!("return {all};") };
            text += &format!("{before} if (n % 11 == {way}) {{ {escape} {after} {end} }}\n");
        }
        format!("{text} r = {all};")
    }

    /// A counted loop with enough rounds to be unrolled, which may end where ints do.
    fn long_loop(&mut self) -> String {
        let step = self.pick(&[1, 1, 2, 3]);
        let head = match self.random.u8(..4) {
            0 => format!("= low; k < low + count; k += {step}"),
            1 => format!("= low; k <= low + count; k += {step}"),
            2 => format!("= low + count; k >= low; k -= {step}"),
            _ => format!("= low + count; k > low; k -= {step}"),
        };
        let statement = |this: &mut Generator| {
            let statements = [
                "r = r * 3 + k;",
                "{ int swap = s; s = other; other = swap + k; }",
                "u[k & 3] += w[k + 1 & 3];",
                "if ((k & 6) == 2) a.i += k; else r += b.i;",
                "s += rare(n > 2500 && k == low + 9 ? 0x7ead : 0);",
            ];
            this.pick(&statements).to_owned()
        };
        format!(
            "int count = n % 9 == 0 ? n % 7 - 1 : 70 + (n & 7), other = n;
            int low = n % 5 == 0 ? Integer.MIN_VALUE + 3 : n % 5 == 1 ? Integer.MAX_VALUE - 3 - Math.max(count, 0) : x >> 8;
            for (int k {head}) {{ {} }} r += other;",
            self.repeat(1..3, statement)
        )
    }

    /// A constant that javac doesn't see.
    fn edge(&mut self, is_long: bool) -> String {
        let edge = self.pick(&EDGES);
        if is_long { format!("id({}L)", edge << self.pick(&[0, 0, 32])) } else { format!("id({edge})") }
    }

    /// Arithmetic that a rule may fold.
    fn identity(&mut self) -> String {
        let is_long = self.random.u8(..3) == 0;
        let variable = if is_long { "(x * 0x123456789L)" } else { "(x * 0x9e3779b9)" };
        let [first, second, third] = [(); 3].map(|()| self.edge(is_long));
        let (operator, other) = (self.pick(&OPERATORS), self.pick(&OPERATORS));
        let narrow = [(); 2].map(|()| self.pick(&["(byte)", "(char)", "(short)", "(int)", "(long)"]));
        let value = match self.random.u8(..7) {
            0 => format!("{first} {operator} {second}"),
            1 => format!("{first} {} ({second} | 1)", self.pick(&["/", "%"])),
            2 => format!("({variable} {operator} {first}) {other} {second}"),
            3 => format!("{first} {operator} ({third} {other} {variable})"),
            4 => format!("{} {} {}", narrow[0], narrow[1], self.pick(&[variable, "text[n & 7]", "a.b", &first])),
            _ => {
                let (bounded, most) =
                    self.pick(&[("(x & 7)", 7), ("(x * 0x9e3779b9 >>> 29)", 7), ("(char) -(x & 1)", 65535)]);
                let bound = self.pick(&[most - 1, most, most, most + 1, 0]);
                format!("{bounded} {} id({bound}) ? 1 : 2", self.pick(&RELATIONS))
            }
        };
        format!("r = r * 33 + ({value});")
    }

    /// An operator between constants of either sign.
    fn constant_operation(&mut self) -> String {
        let is_long = self.random.u8(..3) == 0;
        let [left, right] = [(); 2].map(|()| format!("({}{})", self.pick(&["", "~"]), self.edge(is_long)));
        format!("r = r * 33 + ({left} {} {right});", self.pick(&OPERATORS))
    }

    /// A comparison of numbers that may be equal, NaN, or zeros of either sign.
    fn floating_comparison(&mut self) -> String {
        let kind = self.pick(&["float", "double"]);
        let (left, right) = (format!("({kind}) (x % 3) / (n % 4 - 1)"), format!("({kind}) (n % 5 - 2) / (s & 3)"));
        format!("r = r * 3 + ({}({left} {} {right}) ? 1 : 2);", self.pick(&["", "!"]), self.pick(&RELATIONS))
    }

    /// A branch that is hard to predict, and only chooses numbers.
    fn choice(&mut self) -> String {
        let test = format!("(x * 0x9e3779b9 >> {} & 3) {} (s & 3)", self.random.u8(8..28), self.pick(&RELATIONS));
        match self.random.u8(..3) {
            0 => format!("s = {test} ? s + 3 : s ^ n;"),
            1 => format!("if ({test}) {{ r += s; s--; }}"),
            _ => format!("{{ boolean is = {test}; if ({}is) r = r * 3 + 1; else s += n; }}", self.pick(&["", "!"])),
        }
    }

    /// A test of an object whose class is partly known, and that may be null.
    fn type_test(&mut self) -> String {
        let object = self.pick(&[
            "a",
            "(n % 5 == 0 ? null : new B(x))",
            "(n % 3 == 0 ? new A(x) : new C(x))",
            "(n % 7 == 0 ? null : boxed)",
            "things[n % 10]",
            "make(n & 3, x)",
        ]);
        let class = self.pick(&["A", "B", "C", "Op", "Integer", "Object[]", "int[]"]);
        let statement = match self.random.u8(..4) {
            0 => format!("r = r * 3 + (o instanceof {class} ? 1 : 2);"),
            1 => format!("if (o instanceof A) r = r * 3 + (o instanceof {class} ? 1 : 2) + ((A) o).apply(1);"),
            2 => "if (o == null) s++; r = r * 3 + (o != null ? 1 : 2) + (o == a ? 4 : 0);".into(),
            _ => format!("try {{ sink = ({class}) o; }} catch (ClassCastException e) {{ s++; }}"),
        };
        format!("{{ Object o = {object}; {statement} }}")
    }

    /// A counted loop that stays within its array, until in late rounds it is off by one at either end.
    fn range_at_its_edge(&mut self) -> String {
        let (step, offset) = (self.pick(&[1, 1, 1, 2, 3]), self.pick(&[0, 0, 1, -1]));
        let head = match self.random.u8(..5) {
            0 => format!("= low; k < high + 1; k += {step}"),
            1 => format!("= low; k <= high; k += {step}"),
            2 => format!("= high; k >= low; k -= {step}"),
            3 => format!("= high; k > low - 1; k -= {step}"),
            _ => format!("= {}; k {} t.length; k++", self.pick(&["0", "0", "low"]), self.pick(&["<", "<", "<="])),
        };
        let offset = if head.contains("t.length") { 0 } else { offset };
        format!(
            "int[] t = new int[13 + (x & 6) * 3]; int late = n < 2000 ? 9 : n % 8;
            int low = (late == 1 ? -1 : 0) - {offset}, high = t.length - (late == 2 ? 0 : 1) - {offset};
            try {{ for (int k {head}) {{ if (k != t.length || late < 4) r += t[k + {offset}]++ + k; }} }}
            catch (ArrayIndexOutOfBoundsException e) {{ s++; }}"
        )
    }
}
