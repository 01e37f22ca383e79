import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.DoubleUnaryOperator;

/**
 * A server-like load whose memory behaviour is known by construction.
 *
 * <p>Usage: {@code Workload KIND SEED HEAP_MB TURNOVER CROWDED}. The run allocates TURNOVER times the heap.
 * CROWDED is the share of the heap at which the collector in use starts to struggle.
 */
public final class Workload {
    /** Every retained object is a chunk of this many bytes on average, header and reference included. */
    private static final int CHUNK = 512;

    private static volatile Object sink;

    public static void main(String[] args) {
        String kind = args[0];
        Random random = new Random(Long.parseLong(args[1]));
        long heap = Long.parseLong(args[2]) << 20;
        long steps = heap * Long.parseLong(args[3]) / CHUNK;
        double crowded = Double.parseDouble(args[4]);

        double sessionShare = between(random, 0.08, 0.16);
        double baseShare = kind.equals("undersized") ? crowded - sessionShare : between(random, 0.03, 0.12);
        double sessionTraffic = between(random, 0.05, 0.11);
        DoubleUnaryOperator held = heldShare(kind, random);

        List<byte[]> base = new ArrayList<>();
        while (base.size() < heap * baseShare / CHUNK) {
            base.add(chunk(random));
        }
        // Sessions outlive the young generation and then die, so that the old one fills with garbage.
        byte[][] sessions = new byte[(int) (heap * sessionShare / CHUNK)][];
        List<byte[]> kept = new ArrayList<>();
        int next = 0;
        for (long step = 0; step < steps; step += 1000) {
            int target = (int) (held.applyAsDouble((double) step / steps) * heap / CHUNK);
            if (kept.size() > target) {
                kept.subList(target, kept.size()).clear();
            }
            while (kept.size() < target) {
                kept.add(chunk(random));
            }
            for (int i = 0; i < 1000 * sessionTraffic; i++) {
                sessions[next++ % sessions.length] = chunk(random);
            }
            for (int i = 0; i < 220; i++) {
                sink = new byte[4 * CHUNK];
            }
        }
        sink = List.of(base, sessions, kept);
    }

    /** The share of the heap held on top of the base and the sessions, as the run goes from 0 to 1. */
    private static DoubleUnaryOperator heldShare(String kind, Random random) {
        double size = between(random, 0.18, 0.32);
        double turn = between(random, 0.35, 0.6);
        int cycles = 5 + random.nextInt(6);
        double phase = random.nextDouble();
        double timeConstants = between(random, 2.5, 4.5);
        return switch (kind) {
            case "fast_leak" -> t -> t * (1 + 3 * size);
            case "slow_leak" -> t -> t * size / 2;
            case "late_leak" -> t -> Math.max(0, t - turn) / (1 - turn) * size;
            case "step_leak" -> t -> Math.floor(t * cycles + phase) / cycles * size;
            case "batch_leak" -> t -> t * size + (t * cycles + phase) % 1 * 0.08;
            case "steady", "undersized" -> t -> 0;
            case "filled_cache" -> t -> Math.min(1, t / (turn - 0.15)) * size;
            case "filling_cache" -> t -> (1 - Math.exp(-t * timeConstants)) * size;
            case "batch" -> t -> (t * cycles + phase) % 1 * size;
            default -> throw new IllegalArgumentException("no workload is named " + kind);
        };
    }

    private static byte[] chunk(Random random) {
        return new byte[CHUNK - 24 - 200 + random.nextInt(400)];
    }

    private static double between(Random random, double low, double high) {
        return low + random.nextDouble() * (high - low);
    }
}
