import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.zip.Deflater;

/** Leaks a little more for each word on its standard input, and prints the word when it has. It runs on Java 8 too. */
public final class Stepped {
    private static final long[][] TABLE = new long[3000][1000];
    private static final Map<Integer, Order> ORDERS = new HashMap<>();
    private static final List<Object> KEPT = new ArrayList<>();

    private Stepped() {
    }

    private static final class Order {
        private final byte[] body = new byte[200];
    }

    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String word = input.readLine(); word != null; word = input.readLine()) {
            step(word);
            System.out.println(word);
        }
    }

    private static void step(String word) {
        switch (word) {
            case "heap":
                for (int i = 0; i < 20_000; i++) {
                    ORDERS.put(ORDERS.size(), new Order());
                }
                break;
            case "direct":
                for (int i = 0; i < 40; i++) {
                    KEPT.add(ByteBuffer.allocateDirect(1 << 20));
                }
                break;
            case "native":
                for (int i = 0; i < 600; i++) {
                    KEPT.add(new Deflater());
                }
                break;
            case "threads":
                for (int i = 0; i < 40; i++) {
                    Thread thread = new Thread(Stepped::poll, "poller-" + KEPT.size());
                    KEPT.add(thread.getName());
                    thread.setDaemon(true);
                    thread.start();
                }
                break;
            default:
                TABLE[0][0]++;
        }
    }

    private static void poll() {
        while (true) {
            LockSupport.park();
        }
    }
}
