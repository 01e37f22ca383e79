/** Images are released in finalize(), which is slower than they are made. */
public class FinalizerBacklogLeak {
    static final class Image {
        final byte[] pixels = new byte[4000];

        @Override
        @SuppressWarnings({"deprecation", "removal"})
        protected void finalize() throws InterruptedException {
            Thread.sleep(60_000);
        }
    }

    static Image current;

    public static void main(String[] args) throws InterruptedException {
        for (int i = 1; i <= 8000; i++) {
            current = new Image();
            if (i % 2000 == 0) {
                System.gc();
                Thread.sleep(100);
            }
        }
    }
}
