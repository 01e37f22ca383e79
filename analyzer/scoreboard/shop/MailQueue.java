package shop;

import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** Hands mail to an executor faster than it is sent. The fix bounds the queue. */
final class MailQueue extends Program {
    private final ThreadPoolExecutor mailer = new ThreadPoolExecutor(
        2, 2, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>(LEAKS ? Integer.MAX_VALUE : 12_000), new ThreadPoolExecutor.DiscardPolicy());

    @Override
    void request(int number) {
        String mail = text(number, 1000);
        mailer.execute(() -> LockSupport.parkNanos(mail, 20_000_000));
    }
}
