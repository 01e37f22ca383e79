import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;

/** Reloads a plug-in, which registers a callback with the host each time and never takes it back. */
public class ClassLoaderLeak {
    public static final List<Runnable> CALLBACKS = new ArrayList<>();

    public static final class Plugin implements Runnable {
        static final byte[] TEMPLATES = new byte[200_000];

        public Plugin() {
            CALLBACKS.add(this);
        }

        @Override
        public void run() {}
    }

    static final class PluginLoader extends ClassLoader {
        Class<?> define(byte[] code) {
            return defineClass(null, code, 0, code.length);
        }
    }

    public static void main(String[] args) throws Exception {
        try (InputStream in = ClassLoaderLeak.class.getResourceAsStream("ClassLoaderLeak$Plugin.class")) {
            byte[] code = in.readAllBytes();
            for (int reload = 0; reload < 60; reload++) {
                new PluginLoader().define(code).getConstructor().newInstance();
            }
        }
    }
}
