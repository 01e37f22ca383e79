import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/** Fills a database's tables, changes rows in transactions, and reports on them. */
final class Ledger {
    static final int ACCOUNTS = 200;
    static final int PAYMENTS = 4000;

    static Sustained.Job job(String url) throws SQLException {
        Connection connection = DriverManager.getConnection(url);
        Statement statement = connection.createStatement();
        statement.execute("create table account (id int primary key, name varchar(40), balance decimal(12, 2))");
        statement.execute("create table payment (id int primary key, account int references account (id), amount decimal(12, 2), note varchar(40))");
        connection.setAutoCommit(false);
        return () -> {
            statement.execute("delete from payment");
            statement.execute("delete from account");
            for (int id = 0; id < ACCOUNTS; id++) {
                statement.execute("insert into account values (" + id + ", 'account " + id * 7 % 61 + "', 0)");
            }
            pay(connection);
            return report(statement);
        };
    }

    static void pay(Connection connection) throws SQLException {
        try (PreparedStatement insert = connection.prepareStatement("insert into payment values (?, ?, ?, ?)");
                PreparedStatement update = connection.prepareStatement("update account set balance = balance + ? where id = ?")) {
            for (int id = 0; id < PAYMENTS; id++) {
                BigDecimal amount = BigDecimal.valueOf(id * 37L % 9973, 2);
                insert.setInt(1, id);
                insert.setInt(2, id * 31 % ACCOUNTS);
                insert.setBigDecimal(3, amount);
                insert.setString(4, "invoice " + id % 113);
                insert.executeUpdate();
                update.setBigDecimal(1, amount);
                update.setInt(2, id * 31 % ACCOUNTS);
                update.executeUpdate();
                connection.commit();
            }
        }
    }

    static long report(Statement statement) throws SQLException {
        long total = 0;
        try (ResultSet rows = statement.executeQuery("select name, note, sum(amount), max(balance) from payment join account on account = account.id"
                + " where note like '%1%' group by name, note order by 3 desc")) {
            while (rows.next()) {
                total += rows.getString(1).length() + rows.getBigDecimal(3).longValue() + rows.getBigDecimal(4).longValue();
            }
        }
        return total;
    }
}
