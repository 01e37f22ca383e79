//! [Hazards](super::hazards) in the use of library classes whose meaning the compiler knows.

use super::Generator;

const CLASSES: [&str; 10] = ["Object", "A", "B", "C", "Op", "int", "void", "int[]", "Object[]", "Cloneable"];

/// Declarations that these methods use.
pub const SUPPORT: &str = "
    static Class<?>[] classes = {Object.class, A.class, C.class, Op.class, Op[].class, int.class, int[].class, Object[].class, Integer.class};
    static int unboxed(Number number) { return number.intValue() + number.hashCode(); }
";

impl Generator {
    /// One method for each kind of hazard.
    pub fn library_methods(&mut self) -> [(&'static str, String); 3] {
        [
            ("boxes", self.boxes()),
            ("atomics", self.captive_atomics()),
            ("queries", self.repeat(3..7, Generator::class_query)),
        ]
    }

    /// Boxes need not be made, until late rounds ask which object each is. The numbers cross both ends of the cache.
    fn boxes(&mut self) -> String {
        let statement = |this: &mut Generator| {
            let (late, test) = (this.random.u32(1000..2500), this.identity_test());
            match this.random.u8(..8) {
                0 => "i += s & 1;".into(),
                1 => "l = l + i - y;".into(),
                2 => "for (int k = 0; k < (x & 3); k++) l--;".into(),
                3 => "c.held = i; r += (Integer) c.held;".into(),
                4 => "r = r * 3 + unboxed(i) + unboxed(l) + (i.equals(j) ? 1 : 2);".into(),
                5 => "try { s += fragile(n > 1500 ? x : 1); } catch (IllegalStateException e) { r += j; }".into(),
                _ => format!("if (n > {late} && n % 7 == 0) r = r * 3 + ({test} ? 1 : 2);"),
            }
        };
        let (center, test) = (self.pick(&[-128, 0, 127, 127]), self.identity_test());
        format!(
            "int y = {center} + n % 5 - 2; long wide = y + ({}L << 32) * (n & 8); Integer i = y, j = y; Long l = wide;
            Cell c = new Cell(); {} if (n > 2600) r = r * 3 + ({test} ? 1 : 2); r = (r * 7 + i) * 7 + j + l;",
            self.random.u8(..2),
            self.repeat(2..6, statement)
        )
    }

    fn identity_test(&mut self) -> &'static str {
        self.pick(&["i == j", "j == Integer.valueOf(y)", "l == Long.valueOf(wide)", "c.held == i", "c.held == j"])
    }

    /// Atomics that no other thread can see, until late rounds leave the compiled code or publish one.
    fn captive_atomics(&mut self) -> String {
        let statement = |this: &mut Generator| {
            let statements = [
                "r = r * 3 + (i.compareAndSet(x & ~1, s) ? 1 : 2);",
                "r = r * 3 + i.compareAndExchange(x | 1, n) + i.getAndAdd(s);",
                "r = r * 3 + l.addAndGet(x * 0x123456789L) + l.getAndSet(r);",
                "if ((x & 4) == 0) l.lazySet(i.getAcquire()); else i.setPlain((int) l.get());",
                "for (int k = 0; k < (x & 3); k++) r += i.incrementAndGet() + l.getAndDecrement();",
                "r = r * 3 + (o.compareAndSet(n % 3 == 0 ? a : b, kept) ? 1 : 2);",
                "r = r * 3 + (o.compareAndExchange(a, null) == a ? 1 : 2);",
                "o.set(new A(n)); r += o.get().i;",
                "if (n > 1000 && n % 89 == 0) r += i.toString().hashCode() + l.toString().hashCode();",
                "if (n > 2000 && n % 97 == 0) sink = o;",
            ];
            this.pick(&statements).to_owned()
        };
        format!(
            "var i = new java.util.concurrent.atomic.AtomicInteger(x); var l = new java.util.concurrent.atomic.AtomicLong(n);
            var o = new java.util.concurrent.atomic.AtomicReference<A>(a); {}
            r = (r * 7 + i.get()) * 7 + l.get() + (o.get() == a ? 1 : o.get() == null ? 2 : 3);",
            self.repeat(3..7, statement)
        )
    }

    /// A class that is a constant, an object's, or unknown. In late rounds it may be null.
    fn some_class(&mut self) -> String {
        match self.random.u8(..6) {
            0 | 1 => format!("{}.class", self.pick(&CLASSES)),
            2 => format!("{}.getClass()", self.pick(&["a", "things[n % 9]", "new B(x)"])),
            3 => "(n > 2500 && n % 13 == 0 ? null : classes[n / 9 % 9])".into(),
            _ => format!("classes[n / {} % 9]", self.pick(&[1, 9, 81])),
        }
    }

    fn class_query(&mut self) -> String {
        let (class, other) = (self.some_class(), self.some_class());
        let object = self.pick(&["a", "things[n % 10]", "make(n & 3, x)", "null"]);
        let test = match self.random.u8(..7) {
            0 | 1 => format!("c.isAssignableFrom({other})"),
            2 | 3 => format!("c.isInstance({object})"),
            4 => format!("c.{}()", self.pick(&["isArray", "isInterface", "isPrimitive"])),
            5 => format!("(r += c.getModifiers()) > 0 && c == {other}"),
            _ => format!("c.cast({object}) instanceof A"),
        };
        format!(
            "try {{ Class<?> c = {class}; r = r * 3 + ({test} ? 1 : 2); }}
            catch (ClassCastException | NullPointerException e) {{ s++; }}"
        )
    }
}
