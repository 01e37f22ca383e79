import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.Deflater;

/**
 * Frees all of a burst's compressors, but keeps a small buffer from between each two. So the allocator can return none
 * of their memory to the system. Nothing leaks.
 */
public class Fragments {
    static final List<ByteBuffer> RECEIPTS = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        List<Deflater> burst = new ArrayList<>();
        for (int number = 0; number < 3000; number++) {
            burst.add(new Deflater());
            RECEIPTS.add(ByteBuffer.allocateDirect(1000));
        }
        burst.forEach(Deflater::end);
        Requests.serve(10, number -> { });
    }
}
