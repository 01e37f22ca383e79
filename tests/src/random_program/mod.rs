//! Seeded random Java programs, to compare the tiers with HotSpot.
//!
//! Each has a few methods that mix arithmetic on edge values, loops, vectors, arrays, fields, calls,
//! type checks, allocation, handles, locks and exceptions. It runs them many times, on inputs that change late, so
//! that compiled code meets what its profile never saw, and prints a running checksum.

mod expressions;
mod hazards;
mod library;
mod statements;
mod vectors;

use std::fmt::Write;

use fastrand::Rng;
use vectors::LANES;

const METHODS: usize = 6;
/// For each method, so many small ones that each put one pass to the test.
const HAZARDS: usize = 3;
const PARAMETERS: &str = "(int i0, long l0, float f0, double d0, A o0, A[] objects)";
/// How a method starts and ends. Every statement may use these variables.
const LOCALS: &str = "int i1 = i0 >> 2; long l1 = l0 * i0; float f1 = i1; double d1 = d0 / 3; A o1 = objects[i0 & 3];
    Pair p0 = new Pair(i0, l0, o0), p1 = new Pair(i1, l1, kept);\n";
const RESULT: &str =
    "mix(f0 + f1 + d0 + d1); return i0 + i1 + l0 + l1 + o1.i + p0.x + p1.y + p1.z + row[3] + text[5]; }\n";
const TYPES: [(&str, char); 4] = [("int", 'i'), ("long", 'l'), ("float", 'f'), ("double", 'd')];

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
    static int id(int x) { return x; } static long id(long x) { return x; } static int rare(int x) { return x == 0x7ead ? si++ : x; }
    static final class Cell { int n; Object held = "x"; long wide = 5; } static final class Plain { long bits = 0x7ffffff07ffffff0L; int more = 0x7ffffff0; }
    static Cell cell = new Cell(); static Plain plain = new Plain(); static Integer boxed = 0x7ffffff0; static Object sink;
    static Object[] things = {cell, plain, boxed, new int[] {1, 2, 3}, new long[] {-1}, new Object[] {"y"}, new B(3), new byte[] {7}, new boolean[1], null};
    static Object held(Object o, boolean is) { return is ? ((Cell) o).held : null; }
    static Object first(Object o, boolean is) { return is ? ((Object[]) o)[0] : null; }
    static int third(Object o, boolean is) { return is ? ((int[]) o)[2] : 0; }
    static int through(Object o, boolean is) { return is ? ((A) o).apply(3) : 0; }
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
}

/// The source of a class with a `main` method.
pub fn generate(class: &str, seed: u64) -> String {
    let mut generator = Generator { random: Rng::with_seed(seed), method: 0, names: 0 };
    let mut text =
        format!("@SuppressWarnings({{\"cast\", \"fallthrough\", \"divzero\"}})\npublic class {class} {{{SUPPORT}");
    for (name, letter) in TYPES {
        _ = writeln!(text, "static final {name}[] {letter}s = new {name}[8];");
    }
    for (name, _) in LANES {
        _ = writeln!(text, "static final {name}[][] {name}Lanes = new {name}[2][256];");
    }
    for method in 0..METHODS {
        generator.method = method;
        text += &generator.vector_method(&format!("v{method}"));
        for hazard in 0..HAZARDS {
            text += &generator.hazard_method(&format!("h{method}_{hazard}"));
        }
        text += &generator.long_running_method(&format!("r{method}"));
        _ = writeln!(text, "static long m{method}{PARAMETERS} {{");
        text += LOCALS;
        for _ in 0..generator.random.usize(1..4) {
            text += &generator.statement(method as u32 % 3 + 1);
        }
        text += RESULT;
    }
    text += library::SUPPORT;
    let library_methods = generator.library_methods();
    for (name, body) in &library_methods {
        text += &hazards::method(name, body);
    }
    text += "public static void main(String[] args) throws Exception { for (int n = 0; n < 3000; n++) {
        int kinds = 1 + n / 750, x = n < 1500 ? n : n * 0x9e3779b9;
        A[] objects = n > 2700 && n % 5 == 0 ? new B[4] : new A[4];
        for (int k = 0; k < 4; k++) objects[k] = n > 2700 ? new B(k) : make((n + k) % Math.min(kinds, 3), x + k);
        if (n == 2000) late = (Late) Class.forName(Late.class.getName() + \"r\").getDeclaredConstructor().newInstance();
        if (n == 2200) leaf = (Leaf) Class.forName(Leaf.class.getName().replace(\"Leaf\", \"Bud\")).getDeclaredConstructor().newInstance();
        if (n > 2400) row = new int[12 - n % 7 / 6];
        for (int k = 0; k < things.length; k++) { Object o = things[k]; sink = held(o, o instanceof Cell); sink = first(o, o instanceof Object[]);
            si += third(o, o instanceof int[]) + through(o, o instanceof A); }
        kept = make(n % 2, n); java.util.Arrays.fill(fs, n); java.util.Arrays.fill(ds, -n);\n";
    let mut calls = Vec::new();
    for method in 0..METHODS {
        let arguments = "(x, sum, x / 8f, n - 900.5, make(n % kinds, n), objects)";
        calls.extend([
            format!("mix(m{method}{arguments})"),
            format!("if (n % 11 == {method}) v{method}(x, sum, x / 8f, n - 900.5)"),
            format!("if (n % 1400 == 200 + {method}) mix(r{method}{arguments})"),
        ]);
        calls.extend((0..HAZARDS).map(|hazard| format!("mix(h{method}_{hazard}{})", hazards::ARGUMENTS)));
    }
    calls.extend(library_methods.map(|(name, _)| format!("mix({name}{})", hazards::ARGUMENTS)));
    for call in calls {
        _ = writeln!(
            text,
            "try {{ {call}; }} catch (Signal e) {{ mix(e.code); }} \
            catch (RuntimeException e) {{ mix(e.getClass().getName().hashCode() + e.getStackTrace()[0].getLineNumber()); }}"
        );
    }
    text + "if (n % 300 == 299) System.out.println(sum + \" \" + si); } } }\n"
}
