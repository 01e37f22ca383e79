import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Each request adds to its thread's audit trail, and pooled threads never clear theirs. */
public class ThreadLocalLeak {
    record AuditEvent(int request, byte[] snapshot) {}

    static final ThreadLocal<List<AuditEvent>> TRAIL = ThreadLocal.withInitial(ArrayList::new);
    static final ExecutorService POOL = Executors.newFixedThreadPool(16);

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < 20_000; i++) {
            int request = i;
            POOL.submit(() -> TRAIL.get().add(new AuditEvent(request, new byte[1000]))).get();
        }
    }
}
