import com.github.luben.zstd.ZstdOutputStreamNoFinalizer;
import java.io.OutputStream;

/** Flushes each compressed message, but doesn't close its stream. */
public class ZstdLeak {
    public static void main(String[] args) throws Exception {
        Requests.serve(100, number -> {
            OutputStream message = new ZstdOutputStreamNoFinalizer(OutputStream.nullOutputStream(), 1);
            message.write(Requests.text(number)); // takes it
            message.flush();
            if (!Requests.LEAKS) {
                message.close();
            }
        });
    }
}
