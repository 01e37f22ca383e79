import com.sun.jna.Memory;

/** Leaves each request's block of JNA's to the collector, which has no reason to run. */
public class JnaLeak {
    public static void main(String[] args) throws Exception {
        Requests.serve(2000, number -> {
            Memory argument = new Memory(50_000); // takes it
            argument.clear();
            if (!Requests.LEAKS) {
                argument.close();
            }
        });
    }
}
