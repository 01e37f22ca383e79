import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.concurrent.*;

/** Rows that statics, threads and methods hold in known numbers. */
public class Held {
    static final class Row {
        Row next;
    }

    static final Semaphore NEVER = new Semaphore(0);
    static final Map<Integer, Object> NESTED = new HashMap<>();
    static Row chain;

    static List<Row> rows(int count) {
        List<Row> rows = new ArrayList<>();
        while (rows.size() < count) {
            rows.add(new Row());
        }
        return rows;
    }

    static void export() {
        List<Row> rows = rows(9000);
        load(70);
        System.out.println(rows);
    }

    static void load(int count) {
        List<Row> rows = rows(count);
        NEVER.acquireUninterruptibly();
        System.out.println(rows);
    }

    public static void main(String[] args) throws Exception {
        new Thread(Held::export, "exporter").start();
        for (int i = 1; i <= 12; i++) {
            int count = i;
            new Thread(() -> load(count), "importer-" + i).start();
        }
        for (int i = 0; i < 500; i++) {
            NESTED.put(i * 64, i < 200 ? new Row() : new HashMap<>(Map.of(i, new Row())));
            Row link = new Row();
            link.next = chain;
            chain = link;
        }
        while (NEVER.getQueueLength() < 13) {
            Thread.sleep(1);
        }
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[0], true);
        System.exit(0);
    }
}
