import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/** Caches the mappings of an index by request, where it should by segment. */
public class MappedFileLeak {
    static final Map<Integer, MappedByteBuffer> SEGMENTS = new HashMap<>();

    public static void main(String[] args) throws Exception {
        Path index = Files.write(Files.createTempFile("index", null), new byte[128 << 10]);
        try (FileChannel channel = FileChannel.open(index)) {
            Files.delete(index);
            Requests.serve(1000, number -> {
                int key = Requests.LEAKS ? number : number % 100;
                if (!SEGMENTS.containsKey(key)) {
                    SEGMENTS.put(key, channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size())); // takes it
                }
                SEGMENTS.get(key).load();
            });
        }
    }
}
