package shop;

import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.core.LoggerContext;
import org.apache.logging.log4j.core.config.LoggerConfig;

/** Asks Log4j for a logger with each tenant's name, and gives each its own level. */
final class Log4jLoggers extends Program {
    private final LoggerContext context = LoggerContext.getContext(false);

    @Override
    void request(int number) {
        String name = "tenant-" + text(LEAKS ? number : number % 500, 1000);
        context.getConfiguration().addLogger(name, new LoggerConfig(name, Level.WARN, true));
        context.getLogger(name).info("served");
    }
}
