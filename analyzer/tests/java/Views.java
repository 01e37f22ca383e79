import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.concurrent.*;

/** Dumps a view of each start of two sorted maps, and as many of one queue. The arguments: the file and that number. */
public class Views {
    static final List<Object> VIEWS = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        NavigableMap<Integer, Object> tree = new TreeMap<>();
        NavigableMap<Integer, Object> skipList = new ConcurrentSkipListMap<>();
        Queue<Object> queue = new ConcurrentLinkedQueue<>();
        for (int i = 0; i < Integer.parseInt(args[1]); i++) {
            tree.put(i, args);
            skipList.put(i, args);
            queue.add(args);
            Collections.addAll(VIEWS, tree.headMap(i), skipList.headMap(i), Collections.unmodifiableCollection(queue));
        }
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[0], true);
    }
}
