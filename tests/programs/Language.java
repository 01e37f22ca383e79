import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Dispatch, type tests, initialization order, lambdas, records and collections. */
public final class Language {
    sealed interface Shape permits Circle, Box {
        double area();

        default String describe() {
            return name() + " of " + area();
        }

        private String name() {
            return getClass().getSimpleName();
        }
    }

    record Circle(double radius) implements Shape {
        public double area() {
            return 3 * radius * radius;
        }
    }

    record Box(int width, long height, String label) implements Shape {
        public double area() {
            return width * height;
        }

        public String describe() {
            return label + ": " + Shape.super.describe();
        }
    }

    enum Level { LOW, HIGH }

    interface Marked {
        String FIRST = note("Marked");

        default int mark() {
            return 1;
        }
    }

    abstract static class Base implements Marked {
        static {
            note("Base");
        }

        int value = 1;

        int value() {
            return value;
        }
    }

    static class Plain extends Base {
        static final String LATE = note("Plain");
    }

    static final class Overriding extends Plain {
        @Override
        int value() {
            return super.value() + mark();
        }

        @Override
        public int mark() {
            return 40;
        }
    }

    static String note(String text) {
        System.out.println("initializing " + text);
        return text;
    }

    static int total(Base base) {
        return base.value() + base.mark();
    }

    static String types(Object o) {
        return "" + (o instanceof Object[] ? 'a' : '-') + (o instanceof Comparable<?>[] ? 'b' : '-')
                + (o instanceof Serializable ? 'c' : '-') + (o instanceof Cloneable[] ? 'd' : '-')
                + (o instanceof int[][] ? 'e' : '-') + (o instanceof Number ? 'f' : '-') + (o instanceof Marked ? 'g' : '-');
    }

    public static void main(String[] args) {
        int sum = 0;
        for (int i = 0; i < 2000; i++) {
            sum += total(i < 1000 ? new Plain() : new Overriding());
        }
        System.out.println(sum);

        Object[] samples = {null, "", 1, new String[0], new int[0], new int[2][3], new Object[1][], new Plain()};
        for (int round = 0; round < 100; round++) {
            String line = Arrays.stream(samples).map(Language::types).collect(Collectors.joining(" "));
            if (round % 99 == 0) {
                System.out.println(line);
            }
        }

        List<Shape> shapes = new ArrayList<>(List.of(new Circle(1.5), new Box(2, 3, "b\u00e9\u4e16\ud83d\ude00")));
        shapes.sort(Comparator.comparingDouble(Shape::area));
        shapes.forEach(shape -> System.out.println((shape + " " + shape.describe()).codePoints().sum() + " " + shape.hashCode()));
        System.out.println(shapes.get(1).equals(new Circle(1.5)) + " " + Level.valueOf("HIGH").compareTo(Level.LOW));

        Map<Integer, List<String>> groups = IntStream.range(0, 3000).mapToObj(i -> "n" + i * 7L + '/' + i / 3f)
                .collect(Collectors.groupingBy(String::length, TreeMap::new, Collectors.toList()));
        groups.forEach((length, names) -> System.out.println(length + "=" + names.size() + " " + names.hashCode()));

        Supplier<Function<Integer, int[][][]>> maker = () -> size -> new int[size][size + 1][];
        System.out.println(Arrays.deepToString(maker.get().apply(2)) + String.format(" %08.3f|%-4s|%x", Math.PI, true, -1));
        System.out.println(("a" + args.length).intern() == "a0");
    }
}
