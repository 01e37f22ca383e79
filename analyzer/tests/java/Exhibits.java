import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicBoolean;

/** Known values, known waste and hostile text, dumped before and after a small leak grows beside a large cache. */
public class Exhibits {
    static final String MARKUP = "<script>document.title='hacked'</script>\u001b[31m|`";
    static final String PASSWORD = "correct-horse-battery";
    static final long ACCOUNT = 0x1122334455667788L;
    static final String WIDE = "naïve ☃";
    static final String ACCENTED = "cafe\u0301";
    static final String LONG = "x".repeat(5000) + "the-end";
    static final StringBuilder BUILT = new StringBuilder("built-").append(77);
    static final char[] LETTERS = ("letters-" + BUILT).toCharArray();
    static final AtomicBoolean FLAG = new AtomicBoolean(true);

    static final List<String> ABC = List.of("a", "b", "c");
    static final Map<String, Integer> ONE_TWO = Map.of("one", 1, "two", 2);
    static final Object[] LISTS = {
        ABC, new ArrayList<>(ABC), new LinkedList<>(ABC), new ArrayDeque<>(ABC), new Vector<>(ABC), new HashSet<>(ABC),
        new TreeSet<>(ABC), new LinkedHashSet<>(ABC), new CopyOnWriteArrayList<>(ABC), new LinkedBlockingQueue<>(ABC),
        new ConcurrentLinkedQueue<>(ABC), new PriorityQueue<>(ABC), Collections.synchronizedList(new ArrayList<>(ABC)),
        new LinkedBlockingDeque<>(ABC), new ConcurrentSkipListSet<>(ABC), Set.copyOf(ABC), Arrays.asList("a", "b", "c"),
    };
    static final Object[] MAPS = {
        ONE_TWO, new HashMap<>(ONE_TWO), new TreeMap<>(ONE_TWO), new LinkedHashMap<>(ONE_TWO), new Hashtable<>(ONE_TWO),
        new ConcurrentHashMap<>(ONE_TWO), new WeakHashMap<>(ONE_TWO), new IdentityHashMap<>(ONE_TWO),
        new ConcurrentSkipListMap<>(ONE_TWO), Collections.unmodifiableMap(new HashMap<>(ONE_TWO)),
    };

    record Wasteful(String country, int[] flags, List<String> none, List<String> roomy, Long total) {}

    static final List<Wasteful> WASTEFUL = new ArrayList<>();
    static final Map<Integer, byte[]> CACHE = new HashMap<>();
    static final List<long[]> GROWING = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 1000; i++) {
            List<String> roomy = new ArrayList<>(100);
            roomy.add("a");
            WASTEFUL.add(new Wasteful(new String("Portugal".toCharArray()), new int[4], new ArrayList<>(), roomy, 1000L + i));
            CACHE.put(i, new byte[20_000]);
        }
        Thread.currentThread().setName(MARKUP);
        for (String file : List.of("old.hprof", "new.hprof")) {
            for (int i = 0; i < 1000; i++) {
                GROWING.add(new long[100]);
            }
            ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(file, true);
        }
    }
}
