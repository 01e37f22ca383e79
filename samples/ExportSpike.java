import java.util.ArrayList;
import java.util.List;

/** No leak: one request loads a whole table into memory. */
public class ExportSpike {
    record Row(long id, byte[] columns) {}

    static int export(long rowCount) {
        List<Row> rows = new ArrayList<>();
        for (long id = 0; id < rowCount; id++) {
            rows.add(new Row(id, new byte[500]));
        }
        return rows.size();
    }

    public static void main(String[] args) {
        for (long rowCount : new long[] {100, 2000, 50_000_000}) {
            System.out.println("Exported " + export(rowCount) + " rows");
        }
    }
}
