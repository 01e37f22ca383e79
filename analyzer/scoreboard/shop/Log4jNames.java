package shop;

import org.apache.logging.log4j.core.LoggerContext;

/** Asks Log4j for a logger with each job's name. Only the tests of the table of libraries run it. */
final class Log4jNames extends Program {
    private final LoggerContext context = LoggerContext.getContext(false);

    @Override
    void request(int number) {
        context.getLogger("job-" + text(number, 1000)).trace("started");
    }
}
