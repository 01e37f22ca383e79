package shop;

import org.hibernate.Session;
import org.hibernate.SessionFactory;

/** Writes values into its queries, so that Hibernate caches a large plan for each. */
final class HibernatePlans extends Program {
    private final SessionFactory factory = Invoice.database();

    @Override
    void request(int number) {
        try (Session session = factory.openSession()) {
            String body = text(number, 40_000);
            if (LEAKS) {
                session.createQuery("from Invoice where body = '" + body + "'", Invoice.class).list();
            } else {
                session.createQuery("from Invoice where body = :body", Invoice.class).setParameter("body", body).list();
            }
        }
    }
}
