import com.sun.management.HotSpotDiagnosticMXBean;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;

/** {@code Dumps SHAPE OBJECTS idle|busy|error}: builds a heap, and prints the nanoseconds of its dump. */
public final class Dumps {
    static volatile long longestStall;
    static volatile long updates;

    static void start(Runnable loop) {
        Thread thread = new Thread(() -> {
            while (true) {
                loop.run();
            }
        });
        thread.setDaemon(true);
        thread.start();
    }

    static void tick() {
        long start = System.nanoTime();
        LockSupport.parkNanos(1_000_000);
        longestStall = Math.max(longestStall, System.nanoTime() - start);
    }

    public static void main(String[] args) throws Exception {
        Pauses.live = Pauses.build(args[0], Integer.parseInt(args[1]));
        System.gc();
        HotSpotDiagnosticMXBean diagnostics = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        if (args[2].equals("error")) {
            diagnostics.setVMOption("HeapDumpOnOutOfMemoryError", "true");
            Pauses.sink = new long[Integer.MAX_VALUE];
        }
        if (args[2].equals("busy")) {
            // Writes all over the map, which is the worst case for a snapshot.
            @SuppressWarnings("unchecked")
            Map<Long, Object> map = (Map<Long, Object>) Pauses.live;
            Random random = new Random(1);
            start(() -> {
                long key = random.nextInt(map.size());
                map.put(key, map.get(key));
                updates++;
            });
        }
        start(Dumps::tick);
        Thread.sleep(500);
        long[] counts = {updates, 0};
        Thread.sleep(500);
        counts[1] = updates;
        longestStall = 0;
        long start = System.nanoTime();
        diagnostics.dumpHeap("dump.hprof", false);
        long time = System.nanoTime() - start;
        long during = updates - counts[1];
        Thread.sleep(20);
        new File("dump.hprof").delete();
        System.out.println("stopped 0 " + longestStall + "\nwritten 0 " + time);
        if (args[2].equals("busy")) {
            System.out.println("lost 0 " + (long) (time - during * 5e8 / (counts[1] - counts[0])));
        }
    }
}
