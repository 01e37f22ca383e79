import com.sun.management.HotSpotDiagnosticMXBean;
import com.sun.source.util.JavacTask;
import java.lang.management.ManagementFactory;
import java.net.URI;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.ToolProvider;

/** Builds a heap of about OBJECTS objects and dumps it: {@code HeapShapes maps|list|random|javac OBJECTS FILE}. */
public class HeapShapes {
    record Customer(String name, long balance, int visits) {}

    static final class Link {
        Link next;
        int value;
    }

    static final class Vertex {
        Vertex a, b, c, d;
    }

    static Object held;

    public static void main(String[] args) throws Exception {
        int objects = Integer.parseInt(args[1]);
        held = switch (args[0]) {
            case "maps" -> maps(objects);
            case "list" -> list(objects);
            case "random" -> random(objects);
            case "javac" -> javac(objects);
            default -> throw new IllegalArgumentException(args[0]);
        };
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[2], true);
    }

    /** An entry is five objects: node, key, record, string and bytes. */
    static Object maps(int objects) {
        List<Map<Long, Customer>> maps = List.of(new HashMap<>(), new HashMap<>(), new HashMap<>(), new HashMap<>());
        Random random = new Random(1);
        for (int i = 0; i < objects / 5; i++) {
            maps.get(i % maps.size()).put(random.nextLong(), new Customer("customer-" + i, i * 31L, i % 100));
        }
        return maps;
    }

    static Object list(int objects) {
        Link head = null;
        for (int i = 0; i < objects; i++) {
            Link link = new Link();
            link.next = head;
            link.value = i;
            head = link;
        }
        return head;
    }

    static Object random(int objects) {
        Vertex[] all = new Vertex[objects];
        java.util.Arrays.setAll(all, i -> new Vertex());
        Random random = new Random(1);
        for (Vertex vertex : all) {
            vertex.a = all[random.nextInt(objects)];
            vertex.b = all[random.nextInt(objects)];
            vertex.c = all[random.nextInt(objects)];
            vertex.d = all[random.nextInt(objects)];
        }
        return all[0];
    }

    /** The compiler's trees, symbols and types after it has checked generated sources. */
    static Object javac(int objects) throws Exception {
        List<JavaFileObject> sources = new ArrayList<>();
        Random random = new Random(1);
        int units = Math.max(1, objects / 4150);
        for (int unit = 0; unit < units; unit++) {
            StringBuilder text = new StringBuilder("import java.util.*; class Unit" + unit + " {\n");
            for (int method = 0; method < 20; method++) {
                text.append("""
                    Map<String, List<Integer>> index%1$d = new HashMap<>();
                    int step%1$d(String key, int limit, Unit%2$d other) {
                        List<Integer> found = index%1$d.get(key + "%3$d");
                        int sum = other.step%4$d(key.trim(), limit - 1, null);
                        for (int i = 0; i < limit && found != null; i++) {
                            if (found.get(i) > sum * %3$d) { sum += found.size() - i; } else { found.add(sum); }
                        }
                        return sum > 0 ? sum : Math.max(limit, key.length());
                    }
                    """.formatted(method, random.nextInt(units), random.nextInt(100_000), random.nextInt(20)));
            }
            String source = text.append("}").toString();
            sources.add(new SimpleJavaFileObject(URI.create("string:///Unit" + unit + ".java"), JavaFileObject.Kind.SOURCE) {
                @Override
                public CharSequence getCharContent(boolean lenient) {
                    return source;
                }
            });
        }
        JavacTask task = (JavacTask) ToolProvider.getSystemJavaCompiler().getTask(null, null, null, null, null, sources);
        return List.of(task, task.parse(), task.analyze());
    }
}
