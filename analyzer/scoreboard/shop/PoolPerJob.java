package shop;

import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Makes an executor for each job, and never shuts it down. */
final class PoolPerJob extends Program {
    @Override
    void request(int number) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(1);
        pool.submit(() -> text(number, 100)).get();
        if (!LEAKS) {
            pool.shutdown();
        }
    }
}
