import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** A shop that forgets a session only when its customer logs out, which few do. Run it with -Xmx64m. */
public class SessionLeak {
    record Item(String name, int cents) {}

    record Session(String id, String customer, List<Item> cart, byte[] preferences) {}

    static final class SessionStore {
        private final Map<String, Session> sessions = new ConcurrentHashMap<>();

        Session logIn(String customer) {
            Session session = new Session("session-of-" + customer, customer, new ArrayList<>(), new byte[12_000]);
            sessions.put(session.id(), session);
            return session;
        }

        void logOut(Session session) {
            sessions.remove(session.id());
        }
    }

    static final SessionStore STORE = new SessionStore();

    /** The pages served last. They live long enough to be promoted, and then die. */
    static final byte[][] RECENT_PAGES = new byte[100][];

    static void visit(int number) {
        Session session = STORE.logIn("customer-" + number);
        for (int i = 0; i < 3; i++) {
            session.cart().add(new Item("item-" + (number + i) % 500, 199 + i));
        }
        StringBuilder html = new StringBuilder();
        session.cart().forEach(item -> html.append("<li>" + item.name() + ": " + item.cents() + "</li>"));
        byte[] page = new byte[96 * 1024];
        System.arraycopy(html.toString().getBytes(), 0, page, 0, html.length());
        RECENT_PAGES[number % RECENT_PAGES.length] = page;
        if (number % 5 == 0) {
            STORE.logOut(session);
        }
    }

    public static void main(String[] args) throws InterruptedException {
        Thread worker = new Thread(() -> {
            for (int number = 1; ; number++) {
                visit(number);
                if (number % 1000 == 0) {
                    System.out.println("Served " + number + " customers");
                }
            }
        }, "shop-worker");
        worker.start();
        worker.join();
        System.exit(1);
    }
}
