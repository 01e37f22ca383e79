import java.io.*;
import java.util.*;
import java.util.function.*;

/** Code with the attributes and constants of recent class files. */
class Modern<T extends Comparable<T>> {
    sealed interface Node permits Leaf, Pair {
        default long weight() { return this instanceof Leaf leaf ? leaf.value() : base(); }

        private long base() { return zero().getAsLong(); }

        static LongSupplier zero() { return () -> 0L; }
    }

    record Leaf(@Deprecated long value) implements Node {}

    record Pair(Node left, List<Node> rest) implements Node {
        public long weight() { return Node.super.weight() + left.weight(); }
    }

    enum Colour { RED, GREEN { int shade() { return 2; } }; int shade() { return 1; } }

    @interface Note { String value() default "none"; }

    @Note
    String describe(@Note("a") List<T> items, Colour colour, double share) throws IOException {
        Supplier<List<T>> make = ArrayList::new;
        Function<T, String> show = item -> item + "/" + share + colour;
        try (Reader reader = new StringReader(show.apply(items.get(0)))) {
            for (T item : make.get()) {
                if (item.compareTo(item) > reader.read()) return String.class.getName();
            }
        } catch (IllegalStateException | UncheckedIOException failure) {
            throw new IOException(failure);
        }
        return switch (colour.name()) {
            case "RED" -> new Object() { public String toString() { return "r" + share; } }.toString();
            default -> "other";
        };
    }
}
