import com.fasterxml.jackson.databind.ObjectMapper;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** A Tomcat that answers each request with an order in JSON, and prints its port. With -Dleaks=true it keeps some orders. */
public final class Storefront {
    private static final boolean LEAKS = Boolean.getBoolean("leaks");
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Queue<List<Item>> KEPT = new ConcurrentLinkedQueue<>();

    public record Item(int article, String name, long cents) {}

    static final class Orders extends HttpServlet {
        private static final long serialVersionUID = 1;

        @Override
        protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
            ThreadLocalRandom random = ThreadLocalRandom.current();
            List<Item> order = new ArrayList<>();
            for (int left = 20; left > 0; left--) {
                int article = random.nextInt(100_000);
                order.add(new Item(article, "article " + article, random.nextInt(10_000)));
            }
            if (LEAKS && random.nextInt(100) == 0) {
                KEPT.add(order);
            }
            response.setContentType("application/json");
            JSON.writeValue(response.getOutputStream(), order);
        }
    }

    public static void main(String[] args) throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.getConnector().setProperty("maxKeepAliveRequests", "-1");
        Context context = tomcat.addContext("", new File(".").getAbsolutePath());
        Tomcat.addServlet(context, "orders", new Orders()).addMapping("/");
        tomcat.start();
        System.out.println(tomcat.getConnector().getLocalPort());
        tomcat.getServer().await();
    }
}
