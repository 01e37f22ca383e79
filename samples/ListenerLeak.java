import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** Each view subscribes to a shared bus, and closing the view doesn't unsubscribe it. */
public class ListenerLeak {
    static final class EventBus {
        private final List<Consumer<String>> subscribers = new ArrayList<>();

        void subscribe(Consumer<String> subscriber) {
            subscribers.add(subscriber);
        }
    }

    static final class View {
        final int[] pixels = new int[5000];

        View(EventBus bus) {
            bus.subscribe(event -> pixels[0] += event.length());
        }
    }

    static final EventBus BUS = new EventBus();

    public static void main(String[] args) {
        while (true) {
            new View(BUS);
        }
    }
}
