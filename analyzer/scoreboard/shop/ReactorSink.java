package shop;

import reactor.core.publisher.Sinks;

/** A Reactor sink that replays all events to late subscribers, and not just the latest ones. */
final class ReactorSink extends Program {
    private final Sinks.Many<String> events = LEAKS ? Sinks.many().replay().all() : Sinks.many().replay().limit(6000);

    ReactorSink() {
        events.asFlux().map(String::length).subscribe();
    }

    @Override
    synchronized void request(int number) {
        events.tryEmitNext(text(number, 1000));
    }
}
