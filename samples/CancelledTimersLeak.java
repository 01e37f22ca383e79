import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.TimeUnit;

/** Every call sets a one-hour timeout and cancels it, which leaves it in the scheduler's queue. */
public class CancelledTimersLeak {
    static final ScheduledExecutorService TIMEOUTS = Executors.newSingleThreadScheduledExecutor();

    public static void main(String[] args) {
        TIMEOUTS.scheduleAtFixedRate(() -> System.out.println("alive"), 30, 30, TimeUnit.MINUTES);
        for (int call = 0; call < 200_000; call++) {
            ScheduledFuture<?> timeout = TIMEOUTS.schedule(() -> System.out.println("timed out"), 1, TimeUnit.HOURS);
            timeout.cancel(false);
        }
    }
}
