import java.util.Arrays;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;
import org.rocksdb.WriteBatch;
import org.rocksdb.WriteOptions;

/** Writes a batch to RocksDB for each order, and doesn't close it. The database's own write buffer fills meanwhile. */
public class RocksLeak {
    public static void main(String[] args) throws Exception {
        try (Options options = new Options().setCreateIfMissing(true);
                RocksDB orders = RocksDB.open(options, "orders");
                WriteOptions unlogged = new WriteOptions().setDisableWAL(true)) {
            Requests.serve(4000, number -> {
                WriteBatch batch = new WriteBatch(30_000); // takes it
                batch.put(("order " + number).getBytes("UTF-8"), Arrays.copyOf(Requests.text(number), 10_000));
                orders.write(unlogged, batch);
                if (!Requests.LEAKS) {
                    batch.close();
                }
            });
        }
    }
}
