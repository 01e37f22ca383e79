package shop;

import com.github.benmanes.caffeine.cache.Cache;
import com.github.benmanes.caffeine.cache.Caffeine;

/** A Caffeine cache that was built with no maximum size. */
final class CaffeineCache extends Program {
    private final Cache<Integer, String> pages = (LEAKS ? Caffeine.newBuilder() : Caffeine.newBuilder().maximumSize(12_000)).build();

    @Override
    void request(int number) {
        pages.get(number, key -> text(key, 1000));
    }
}
