import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.net.URI;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.*;
import java.util.stream.Stream;

/**
 * Makes every collection of the JDK, and views of those views, and dumps them in {@link #all}. Then it prints a line
 * for each: how it was made, whether it may be shown as a plain object, its size, and what its iterator gives. It
 * compiles for Java 8, and reaches what came later by reflection.
 */
public class Contents {
    /** How an analyzer may show a collection. */
    enum Shown { EXACTLY, EXACTLY_OR_PLAIN, PLAIN }

    static final class Case {
        final String name;
        final Object collection;
        final Shown shown;

        Case(String name, Object collection, Shown shown) {
            this.name = name;
            this.collection = collection;
            this.shown = shown;
        }
    }

    static final class Late implements Delayed {
        final int rank;

        Late(int rank) {
            this.rank = rank;
        }

        @Override
        public long getDelay(TimeUnit unit) {
            return 1;
        }

        @Override
        public int compareTo(Delayed other) {
            return rank - ((Late) other).rank;
        }
    }

    /** Its `size` hides the one that it inherits. */
    static final class Labelled extends HashMap<Object, Object> {
        private static final long serialVersionUID = 1;
        final int size = 77;
        final String label = "mine";
    }

    static final class Elsewhere extends ArrayList<Object> {
        private static final long serialVersionUID = 1;
        final transient List<Object> real = new ArrayList<>(WORDS);

        @Override
        public Iterator<Object> iterator() {
            return real.iterator();
        }
    }

    /** It has nothing but the views that `AbstractMap` gives it. */
    static final class Computed extends AbstractMap<Object, Object> {
        @Override
        public Set<Map.Entry<Object, Object>> entrySet() {
            return Collections.<Object, Object>singletonMap("k", "v").entrySet();
        }
    }

    static final List<Object> WORDS = Arrays.asList("pear", "fig", "apple", "quince", "date", "mango", "lime", "kiwi");
    static final List<Object> NUMBERS = Arrays.asList(40, -7, 1000, 3, 250, 12);
    static final List<Case> CASES = new ArrayList<>();
    static final Set<String> KINDS = new HashSet<>();
    static Object[] all;

