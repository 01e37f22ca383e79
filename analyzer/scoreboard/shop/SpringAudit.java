package shop;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.ImportAutoConfiguration;
import org.springframework.boot.autoconfigure.web.servlet.DispatcherServletAutoConfiguration;
import org.springframework.boot.autoconfigure.web.servlet.ServletWebServerFactoryAutoConfiguration;
import org.springframework.boot.autoconfigure.web.servlet.WebMvcAutoConfiguration;
import org.springframework.boot.web.context.WebServerApplicationContext;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** A Spring Boot service whose controller keeps an audit trail in memory. */
final class SpringAudit extends Program {
    record Audit(int order, String details) {}

    @RestController
    @ImportAutoConfiguration({ServletWebServerFactoryAutoConfiguration.class, DispatcherServletAutoConfiguration.class, WebMvcAutoConfiguration.class})
    static class Orders {
        private final Queue<Audit> trail = new ConcurrentLinkedQueue<>();

        @GetMapping("/orders/{id}")
        String order(@PathVariable("id") int id) {
            trail.add(new Audit(id, text(id, 8000)));
            if (!LEAKS && id >= 600) {
                trail.poll();
            }
            return "ok";
        }
    }

    private final int port =
        ((WebServerApplicationContext) SpringApplication.run(Orders.class, "--server.port=0", "--server.address=127.0.0.1")).getWebServer().getPort();

    @Override
    void request(int number) throws Exception {
        get(port, "/orders/" + number);
    }
}
