import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;
import java.lang.invoke.SwitchPoint;

/** Hot calls through call sites, switch points and tests of method handles, whose ways change late. */
public final class CallSites {
    static final MethodType UNARY = MethodType.methodType(int.class, int.class);
    static final MutableCallSite STEADY = new MutableCallSite(adding(1));
    static final MutableCallSite RESTLESS = new MutableCallSite(adding(2));
    static final SwitchPoint POINT = new SwitchPoint();
    static final MethodHandle THROUGH_STEADY = STEADY.dynamicInvoker();
    static final MethodHandle THROUGH_RESTLESS = RESTLESS.dynamicInvoker();
    static final MethodHandle THROUGH_POINT = POINT.guardWithTest(adding(3), adding(-3));
    static final MethodHandle BY_SIGN = MethodHandles.guardWithTest(find("isNegative", UNARY.changeReturnType(boolean.class)), adding(5), THROUGH_STEADY);
    static int tests;

    static MethodHandle find(String name, MethodType type) {
        try {
            return MethodHandles.lookup().findStatic(CallSites.class, name, type);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static MethodHandle adding(int amount) {
        return MethodHandles.insertArguments(find("add", UNARY.appendParameterTypes(int.class)), 1, amount);
    }

    static boolean isNegative(int value) {
        tests++;
        return value < 0;
    }

    /** Changes the site through which it was called, while its callers are running. */
    static int add(int value, int amount) {
        if (value % 9001 == 9000) {
            STEADY.setTarget(adding(amount + 10));
            System.gc();
        }
        return value + amount;
    }

    static long sum(int from, int to) throws Throwable {
        long sum = 0;
        for (int value = from; value < to; value++) {
            sum = 31 * sum + (int) THROUGH_STEADY.invokeExact(value) + (int) THROUGH_RESTLESS.invokeExact(value);
            sum = 31 * sum + (int) THROUGH_POINT.invokeExact(value) + (int) BY_SIGN.invokeExact(value);
        }
        return sum;
    }

    public static void main(String[] args) throws Throwable {
        for (int round = 0; round < 40; round++) {
            System.out.println(sum(round == 30 ? -5 : 500 * round, 500 * round + 500) + " " + tests);
            if (round > 8) {
                RESTLESS.setTarget(adding(round));
            }
            if (round == 25) {
                SwitchPoint.invalidateAll(new SwitchPoint[] {POINT});
            }
        }
    }
}
