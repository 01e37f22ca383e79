import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.net.URL;
import java.net.URLClassLoader;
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
    private static volatile Object last;

    private Stepped() {
    }

    private static final class Order {
        private final byte[] body = new byte[200];
    }

    private static final class Script implements InvocationHandler {
        private final byte[] tables = new byte[100_000];

        @Override
        public Object invoke(Object proxy, Method method, Object[] arguments) {
            return tables;
        }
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
            case "garbage":
                for (int i = 0; i < 100_000; i++) {
                    last = new Order();
                }
                break;
            case "classes":
                for (int i = 0; i < 60; i++) {
                    ClassLoader loader = new URLClassLoader(new URL[0]);
                    KEPT.add(Proxy.newProxyInstance(loader, new Class<?>[] {Runnable.class}, new Script()));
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
