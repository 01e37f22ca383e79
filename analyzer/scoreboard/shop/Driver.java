package shop;

import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.BufferPoolMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * {@code Driver PROGRAM REQUESTS}: puts a program under an even load from two threads, and dumps it while they work:
 * early.hprof after a third of the requests, and late.hprof after all. It writes to gained.json what the JVM says that
 * each memory gained by then. With -Dexhaust=true the load then goes on, unpaced, until memory runs out.
 *
 * <p>With -Dwatched=SECONDS it takes no dumps. After a third of the requests it makes the file "warm", and then goes on
 * without end, at a pace that spreads the other two thirds over that time.
 */
public final class Driver {
    record Article(long id, String name, int[] stock) {}

    /** Healthy data for a fault to hide behind. */
    static final Map<Long, Article> CATALOG = new HashMap<>();

    private static final AtomicInteger STARTED = new AtomicInteger();
    private static final HotSpotDiagnosticMXBean DIAGNOSTICS = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
    private static final List<Object> RUNNING = new ArrayList<>();
    private static final long PAUSE_NANOS = Long.getLong("watched") == null ? 500_000 : 20_000_000;
    private static volatile int allowed;

    public static void main(String[] args) throws Exception {
        for (long id = 0; id < 30_000; id++) {
            CATALOG.put(id, new Article(id, "article " + id, new int[16]));
        }
        Program program = (Program) Class.forName("shop." + args[0]).getDeclaredConstructor().newInstance();
        RUNNING.add(program);
        int requests = Integer.parseInt(args[1]);
        for (int thread = 0; thread < 2; thread++) {
            new Thread(() -> work(program), "load-" + thread).start();
        }
        if (Long.getLong("watched") != null) {
            load(requests / 3, requests);
            Files.createFile(Path.of("warm"));
            goOn(requests * 2.0 / 3 / Long.getLong("watched"));
        }
        load(Math.max(4, requests / 50), requests);
        long[] before = used();
        load(requests / 3, requests);
        dump("early.hprof");
        load(requests, requests);
        long[] after = used();
        dump("late.hprof");
        String gained = "{\"heap\": " + (after[0] - before[0]) + ", \"direct\": " + (after[1] - before[1]) + "}\n";
        Files.writeString(Path.of("gained.json"), gained);
        if (Boolean.getBoolean("exhaust")) {
            allowed = Integer.MAX_VALUE;
            Thread.sleep(Long.MAX_VALUE);
        }
        Runtime.getRuntime().halt(0);
    }

    /** Lets the requests up to this number start, at a pace that spreads all of them over -Dmillis. */
    private static void load(int until, int requests) throws InterruptedException {
        int step = Math.max(1, requests / 200);
        while (allowed < until) {
            allowed += step;
            do {
                Thread.sleep(Math.max(1, Long.getLong("millis", 4000) * step / requests));
            } while (STARTED.get() < allowed - step);
        }
    }

    private static void goOn(double requestsPerSecond) throws InterruptedException {
        int before = allowed;
        long start = System.nanoTime();
        while (true) {
            Thread.sleep(50);
            allowed = before + (int) ((System.nanoTime() - start) / 1e9 * requestsPerSecond);
        }
    }

    /** Dumps while a few more requests are being served. */
    private static void dump(String file) throws Exception {
        allowed += Math.max(2, allowed / 100);
        Thread.sleep(1);
        DIAGNOSTICS.dumpHeap(file, true);
    }

    private static void work(Program program) {
        try {
            while (true) {
                int number = STARTED.get();
                if (number >= allowed) {
                    LockSupport.parkNanos(PAUSE_NANOS);
                } else if (STARTED.compareAndSet(number, number + 1)) {
                    program.request(number);
                }
            }
        } catch (Throwable failure) {
            fail(failure);
        }
    }

    /** The JVM dumps by itself only for the heap and Metaspace. */
    private static synchronized void fail(Throwable failure) {
        try {
            if (failure instanceof OutOfMemoryError && !Files.exists(Path.of("oom.hprof"))) {
                DIAGNOSTICS.dumpHeap("oom.hprof", true);
            }
            failure.printStackTrace();
        } catch (java.io.IOException unwritten) {
            unwritten.printStackTrace();
        } finally {
            Runtime.getRuntime().halt(1);
        }
    }

    private static long[] used() {
        System.gc();
        long heap = Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
        List<BufferPoolMXBean> pools = ManagementFactory.getPlatformMXBeans(BufferPoolMXBean.class);
        return new long[] {heap, pools.stream().filter(pool -> pool.getName().equals("direct")).mapToLong(BufferPoolMXBean::getMemoryUsed).sum()};
    }
}
