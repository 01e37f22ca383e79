import java.util.Arrays;
import java.util.List;
import java.util.function.IntFunction;

/** Each operation that loops run in vectors, at every length, on separate arrays and on one that overlaps itself. */
public final class Vectors {
    interface Loop<A> {
        int run(A p, A q, int n, int x);
    }

    static final int LENGTH = 320;
    static final byte[] BYTES = new byte[LENGTH];
    static final char[] CHARS = new char[LENGTH];
    static final short[] SHORTS = new short[LENGTH];

    static final List<Loop<byte[]>> OF_BYTE = List.of(
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] += q[i] + x; } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = (byte) (p[i] - q[i + 1] ^ x); } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i + 31] = (byte) (q[i] & p[i] | x); } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i + 32] = q[i]; } return 0; });
    static final List<Loop<short[]>> OF_SHORT = List.of(
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = (short) (p[i] * q[i] + x); } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i + 15] -= q[i]; } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = (short) ((byte) q[i] >> 1); } return 0; });
    static final List<Loop<int[]>> OF_INT = List.of(
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = p[i] * q[i] + x - q[i + 2]; } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = q[i] << 35 ^ q[i] >> 3 ^ q[i] >>> -1; } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = Math.max(Math.min(p[i], q[i]), x); } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i + 7] = q[i] + 1; } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = x; q[i + 1] = 7; } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = BYTES[i] * CHARS[i] + SHORTS[i]; } return 0; },
        (p, q, n, x) -> { for (int i = 3; i <= n; i++) { x += p[i] * q[i - 3] + BYTES[i]; } return x; });
    static final List<Loop<long[]>> OF_LONG = List.of(
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = p[i] + q[i] - x; } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = q[i] << 40 | q[i] >>> 17; } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i + 3] = q[i] >> 5; } return 0; });
    static final List<Loop<float[]>> OF_FLOAT = List.of(
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = (p[i] + q[i]) * x - q[i] / p[i]; } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = CHARS[i] - x; } return 0; });
    static final List<Loop<double[]>> OF_DOUBLE = List.of(
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i] = (p[i] + q[i]) * x - q[i] / p[i]; } return 0; },
        (p, q, n, x) -> { for (int i = 0; i < n; i++) { p[i + 4] = Math.sqrt(q[i]); } return 0; });

    static <A> void check(List<Loop<A>> loops, IntFunction<A> make, Filler<A> filler) {
        for (Loop<A> loop : loops) {
            long sum = 0;
            for (int n = 280; n >= 0; n--) {
                A p = make.apply(LENGTH);
                A q = n % 3 == 0 ? p : make.apply(LENGTH);
                for (int i = 0; i < LENGTH; i++) {
                    filler.set(p, i, (i + n) * 0x9e3779b97f4a7c15L);
                    filler.set(q, i, (i - n) * 0xc2b2ae3d27d4eb4fL);
                }
                sum = sum * 31 + loop.run(p, q, n, n * 0x1234567) + Arrays.deepHashCode(new Object[] {p, q});
            }
            System.out.println(sum);
        }
    }

    interface Filler<A> {
        void set(A array, int index, long bits);
    }

    public static void main(String[] args) {
        for (int i = 0; i < LENGTH; i++) {
            BYTES[i] = (byte) (i * 77);
            CHARS[i] = (char) (i * 7777);
            SHORTS[i] = (short) (i * 5555);
        }
        check(OF_BYTE, byte[]::new, (array, index, bits) -> array[index] = (byte) bits);
        check(OF_SHORT, short[]::new, (array, index, bits) -> array[index] = (short) bits);
        check(OF_INT, int[]::new, (array, index, bits) -> array[index] = (int) bits);
        check(OF_LONG, long[]::new, (array, index, bits) -> array[index] = bits);
        check(OF_FLOAT, float[]::new, (array, index, bits) -> array[index] = bits);
        check(OF_DOUBLE, double[]::new, (array, index, bits) -> array[index] = bits);
    }
}
