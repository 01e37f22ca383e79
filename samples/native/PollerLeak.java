import java.util.concurrent.CountDownLatch;

/** Starts a thread for each subscription, which waits for an end that never comes. */
public class PollerLeak {
    static void poll(CountDownLatch ended) {
        try {
            ended.await();
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    public static void main(String[] args) throws Exception {
        Requests.serve(400, number -> {
            CountDownLatch ended = new CountDownLatch(Requests.LEAKS ? 1 : 0);
            Thread poller = new Thread(() -> poll(ended), "poller-" + number); // takes it
            poller.setDaemon(true);
            poller.start();
        });
    }
}
