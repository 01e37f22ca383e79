import java.io.PrintStream;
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

    /** Runs a class's tests with TestNG. It is called by reflection, so that this file compiles alone. */
    public static final class TestNg {
        public static void main(String[] args) throws ReflectiveOperationException {
            Class<?> type = Class.forName("org.testng.TestNG");
            Object suite = type.getConstructor(boolean.class).newInstance(false);
            type.getMethod("setTestClasses", Class[].class).invoke(suite, (Object) new Class<?>[] {Class.forName(args[0])});
            Object reporter = Class.forName("org.testng.reporters.TextReporter").getConstructor(String.class, int.class).newInstance(args[0], 2);
            type.getMethod("addListener", Object.class).invoke(suite, reporter);
            type.getMethod("run").invoke(suite);
            // Its bits stand for a failure, a skipped test, a tolerated failure, and no test at all.
            int status = (Integer) type.getMethod("getStatus").invoke(suite);
            if ((status & ~2) != 0) {
                throw new AssertionError("TestNG's status is " + status);
            }
        }
    }

    /** The same with JUnit's own launcher, which runs the tests of JUnit 4 too. */
    public static final class JUnit {
        public static void main(String[] args) throws ReflectiveOperationException {
            Class<?> launcher = Class.forName("org.junit.platform.console.ConsoleLauncher");
            String[] options = {"--fail-if-no-tests", "--disable-banner", "--select-class", args[0]};
            Object result = launcher.getMethod("execute", PrintStream.class, PrintStream.class, String[].class)
                .invoke(null, System.out, System.err, options);
            if (!result.getClass().getMethod("getExitCode").invoke(result).equals(0)) {
                throw new AssertionError("JUnit found failures");
            }
        }
    }
}
