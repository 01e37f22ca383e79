import java.lang.reflect.Constructor;
import java.lang.reflect.Method;
import java.math.BigInteger;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.ReentrantLock;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Warm code. Prints each kernel's name, its result, and its best time in nanoseconds over about a second of rounds. */
public final class Kernels {
    record Tree(Tree left, Tree right) {
        static Tree of(int depth) {
            return depth == 0 ? new Tree(null, null) : new Tree(of(depth - 1), of(depth - 1));
        }

        int size() {
            return left == null ? 1 : 1 + left.size() + right.size();
        }
    }

    interface Term {
        double at(double x);
    }

    record Constant(double value) implements Term {
        public double at(double x) {
            return value;
        }
    }

    record Sum(Term a, Term b) implements Term {
        public double at(double x) {
            return a.at(x) + b.at(x);
        }
    }

    record Scaled(Term a) implements Term {
        public double at(double x) {
            return a.at(x) * x;
        }
    }

    private static int counter;

    static long allocation() {
        long total = 0;
        for (int i = 0; i < 20; i++) {
            total += Tree.of(13).size();
        }
        return total;
    }

    static long fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static long dispatch() {
        Term term = new Constant(1);
        for (int i = 0; i < 12; i++) {
            term = new Sum(new Scaled(term), new Constant(i));
        }
        double total = 0;
        for (int i = 0; i < 30_000; i++) {
            total += term.at(1.0 / (i + 1));
        }
        return (long) total;
    }

    static long arrays() {
        boolean[] composite = new boolean[1_000_000];
        long primes = 0;
        for (int i = 2; i < composite.length; i++) {
            if (!composite[i]) {
                primes++;
                for (int j = 2 * i; j < composite.length; j += i) {
                    composite[j] = true;
                }
            }
        }
        return primes;
    }

    static long numerics() {
        int n = 120;
        double[][] a = new double[n][n];
        for (int i = 0; i < n; i++) {
            for (int j = 0; j < n; j++) {
                a[i][j] = Math.sqrt(i * n + j);
            }
        }
        double trace = 0;
        for (int i = 0; i < n; i++) {
            for (int j = 0; j < n; j++) {
                double sum = 0;
                for (int k = 0; k < n; k++) {
                    sum += a[i][k] * a[k][j];
                }
                trace += sum / (1 + i + j);
            }
        }
        return (long) trace;
    }

    static long sorting() {
        int[] numbers = new Random(1).ints(40_000).toArray();
        List<Integer> boxed = new ArrayList<>();
        for (int i = 0; i < 10_000; i++) {
            boxed.add(numbers[i]);
        }
        Arrays.sort(numbers);
        boxed.sort(null);
        return numbers[100] + (long) boxed.get(100);
    }

    static long collections() {
        Map<Integer, Integer> hash = new HashMap<>();
        Map<Integer, Integer> tree = new TreeMap<>();
        for (int i = 0; i < 50_000; i++) {
            hash.merge(i * 31 % 20_011, 1, Integer::sum);
            tree.put(i * 17 % 1009, i);
        }
        long total = 0;
        for (Map.Entry<Integer, Integer> entry : hash.entrySet()) {
            total += entry.getValue() + tree.getOrDefault(entry.getKey(), 0);
        }
        return total;
    }

    static long streams() {
        return IntStream.range(0, 100_000).boxed().filter(i -> i % 3 != 0).map(i -> i * 2)
                .collect(Collectors.groupingBy(i -> i % 100, Collectors.counting())).get(2);
    }

    static long strings() {
        StringBuilder all = new StringBuilder();
        for (int i = 0; i < 20_000; i++) {
            String line = "key" + i + '=' + i * 3L;
            all.append(line.substring(line.indexOf('=')).toUpperCase()).append(line.hashCode() & 7).append(',');
        }
        return all.toString().split(",").length + all.length();
    }

    static long regex() {
        Matcher matcher = Pattern.compile("(\\w+)@(\\w+)\\.(com|org)").matcher("write to some1@example.org, or else. ".repeat(2000));
        long found = 0;
        while (matcher.find()) {
            found += matcher.group(2).length();
        }
        return found;
    }

    static int check(int value, int depth) {
        if (depth > 0) {
            return check(value, depth - 1) + 1;
        }
        if (value % 10 == 0) {
            throw new IllegalArgumentException();
        }
        return value;
    }

    static long exceptions() {
        long total = 0;
        for (int i = 0; i < 30_000; i++) {
            try {
                total += check(i, 4);
            } catch (IllegalArgumentException e) {
                total--;
            }
        }
        return total;
    }

    static synchronized void count() {
        counter++;
    }

    static long locks() {
        ReentrantLock lock = new ReentrantLock();
        Map<Integer, Integer> shared = new ConcurrentHashMap<>();
        counter = 0;
        for (int i = 0; i < 50_000; i++) {
            count();
            lock.lock();
            shared.put(i & 127, i & 63);
            lock.unlock();
        }
        return counter + shared.size();
    }

    static long bigIntegers() {
        BigInteger product = BigInteger.ONE;
        for (int i = 1; i < 2500; i++) {
            product = product.multiply(BigInteger.valueOf(i));
        }
        return product.toString().length();
    }

    interface Kernel {
        long run() throws Exception;
    }

    static void time(String name, Kernel kernel) throws Exception {
        long best = Long.MAX_VALUE;
        long result = 0;
        long end = System.nanoTime() + 1_000_000_000L;
        for (int round = 0; round < 3 || System.nanoTime() < end; round++) {
            long start = System.nanoTime();
            result = kernel.run();
            best = Math.min(best, System.nanoTime() - start);
        }
        System.out.println(name + " " + result + " " + best);
    }

    /** One of Are We Fast Yet's benchmarks, as NAME=SIZE, from the classes in a folder. */
    static void timeForeign(String folder, String[] choice) throws Exception {
        ClassLoader loader = new URLClassLoader(new URL[] {Path.of(folder).toUri().toURL()});
        Constructor<?> constructor = loader.loadClass(choice[0]).getDeclaredConstructor();
        Method loop = loader.loadClass("Benchmark").getMethod("innerBenchmarkLoop", int.class);
        constructor.setAccessible(true);
        Object benchmark = constructor.newInstance();
        time(choice[0], () -> (Boolean) loop.invoke(benchmark, Integer.valueOf(choice[1])) ? 1 : 0);
    }

    public static void main(String[] args) throws Exception {
        if (args.length > 0) {
            timeForeign(args[0], args[1].split("="));
            return;
        }
        time("allocation", Kernels::allocation);
        time("calls", () -> fibonacci(28));
        time("dispatch", Kernels::dispatch);
        time("arrays", Kernels::arrays);
        time("numerics", Kernels::numerics);
        time("sorting", Kernels::sorting);
        time("collections", Kernels::collections);
        time("streams", Kernels::streams);
        time("strings", Kernels::strings);
        time("regex", Kernels::regex);
        time("exceptions", Kernels::exceptions);
        time("locks", Kernels::locks);
        time("big-integers", Kernels::bigIntegers);
    }
}
