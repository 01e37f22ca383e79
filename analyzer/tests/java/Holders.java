import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.invoke.MethodHandles;
import java.lang.management.ManagementFactory;
import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.*;
import java.util.zip.Deflater;

/** {@code Holders SCENE}: writes old.hprof when a scene is a quarter built, and new.hprof when it is whole. */
public class Holders {
    static final int STEPS = 8000;

    /** The server reaches its log by a long path, and each worker by a short one. */
    record Request(Server server) {}
    record Filter(Object next) {}
    static final class Server {
        final Queue<byte[]> log = new ConcurrentLinkedQueue<>();
    }
    static final ThreadLocal<Request> IN_HAND = new ThreadLocal<>();
    static Object filters;

    static final lib.StripedCache CACHE = new lib.StripedCache();
    static final List<byte[]> north = new ArrayList<>(), east = new ArrayList<>(), south = new ArrayList<>(), west = new ArrayList<>();

    record Label(String name, String value) {}
    record Series(String metric, List<Label> labels) {}
    static final Map<Series, byte[]> SERIES = new HashMap<>();
    static final List<ByteBuffer> HEADERS = new ArrayList<>();

    static final class Recent extends LinkedHashMap<List<Integer>, byte[]> {
        private static final long serialVersionUID = 1;
        int maxSize = 5000;

        Recent() {
            super(16, 0.75f, true);
        }

        @Override
        protected boolean removeEldestEntry(Map.Entry<List<Integer>, byte[]> eldest) {
            return size() > maxSize;
        }
    }
    static final Recent RECENT = new Recent();

    /** Its limit lies ahead in one scene, and has long been passed in another. */
    static final class Pages {
        final Map<Integer, byte[]> byNumber = new HashMap<>();
        final byte[][] table = new byte[8192][];
        int maxSize;
    }
    static final Pages PAGES = new Pages();

    static final class Cleanup extends PhantomReference<Object> {
        static final ReferenceQueue<Object> DEAD = new ReferenceQueue<>();
        final byte[] state = new byte[1000];

        Cleanup() {
            super(new Object(), DEAD);
        }
    }
    static final Set<Cleanup> CLEANUPS = new HashSet<>();

    /** The connection holds each statement's rows too, by a long path and through a small part of it. */
    record Rows(byte[] buffer) {}
    record Activation(Rows rows) {}
    record Statement(Rows rows, Activation activation) {}
    static final class Connection {
        final List<Activation> active = new ArrayList<>();
    }
    static final List<Statement> STATEMENTS = new ArrayList<>();

    static final lib.Scripted SCOPE = new lib.Scripted(new lib.Scripted());

    static final List<ThreadLocal<Integer>> SETTINGS = new ArrayList<>();

    /** Each copy of the class stays in a thread-local of its own. */
    public static final class Plugin {
        static final byte[] TEMPLATES = new byte[800_000];
        static final ThreadLocal<Plugin> CURRENT = new ThreadLocal<>();
        final Filter loader = new Filter(Plugin.class.getClassLoader());

        public Plugin() {
            CURRENT.set(this);
        }
    }

    static final class Stub0000 {}
    static final class Document {
        final long[] a = new long[400_000], b = new long[400_000], c = new long[400_000], d = new long[400_000];
        final int[] e = new int[800_000], f = new int[800_000], g = new int[800_000], h = new int[800_000];
        final char[] i = new char[1_600_000], j = new char[1_600_000], k = new char[1_600_000], l = new char[1_600_000];
    }

    public static void main(String[] args) throws Exception {
        String scene = args[0];
        ExecutorService workers = Executors.newFixedThreadPool(scene.equals("plugins") ? 1 : 4);
        filters = scene.equals("statements") ? new Connection() : new Server();
        for (int depth = 0; depth < 20; depth++) {
            filters = new Filter(filters);
        }
        for (int step = 1; step <= STEPS; step++) {
            int number = step;
            workers.submit(() -> build(scene, number)).get();
            if (step == STEPS / 4 || step == STEPS) {
                if (scene.equals("phantoms")) {
                    System.gc();
                    Thread.sleep(500);
                }
                String file = step == STEPS ? "new.hprof" : "old.hprof";
                ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(file, !scene.equals("deflaters"));
            }
        }
        System.exit(0);
    }

    static Object behindFilters() {
        Object next = filters;
        while (next instanceof Filter filter) {
            next = filter.next();
        }
        return next;
    }

    static Object build(String scene, int step) throws Exception {
        switch (scene) {
            case "busy" -> {
                IN_HAND.set(new Request((Server) behindFilters()));
                IN_HAND.get().server().log.add(new byte[1000]);
            }
            case "statements" -> {
                Activation activation = new Activation(new Rows(new byte[1000]));
                ((Connection) behindFilters()).active.add(activation);
                STATEMENTS.add(new Statement(activation.rows(), activation));
            }
            case "script" -> {
                for (int key = 4 * step; key < 4 * step + 4; key++) {
                    ((lib.Scripted) SCOPE.first()).put(key, new lib.Scripted(new byte[200]));
                }
            }
            case "starting" -> {
                north.add(new byte[1000]);
                try {
                    Class.forName("optional.Feature" + step / 8);
                } catch (ClassNotFoundException absent) {
                    return absent;
                }
            }
            case "plugins" -> {
                if (step <= 10) {
                    SETTINGS.add(new ThreadLocal<>());
                    SETTINGS.get(step - 1).set(step);
                }
                if (step % 1100 == 0) {
                    URL[] classes = {Holders.class.getProtectionDomain().getCodeSource().getLocation()};
                    new URLClassLoader(classes, null).loadClass("Holders$Plugin").getConstructor().newInstance();
                }
            }
            case "striped" -> CACHE.put(step, new byte[1000]);
            case "alike" -> List.of(north, east, south, west).get(step % 4).add(new byte[1000]);
            case "keys" -> SERIES.put(new Series("hits", List.of(new Label("zone", "a"), new Label("user", "secret" + step))), new byte[800]);
            case "slices" -> {
                if (step % 16 == 0) {
                    HEADERS.add(ByteBuffer.allocate(16_384).slice(0, 20));
                }
            }
            case "under_limit", "past_limit" -> {
                PAGES.maxSize = scene.equals("under_limit") ? 20_000 : 1000;
                PAGES.byNumber.put(step, new byte[1000]);
            }
            case "under_threshold" -> {
                PAGES.maxSize = 8192;
                PAGES.table[step] = new byte[1000];
            }
            case "lru" -> RECENT.put(List.of(step), new byte[1500]);
            case "broken_lru" -> {
                for (int copy = 0; copy < 2; copy++) {
                    List<Integer> key = new ArrayList<>(List.of(step, copy));
                    RECENT.put(key, new byte[500]);
                    key.add(step);
                }
            }
            case "phantoms" -> CLEANUPS.add(new Cleanup());
            case "deflaters" -> {
                if (step % 20 == 0) {
                    new Deflater().setInput(new byte[1]);
                }
            }
            case "classes" -> {
                if (step % 8 == 0) {
                    byte[] code = Holders.class.getResourceAsStream("Holders$Stub0000.class").readAllBytes();
                    String renamed = new String(code, StandardCharsets.ISO_8859_1).replace("Stub0000", String.format("Stub%04d", step));
                    MethodHandles.lookup().defineClass(renamed.getBytes(StandardCharsets.ISO_8859_1));
                }
            }
            case "document" -> {
                filters = new Document();
                return new byte[24 << 20];
            }
            default -> throw new IllegalArgumentException(scene);
        }
        return null;
    }
}
