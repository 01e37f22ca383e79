import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.function.*;
import java.util.zip.Adler32;
import javax.crypto.Cipher;
import javax.crypto.spec.*;

/** One idiom of everyday Java each, to find where the compilers fall far behind. Prints as {@link Kernels} does. */
public final class Idioms {
    static final byte[] DATA = new byte[1 << 18];
    static {
        new Random(1).nextBytes(DATA);
    }

    record Point(int x, int y, String name) {}

    public static class Bean {
        public int value;

        public int twice(int x) {
            return 2 * x + value;
        }
    }

    interface Shape {
        int area();
    }

    record S1(int a) implements Shape {
        public int area() {
            return a;
        }
    }

    record S2(int a) implements Shape {
        public int area() {
            return a * 2;
        }
    }

    record S3(int a) implements Shape {
        public int area() {
            return a * 3;
        }
    }

    record S4(int a) implements Shape {
        public int area() {
            return a + 4;
        }
    }

    static final class Stop extends RuntimeException {
        private static final long serialVersionUID = 1;

        Stop() {
            super(null, null, false, false);
        }
    }

    static final Stop STOP = new Stop();

    static int stopAt(int i) {
        if ((i & 3) == 0) throw STOP;
        return i;
    }

    static final ThreadLocal<int[]> LOCAL = ThreadLocal.withInitial(() -> new int[1]);

    enum Color { RED, GREEN, BLUE }

    static int shared;

    static long digest(String name) throws Exception {
        return MessageDigest.getInstance(name).digest(DATA)[0];
    }

    static long onThreads(Runnable work) throws Exception {
        Thread[] ts = {new Thread(work), new Thread(work)};
        for (Thread t : ts) t.start();
        for (Thread t : ts) t.join();
        return 1;
    }

