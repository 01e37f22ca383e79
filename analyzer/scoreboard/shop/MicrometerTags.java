package shop;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import java.time.Duration;

/** Tags a Micrometer timer with the whole URI, and not with its template. */
final class MicrometerTags extends Program {
    private final MeterRegistry registry = new SimpleMeterRegistry();

    @Override
    void request(int number) {
        String uri = LEAKS ? "/orders/" + number : "/orders/{id}";
        registry.timer("http.server.requests", "method", "GET", "status", "200", "uri", uri).record(Duration.ofMillis(number % 90));
    }
}
