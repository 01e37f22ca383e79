import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.lang.reflect.InvocationTargetException;

/** {@code DumpAfter CLASS FILE}: runs a program, and dumps the heap unless running out of memory did that. */
public class DumpAfter {
    public static void main(String[] args) throws Exception {
        try {
            Class.forName(args[0]).getMethod("main", String[].class).invoke(null, (Object) new String[0]);
            ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[1], true);
        } catch (InvocationTargetException e) {
            e.getCause().printStackTrace();
        } finally {
            HALT.halt(0);
        }
    }

    // With the heap full, nothing can be loaded any more.
    static final Runtime HALT = Runtime.getRuntime();

    static {
        HALT.removeShutdownHook(new Thread());
    }
}
