import java.lang.management.ManagementFactory;
import java.lang.management.MonitorInfo;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Random;
import java.util.function.IntSupplier;
import java.util.stream.Collectors;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;

/** What hot code does in its own way: intrinsics at their edges, inlined frames, objects never made, and guesses that break. */
public final class Optimized {
    static long sum;

    static void mix(long value) {
        sum = (sum ^ value) * 0x9e3779b97f4a7c15L + 1;
    }

    static void mixOutcome(IntSupplier action) {
        try {
            mix(action.getAsInt());
        } catch (RuntimeException e) {
            mix(e.getClass().getName().hashCode());
        }
    }

    static String text(Random random, int length) {
        StringBuilder text = new StringBuilder();
        int top = new int[] {'c', 'c', 0xff, 0x101}[random.nextInt(4)];
        for (int i = 0; i < length; i++) {
            text.append((char) (top - random.nextInt(3)));
        }
        return text.toString();
    }

    static void strings(Random random) {
        String first = text(random, random.nextInt(70));
        String second = random.nextBoolean() ? text(random, random.nextInt(4)) : new String(first.toCharArray());
        int from = random.nextInt(80) - 5;
        mix(first.indexOf(second, from) * 31L + first.indexOf('a' + random.nextInt(2) * 0x9f, from) + first.indexOf(second));
        mix(first.compareTo(second) * 2L + (first.equals(second) ? 1 : 0) + (first + 'a').compareTo(second + 'b'));
        mix(new StringBuilder(first).append('\u2603').append(second).toString().substring(first.length() + 1).hashCode());
        mix(Arrays.hashCode(first.getBytes(StandardCharsets.US_ASCII)) + new String(first.getBytes(StandardCharsets.UTF_8), StandardCharsets.UTF_8).length());
        mixOutcome(() -> {
            char[] chars = new char[70];
            first.getChars(0, first.length(), chars, from);
            return Arrays.hashCode(chars);
        });
    }

    static void arrays(Random random) {
        byte[] bytes = new byte[random.nextInt(200)];
        random.nextBytes(bytes);
        int from = random.nextInt(30) - 2;
        int to = random.nextInt(40);
        for (java.util.zip.Checksum checksum : new java.util.zip.Checksum[] {new CRC32(), new CRC32C()}) {
            mixOutcome(() -> {
                checksum.update(to);
                checksum.update(bytes, from, to);
                return (int) checksum.getValue();
            });
        }
        mixOutcome(() -> {
            short[] shorts = new short[35];
            double[] doubles = new double[35];
            Arrays.fill(doubles, -0.5 * from);
            Arrays.fill(shorts, from, to, (short) -to);
            System.arraycopy(doubles, to, doubles, from, from);
            System.arraycopy(shorts, from, to == 7 ? new char[40] : shorts, 1, to - from);
            return Arrays.hashCode(shorts) + Arrays.hashCode(doubles);
        });
    }

    static void numbers(Random random) {
        BigInteger first = new BigInteger(random.nextInt(1500), random);
        BigInteger second = random.nextBoolean() ? new BigInteger(random.nextInt(700), random)
                : BigInteger.ONE.shiftLeft(64 * random.nextInt(9)).subtract(BigInteger.ONE);
        mix(first.multiply(second).hashCode() + first.multiply(first).hashCode());
        mix(first.modPow(BigInteger.valueOf(random.nextInt(40)), second.setBit(0)).hashCode());
        double value = new double[] {-0.0, 2.5, -3.5, Double.NaN, 1e300, random.nextGaussian()}[random.nextInt(6)];
        for (double result : new double[] {Math.abs(value), Math.rint(value), Math.floor(value), Math.ceil(value), Math.fma(value, value, -1)}) {
            mix(Double.doubleToLongBits(result));
        }
        long bits = random.nextLong();
        mix(Long.reverseBytes(bits) + Integer.reverseBytes((int) bits) + Math.min(bits, 7L) + Math.max(bits, -7L));
    }

    static final class Counter {
        private int count;

        /** While it is hot, no such object is made, nor locked. */
        synchronized String add(int round) {
            count += round;
            if (round == 29_999) {
                MonitorInfo[] locks = ManagementFactory.getThreadMXBean()
                        .getThreadInfo(new long[] {Thread.currentThread().getId()}, true, false)[0].getLockedMonitors();
                return count + " " + Thread.holdsLock(this) + " " + locks.length + " " + locks[0].getLockedStackFrame().getMethodName();
            }
            return null;
        }
    }

    static String where(int round) {
        return round % 500 != 499 ? null : StackWalker.getInstance().walk(
                frames -> frames.map(frame -> frame.getMethodName() + ":" + frame.getLineNumber()).collect(Collectors.joining(" ")));
    }

    static String inlined(int round) {
        return where(round);
    }

    static class Base {
        boolean isDone() {
            return false;
        }
    }

    static final class Done extends Base {
        @Override
        boolean isDone() {
            return true;
        }
    }

    static Base current = new Base();

    /** A class that overrides an inlined method is loaded while another thread runs that code. */
    static void breakHierarchy() throws Exception {
        Thread spinner = new Thread(() -> {
            while (!current.isDone()) {
                Thread.onSpinWait();
            }
        });
        spinner.start();
        Thread.sleep(100);
        current = (Base) Class.forName("Optimized$Done").getDeclaredConstructor().newInstance();
        spinner.join();
    }

    static class Price {
        int amount() {
            return 1;
        }

        /** Its own receiver stays of the old class, while the one that it makes overrides what both calls have inlined. */
        int total(int round) throws Exception {
            Price other = round == 20_000 ? (Price) Class.forName("Optimized$Discount").getDeclaredConstructor().newInstance() : this;
            return amount() + amountOf(other);
        }
    }

    static final class Discount extends Price {
        @Override
        int amount() {
            return -1000;
        }
    }

    static int amountOf(Price price) {
        return price.amount();
    }

    static void overrideForParameters() throws Exception {
        Price price = new Price();
        long total = 0;
        for (int round = 0; round <= 20_000; round++) {
            total += price.total(round);
        }
        System.out.println(total);
    }

    public static void main(String[] args) throws Exception {
        Random random = new Random(1);
        for (int round = 0; round < 1500; round++) {
            strings(random);
            arrays(random);
            numbers(random);
            if (round % 300 == 299) {
                System.out.println(sum);
            }
        }
        String last = null;
        for (int round = 0; round < 30_000; round++) {
            String stack = inlined(round);
            String locks = new Counter().add(round);
            last = locks != null ? locks + " " + stack : last;
        }
        System.out.println(last);
        breakHierarchy();
        overrideForParameters();
    }
}
