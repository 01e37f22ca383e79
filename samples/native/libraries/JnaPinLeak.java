import com.sun.jna.Memory;
import java.util.ArrayList;
import java.util.List;

/** Keeps JNA's blocks from the collector while C code has them, and never lets them go. */
public class JnaPinLeak {
    static final List<Memory> PINNED = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        Requests.serve(2000, number -> {
            Memory argument = new Memory(50_000); // takes it
            PINNED.add(argument);
            if (!Requests.LEAKS) {
                PINNED.remove(argument);
                argument.close();
            }
        });
    }
}
