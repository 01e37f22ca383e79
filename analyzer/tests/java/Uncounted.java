import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.concurrent.*;

/** Fills collections that have no field for their size, prints their sizes, and dumps them to its argument. */
public class Uncounted {
    static final Map<Integer, byte[]> MAP = new ConcurrentSkipListMap<>();
    static final Queue<byte[]> QUEUE = new ConcurrentLinkedQueue<>();
    static final Set<String> SET = new ConcurrentSkipListSet<>();

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 5000; i++) {
            MAP.put(i, new byte[2000]);
            QUEUE.add(new byte[2000]);
            SET.add(i + " ".repeat(2000));
        }
        System.out.println("Uncounted.MAP " + MAP.size());
        System.out.println("Uncounted.QUEUE " + QUEUE.size());
        System.out.println("Uncounted.SET " + SET.size());
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[0], true);
    }
}
