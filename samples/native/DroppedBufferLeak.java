import java.nio.ByteBuffer;

/** Makes a direct buffer for each request, and leaves it to the collector, which has no reason to run. */
public class DroppedBufferLeak {
    public static void main(String[] args) throws Exception {
        ByteBuffer shared = ByteBuffer.allocateDirect(256 << 10);
        Requests.serve(500, number -> {
            ByteBuffer buffer = Requests.LEAKS ? ByteBuffer.allocateDirect(256 << 10) : shared.clear(); // takes it
            buffer.put(Requests.text(number));
        });
    }
}
