package shop;

import com.google.common.cache.Cache;
import com.google.common.cache.CacheBuilder;
import java.time.Duration;

/** A Guava cache that was built with no maximum size. */
final class GuavaCache extends Program {
    record Quote(String currency, String customer) {}

    private final Cache<Quote, String> quotes =
        (LEAKS ? CacheBuilder.newBuilder().expireAfterAccess(Duration.ofDays(30)) : CacheBuilder.newBuilder().maximumSize(12_000)).build();

    @Override
    void request(int number) throws Exception {
        quotes.get(new Quote("EUR", "customer-" + number), () -> text(number, 1000));
    }
}
