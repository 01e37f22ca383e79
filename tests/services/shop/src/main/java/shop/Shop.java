package shop;

import jakarta.persistence.Entity;
import jakarta.persistence.EntityManager;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.Id;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** A small service with a database. */
@SpringBootApplication
@RestController
public class Shop {
    @Entity(name = "Sale")
    public static class Sale {
        @Id @GeneratedValue long id;
        long price;
    }

    private final EntityManager database;

    public Shop(EntityManager database) {
        this.database = database;
    }

    /** Records a sale, and returns the total so far. */
    @GetMapping("/sell/{price}")
    @Transactional
    public long sell(@PathVariable long price) {
        Sale sale = new Sale();
        sale.price = price;
        database.persist(sale);
        return database.createQuery("select sum(price) from Sale", Long.class).getSingleResult();
    }

    public static void main(String[] args) {
        SpringApplication.run(Shop.class, args);
    }
}
