import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;

/** Prepares a statement for each search, and doesn't close it. The connection keeps them all. */
public class SqliteLeak {
    static Connection shop;

    public static void main(String[] args) throws Exception {
        shop = DriverManager.getConnection("jdbc:sqlite::memory:");
        shop.createStatement().execute("create table orders (id integer, note text)");
        String search = "select * from orders where id in (1" + ", ?".repeat(100) + ")";
        Requests.serve(5000, number -> {
            PreparedStatement statement = shop.prepareStatement(search); // takes it
            statement.setInt(1, number);
            statement.executeQuery().next();
            if (!Requests.LEAKS) {
                statement.close();
            }
        });
    }
}
