import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.StringReader;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.math.MathContext;
import java.net.URI;
import java.text.MessageFormat;
import java.time.LocalDate;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Comparator;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Properties;
import java.util.Random;
import java.util.Scanner;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.xml.parsers.DocumentBuilderFactory;
import org.xml.sax.InputSource;

/** Small jobs that are kept aside: the compilers are not tuned on these. Prints as {@link Kernels} does. */
public final class Workloads {
    record Order(int id, String customer, LocalDate day, BigDecimal amount) { }

    static final List<Order> ORDERS = IntStream.range(0, 5000)
            .mapToObj(i -> new Order(i, "Customer " + i * 7919 % 613, LocalDate.ofEpochDay(i * 31 % 900), BigDecimal.valueOf(i * 37 % 9973, 2))).toList();
    static final String TEXT = ORDERS.stream().limit(1500).map(Order::toString).collect(Collectors.joining("\n"));
    static final String XML = ORDERS.stream().limit(1000).map(order -> "<order id='" + order.id + "'><by>" + order.customer + "</by></order>")
            .collect(Collectors.joining("\n", "<orders>", "</orders>"));

    static long report() {
        Map<Integer, Map<String, BigDecimal>> totals = ORDERS.stream().collect(Collectors.groupingBy(order -> order.day.getMonthValue(),
                Collectors.toMap(Order::customer, Order::amount, BigDecimal::add)));
        return totals.values().stream().flatMap(month -> month.values().stream()).mapToLong(BigDecimal::longValue).sum();
    }

    static long ranking() {
        List<Order> sorted = new ArrayList<>(ORDERS);
        sorted.sort(Comparator.comparing(Order::customer).thenComparing(Order::day).thenComparing(Order::amount, Comparator.reverseOrder()));
        return sorted.get(99).id;
    }

    static long words() {
        Map<String, Integer> counts = new HashMap<>();
        try (Scanner scanner = new Scanner(TEXT).useDelimiter("[^A-Za-z0-9]+")) {
            scanner.forEachRemaining(word -> counts.merge(word.toLowerCase(Locale.ROOT), 1, Integer::sum));
        }
        return counts.size();
    }

    static long xml() throws Exception {
        return DocumentBuilderFactory.newInstance().newDocumentBuilder().parse(new InputSource(new StringReader(XML)))
                .getDocumentElement().getTextContent().length();
    }

    static long properties() throws IOException {
        Properties written = new Properties();
        ORDERS.subList(0, 2000).forEach(order -> written.setProperty("order." + order.id, order.customer));
        StringWriter text = new StringWriter();
        written.store(text, null);
        Properties read = new Properties();
        read.load(new StringReader(text.toString()));
        return read.size();
    }

    static long messages() {
        MessageFormat format = new MessageFormat("{0} owes {1,number,#,##0.00} since {2}", Locale.ROOT);
        long length = 0;
        for (Order order : ORDERS.subList(0, 1000)) {
            length += format.format(new Object[] {order.customer, order.amount, order.day}).length();
            length += URI.create("https://shop.example/a/../orders/" + order.id + "?all").normalize().getPath().length();
        }
        return length;
    }

    static long binary() throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        DataOutputStream out = new DataOutputStream(bytes);
        for (Order order : ORDERS) {
            out.writeInt(order.id);
            out.writeUTF(order.customer);
            out.writeLong(order.day.toEpochDay());
        }
        long total = 0;
        for (DataInputStream in = new DataInputStream(new ByteArrayInputStream(bytes.toByteArray())); in.available() > 0; ) {
            total += in.readInt() + in.readUTF().length() + in.readLong();
        }
        return total;
    }

    static long cache() {
        Map<Long, String> recent = new LinkedHashMap<>(64, 0.75f, true);
        ConcurrentSkipListMap<Long, String> misses = new ConcurrentSkipListMap<>();
        Random random = new Random(3);
        for (int i = 0; i < 20_000; i++) {
            long key = (long) (random.nextGaussian() * 300);
            if (recent.get(key) == null) {
                recent.put(key, misses.computeIfAbsent(key, Long::toHexString));
            }
            if (recent.size() > 500) {
                recent.remove(recent.keySet().iterator().next());
            }
        }
        return misses.size();
    }

    static long maze() {
        int side = 300;
        BitSet closed = new BitSet();
        new Random(5).ints(side * side / 4, 1, side * side).forEach(closed::set);
        Deque<int[]> queue = new ArrayDeque<>(List.of(new int[] {0, 0, 0}));
        long total = 0;
        for (int[] at; (at = queue.poll()) != null; total += at[2]) {
            for (int[] step : new int[][] {{0, 1}, {1, 0}, {0, -1}, {-1, 0}}) {
                int x = at[0] + step[0];
                int y = at[1] + step[1];
                if (x >= 0 && y >= 0 && x < side && y < side && !closed.get(x * side + y)) {
                    closed.set(x * side + y);
                    queue.add(new int[] {x, y, at[2] + 1});
                }
            }
        }
        return total;
    }

    static long knapsack() {
        int[] best = new int[5000];
        for (int item = 1; item < 200; item++) {
            int weight = item * 37 % 211 + 1;
            for (int room = best.length - 1; room >= weight; room--) {
                best[room] = Math.max(best[room], best[room - weight] + item * 53 % 97);
            }
        }
        return best[best.length - 1];
    }

    static long heat() {
        double[][] plate = new double[128][128];
        Arrays.fill(plate[0], 100);
        for (int step = 0; step < 30; step++) {
            for (int y = 1; y < 127; y++) {
                for (int x = 1; x < 127; x++) {
                    plate[y][x] = (plate[y - 1][x] + plate[y + 1][x] + plate[y][x - 1] + plate[y][x + 1]) / 4;
                }
            }
        }
        return (long) (plate[5][64] * 1e6);
    }

    static long interest() {
        BigDecimal balance = BigDecimal.TEN;
        for (int day = 0; day < 3000; day++) {
            balance = balance.add(balance.divide(BigDecimal.valueOf(7300), MathContext.DECIMAL128), MathContext.DECIMAL128);
        }
        return balance.movePointRight(9).longValue();
    }

    public static void main(String[] args) throws Exception {
        Kernels.time("report", Workloads::report);
        Kernels.time("ranking", Workloads::ranking);
        Kernels.time("words", Workloads::words);
        Kernels.time("xml", Workloads::xml);
        Kernels.time("properties", Workloads::properties);
        Kernels.time("messages", Workloads::messages);
        Kernels.time("binary", Workloads::binary);
        Kernels.time("cache", Workloads::cache);
        Kernels.time("maze", Workloads::maze);
        Kernels.time("knapsack", Workloads::knapsack);
        Kernels.time("heat", Workloads::heat);
        Kernels.time("interest", Workloads::interest);
    }
}
