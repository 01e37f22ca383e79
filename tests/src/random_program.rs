//! Seeded random Java programs, to compare the tiers with HotSpot.
//!
//! Each has a few methods that mix arithmetic on edge values, loops, vectors, arrays, fields, calls,
//! type checks, allocation, handles, locks and exceptions. It runs them many times, on inputs that change late, so
//! that compiled code meets what its profile never saw, and prints a running checksum.

use std::fmt::Write;

use fastrand::Rng;

const METHODS: usize = 6;
const TYPES: [(&str, char); 4] = [("int", 'i'), ("long", 'l'), ("float", 'f'), ("double", 'd')];

/// The elements of the long arrays that vector loops run over, and the type of arithmetic on them.
const LANES: [(&str, usize); 7] =
    [("byte", 0), ("char", 0), ("short", 0), ("int", 0), ("long", 1), ("float", 2), ("double", 3)];

const SUPPORT: &str = r#"
    interface Op { int apply(int x); default long wide(long a, double b, int c, long d) { return a ^ (long) b + c - d; } }
    static class A implements Op { int i; long l; float f; double d; byte b; char c; volatile int v; A next;
        A(int x) { i = x; l = x * 3L; } public int apply(int x) { return x + i; } synchronized int locked(int x) { return i / x; } }
    static class B extends A { B(int x) { super(x ^ 5); } public int apply(int x) { return x * 31 - super.apply(x); } }
    static final class C extends B { C(int x) { super(-x); } public int apply(int x) { if (x % 97 == 0) throw new IllegalStateException(); return x >>> 3; } }
    static long sum; static int si; static A kept = new A(1);
    static void mix(long x) { sum = (sum ^ x) * 0x9e3779b97f4a7c15L + 7; }
    static void mix(double x) { mix(Double.doubleToLongBits(x)); }
    static int fragile(int x) { if (x % 5 == 0) throw new IllegalStateException(); return x + 1; }
    static int caught(int x, long y) { try { return fragile(x); } catch (IllegalStateException e) { return x - (int) y; } }
    static synchronized double nested(double x, A a) { try { return x + caught(a.i, a.l) + a.apply(a.i); } finally { si++; } }
    static final class Pair { int x; long y; byte z; A a; Pair inner; Pair(int x, long y, A a) { this.x = x; this.y = y; this.a = a; }
        synchronized int scaled(int by) { z += by; return x / by + a.i; } synchronized int tried(int v) { try { return fragile(v); } catch (IllegalStateException e) { return 9; } }
        Pair plus(Pair p) { return new Pair(x + p.x, y ^ p.y, p.a); } }
    static class Late { int get(int x) { return x + 3; } } static class Later extends Late { int get(int x) { return x * 5; } }
    static class Leaf extends B { Leaf() { super(4); } } static class Bud extends Leaf { public int apply(int x) { return ~x; } }
    static Leaf leaf = new Leaf(); static int applied(A a, int x) { return a.apply(x); }
    static Late late = new Late(); static int[] row = new int[12]; static char[] text = new char[12];
    static int total(int... values) { int total = 0; for (int value : values) total = total * 31 + value; return total + values[0]; }
    static final java.lang.invoke.MethodHandle APPLY; static final java.lang.invoke.VarHandle FIELD;
    static { try { var lookup = java.lang.invoke.MethodHandles.lookup(); FIELD = lookup.findVarHandle(A.class, "v", int.class);
        APPLY = lookup.findVirtual(B.class, "apply", java.lang.invoke.MethodType.methodType(int.class, int.class)); } catch (Exception e) { throw new Error(e); } }
    static long handled(Object o, int x) { try { return (long) APPLY.invoke(o, x); } catch (ClassCastException e) { return -1; } catch (Throwable e) { return -2; } }
    static class Signal extends RuntimeException { int code; Signal(int code) { super(null, null, false, false); this.code = code; } }
    static final class Urgent extends Signal { Urgent(int code) { super(code); } } static final Signal STOP = new Signal(77);
    static int signals(int x) { if ((x & 7) == 0) throw STOP; if ((x & 7) == 1) throw new Urgent(x); return x ^ 9; }
    static int passes(int x) { try { return signals(x) + 1; } finally { si += 3; } }
    static synchronized int guarded(int x) { return signals(x) - 1; }
    static int absorbs(int x) { try { return passes(x); } catch (Urgent e) { return e.code; } catch (Signal e) { return -x; } }
    static A make(int kind, int x) { return kind == 0 ? new A(x) : kind == 1 ? new B(x) : kind == 2 ? new C(x) : null; }
