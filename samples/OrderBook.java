import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;

/** A service under an even load, which keeps a receipt of every order. It runs until it is stopped, and gains 2.5 MB a second. */
public class OrderBook {
    private static final int ORDERS_IN_A_BATCH = 25;
    private static final long NANOS_FOR_A_BATCH = 10_000_000;
    private static final int MOST_OPEN_ORDERS = 2000;

    static final OrderBook BOOK = new OrderBook();

    private final Queue<int[]> open = new ArrayDeque<>();
    private final List<byte[]> history = new ArrayList<>();

    void place(int lines) {
        open.add(new int[lines]);
        if (open.size() > MOST_OPEN_ORDERS) {
            open.remove();
        }
        history.add(new byte[1000]);
    }

    public static void main(String[] args) {
        Random sizes = new Random(1);
        long start = System.nanoTime();
        System.out.println("Taking orders");
        for (long batch = 1; ; batch++) {
            for (int order = 0; order < ORDERS_IN_A_BATCH; order++) {
                BOOK.place(100 + sizes.nextInt(200));
            }
            LockSupport.parkNanos(start + batch * NANOS_FOR_A_BATCH - System.nanoTime());
        }
    }
}
