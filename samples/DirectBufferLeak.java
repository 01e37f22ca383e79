import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;

/** Keeps a native buffer for every connection that it has ever had. */
public class DirectBufferLeak {
    record Connection(ByteBuffer buffer, ByteBuffer header) {}

    static final Map<Integer, Connection> CONNECTIONS = new HashMap<>();

    public static void main(String[] args) {
        for (int count = 0; count < 180; count++) {
            ByteBuffer buffer = ByteBuffer.allocateDirect(256 * 1024);
            CONNECTIONS.put(CONNECTIONS.size(), new Connection(buffer, buffer.slice()));
        }
    }
}
