import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Makes an executor for each job, and never shuts one down. */
public class ThreadLeak {
    public static void main(String[] args) throws Exception {
        for (int job = 0; job < 150; job++) {
            ExecutorService executor = Executors.newFixedThreadPool(1);
            executor.submit(() -> "done").get();
        }
        Thread.sleep(200);
    }
}
