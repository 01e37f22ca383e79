import java.io.ByteArrayOutputStream;
import java.util.zip.GZIPOutputStream;

/** Finishes each compressed response, but doesn't close it. So little is allocated in the heap that no collection comes. */
public class GzipLeak {
    public static void main(String[] args) throws Exception {
        Requests.serve(500, number -> {
            GZIPOutputStream response = new GZIPOutputStream(new ByteArrayOutputStream()); // takes it
            response.write(Requests.text(number));
            response.finish();
            if (!Requests.LEAKS) {
                response.close();
            }
        });
    }
}
