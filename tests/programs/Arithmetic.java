/** Every arithmetic instruction on the values where machines and Java disagree. */
public final class Arithmetic {
    static final int[] INTS = {0, 1, -1, 2, -2, 7, -7, 31, 32, 33, 255, -129, 65536, Integer.MAX_VALUE, Integer.MIN_VALUE};
    static final long[] LONGS = {0, 1, -1, 10, 63, 64, 1L << 31, -(1L << 31) - 1, 1L << 53, Long.MAX_VALUE, Long.MIN_VALUE};
    static final double[] DOUBLES = {
        0.0, -0.0, 1, -1.5, 0.1, 3e9, -3e9, 1e19, -1e19, Double.MIN_VALUE, Double.MAX_VALUE, Double.NaN, 1 / 0.0, -1 / 0.0,
    };
    static long hash;

    static void mix(long value) {
        hash = (hash ^ value) * 0x9e3779b97f4a7c15L + 1;
    }

    static void mix(double value) {
        mix(Double.doubleToLongBits(value));
    }

    static void mix(boolean... values) {
        for (boolean value : values) {
            mix(value ? 1 : 0);
        }
    }

    static void ints(int a, int b) {
        mix(a + b - a * b ^ (a & b | -a) + (a << b) + (a >> b) * (a >>> b) + (a << 33) + (b >>> 31));
        mix(a / 2 + a / 3 * 5 + a / 7 + a / 1024 + a / 1000000007 + a / Integer.MAX_VALUE + a / -1 + a / -5);
        mix(a % 2 + a % 10 * 3 + a % 641 + a % (1 << 30) + a % -1 + a % 1 + a % Integer.MIN_VALUE);
        mix((byte) a + (char) a * 3 + (short) a * 5L + (long) a);
        mix((float) a + (double) b);
        mix(a < b, a <= b, a == b, a != b, a > b, a >= b, a < 0, a > 0, a <= 0, a >= 0);
        mix(Math.min(a, b) + 3L * Math.max(a, b) + Integer.bitCount(a) + Integer.numberOfLeadingZeros(a) * 64
                + Integer.numberOfTrailingZeros(a) * 4096);
        try {
            mix(a / b + 31L * (a % b));
        } catch (ArithmeticException e) {
            mix(e.getMessage().hashCode());
        }
    }

    static void longs(long a, long b) {
        mix(a + b - a * b ^ (a & b | -a) + (a << b) + (a >> b) * (a >>> b) + (a << 65) + (b & 0xffffffffL) + (a ^ -1L));
        mix((int) a + Long.compare(a, b) + Math.multiplyHigh(a, b) + Long.bitCount(a) + Long.numberOfLeadingZeros(a) * 128
                + Long.numberOfTrailingZeros(a) * 16384);
        mix((float) a - (double) b);
        mix(a < b, a <= b, a == b, a != b, a > b, a >= b);
        try {
            mix(a / b + 31 * (a % b) + a / 10 + a % -1);
        } catch (ArithmeticException e) {
            mix(-1);
        }
    }

    static void floating(double a, double b) {
        float x = (float) a;
        float y = (float) b;
        for (double value : new double[] {a + b, a - b, a * b, a / b, a % b, -a, x + y, x - y, x * y, x / y, x % y, -x}) {
            mix(value);
        }
        mix(Math.sqrt(a) + Math.floor(a) * Math.ceil(b));
        mix((int) a + 3L * (int) x + (long) a * 5 + (long) x * 7 + Float.floatToIntBits(x * y));
        mix(a < b, a <= b, a == b, a != b, a > b, a >= b, !(a < b), !(a <= b), !(a > b), !(a >= b));
        mix(x < y, x <= y, x == y, x != y, x > y, x >= y, !(x < y), !(x <= y), !(x > y), !(x >= y));
    }

    /** More live values than there are registers. */
    static double crowded(int a, long b, double c, float d, int e, long f, double g, int h, byte i, char j) {
        return (a + 1) * ((e + 2) * ((h + 3) * ((a + 4) * ((e + 5) * ((h + 6) * ((i + 7) * ((j + 8) * ((a + 9) * (b - f)))))))))
                + (c + 1) * ((g + 2) * ((d + 3) * ((c + 4) * ((g + 5) * ((d + 6) * ((c + 7) * (g + 8 + a++ + a)))))));
    }

    static int choose(int key) {
        int dense = switch (key) {
            case -2 -> 1;
            case -1 -> 2;
            case 0 -> 3;
            case 1 -> 4;
            case 2 -> 5;
            case 4 -> 6;
            default -> 7;
        };
        return dense * 10 + switch (key) {
            case Integer.MIN_VALUE -> 1;
            case -129 -> 2;
            case 7 -> 3;
            case 255 -> 4;
            case 65536 -> 5;
            case Integer.MAX_VALUE -> 6;
            default -> 7;
        };
    }

    long wide;
    int narrow;

    /** The stack shuffles that compound assignments compile to. */
    long shuffles(long[] longs, int[] ints, int index) {
        int counter = index;
        counter += 1000;
        return (longs[index]++ + (wide += longs[0] = ints[index]--)) * (narrow++ + (ints[0] = narrow = counter)) + wide--;
    }

    public static void main(String[] args) {
        for (int round = 0; round < 30; round++) {
            hash = 0;
            for (int a : INTS) {
                mix(choose(a));
                mix(crowded(a, a, a, a, a, 3, 4, 5, (byte) a, (char) a));
                for (int b : INTS) {
                    ints(a, b);
                }
            }
            long afterInts = hash;
            for (long a : LONGS) {
                mix(new Arithmetic().shuffles(new long[] {1, a}, new int[] {2, 3}, 1));
                for (long b : LONGS) {
                    longs(a, b);
                }
            }
            long afterLongs = hash;
            for (double a : DOUBLES) {
                for (double b : DOUBLES) {
                    floating(a, b);
                }
            }
            System.out.println(afterInts + " " + afterLongs + " " + hash);
        }
    }
}