"#;

struct Generator {
    random: Rng,
    /// The methods before this one may be called.
    method: usize,
    names: usize,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn variable(&mut self, letter: char) -> String {
        format!("{letter}{}", self.random.u8(..2))
    }

    fn object(&mut self, depth: u32) -> String {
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
    fn pair(&mut self, depth: u32) -> String {
        match self.random.u8(..if depth == 0 { 2 } else { 5 }) {
            0..2 => self.variable('p'),
            2 => format!("{}.plus({})", self.pair(depth - 1), self.pair(depth - 1)),
            _ => format!("new Pair({}, l0, {})", self.number(0, depth - 1), self.object(depth - 1)),
        }
    }

    /// A loop whose counter indexes an array, and may leave its bounds or wrap round.
    fn counted_loop(&mut self, name: &str, depth: u32) -> String {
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
    fn vector_method(&mut self, name: &str) -> String {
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

    fn condition(&mut self, depth: u32) -> String {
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
    fn number(&mut self, kind: usize, depth: u32) -> String {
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

    fn block(&mut self, depth: u32) -> String {
        let statements: Vec<_> = (0..self.random.usize(1..4)).map(|_| self.statement(depth)).collect();
        format!("{{\n{}\n}}", statements.join("\n"))
    }

    fn statement(&mut self, depth: u32) -> String {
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

/// The source of a class with a `main` method.
pub fn generate(class: &str, seed: u64) -> String {
    let mut generator = Generator { random: Rng::with_seed(seed), method: 0, names: 0 };
    let mut text =
        format!("@SuppressWarnings({{\"cast\", \"fallthrough\", \"divzero\"}})\npublic class {class} {{{SUPPORT}");
    TYPES.iter().for_each(|(name, letter)| _ = writeln!(text, "static final {name}[] {letter}s = new {name}[8];"));
    LANES.iter().for_each(|(name, _)| _ = writeln!(text, "static final {name}[][] {name}Lanes = new {name}[2][256];"));
    for method in 0..METHODS {
        generator.method = method;
        text += &generator.vector_method(&format!("v{method}"));
        _ = writeln!(text, "static long m{method}(int i0, long l0, float f0, double d0, A o0, A[] objects) {{");
        text += "int i1 = i0 >> 2; long l1 = l0 * i0; float f1 = i1; double d1 = d0 / 3; A o1 = objects[i0 & 3];\n";
        text += "Pair p0 = new Pair(i0, l0, o0), p1 = new Pair(i1, l1, kept);\n";
        (0..generator.random.usize(1..4)).for_each(|_| text += &generator.statement(method as u32 % 3 + 1));
        text += "mix(f0 + f1 + d0 + d1); return i0 + i1 + l0 + l1 + o1.i + p0.x + p1.y + p1.z + row[3] + text[5]; }\n";
    }
    text += "public static void main(String[] args) throws Exception { for (int n = 0; n < 3000; n++) {
        int kinds = 1 + n / 750, x = n < 1500 ? n : n * 0x9e3779b9;
        A[] objects = n > 2700 && n % 5 == 0 ? new B[4] : new A[4];
        for (int k = 0; k < 4; k++) objects[k] = n > 2700 ? new B(k) : make((n + k) % Math.min(kinds, 3), x + k);
        if (n == 2000) late = (Late) Class.forName(Late.class.getName() + \"r\").getDeclaredConstructor().newInstance();
        if (n == 2200) leaf = (Leaf) Class.forName(Leaf.class.getName().replace(\"Leaf\", \"Bud\")).getDeclaredConstructor().newInstance();
        if (n > 2400) row = new int[12 - n % 7 / 6];
        kept = make(n % 2, n); java.util.Arrays.fill(fs, n); java.util.Arrays.fill(ds, -n);\n";
    for method in 0..METHODS {
        let calls = [
            format!("mix(m{method}(x, sum, x / 8f, n - 900.5, make(n % kinds, n), objects))"),
            format!("if (n % 11 == {method}) v{method}(x, sum, x / 8f, n - 900.5)"),
        ];
        for call in calls {
            _ = writeln!(
                text,
                "try {{ {call}; }} catch (Signal e) {{ mix(e.code); }} \
                catch (RuntimeException e) {{ mix(e.getClass().getName().hashCode() + e.getStackTrace()[0].getLineNumber()); }}"
            );
        }
    }
    text + "if (n % 300 == 299) System.out.println(sum + \" \" + si); } } }\n"
}
