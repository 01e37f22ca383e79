import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.WeakReference;
import java.util.*;

/**
 * Loads a plugin several times. Each copy keeps a {@link ClassValue} on a class of the JDK, which pins its loader, or
 * on its own class, which doesn't. It prints how many loaders a collection leaves.
 *
 * <p>The arguments: the file, {@code live} or {@code all} objects, {@code jdk} or {@code own}, and the number of copies.
 */
public class Pinned {
    public static final class Plugin extends ClassValue<Object> {
        static Plugin values;

        public Plugin() { }

        public static void use(boolean onJdkClass) {
            values = new Plugin();
            values.get(onJdkClass ? Runnable.class : Plugin.class);
        }

        @Override
        protected Object computeValue(Class<?> type) {
            return new Plugin();
        }
    }

    static final class Loader extends ClassLoader {
        Class<?> define(byte[] code) {
            return defineClass(null, code, 0, code.length);
        }
    }

    static WeakReference<Loader> load(boolean onJdkClass) throws Exception {
        Loader loader = new Loader();
        try (var code = Pinned.class.getResourceAsStream("Pinned$Plugin.class")) {
            loader.define(code.readAllBytes()).getMethod("use", boolean.class).invoke(null, onJdkClass);
        }
        return new WeakReference<>(loader);
    }

    public static void main(String[] args) throws Exception {
        List<WeakReference<Loader>> loaders = new ArrayList<>();
        while (loaders.size() < Integer.parseInt(args[3])) {
            loaders.add(load(args[2].equals("jdk")));
        }
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[0], args[1].equals("live"));
        System.gc();
        System.out.println(loaders.stream().filter(loader -> loader.get() != null).count());
    }
}