    public static void main(String[] args) throws Exception {
        sequences();
        maps();
        immutables();
        busy();
        all = CASES.stream().map(c -> c.collection).toArray();
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[0], true);
        for (Case c : CASES) {
            Collection<?> elements = elements(c.collection);
            StringBuilder line = new StringBuilder(c.name + "\t" + c.shown + "\t");
            if (c.shown != Shown.PLAIN) {
                line.append(elements.size());
                for (Object element : elements) {
                    line.append('\t').append(show(element));
                }
            }
            System.out.println(line);
        }
        untried().forEach(name -> System.err.println(name));
        System.exit(0);
    }

    static Collection<?> elements(Object collection) {
        return collection instanceof Map ? ((Map<?, ?>) collection).entrySet() : (Collection<?>) collection;
    }

    static String show(Object element) {
        if (element instanceof Map.Entry) {
            return show(((Map.Entry<?, ?>) element).getKey()) + "=" + show(((Map.Entry<?, ?>) element).getValue());
        } else if (element instanceof String) {
            return '"' + (String) element + '"';
        } else if (element instanceof Late) {
            return "rank " + ((Late) element).rank;
        } else if (element instanceof Enum) {
            return ((Enum<?>) element).name();
        }
        return element == null || element instanceof Number ? String.valueOf(element) : element.getClass().getName();
    }

    static void sequences() {
        List<Supplier<Collection<Object>>> kinds = Arrays.asList(
                ArrayList::new, LinkedList::new, Vector::new, Stack::new, CopyOnWriteArrayList::new, HashSet::new,
                LinkedHashSet::new, CopyOnWriteArraySet::new, () -> Collections.newSetFromMap(new IdentityHashMap<>()),
                TreeSet::new, ConcurrentSkipListSet::new, ConcurrentHashMap::newKeySet, PriorityQueue::new,
                () -> new ArrayDeque<>(8), () -> new ArrayBlockingQueue<>(9), LinkedBlockingQueue::new,
                LinkedBlockingDeque::new, ConcurrentLinkedQueue::new, ConcurrentLinkedDeque::new,
                LinkedTransferQueue::new, PriorityBlockingQueue::new);
        for (Supplier<Collection<Object>> kind : kinds) {
            add("empty", kind.get());
            Collection<Object> used = kind.get();
            used.addAll(WORDS);
            // A ring wraps around, and a linked queue is left with spent nodes.
            for (String late : "olive plum yam nut melon grape cherry bean sloe lemon".split(" ")) {
                used.remove(used.iterator().next());
                used.add(late);
            }
            used.remove("bean");
            if (used instanceof Deque) {
                ((Deque<Object>) used).addFirst("first");
            }
            add("used", used);
            if (kinds.indexOf(kind) < 9) {
                Collection<Object> withNulls = kind.get();
                withNulls.addAll(Arrays.asList(null, "a", null, "c", "d", null));
                add("nulls", withNulls);
            }
        }
        add("asList", Arrays.asList("a", null, "c", "d"));
        add("copies", Collections.nCopies(5, "x"));
        add("null copies", Collections.nCopies(2, null));
        Stream.of(Collections.singleton("a"), Collections.singletonList(null), Collections.emptyList(), Collections.emptySet(),
                Collections.emptyNavigableSet(), new SynchronousQueue<>()).forEach(small -> add("small", small));
        add("enums", EnumSet.of(TimeUnit.DAYS, TimeUnit.NANOSECONDS, TimeUnit.HOURS));
        add("many enums", EnumSet.range(Character.UnicodeScript.values()[60], Character.UnicodeScript.values()[70]));
        add("delayed", new DelayQueue<>(Arrays.asList(new Late(5), new Late(1), new Late(3), new Late(0))));
        ScheduledThreadPoolExecutor timer = new ScheduledThreadPoolExecutor(1);
        timer.schedule(() -> { }, 1, TimeUnit.DAYS);
        add("scheduled", timer.getQueue());

        List<Object> changed = new ArrayList<>(WORDS);
        CASES.add(new Case("stale", changed.subList(1, 3), Shown.PLAIN));
        changed.remove(0);
        CASES.add(new Case("own storage", new Elsewhere(), Shown.PLAIN));
    }

    static void maps() {
        List<Supplier<Map<Object, Object>>> kinds = Arrays.asList(
                HashMap::new, LinkedHashMap::new, () -> new LinkedHashMap<>(4, 1, true), IdentityHashMap::new,
                WeakHashMap::new, Labelled::new, Hashtable::new, Properties::new, ConcurrentHashMap::new, TreeMap::new,
                ConcurrentSkipListMap::new);
        for (Supplier<Map<Object, Object>> kind : kinds) {
            add("empty", kind.get());
            for (List<Object> keys : Arrays.asList(WORDS, NUMBERS, colliding())) {
                Map<Object, Object> map = kind.get();
                keys.forEach(key -> map.put(key, "of " + key));
                map.remove(keys.get(1));
                map.get(keys.get(2));
                if (keys == NUMBERS && kinds.indexOf(kind) < 6) {
                    map.put(null, "of null");
                    map.put(keys.get(0), null);
                }
                add("from " + keys.get(0), map);
            }
        }
        Map<Object, Object> weak = new WeakHashMap<>();
        WORDS.forEach(word -> weak.put(word.hashCode() % 2 == 0 ? word : new Object(), word));
        add("dead keys", weak);
        Stream.of(new Computed(), new Computed().keySet(), new Computed().values())
                .forEach(computed -> CASES.add(new Case("computed", computed, Shown.PLAIN)));
        Map<TimeUnit, Object> byUnit = new EnumMap<>(TimeUnit.class);
        Stream.of(TimeUnit.DAYS, TimeUnit.SECONDS, TimeUnit.HOURS).forEach(unit -> byUnit.put(unit, unit.name()));
        byUnit.put(TimeUnit.MINUTES, null);
        add("enums", byUnit);
        add("sorted enums", new TreeMap<>(byUnit));
        Stream.of(Collections.singletonMap("k", null), Collections.emptyMap(), Collections.emptyNavigableMap())
                .forEach(small -> add("small", small));

        // Only the comparator's code could place a bound that is no key.
        TreeMap<Object, Object> byLength = new TreeMap<>(Comparator.comparing(key -> key.toString().length()));
        WORDS.forEach(word -> byLength.put(word, word));
        CASES.add(new Case("bound is a key", byLength.headMap(WORDS.get(2), true), Shown.EXACTLY));
        CASES.add(new Case("bound is no key", byLength.headMap("zzzzz"), Shown.PLAIN));
    }

    /** Enough keys of one hash for their bucket to become a tree. */
    static List<Object> colliding() {
        List<Object> keys = new ArrayList<>();
        for (int i = 0; i < 32; i++) {
            keys.add(Integer.toBinaryString(32 + i * 11 % 32).replace("0", "Aa").replace("1", "BB"));
        }
        return keys;
    }

    static void immutables() {
        for (int size : new int[] {0, 1, 2, 3, 8}) {
            Map<Object, Object> map = new HashMap<>();
            WORDS.subList(0, size).forEach(word -> map.put(word, "of " + word));
            add("of " + size, call(List.class, null, "copyOf", WORDS.subList(0, size)));
            add("of " + size, call(Set.class, null, "copyOf", WORDS.subList(0, size)));
            add("of " + size, call(Map.class, null, "copyOf", map));
        }
        add("of objects", call(List.class, null, "copyOf", Arrays.asList(new Object(), new Object())));
        add("toList", call(Stream.class, Stream.of("a", null), "toList"));
        add("sequenced", call(Collections.class, null, "newSequencedSetFromMap", new LinkedHashMap<>()));
    }

    /** Collections that threads are in the middle of. */
    static void busy() throws InterruptedException {
        LinkedTransferQueue<Object> awaited = new LinkedTransferQueue<>();
        untilStuck(awaited::take);
        add("awaited", awaited);
        ConcurrentHashMap<Object, Object> growing = new ConcurrentHashMap<>();
        Stream.of(1, 19, 5, 21, 9, 25, 30, 14, 31, 7, 28).forEach(key -> growing.put(key, key));
        Semaphore never = new Semaphore(0);
        untilStuck(() -> growing.compute(19, (key, value) -> {
            never.acquireUninterruptibly();
            return value;
        }));
        untilStuck(() -> growing.put(12, 12));
        add("growing", growing);
    }

    static void untilStuck(Callable<?> task) throws InterruptedException {
        Thread thread = new Thread(new FutureTask<>(task));
        thread.start();
        while (thread.getState() != Thread.State.WAITING && thread.getState() != Thread.State.BLOCKED) {
            Thread.sleep(1);
        }
    }

    static void add(String name, Object collection) {
        if (collection != null) {
            addWithViews(name + " " + collection.getClass().getName(), collection, Shown.EXACTLY, 3);
        }
    }

    static void addWithViews(String name, Object collection, Shown shown, int depth) {
        String kind = collection.getClass().getName();
        boolean isComputed = kind.matches(".*ReverseOrderSorted.*\\$Sub.*");
        CASES.add(new Case(name, collection, isComputed ? Shown.EXACTLY_OR_PLAIN : shown));
        if (depth == 0 && !isComputed || depth < 0) {
            return;
        }
        boolean isFull = elements(collection).size() > 2;
        views(collection).forEach((how, view) -> {
            // Below the first level, each way from one class to another is enough once for full and for empty ones.
            if (view != null && (KINDS.add(kind + how + view.getClass() + depth + isFull) || depth == 3)) {
                addWithViews(name + " " + how, view, isComputed ? Shown.EXACTLY_OR_PLAIN : shown, depth - 1);
            }
        });
    }

    static Map<String, Object> views(Object collection) {
        Map<String, Object> views = new TreeMap<>();
        for (Method wrap : Collections.class.getMethods()) {
            Class<?>[] parameters = wrap.getParameterTypes();
            if (wrap.getName().matches("(unmodifiable|synchronized|checked|asLifo).*") && parameters[0].isInstance(collection)) {
                Object[] arguments = Arrays.copyOf(new Object[] {collection, Object.class, Object.class}, parameters.length);
                views.put(wrap.getName(), call(Collections.class, null, wrap.getName(), arguments));
            }
        }
        List<Object> keys = new ArrayList<>(collection instanceof Map ? ((Map<?, ?>) collection).keySet() : elements(collection));
        for (String type : "Map List SequencedCollection SequencedMap NavigableMap NavigableSet SortedMap SortedSet".split(" ")) {
            Class<?> api = load("java.util." + type);
            if (api == null || !api.isInstance(collection)) {
                continue;
            }
            for (String view : ("keySet values entrySet reversed sequencedKeySet sequencedValues sequencedEntrySet "
                    + "descendingMap descendingSet descendingKeySet").split(" ")) {
                views.computeIfAbsent(view, unused -> call(api, collection, view));
            }
            if (keys.size() > 2 && type.equals("List")) {
                views.put("subList", call(api, collection, "subList", 1, keys.size() - 1));
            } else if (keys.size() > 2 && type.matches("(Navigable|Sorted).*")) {
                ranges(api, collection, keys, views);
            }
        }
        return views;
    }

    static void ranges(Class<?> api, Object sorted, List<Object> keys, Map<String, Object> views) {
        String end = sorted instanceof Map ? "Map" : "Set";
        Object middle = keys.get(keys.size() / 2);
        Object between = middle instanceof String ? middle + "!" : middle instanceof Integer ? (Integer) middle + 1 : middle;
        Object equal = middle instanceof String ? new String((String) middle) : middle;
        views.computeIfAbsent("head", unused -> call(api, sorted, "head" + end, middle));
        views.computeIfAbsent("tail", unused -> call(api, sorted, "tail" + end, between));
        views.computeIfAbsent("closed head", unused -> call(api, sorted, "head" + end, equal, true));
        views.computeIfAbsent("open tail", unused -> call(api, sorted, "tail" + end, equal, false));
        views.computeIfAbsent("sub", unused -> call(api, sorted, "sub" + end, keys.get(0), false, between, true));
    }

    /** Null where this release has no such method. */
    static Object call(Class<?> api, Object target, String name, Object... arguments) {
        for (Method method : api.getMethods()) {
            if (method.getName().equals(name) && method.getParameterCount() == arguments.length) {
                try {
                    return method.invoke(target, arguments);
                } catch (ReflectiveOperationException e) {
                    throw new IllegalStateException(name, e);
                }
            }
        }
        return null;
    }

    static Class<?> load(String name) {
        try {
            return Class.forName(name, false, null);
        } catch (ClassNotFoundException | LinkageError e) {
            return null;
        }
    }

    /** The collections of this JDK's two packages that no case is or extends. */
    static Set<String> untried() throws Exception {
        Path jar = Paths.get(System.getProperty("java.home"), "lib", "rt.jar");
        Path root = Files.exists(jar) ? FileSystems.newFileSystem(jar, (ClassLoader) null).getPath("/")
                : FileSystems.getFileSystem(URI.create("jrt:/")).getPath("/modules/java.base");
        Set<String> names = new TreeSet<>();
        for (String folder : Arrays.asList("java/util/", "java/util/concurrent/")) {
            try (DirectoryStream<Path> files = Files.newDirectoryStream(root.resolve(folder), "*.class")) {
                for (Path file : files) {
                    Class<?> type = load(folder.replace('/', '.') + file.getFileName().toString().replace(".class", ""));
                    boolean isConcrete = type != null && !Modifier.isAbstract(type.getModifiers());
                    if (isConcrete && (Map.class.isAssignableFrom(type) || Collection.class.isAssignableFrom(type))) {
                        names.add(type.getName());
                    }
                }
            }
        }
        for (Case c : CASES) {
            for (Class<?> type = c.collection.getClass(); type != null; type = type.getSuperclass()) {
                names.remove(type.getName());
            }
        }
        return names;
    }
}
