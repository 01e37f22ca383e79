import java.util.stream.IntStream;

/** A fixed amount of work that is mostly allocation: {@code Allocations garbage|survivors|streams}. */
public final class Allocations {
    static final Object[] RECENT = new Object[64];

    static int deep(int depth, int round) {
        if (depth > 0) {
            return deep(depth - 1, round) + 1;
        }
        return IntStream.range(0, 200).mapToObj(i -> "item " + (i + round)).map(String::toUpperCase).toList().size();
    }

    public static void main(String[] args) {
        switch (args[0]) {
            case "garbage" -> {
                for (int i = 0; i < 60_000_000; i++) {
                    RECENT[i % RECENT.length] = i % 4 == 0 ? new int[6] : new Pauses.Node();
                }
            }
            case "survivors" -> Pauses.live = Pauses.build("map", 5_000_000);
            default -> IntStream.range(0, 10_000).forEach(round -> deep(60, round));
        }
    }
}
