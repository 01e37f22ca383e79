import java.lang.reflect.Proxy;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;

/**
 * {@code Serving heap|all|direct|classes|nothing}: serves requests until its standard input ends, and leaks what is named. It also
 * has a table that is larger than the leak, and a queue that replaces its entries. All three hold byte arrays.
 * With {@code all} it makes no garbage. It needs only Java 11.
 */
public final class Serving {
    static final List<byte[]> TABLE = new ArrayList<>();
    static final Queue<byte[]> RECENT = new ArrayDeque<>();
    static final List<Object> KEPT = new ArrayList<>();
    static volatile Object reply;

    public static void main(String[] args) throws Exception {
        for (int row = 0; row < 20_000; row++) {
            TABLE.add(new byte[1024]);
        }
        for (int entry = 0; entry < 2000; entry++) {
            RECENT.add(new byte[900]);
        }
        Thread load = new Thread(() -> serve(args[0]), "load");
        load.setDaemon(true);
        load.start();
        System.out.println("ready");
        System.in.read();
    }

    /** At 2,500 requests a second, however busy the machine is. */
    private static void serve(String leak) {
        long start = System.nanoTime();
        Random sizes = new Random(21);
        for (long request = 0; ; request++) {
            if (request % 25 == 0) {
                LockSupport.parkNanos(start + request * 400_000 - System.nanoTime());
            }
            if (leak.equals("all")) {
                remember();
                continue;
            }
            RECENT.add(new byte[900]);
            RECENT.remove();
            // With replies of one size, each allocation buffer could end at the same line, and only that would be sampled.
            reply = new int[300 + sizes.nextInt(600)];
            if (leak.equals("heap")) {
                remember();
            } else if (leak.equals("direct") && request % 25 == 0) {
                KEPT.add(ByteBuffer.allocateDirect(100_000));
            } else if (leak.equals("classes") && request % 25 == 0) {
                KEPT.add(Proxy.newProxyInstance(new URLClassLoader(new URL[0]), new Class<?>[] {Runnable.class}, (self, method, given) -> null));
            }
        }
    }

    private static void remember() {
        KEPT.add(new byte[1000]);
    }
}
