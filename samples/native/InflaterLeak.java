import java.util.HashMap;
import java.util.Map;
import java.util.zip.Deflater;
import java.util.zip.Inflater;

/** Has a decompressor for each connection, and forgets to drop it when the connection closes. */
public class InflaterLeak {
    static final Map<Integer, Inflater> BY_CONNECTION = new HashMap<>();

    public static void main(String[] args) throws Exception {
        byte[] packed = new byte[1000];
        Deflater deflater = new Deflater();
        deflater.setInput(Requests.text(0));
        int length = deflater.deflate(packed, 0, packed.length, Deflater.SYNC_FLUSH);
        Requests.serve(3000, connection -> {
            Inflater inflater = new Inflater();
            BY_CONNECTION.put(connection, inflater);
            inflater.setInput(packed, 0, length);
            inflater.inflate(new byte[2000]); // takes it
            if (!Requests.LEAKS && connection >= 300) {
                BY_CONNECTION.remove(connection - 300).end();
            }
        });
    }
}
