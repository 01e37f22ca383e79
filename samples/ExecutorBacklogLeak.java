import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Mail is queued without limit for two workers that wait on a slow server. */
public class ExecutorBacklogLeak {
    static final ExecutorService MAILER = Executors.newFixedThreadPool(2);

    static void send(byte[] message) {
        try {
            Thread.sleep(60_000 + message.length);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    public static void main(String[] args) {
        while (true) {
            byte[] message = new byte[400];
            MAILER.submit(() -> send(message));
        }
    }
}
