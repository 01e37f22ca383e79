import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;

/** Builds a heap of a named shape, and prints the nanoseconds of young collections and of two full ones. */
public final class Pauses {
    static final class Node {
        Node first;
        Node second;
    }

    record Order(long id, String customer) { }

    static Object live;
    static Object sink;

    static Object build(String shape, int objects) {
        if (shape.equals("map")) {
            Map<Long, Order> orders = new HashMap<>();
            for (long id = 0; id < objects / 5; id++) {
                orders.put(id, new Order(id, "customer " + id));
            }
            return orders;
        }
        Node[] nodes = new Node[objects];
        Random random = new Random(1);
        for (int i = 0; i < objects; i++) {
            nodes[i] = new Node();
            nodes[i].first = i > 0 ? nodes[i - 1] : null;
            nodes[i].second = shape.equals("graph") ? nodes[random.nextInt(i + 1)] : null;
        }
        return nodes[objects - 1];
    }

    static void time(String name, Runnable action) {
        long start = System.nanoTime();
        action.run();
        System.out.println(name + " 0 " + (System.nanoTime() - start));
    }

    public static void main(String[] args) throws Exception {
        Object early = build(args[0], 100_000);
        Object middle = build(args[0], Integer.parseInt(args[1]) / 4);
        live = build(args[0], Integer.parseInt(args[1]));
        GarbageCollectorMXBean young = ManagementFactory.getGarbageCollectorMXBeans().stream()
                .min(Comparator.comparingInt(collector -> collector.getMemoryPoolNames().length)).orElseThrow();
        System.out.println("young-pauses 0 " + young.getCollectionTime() * 1_000_000);
        sink = new Object[] {early, middle};
        System.gc();
        // The first frees too little to be worth moving the rest for. The second makes everything move.
        sink = middle;
        early = null;
        time("full-collection-dense", System::gc);
        sink = middle = null;
        time("full-collection-sliding", System::gc);
    }
}
