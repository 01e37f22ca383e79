import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;

/** Runs a test's main method. It passes if that returns and no thread has died of an exception. */
public final class RunMain {
    private static final int PASSED = 95;
    private static volatile boolean failed;

    public static void main(String[] args) throws Exception {
        ThreadGroup group = new ThreadGroup("MainThreadGroup") {
            @Override
            public void uncaughtException(Thread thread, Throwable thrown) {
                if (!(thrown instanceof ThreadDeath)) {
                    failed = true;
                    thrown.printStackTrace();
                    interrupt();
                }
            }
        };
        Thread test = new Thread(group, () -> invoke(args), "MainThread");
        test.start();
        test.join();
        Runtime.getRuntime().exit(failed ? 1 : PASSED);
    }

    private static void invoke(String[] args) {
        try {
            Class<?> test = Class.forName(args[0], false, ClassLoader.getSystemClassLoader());
            Method main = test.getMethod("main", String[].class);
            main.setAccessible(true);
            main.invoke(null, (Object) Arrays.copyOfRange(args, 1, args.length));
        } catch (ReflectiveOperationException e) {
            failed = true;
            (e instanceof InvocationTargetException ? e.getCause() : e).printStackTrace();
        }
    }
}
