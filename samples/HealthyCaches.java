import java.lang.ref.SoftReference;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;

/** Most of the heap is in two caches that give way: one is soft, and the other evicts. */
public class HealthyCaches {
    static final Map<Integer, SoftReference<byte[]>> THUMBNAILS = new HashMap<>();

    static final Map<String, byte[]> PAGES = new LinkedHashMap<>(16, 0.75f, true) {
        @Override
        protected boolean removeEldestEntry(Map.Entry<String, byte[]> eldest) {
            return size() > 1000;
        }
    };

    public static void main(String[] args) {
        for (int i = 0; i < 20_000; i++) {
            PAGES.computeIfAbsent("/page/" + i, path -> new byte[8000]);
            THUMBNAILS.computeIfAbsent(i % 300, id -> new SoftReference<>(new byte[50_000]));
        }
    }
}
