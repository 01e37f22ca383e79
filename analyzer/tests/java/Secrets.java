import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.math.BigDecimal;
import java.util.*;
import java.util.concurrent.*;

/** Puts marked values of every type in every place, and dumps them. Its arguments are the marked text and the file. */
public class Secrets {
    enum Blood { A, B, AB, O }

    static class Values {
        boolean flag = true;
        byte tiny = 0x5a;
        char letter = '\u5a17';
        short small = 0x5a17;
        int number = 0x5a17c0de;
        long large = 0x5a17c0de5a17c0deL;
        float real = Float.intBitsToFloat(number);
        double precise = Double.longBitsToDouble(large);
        // These have the names of fields that are kept in the JDK's classes.
        int size = number;
        int count = number;
        int capacity = number;
        boolean closed = true;
    }

    /** Each field refers to one of some constants. */
    record Choice(Boolean flag, Byte tiny, Character letter, Short small, Integer number, Long large, Blood blood,
            String role, BigDecimal amount, Grade grade, BigDecimal rate) {}

    record Grade(String name, Blood blood) {}

    /** Constants of other classes than the one that holds them. */
    interface Terms {
        Grade GOOD = new Grade("good", Blood.A);
        Grade BAD = new Grade("bad", Blood.B);
        BigDecimal LOW = new BigDecimal("1.5");
        BigDecimal HIGH = new BigDecimal("19.5");
    }

    static final int RANKS = 300;
    static final long LARGE = 0x5a17c0de5a17c0deL;
    static boolean flag = true;
    static char letter = '\u5a17';
    static double precise = Double.longBitsToDouble(LARGE);
    static Blood blood = Blood.AB;

    static final List<Object> PLANTED = new ArrayList<>();
    static final List<Choice> CHOICES = new ArrayList<>();
    /** Each holds arrays whose lengths tell their ranks, as someone who can add entries would mark them. */
    static final List<Object> ORDERED = new ArrayList<>();
    static final Map<Object, Object> LEAK = new HashMap<>();

    public static void main(String[] args) throws Exception {
        String text = args[0];
        plant(text);
        for (int i = 0; i < 4; i++) {
            CHOICES.add(new Choice(i % 2 == 0, (byte) i, (char) ('a' + i), (short) i, i, (long) i, Blood.values()[i],
                    i < 2 ? "admin" : "a guest of the house", BigDecimal.valueOf(i),
                    i < 2 ? Terms.GOOD : Terms.BAD, i < 2 ? Terms.LOW : Terms.HIGH));
        }
        List<Map<Integer, Object>> maps = List.of(new HashMap<>(), new Hashtable<>(), new ConcurrentHashMap<>(),
                new TreeMap<>(), new ConcurrentSkipListMap<>(), new LinkedHashMap<>());
        List<Collection<Object>> lists = List.of(new ArrayList<>(), new LinkedList<>(), new ArrayDeque<>());
        for (int rank = 0; rank < RANKS; rank++) {
            for (Map<Integer, Object> map : maps) {
                // Every other key shares its bucket.
                map.put(rank / 2 + rank % 2 * (map instanceof SortedMap ? RANKS : 512), new long[rank]);
            }
            for (Collection<Object> list : lists) {
                list.add(new long[rank]);
            }
        }
        ORDERED.addAll(maps);
        ORDERED.addAll(lists);
        for (int i = 0; i < 2000; i++) {
            LEAK.put(text + i, Arrays.copyOf(text.getBytes(), 5000));
        }

        for (String name : List.of("GET /reset?token=" + text, "http-nio-8080-exec-1 " + text, text, "teller-" + text,
                "teller-" + 0x5a17c0de, "teller-2 \u2603" + text)) {
            Values local = new Values();
            Semaphore never = new Semaphore(0);
            Thread thread = new Thread(() -> {
                List<Object> held = List.of(local, new OutOfMemoryError("Java heap space for " + text));
                Object error = held.get(1);
                never.acquireUninterruptibly();
                System.out.println(held + " " + error);
            }, name);
            thread.setDaemon(true);
            thread.start();
            while (!never.hasQueuedThreads()) {
                Thread.sleep(1);
            }
        }
        System.gc();
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[1], false);
    }

    static void plant(String text) {
        Values v = new Values();
        Collections.addAll(PLANTED, v, new Values() { }, text, "\u2603" + text, text.intern(), text.toCharArray(),
                text.getBytes(), new StringBuilder(text), new RuntimeException(text), "correct-horse-battery",
                java.nio.ByteBuffer.wrap(text.getBytes()), new boolean[] {true}, new byte[] {v.tiny},
                new char[] {v.letter}, new short[] {v.small}, new int[] {v.number}, new long[] {v.large},
                new float[] {v.real}, new double[] {v.precise}, v.letter, v.small, v.number, v.large, v.real, v.precise,
                new java.util.concurrent.atomic.AtomicInteger(v.number), new Date(v.large), new UUID(v.large, v.large),
                BitSet.valueOf(new long[] {v.large}), BigDecimal.valueOf(v.large), EnumSet.of(Blood.O),
                new IntSummaryStatistics(v.number, 0, 0, 0), Map.of(v.number, text), new HashSet<>(List.of(v.number)));
        System.setProperty(text, text);
    }
}
