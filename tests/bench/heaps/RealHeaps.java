import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.management.HotSpotDiagnosticMXBean;
import groovy.lang.GroovyClassLoader;
import jakarta.persistence.CascadeType;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.ManyToOne;
import jakarta.persistence.OneToMany;
import java.io.StringReader;
import java.lang.management.ManagementFactory;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import javax.xml.parsers.DocumentBuilderFactory;
import org.codehaus.groovy.control.CompilationUnit;
import org.codehaus.groovy.control.Phases;
import org.hibernate.Session;
import org.hibernate.cfg.Configuration;
import org.xml.sax.InputSource;

/** Has a library fill the heap, and dumps it: {@code RealHeaps h2|jackson|groovy|hibernate|xerces FILE}. */
public class RealHeaps {
    static final Random RANDOM = new Random(1);
    static Object held;

    @Entity(name = "Buyer")
    public static class Buyer {
        @Id
        int id;
        String name;
    }

    @Entity(name = "Purchase")
    public static class Purchase {
        @Id
        int id;
        @ManyToOne
        Buyer buyer;
        @OneToMany(mappedBy = "purchase", cascade = CascadeType.ALL)
        List<Position> positions = new ArrayList<>();
    }

    @Entity(name = "Positions")
    public static class Position {
        @Id
        int id;
        @ManyToOne
        Purchase purchase;
        String article;
        BigDecimal price;
    }

    public static void main(String[] args) throws Exception {
        held = switch (args[0]) {
            case "h2" -> h2();
            case "jackson" -> jackson();
            case "groovy" -> groovy();
            case "hibernate" -> hibernate();
            case "xerces" -> xerces();
            default -> throw new IllegalArgumentException(args[0]);
        };
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[1], true);
        System.exit(0);
    }

    static String word() {
        return Integer.toString(RANDOM.nextInt(5_000_000), 36);
    }

    /** A table in memory, with two more indexes. */
    static Object h2() throws Exception {
        Connection connection = DriverManager.getConnection("jdbc:h2:mem:shop;DB_CLOSE_ON_EXIT=FALSE");
        connection.createStatement().execute("""
            CREATE TABLE orders (id BIGINT PRIMARY KEY, customer INT, article VARCHAR, price DECIMAL(9, 2), note VARCHAR);
            CREATE INDEX by_customer ON orders (customer); CREATE INDEX by_article ON orders (article)""");
        PreparedStatement insert = connection.prepareStatement("INSERT INTO orders VALUES (?, ?, ?, ?, ?)");
        for (int row = 0; row < 520_000; row++) {
            insert.setLong(1, row);
            insert.setInt(2, RANDOM.nextInt(50_000));
            insert.setString(3, word());
            insert.setBigDecimal(4, BigDecimal.valueOf(RANDOM.nextInt(100_000), 2));
            insert.setString(5, "deliver to " + word() + " " + word());
            insert.execute();
        }
        return connection;
    }

    /** Documents, parsed to trees. */
    static Object jackson() throws Exception {
        ObjectMapper mapper = new ObjectMapper();
        List<Object> trees = new ArrayList<>();
        for (int document = 0; document < 115_000; document++) {
            trees.add(mapper.readTree("{\"id\":" + document + ",\"user\":{\"name\":\"" + word() + "\",\"active\":true},"
                + "\"tags\":[\"" + word() + "\",\"" + word() + "\"],\"lines\":[{\"article\":\"" + word()
                + "\",\"count\":2,\"price\":1.5},{\"article\":\"" + word() + "\",\"count\":40,\"gift\":null}]}"));
        }
        return trees;
    }

    /** The compiler's trees, once it has resolved the names in generated sources. */
    static Object groovy() {
        CompilationUnit unit = new CompilationUnit(new GroovyClassLoader());
        int units = 330;
        for (int number = 0; number < units; number++) {
            StringBuilder text = new StringBuilder("class Unit" + number + " {\n");
            for (int method = 0; method < 20; method++) {
                text.append("""
                    Map<String, List<Integer>> index%1$d = [:]
                    int step%1$d(String key, int limit, Unit%2$d other) {
                        List<Integer> found = index%1$d[key + '%3$s']
                        int sum = other.step%1$d(key.trim(), limit - 1, null)
                        found.each { if (it > sum) { sum += found.size() } else { found << sum } }
                        sum > 0 ? sum : Math.max(limit, key.length())
                    }
                    """.formatted(method, RANDOM.nextInt(units), word()));
            }
            unit.addSource("Unit" + number + ".groovy", text.append("}").toString());
        }
        unit.compile(Phases.CANONICALIZATION);
        return unit;
    }

    /** An import in one session, which is never cleared. */
    static Object hibernate() {
        Session session = new Configuration()
            .addAnnotatedClass(Buyer.class).addAnnotatedClass(Purchase.class).addAnnotatedClass(Position.class)
            .setProperty("hibernate.connection.url", "jdbc:h2:mem:shop;DB_CLOSE_ON_EXIT=FALSE")
            .setProperty("hibernate.hbm2ddl.auto", "create")
            .buildSessionFactory().openSession();
        Buyer[] buyers = new Buyer[20_000];
        for (int id = 0; id < buyers.length; id++) {
            buyers[id] = new Buyer();
            buyers[id].id = id;
            buyers[id].name = word();
            session.persist(buyers[id]);
        }
        for (int id = 0; id < 110_000; id++) {
            Purchase purchase = new Purchase();
            purchase.id = id;
            purchase.buyer = buyers[RANDOM.nextInt(buyers.length)];
            for (int line = 0; line < 3; line++) {
                Position position = new Position();
                position.id = 3 * id + line;
                position.purchase = purchase;
                position.article = word();
                position.price = BigDecimal.valueOf(RANDOM.nextInt(100_000), 2);
                purchase.positions.add(position);
            }
            session.persist(purchase);
        }
        return session;
    }

    /** XML documents, parsed to DOM trees. */
    static Object xerces() throws Exception {
        DocumentBuilderFactory factory = DocumentBuilderFactory.newDefaultInstance();
        factory.setFeature("http://apache.org/xml/features/dom/defer-node-expansion", false);
        List<Object> documents = new ArrayList<>();
        for (int document = 0; document < 270; document++) {
            StringBuilder text = new StringBuilder("<catalog>");
            for (int item = 0; item < 1000; item++) {
                text.append("<item id='" + item + "' kind='" + word() + "'><name>" + word() + "</name><price currency='EUR'>"
                    + RANDOM.nextInt(1000) + "</price></item>");
            }
            documents.add(factory.newDocumentBuilder().parse(new InputSource(new StringReader(text + "</catalog>"))));
        }
        return documents;
    }
}
