import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;

/** Floats and doubles as arguments and results, in every slot and through every kind of call, while the tiers change. */
public final class FloatingCalls {
    static final double[] NUMBERS = {0.0, -0.0, 1.5, -3e300, Double.MIN_VALUE, Double.MIN_NORMAL, Float.MIN_NORMAL, 1e9, Double.NaN};
    static long sum;

    interface Term {
        double at(float x, double y);

        default float rounded(double y, int shift, float x) {
            return (float) at(x, y) + shift;
        }
    }

    static class Plain implements Term {
        @Override
        public double at(float x, double y) {
            return x - 2 * y;
        }

        double scale() {
            return 0.5;
        }
    }

    static final class Locked extends Plain {
        @Override
        public synchronized double at(float x, double y) {
            return y / x;
        }

        @Override
        double scale() {
            return 7.25;
        }
    }

    static void mix(double value) {
        sum = (sum ^ Double.doubleToLongBits(value)) * 0x9e3779b97f4a7c15L + 1;
    }

    /** Recursion keeps these calls from being inlined away. */
    static double wide(int depth, double a, float b, double c, long d, float e) {
        return depth == 0 ? a - b + 3 * c - d * e : narrow(e, b, (float) a, (float) c, depth - 1) + a;
    }

    static float narrow(float a, float b, float c, float d, int depth) {
        return depth == 0 ? a + 2 * b - c / 3 + d : (float) wide(depth - 1, d, c, b, depth, a) - b;
    }

    static double last(Object first, int depth, int unused, double a) {
        return depth == 0 ? a : last(first, depth - 1, unused, a / 2) + 1;
    }

    static double inLoop(double x, int rounds) {
        for (int round = 0; round < rounds; round++) {
            x = x * 0.5 + round;
        }
        return x;
    }

    /** Some of these divisions can be multiplications. */
    static void divide(double x, float y) {
        mix(x / 4 + x / -0x1p1023);
        mix(x / 0x1p-1022);
        mix(x / Double.MIN_VALUE);
        mix(x / 3);
        mix(x / 0.0);
        mix(y / 0x1p127f);
        mix(y / -0.5f);
        mix(y / 10f);
        mix(y / Float.POSITIVE_INFINITY);
    }

    public static void main(String[] args) throws Throwable {
        Plain[] plains = {new Plain(), new Locked()};
        Term[] terms = {plains[0], plains[1], (x, y) -> x * y, (x, y) -> Math.sin(y) > 2 ? 0 : Math.pow(x, y) * 0};
        MethodType type = MethodType.methodType(double.class, float.class, double.class);
        MethodHandle[] handles = {
            MethodHandles.lookup().findVirtual(Term.class, "at", type).bindTo(terms[2]),
            MethodHandles.lookup().findVirtual(Plain.class, "at", type).bindTo(plains[1]),
        };
        Method method = FloatingCalls.class.getDeclaredMethod("narrow", float.class, float.class, float.class, float.class, int.class);
        for (int round = 0; round < 3000; round++) {
            double y = NUMBERS[round % NUMBERS.length];
            float x = round / 7f;
            mix(wide(round % 9, y, x, round, -round, 0.25f));
            mix(last(terms, round % 9, 0, y));
            mix(terms[round % terms.length].at(x, y));
            mix(terms[round % 3].rounded(y, round, x));
            mix(plains[round / 2000].scale());
            mix((double) handles[round & 1].invokeExact(x, y));
            mix((Float) method.invoke(null, x, 1f, (float) y, 2f, round % 5));
            mix(StrictMath.sqrt(y) + Float.intBitsToFloat(round));
            divide(y, (float) y);
            if (round % 500 == 0) {
                System.out.println(sum + " " + inLoop(x, round * 20));
            }
        }
        System.out.println(sum);
    }
}
