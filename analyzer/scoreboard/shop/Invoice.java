package shop;

import jakarta.persistence.Column;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;

/** The entity of the programs that use Hibernate. */
@Entity
public class Invoice {
    @Id
    int id;

    @Column(length = 8000)
    String body;

    static SessionFactory database() {
        return new Configuration()
            .addAnnotatedClass(Invoice.class)
            .setProperty("hibernate.connection.url", "jdbc:h2:./invoices;CACHE_SIZE=1024")
            .setProperty("hibernate.hbm2ddl.auto", "create")
            .buildSessionFactory();
    }
}