    public static void main(String[] args) throws Exception {
        Kernels.time("vector-int", () -> {
            int[] a = new int[4096], b = new int[4096];
            for (int i = 0; i < a.length; i++) b[i] = i;
            for (int r = 0; r < 200; r++)
                for (int i = 0; i < a.length; i++) a[i] += b[i] * 3;
            return a[77];
        });
        Kernels.time("vector-float", () -> {
            float[] a = new float[4096], b = new float[4096];
            Arrays.fill(b, 1.5f);
            for (int r = 0; r < 200; r++)
                for (int i = 0; i < a.length; i++) a[i] = a[i] * 0.5f + b[i];
            return (long) a[77];
        });
        Kernels.time("sum-int", () -> {
            int[] a = new int[4096];
            Arrays.fill(a, 3);
            int s = 0;
            for (int r = 0; r < 200; r++)
                for (int x : a) s += x;
            return s;
        });
        Kernels.time("xor-bytes", () -> {
            byte[] out = new byte[DATA.length];
            for (int r = 0; r < 4; r++)
                for (int i = 0; i < out.length; i++) out[i] ^= DATA[i];
            return out[5];
        });
        Kernels.time("sha256", () -> digest("SHA-256"));
        Kernels.time("sha1", () -> digest("SHA-1"));
        Kernels.time("sha512", () -> digest("SHA-512"));
        Kernels.time("md5", () -> digest("MD5"));
        Kernels.time("aes-gcm", () -> {
            Cipher c = Cipher.getInstance("AES/GCM/NoPadding");
            c.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(new byte[16], "AES"), new GCMParameterSpec(128, new byte[12]));
            long s = 0;
            for (int i = 0; i < DATA.length; i += 4096) s += c.update(DATA, i, 4096).length;
            return s + c.doFinal()[3];
        });
        Kernels.time("aes-cbc", () -> {
            Cipher c = Cipher.getInstance("AES/CBC/NoPadding");
            c.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(new byte[16], "AES"), new IvParameterSpec(new byte[16]));
            long s = 0;
            for (int i = 0; i < DATA.length; i += 4096) s += c.update(DATA, i, 4096)[1];
            return s;
        });
        Kernels.time("base64", () -> Base64.getDecoder().decode(Base64.getEncoder().encode(DATA)).length);
        Kernels.time("adler", () -> {
            Adler32 a = new Adler32();
            a.update(DATA);
            return a.getValue();
        });
        Kernels.time("format", () -> {
            long s = 0;
            for (int i = 0; i < 2000; i++) s += String.format("%d: %s %.2f", i, "x", i / 7.0).length();
            return s;
        });
        Kernels.time("doubles", () -> {
            double s = 0;
            for (int i = 0; i < 5000; i++) s += Double.parseDouble(Double.toString(i / 7.0));
            return (long) s;
        });
        Kernels.time("decimal", () -> {
            BigDecimal s = BigDecimal.ZERO;
            for (int i = 1; i < 20000; i++) s = s.add(BigDecimal.valueOf(i, 2).multiply(new BigDecimal("1.19")).setScale(2, RoundingMode.HALF_UP));
            return s.longValue();
        });
        Kernels.time("dates", () -> {
            long s = 0;
            for (int i = 0; i < 2000; i++)
                s += Instant.parse(DateTimeFormatter.ISO_INSTANT.format(Instant.ofEpochSecond(i * 99991L))).atZone(ZoneOffset.UTC).getDayOfYear();
            return s;
        });
        String text = "Größe: żółć 日本語 and plain text, line after line\n".repeat(2000),
               plain = "plain text, line after line, with words\n".repeat(2000);
        Kernels.time("utf8", () -> new String(text.getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8).length());
        Kernels.time("utf16-search", () -> {
            long s = 0;
            for (int at = 0; (at = text.indexOf("line\n", at + 1)) > 0;) s += text.indexOf('日', at);
            return s + text.compareTo(text + "x");
        });
        Kernels.time("read-lines", () -> {
            long s = 0;
            BufferedReader r = new BufferedReader(
                    new java.io.InputStreamReader(new ByteArrayInputStream(plain.getBytes(StandardCharsets.ISO_8859_1)), StandardCharsets.UTF_8));
            for (String l; (l = r.readLine()) != null;) s += l.split(" ").length;
            return s;
        });
        Kernels.time("reflect-call", () -> {
            Method m = Bean.class.getMethod("twice", int.class);
            Field f = Bean.class.getField("value");
            Bean b = new Bean();
            long s = 0;
            for (int i = 0; i < 50000; i++) {
                f.setInt(b, i);
                s += (Integer) m.invoke(b, i);
            }
            return s;
        });
        Kernels.time("reflect-lookup", () -> {
            long s = 0;
            for (int i = 0; i < 10000; i++)
                s += Bean.class.getMethod("twice", int.class).getModifiers() + Class.forName("Idioms$Bean").getModifiers()
                        + Bean.class.getSimpleName().length();
            return s;
        });
        Kernels.time("reflect-array", () -> {
            int[] a = new int[100];
            long s = 0;
            for (int i = 0; i < 20000; i++) {
                java.lang.reflect.Array.set(a, i % 100, i);
                s += (Integer) java.lang.reflect.Array.get(a, i % 50);
            }
            return s;
        });
        Kernels.time("proxy", () -> {
            IntUnaryOperator p = (IntUnaryOperator) Proxy.newProxyInstance(
                    Idioms.class.getClassLoader(), new Class<?>[] {IntUnaryOperator.class}, (o, m, a) -> (Integer) a[0] + 1);
            long s = 0;
            for (int i = 0; i < 200000; i++) s += p.applyAsInt(i);
            return s;
        });
        Kernels.time("serialize", () -> {
            ArrayList<Object> l = new ArrayList<>();
            for (int i = 0; i < 2000; i++) l.add(i % 2 == 0 ? new Date(i) : new int[] {i});
            var bytes = new ByteArrayOutputStream();
            try (var o = new ObjectOutputStream(bytes)) {
                o.writeObject(l);
            }
            return ((List<?>) new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject()).size();
        });
        Kernels.time("records", () -> {
            Set<Point> set = new HashSet<>();
            for (int i = 0; i < 50000; i++) set.add(new Point(i % 100, i % 77, "p"));
            return set.size();
        });
        Shape[] shapes = new Shape[1000];
        for (int i = 0; i < 1000; i++) shapes[i] = i % 4 == 0 ? new S1(i) : i % 4 == 1 ? new S2(i) : i % 4 == 2 ? new S3(i) : new S4(i);
        Kernels.time("megamorphic", () -> {
            long s = 0;
            for (int r = 0; r < 300; r++)
                for (Shape x : shapes) s += x.area();
            return s;
        });
        Object[] things = {"a", 1, new ArrayList<>(), new HashMap<>(), 2.0, new int[0], new TreeSet<>()};
        Kernels.time("instanceof", () -> {
            long s = 0;
            for (int r = 0; r < 50000; r++)
                for (Object x : things) s += x instanceof Collection ? 1 : x instanceof Map ? 2 : x instanceof Comparable ? 3 : 4;
            return s;
        });
        Kernels.time("control-throw", () -> {
            long s = 0;
            for (int i = 0; i < 100000; i++) try {
                    s += stopAt(i);
                } catch (Stop e) {
                    s--;
                }
            return s;
        });
        Kernels.time("parse-fail", () -> {
            long s = 0;
            for (int i = 0; i < 5000; i++) try {
                    s += Integer.parseInt(i % 2 == 0 ? "x1" : "12");
                } catch (NumberFormatException e) {
                    s += e.getMessage().length();
                }
            return s;
        });
        Kernels.time("stack-trace", () -> {
            long s = 0;
            for (int i = 0; i < 1000; i++)
                s += new Throwable().getStackTrace()[0].getLineNumber() + StackWalker.getInstance().walk(f -> f.limit(2).count());
            return s;
        });
        Kernels.time("thread-local", () -> {
            LOCAL.remove();
            for (int i = 0; i < 500000; i++) LOCAL.get()[0]++;
            return LOCAL.get()[0];
        });
        Kernels.time("buffers", () -> {
            long s = 0;
            for (ByteBuffer b : List.of(ByteBuffer.allocate(1 << 16), ByteBuffer.allocateDirect(1 << 16)))
                for (int r = 0; r < 10; r++) {
                    b.clear();
                    while (b.remaining() > 16) b.putInt(r).putLong(s).put((byte) 1).putShort((short) 2);
                    b.flip();
                    while (b.hasRemaining()) s += b.getInt() + (b.getLong() & 1) + b.get() + b.getShort();
                }
            return s;
        });
        Kernels.time("bulk-buffers", () -> {
            ByteBuffer b = ByteBuffer.allocateDirect(4096);
            byte[] a = new byte[64];
            long s = 0;
            for (int i = 0; i < 50000; i++) {
                b.clear();
                b.put(DATA, i, 64).flip();
                b.get(a);
                s += a[3];
            }
            return s;
        });
        Kernels.time("heap-queue", () -> {
            PriorityQueue<long[]> q = new PriorityQueue<>(Comparator.comparingLong(a -> a[0]));
            Random r = new Random(1);
            long s = 0;
            for (int i = 0; i < 30000; i++) {
                q.add(new long[] {r.nextInt()});
                if (q.size() > 1000) s += q.poll()[0];
            }
            return s;
        });
        Kernels.time("switches", () -> {
            String[] w = {"get", "put", "post", "head"};
            long s = 0;
            for (int i = 0; i < 200000; i++) {
                s += switch (w[i & 3]) {
                    case "get" -> 1;
                    case "put" -> 2;
                    case "post" -> 3;
                    default -> 4;
                } + switch (Color.values()[i % 3]) {
                    case RED -> 1;
                    case GREEN -> 5;
                    default -> 7;
                };
            }
            return s;
        });
        Kernels.time("bytecode-vm", () -> {
            long a = 1, b = 2;
            for (int r = 0; r < 100; r++)
                for (int pc = 0; pc < 4000; pc++) switch (DATA[pc & 63] & 7) {
                        case 0: a += b; break;
                        case 1: a ^= pc; break;
                        case 2: b = Long.rotateLeft(b, 3); break;
                        case 3: b -= a; break;
                        case 4: a *= 3; break;
                        case 5: a >>>= 1; break;
                        case 6: b |= 5; break;
                        default: b++;
                    }
            return a + b;
        });
        Kernels.time("edit-distance", () -> {
            String x = plain.substring(0, 600), y = plain.substring(7, 607);
            int[][] d = new int[601][601];
            for (int i = 1; i <= 600; i++)
                for (int j = 1; j <= 600; j++)
                    d[i][j] = Math.min(Math.min(d[i - 1][j], d[i][j - 1]) + 1, d[i - 1][j - 1] + (x.charAt(i - 1) == y.charAt(j - 1) ? 0 : 1));
            return d[600][600];
        });
        Kernels.time("branchy", () -> {
            long s = 0;
            int m = 0;
            for (byte v : DATA) {
                s += v < 0 ? -v : v;
                if (v > 3) m++;
            }
            return s + m;
        });
        Kernels.time("small-2d", () -> {
            long s = 0;
            for (int i = 0; i < 20000; i++) {
                int[][] g = new int[3][3];
                g[i % 3][1] = i;
                s += g[1][1];
            }
            return s;
        });
        Kernels.time("math", () -> {
            double s = 0;
            for (int i = 1; i < 20000; i++)
                s += Math.tan(i) + Math.log10(i) + Math.atan2(i, 3) + Math.pow(i, 2) + Math.round(i / 3.0) + Math.max(s % 3.0, 1.0) + Math.signum(s);
            return (long) (s / 1e6);
        });
        Kernels.time("exact", () -> {
            long s = 0;
            for (int i = 1; i < 500000; i++)
                s = Math.addExact(s, Math.multiplyExact((long) i, 77L) + Math.floorMod(i, 13) + Integer.rotateLeft(i, 5) + Math.abs(i - 99));
            return s;
        });
        Kernels.time("weak", () -> {
            WeakHashMap<Object, Integer> m = new WeakHashMap<>();
            Object[] keys = new Object[5000];
            long s = 0;
            for (int i = 0; i < keys.length; i++) m.put(keys[i] = new Object(), i);
            for (int r = 0; r < 5; r++)
                for (Object k : keys) s += m.get(k);
            return s;
        });
        Kernels.time("intern", () -> {
            long s = 0;
            for (int i = 0; i < 20000; i++) s += ("k" + (i & 1023)).intern().length();
            return s;
        });
        Kernels.time("clock", () -> {
            long s = 0;
            for (int i = 0; i < 20000; i++) s += (System.currentTimeMillis() > 0 ? 1 : 0) + (Instant.now().getNano() >= 0 ? 1 : 0);
            return s;
        });
        Kernels.time("futures", () -> {
            long s = 0;
            for (int i = 0; i < 20000; i++)
                s += CompletableFuture.completedFuture(i)
                             .thenApply(x -> x + 1)
                             .thenCompose(x -> CompletableFuture.completedFuture(Optional.of(x).map(y -> y * 2).orElse(0)))
                             .join();
            return s;
        });
        Kernels.time("string-buffer", () -> {
            StringBuffer b = new StringBuffer();
            Vector<Integer> v = new Vector<>();
            for (int i = 0; i < 30000; i++) {
                b.append(i).append(' ');
                v.add(i);
            }
            return b.length() + v.size();
        });
        Kernels.time("old-concat", () -> {
            long s = 0;
            for (int i = 0; i < 30000; i++) s += new StringBuilder().append("user-").append(i).append(":").append("name").toString().length();
            return s;
        });
        Kernels.time("copy-lists", () -> {
            List<String> l = new ArrayList<>(Collections.nCopies(20, "a"));
            long s = 0;
            for (int i = 0; i < 30000; i++) s += new ArrayList<>(l).toArray(new String[0]).length + List.copyOf(l).size();
            return s;
        });
        Kernels.time("contended", () -> {
            Object lock = new Object();
            return onThreads(() -> {
                for (int i = 0; i < 200000; i++) synchronized (lock) {
                        shared++;
                    }
            });
        });
        Kernels.time("inflated", () -> {
            Object lock = new Object();
            synchronized (lock) {
                lock.wait(0, 1);
            }
            for (int i = 0; i < 500000; i++) synchronized (lock) {
                    shared++;
                    lock.notifyAll();
                }
            return 1;
        });
        Kernels.time("queue", () -> {
            BlockingQueue<Integer> q = new ArrayBlockingQueue<>(64);
            Thread t = new Thread(() -> {
                try {
                    for (int i = 0; i < 20000; i++) q.put(i);
                } catch (InterruptedException e) {
                    throw new IllegalStateException(e);
                }
            });
            t.start();
            long s = 0;
            for (int i = 0; i < 20000; i++) s += q.take();
            return s;
        });
        Kernels.time("threads", () -> {
            for (int i = 0; i < 20; i++) onThreads(() -> {});
            return 1;
        });
        Kernels.time("file-io", () -> {
            var p = java.nio.file.Files.createTempFile("a", "b");
            try (var o = new java.io.FileOutputStream(p.toFile())) {
                for (int i = 0; i < 2000; i++) o.write(DATA, i, 100);
            }
            long s = 0;
            try (var in = new java.io.FileInputStream(p.toFile())) {
                byte[] b = new byte[100];
                while (in.read(b) > 0) s += b[1];
            }
            java.nio.file.Files.delete(p);
            return s;
        });
        Kernels.time("hash-strings", () -> {
            long s = 0;
            for (int i = 0; i < 20; i++) s += plain.substring(i).hashCode() + Arrays.hashCode(DATA);
            return s;
        });
    }
}
