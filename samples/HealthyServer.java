import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A large idle pool, sessions that end, thread-locals that are removed, and live objects with finalizers. */
public class HealthyServer {
    static final class Handle {
        @Override
        @SuppressWarnings({"deprecation", "removal"})
        protected void finalize() {
            HANDLES.size();
        }
    }

    static final ExecutorService POOL = Executors.newFixedThreadPool(120);
    static final Map<Integer, byte[]> SESSIONS = new ConcurrentHashMap<>();
    static final ThreadLocal<byte[]> REQUEST = new ThreadLocal<>();
    static final List<Handle> HANDLES = new ArrayList<>();
    static final byte[] IO_BUFFER = new byte[6 << 20];

    static void serve(int id) {
        SESSIONS.put(id, new byte[10_000]);
        REQUEST.set(new byte[10_000]);
        try {
            IO_BUFFER[id] = 1;
        } finally {
            REQUEST.remove();
            SESSIONS.remove(id - 50);
        }
    }

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 3000; i++) {
            int id = i;
            POOL.submit(() -> serve(id)).get();
            HANDLES.add(new Handle());
        }
    }
}
