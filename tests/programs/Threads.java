import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;

/** Monitors, waiting, parking, interruption, initialization under threads, and the VM's end. */
public final class Threads {
    interface Task {
        void run() throws InterruptedException;
    }

    static int guarded;
    static volatile boolean stop;
    static volatile int left;
    static volatile int right;
    static int seenByOther;

    static class Slow {
        static final long VALUE;

        static {
            LockSupport.parkNanos(50_000_000);
            VALUE = 42;
        }
    }

    static Thread start(Task task) {
        Thread thread = new Thread(() -> {
            try {
                task.run();
            } catch (InterruptedException e) {
                System.out.println("interrupted: " + e.getMessage() + " " + Thread.currentThread().isInterrupted());
            }
        });
        thread.start();
        return thread;
    }

    static void together(int count, Task task) throws InterruptedException {
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            threads.add(start(task));
        }
        for (Thread thread : threads) {
            thread.join();
        }
    }

    static void nest(Object[] locks, int depth) {
        synchronized (locks[depth % locks.length]) {
            if (depth > 0) {
                nest(locks, depth - 1);
            } else {
                guarded++;
            }
        }
    }

    static void interruptWhen(Thread.State state, Task task) throws InterruptedException {
        Thread thread = start(task);
        while (thread.getState() != state) {
            Thread.yield();
        }
        thread.interrupt();
        thread.join();
    }

    public static void main(String[] args) throws Exception {
        AtomicLong atomic = new AtomicLong();
        ConcurrentHashMap<Integer, Integer> counts = new ConcurrentHashMap<>();
        Object[] locks = {new Object(), new int[0], "lock"};
        together(4, () -> {
            for (int i = 0; i < 3000; i++) {
                nest(locks, 3 * (i % 9) + 2);
                atomic.addAndGet(Slow.VALUE);
                counts.merge(i % 300, 1, Integer::sum);
            }
        });
        System.out.println(guarded + " " + atomic + " " + counts.get(299));

        Queue<Integer> queue = new ArrayDeque<>();
        Thread producer = start(() -> {
            for (int i = 1; i <= 900; i++) {
                synchronized (queue) {
                    while (queue.size() == 2) {
                        queue.wait();
                    }
                    queue.add(i);
                    queue.notifyAll();
                }
            }
        });
        atomic.set(0);
        together(3, () -> {
            for (int i = 0; i < 300; i++) {
                synchronized (queue) {
                    while (queue.isEmpty()) {
                        queue.wait();
                    }
                    atomic.addAndGet(queue.remove());
                    queue.notifyAll();
                }
            }
        });
        producer.join();
        System.out.println(atomic + " " + producer.getState());

        interruptWhen(Thread.State.TIMED_WAITING, () -> Thread.sleep(100_000));
        interruptWhen(Thread.State.WAITING, () -> {
            synchronized (queue) {
                queue.wait();
            }
        });
        interruptWhen(Thread.State.WAITING, () -> {
            while (!Thread.interrupted()) {
                LockSupport.park();
            }
        });

        // A loop with no calls must still stop for a collection, and see a volatile write.
        Thread spinner = start(() -> {
            while (!stop) {
                continue;
            }
        });
        System.gc();
        stop = true;
        spinner.join();

        // With volatile fields, at least one of two threads sees the other's write.
        boolean reordered = false;
        for (int i = 1; i < 100; i++) {
            int round = i;
            Thread other = start(() -> {
                left = round;
                seenByOther = right;
            });
            right = round;
            int seen = left;
            other.join();
            reordered |= seen != round && seenByOther != round;
        }
        System.out.println(reordered);

        ExecutorService pool = Executors.newFixedThreadPool(3);
        System.out.println(CompletableFuture.supplyAsync(() -> LongStream.range(0, 20000).parallel().sum(), pool).get());
        pool.shutdown();

        Thread daemon = new Thread(LockSupport::park);
        daemon.setDaemon(true);
        daemon.start();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook")));
        Thread main = Thread.currentThread();
        start(() -> {
            main.join();
            System.out.println("after main");
        });
    }
}
