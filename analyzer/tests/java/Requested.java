/** Calls {@link System#gc} three times, with garbage between. */
public class Requested {
    static Object sink;

    public static void main(String[] args) {
        for (int call = 0; call < 3; call++) {
            sink = new byte[1 << 20];
            System.gc();
        }
    }
}
