package shop;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Asks Logback for a logger with each job's name. */
final class LogbackLoggers extends Program {
    private static final Logger LOG = LoggerFactory.getLogger(LogbackLoggers.class);

    @Override
    void request(int number) {
        int job = LEAKS ? number : number % 500;
        LoggerFactory.getLogger("jobs.batch" + job / 300 + ".nightly-reconciliation-of-account-" + job).trace("started");
        LOG.trace("done");
    }
}
