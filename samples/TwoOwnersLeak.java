import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Every order is kept by two indexes, so neither one dominates it. */
public class TwoOwnersLeak {
    record Order(long number, byte[] details) {}

    static final Map<Long, Order> BY_NUMBER = new HashMap<>();
    static final List<Order> HISTORY = new ArrayList<>();

    public static void main(String[] args) {
        for (long number = 0; ; number++) {
            Order order = new Order(number, new byte[1500]);
            BY_NUMBER.put(number, order);
            HISTORY.add(order);
        }
    }
}
