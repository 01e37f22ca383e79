package shop;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;

/** Keeps events in an H2 table in memory, and never deletes one. The fix overwrites a fixed set of rows. */
final class H2Table extends Program {
    private final Connection connection = DriverManager.getConnection("jdbc:h2:mem:events");

    H2Table() throws Exception {
        connection.createStatement().execute("create table event(id int primary key, body varchar)");
        for (int number = 0; !LEAKS && number < 12_000; number++) {
            request(number);
        }
    }

    @Override
    synchronized void request(int number) throws Exception {
        try (PreparedStatement merge = connection.prepareStatement("merge into event values (?, ?)")) {
            merge.setInt(1, LEAKS ? number : number % 12_000);
            merge.setString(2, text(number, 1000));
            merge.execute();
        }
    }
}
