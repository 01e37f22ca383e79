import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;

/** Prints the nanoseconds that Unsafe takes to allocate and free a block of the given size, at best. */
public class NativeLoop {
    private static final int COUNT = 100_000;
    private static final MethodHandle ALLOCATE = ofUnsafe("allocateMemory", long.class);
    private static final MethodHandle FREE = ofUnsafe("freeMemory", void.class);

    static MethodHandle ofUnsafe(String name, Class<?> result) {
        try {
            Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return MethodHandles.lookup().bind(field.get(null), name, MethodType.methodType(result, long.class));
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    static long round(long size) throws Throwable {
        long start = System.nanoTime();
        for (int done = 0; done < COUNT; done++) {
            FREE.invokeExact((long) ALLOCATE.invokeExact(size));
        }
        return System.nanoTime() - start;
    }

    public static void main(String[] args) throws Throwable {
        long best = Long.MAX_VALUE;
        for (int rounds = 0; rounds < 150; rounds++) {
            best = Math.min(best, round(Long.parseLong(args[0])));
        }
        System.out.println((double) best / COUNT);
    }
}
