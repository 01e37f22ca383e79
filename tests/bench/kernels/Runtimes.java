import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MutableCallSite;
import java.lang.ref.Reference;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.lang.reflect.Array;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CharsetEncoder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import java.util.zip.Checksum;

/** More idioms: those that ask the runtime about stacks, classes and handles, or for memory. Prints as {@link Kernels} does. */
public final class Runtimes {
    interface Step {
        long run(int round) throws Throwable;
    }

    record Key(int id, String name, long stamp) { }

    static final MethodHandle DOUBLE = MethodHandles.insertArguments(multiplier(), 1, 2);
    static final MethodHandle THROUGH_SITE = new MutableCallSite(DOUBLE).dynamicInvoker();
    static final Class<?>[] CLASSES = {String.class, ArrayList.class, int[].class, Runnable.class};
    static final String TEXT = "pack my box with five dozen liquor jugs ".repeat(100);
    static MethodHandle variable = DOUBLE;
    static Object nothing;
    static volatile Object sink;

    static MethodHandle multiplier() {
        try {
            return MethodHandles.lookup().unreflect(Math.class.getMethod("multiplyExact", int.class, int.class));
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static long keep(Object value) {
        sink = value;
        return 1;
    }

    static long repeat(int depth, int rounds, Step step) throws Throwable {
        if (depth > 0) {
            return repeat(depth - 1, rounds, step) + 1;
        }
        long sum = 0;
        for (int round = 0; round < rounds; round++) {
            sum += step.run(round);
        }
        return sum;
    }

    /** For steps that take long beside a call. They run below this many frames. */
    static void time(String name, int depth, int rounds, Step step) throws Exception {
        Kernels.time(name, () -> {
            try {
                return repeat(depth, rounds, step);
            } catch (Throwable e) {
                throw new AssertionError(e);
            }
        });
    }

    static void stacks() throws Exception {
        time("deep-exception", 100, 500, round -> keep(new Exception()));
        time("deep-trace", 50, 200, round -> keep(new Exception().getStackTrace()));
        time("deep-walker", 2000, 1000, round -> keep(StackWalker.getInstance().walk(frames -> frames.findFirst())));
        time("deep-caller", 2000, 5000, round -> keep(MethodHandles.lookup()) + keep(Class.forName("java.lang.String")));
        time("null-pointer", 0, 5000, round -> {
            try {
                return nothing.hashCode();
            } catch (NullPointerException e) {
                return 1;
            }
        });
    }

    static void handles() throws Exception {
        time("call-site", 0, 1, ignored -> {
            long sum = 0;
            for (int round = 0; round < 500_000; round++) {
                sum ^= (int) THROUGH_SITE.invokeExact(round);
            }
            return sum;
        });
        time("variable-handle", 0, 100_000, round -> (int) variable.invokeExact(round));
        MutableCallSite site = new MutableCallSite(DOUBLE);
        MethodHandle invoker = site.dynamicInvoker();
        time("set-target", 0, 10_000, round -> {
            site.setTarget(DOUBLE);
            return (int) invoker.invokeExact(round);
        });
    }

    static void objects() throws Exception {
        time("record-methods", 0, 100_000, round -> {
            Key key = new Key(round, "key", round);
            return key.hashCode() + (key.equals(sink) ? 1 : 0);
        });
        time("class-queries", 0, 100_000, round -> {
            Class<?> type = CLASSES[round & 3];
            boolean isRelated = type.isAssignableFrom(CLASSES[round >> 2 & 3]) ^ type.isInstance(TEXT) ^ type.isInterface();
            return type.getModifiers() + (isRelated ? 1 : 0) + (type.getSuperclass() == null ? 1 : 0);
        });
        int[] numbers = new int[8];
        time("new-arrays", 0, 20_000, round -> keep(Array.newInstance(String.class, 2)) + Array.getInt(numbers, round & 7) + keep(new int[3][3][3]));
        ArrayList<Integer> list = new ArrayList<>(List.of(1, 2));
        time("clone", 0, 50_000, round -> keep(numbers.clone()) + keep(list.clone()));
        time("identity-hash", 0, 50_000, round -> new Object().hashCode() < 0 ? 0 : 1);
        Reference<?>[] references = {new WeakReference<>(list), new SoftReference<>(list)};
        time("references", 0, 100_000, round -> keep(references[round & 1].get()));
        Object[] loose = new Object[1000];
        Arrays.fill(loose, TEXT);
        time("checked-copy", 0, 500, round -> keep(Arrays.copyOf(loose, loose.length, String[].class)));
        time("large-arrays", 0, 50, round -> keep(new byte[1 << 20]));
        time("direct-buffers", 0, 5000, round -> keep(ByteBuffer.allocateDirect(16)));
        time("runtime-queries", 0, 2000, round -> Runtime.getRuntime().availableProcessors() + Long.signum(Runtime.getRuntime().freeMemory()));
    }

    static void routines() throws Exception {
        byte[] bytes = TEXT.getBytes(StandardCharsets.US_ASCII);
        for (Checksum checksum : List.of(new CRC32(), new CRC32C())) {
            time(checksum.getClass().getSimpleName(), 0, 2000, round -> {
                checksum.reset();
                checksum.update(round);
                checksum.update(bytes);
                return checksum.getValue();
            });
        }
        BigInteger modulus = new BigInteger(2048, new Random(1)).setBit(0);
        time("mod-pow", 0, 1, round -> modulus.shiftRight(1).modPow(modulus, modulus).longValue());
        CharsetEncoder encoder = StandardCharsets.UTF_8.newEncoder();
        char[] chars = TEXT.toCharArray();
        ByteBuffer encoded = ByteBuffer.allocate(chars.length);
        time("charset-encoder", 0, 1000, round -> keep(encoder.encode(CharBuffer.wrap(chars), encoded.clear(), false)));
        time("index-of", 0, 1000, round -> TEXT.indexOf("liquor mugs", round & 7) + TEXT.indexOf('#', round & 7));
        time("remainder", 0, 20_000, round -> (long) (round * 1.7 % 3.3));
    }

    public static void main(String[] args) throws Exception {
        stacks();
        handles();
        objects();
        routines();
    }
}
