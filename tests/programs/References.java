import java.lang.ref.Cleaner;
import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.SoftReference;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.concurrent.CountDownLatch;

/** Each strength of reference, finalization with resurrection, and class unloading. */
public final class References {
    static final CountDownLatch FINALIZED = new CountDownLatch(1);
    static volatile Phoenix risen;

    static final class Phoenix {
        final int[] contents = {7};

        @Override
        @SuppressWarnings("deprecation")
        protected void finalize() {
            risen = this;
            FINALIZED.countDown();
        }
    }

    /** Loaded by a loader of its own. */
    public static final class Plugin implements Runnable {
        static final StringBuilder STATE = new StringBuilder("plugin");

        @Override
        public void run() {
            Runnable lambda = () -> System.out.println(STATE + " ran");
            lambda.run();
        }
    }

    static Reference<?> awaitQueued(ReferenceQueue<Object> queue) throws InterruptedException {
        Reference<?> queued;
        do {
            System.gc();
            queued = queue.remove(100);
        } while (queued == null);
        return queued;
    }

    static Runnable loadPlugin() throws Exception {
        URL[] path = {References.class.getProtectionDomain().getCodeSource().getLocation()};
        return (Runnable) new URLClassLoader(path, null).loadClass("References$Plugin").getConstructor().newInstance();
    }

    public static void main(String[] args) throws Exception {
        ReferenceQueue<Object> queue = new ReferenceQueue<>();
        Object kept = new Object();
        int hash = kept.hashCode();
        Reference<Object> toKept = new WeakReference<>(kept);
        Reference<Object> soft = new SoftReference<>(new int[10]);
        Phoenix phoenix = new Phoenix();
        Reference<Object> weak = new WeakReference<>(phoenix, queue);
        Reference<Object> phantom = new PhantomReference<>(phoenix, queue);
        phoenix = null;
        System.out.println(awaitQueued(queue) == weak);
        FINALIZED.await();
        System.gc();
        System.out.println(risen.contents[0] + " " + weak.get() + " " + phantom.refersTo(risen) + " " + queue.poll());
        risen = null;
        System.out.println(awaitQueued(queue) == phantom);
        System.out.println((toKept.get() == kept) + " " + (kept.hashCode() == hash) + " " + (soft.get() != null));

        CountDownLatch cleaned = new CountDownLatch(1);
        Cleaner.create().register(new Object(), cleaned::countDown);
        System.gc();
        cleaned.await();

        Runnable plugin = loadPlugin();
        Reference<Object> loader = new WeakReference<>(plugin.getClass().getClassLoader(), queue);
        System.gc();
        plugin.run();
        System.out.println("an instance keeps its loader: " + (loader.get() != null));
        plugin = null;
        System.out.println(awaitQueued(queue) == loader);
    }
}
