import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;

/** Keeps the direct buffer of every upload. The twin uses the oldest again. */
public class UploadLeak {
    static final Deque<ByteBuffer> RECENT = new ArrayDeque<>();

    public static void main(String[] args) throws Exception {
        Requests.serve(1600, number -> {
            if (!Requests.LEAKS && RECENT.size() == 200) {
                RECENT.add(RECENT.remove().clear());
            } else {
                RECENT.add(ByteBuffer.allocateDirect(64 << 10)); // takes it
            }
            RECENT.getLast().put(Requests.text(number));
        });
    }
}
