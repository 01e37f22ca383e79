package shop;

import groovy.lang.GroovyClassLoader;
import groovy.lang.Script;

/** Has Groovy parse a rule for each request, and not once. */
final class GroovyScripts extends Program {
    private final GroovyClassLoader rules = new GroovyClassLoader();
    private final Class<?> parsedOnce = rules.parseClass("6 * 7");

    @Override
    void request(int number) throws Exception {
        Class<?> rule = LEAKS ? rules.parseClass("6 * " + number) : parsedOnce;
        ((Script) rule.getConstructor().newInstance()).run();
    }
}
