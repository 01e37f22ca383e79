import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Repeats one program's job until its time is level. Prints the program's name, the job's result, and its nanoseconds. */
public final class Sustained {
    interface Job {
        long run() throws Exception;
    }

    static final long WINDOW_NANOS = 2_000_000_000L;
    /** The time is level once this many windows in a row have gained less than {@link #GAIN}. */
    static final int LEVEL_WINDOWS = 3;
    static final double GAIN = 0.03;

    static Job prepare(String name) throws Exception {
        return switch (name) {
            case "Groovy" -> Languages.groovy();
            case "Rhino" -> Languages.rhino();
            case "Clojure" -> Languages.clojure();
            case "JRuby" -> Languages.ruby();
            case "scalac" -> ScalaCompiler.job();
            case "H2" -> Ledger.job("jdbc:h2:mem:ledger");
            case "HSQLDB" -> Ledger.job("jdbc:hsqldb:mem:ledger");
            case "Lucene" -> Index.job();
            case "Tomcat" -> Server.job();
            case "Jackson" -> Documents.json();
            case "Saxon" -> Documents.xslt();
            default -> throw new IllegalArgumentException(name);
        };
    }

    /** The median time of the rounds in one window. */
    static long window(Job job, long expected) throws Exception {
        List<Long> times = new ArrayList<>();
        long end = System.nanoTime() + WINDOW_NANOS;
        while (times.size() < 3 || System.nanoTime() < end) {
            long start = System.nanoTime();
            if (job.run() != expected) {
                throw new AssertionError("the result changed");
            }
            times.add(System.nanoTime() - start);
        }
        Collections.sort(times);
        return times.get(times.size() / 2);
    }

    public static void main(String[] args) throws Exception {
        Job job = prepare(args[0]);
        long result = job.run();
        long best = Long.MAX_VALUE;
        for (int level = 0; level < LEVEL_WINDOWS; ) {
            long time = window(job, result);
            level = time < best * (1 - GAIN) ? 0 : level + 1;
            best = Math.min(best, time);
        }
        System.out.println(args[0] + " " + result + " " + best);
        System.exit(0);
    }
}
