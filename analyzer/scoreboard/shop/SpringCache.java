package shop;

import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.cache.caffeine.CaffeineCacheManager;
import org.springframework.cache.concurrent.ConcurrentMapCacheManager;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;

/** Uses @Cacheable with Spring's default cache, which has no bound. The fix is Caffeine with one. */
final class SpringCache extends Program {
    @EnableCaching
    public static class Settings {
        public Settings() {}

        @Bean
        CacheManager caches() {
            CaffeineCacheManager bounded = new CaffeineCacheManager();
            bounded.setCacheSpecification("maximumSize=10000");
            return LEAKS ? new ConcurrentMapCacheManager() : bounded;
        }
    }

    public static class Prices {
        public Prices() {}

        @Cacheable("prices")
        public String price(String article, int day) {
            return text(day, 1000);
        }
    }

    private final Prices prices = new AnnotationConfigApplicationContext(Settings.class, Prices.class).getBean(Prices.class);

    @Override
    void request(int number) {
        prices.price("tea", number);
    }
}
