package shop;

import jakarta.servlet.ServletContextEvent;
import jakarta.servlet.ServletContextListener;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** Redeploys a web application whose listener starts a thread and leaves it running. */
final class TomcatRedeploys extends Program {
    /** It is copied into the web application, whose loader then defines it anew. */
    public static final class Poller implements ServletContextListener, Runnable {
        static final byte[] TEMPLATES = new byte[400_000];
        private final Thread thread = new Thread(this, "price-poller");

        public Poller() {}

        @Override
        public void contextInitialized(ServletContextEvent event) {
            thread.start();
        }

        @Override
        public void contextDestroyed(ServletContextEvent event) {
            if (!Boolean.getBoolean("leaks")) {
                thread.interrupt();
            }
        }

        @Override
        public void run() {
            try {
                Thread.sleep(Long.MAX_VALUE);
            } catch (InterruptedException stopped) {
                TEMPLATES[0] = 1;
            }
        }
    }

    private final Context context;

    TomcatRedeploys() throws Exception {
        Path application = Path.of("application").toAbsolutePath();
        Path classes = Files.createDirectories(application.resolve("WEB-INF/classes/shop"));
        try (InputStream code = getClass().getResourceAsStream("TomcatRedeploys$Poller.class")) {
            Files.copy(code, classes.resolve("TomcatRedeploys$Poller.class"));
        }
        Tomcat tomcat = new Tomcat();
        context = tomcat.addContext("", application.toString());
        tomcat.start();
    }

    @Override
    synchronized void request(int number) throws Exception {
        context.stop();
        context.addApplicationListener("shop.TomcatRedeploys$Poller");
        context.start();
    }
}
