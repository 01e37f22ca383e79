package shop;

import java.util.Queue;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** A queue that nothing takes from. Only the tests of the table of libraries run it. */
final class Outbox extends Program {
    private final Queue<String> messages = LEAKS ? new LinkedBlockingQueue<>() : new ArrayBlockingQueue<>(7000);

    @Override
    void request(int number) {
        messages.offer(text(number, 1000));
    }
}
