package shop;

import org.hibernate.Session;

/** An import that uses one Hibernate session throughout, and never clears it. */
final class HibernateSession extends Program {
    private final Session session = Invoice.database().openSession();

    @Override
    synchronized void request(int number) {
        Invoice invoice = new Invoice();
        invoice.id = number;
        invoice.body = text(number, 3000);
        session.persist(invoice);
        if (!LEAKS && number % 500 == 0) {
            session.beginTransaction().commit();
            session.clear();
        }
    }
}
