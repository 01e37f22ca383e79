import java.lang.reflect.Field;
import java.lang.reflect.Method;

/** Takes a scratch buffer from Unsafe for each request, and doesn't free it when the request is refused. */
public class UnsafeLeak {
    private static final long SIZE = 20_000;

    public static void main(String[] args) throws Exception {
        Class<?> type = Class.forName("sun.misc.Unsafe");
        Field field = type.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Object unsafe = field.get(null);
        Method allocate = type.getMethod("allocateMemory", long.class);
        Method fill = type.getMethod("setMemory", long.class, long.class, byte.class);
        Method free = type.getMethod("freeMemory", long.class);
        // A larger table, which is meant to stay.
        fill.invoke(unsafe, allocate.invoke(unsafe, 120L << 20), 120L << 20, (byte) 1);
        Requests.serve(15_000, number -> {
            Object scratch = allocate.invoke(unsafe, SIZE); // takes it
            fill.invoke(unsafe, scratch, SIZE, (byte) 1);
            boolean isRefused = number % 3 == 0;
            if (!isRefused || !Requests.LEAKS) {
                free.invoke(unsafe, scratch);
            }
        });
    }
}
