package shop;

import org.slf4j.MDC;

/** Puts a new key into SLF4J's MDC for each request, on threads that never clear it. */
final class MdcKeys extends Program {
    @Override
    void request(int number) {
        MDC.put("request-" + number, text(number, 1000));
        if (!LEAKS) {
            MDC.clear();
        }
    }
}
