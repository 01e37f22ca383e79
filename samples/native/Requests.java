import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;

/**
 * Drives the samples of memory outside the heap. With -Dleaks=false each is its healthy twin, and -Ddump=FILE writes a dump,
 * with the garbage, at the end.
 */
final class Requests {
    static final boolean LEAKS = !"false".equals(System.getProperty("leaks"));
    private static final long SECONDS = Long.getLong("seconds", 6);

    interface Handler {
        void handle(int number) throws Exception;
    }

    private Requests() {}

    /** Handles so many requests, evenly spread over the run. */
    static void serve(int count, Handler handler) throws Exception {
        HotSpotDiagnosticMXBean diagnostics = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        long start = System.nanoTime();
        for (int number = 0; number < count; number++) {
            handler.handle(number);
            long due = start + SECONDS * 1_000_000_000 * number / count;
            Thread.sleep(Math.max(0, due - System.nanoTime()) / 1_000_000);
        }
        if (System.getProperty("dump") != null) {
            diagnostics.dumpHeap(System.getProperty("dump"), false);
        }
    }

    static byte[] text(int number) {
        return ("order " + number + ", shipped and paid; ").repeat(40).getBytes(java.nio.charset.StandardCharsets.UTF_8);
    }
}
