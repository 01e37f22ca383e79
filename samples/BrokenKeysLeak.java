import java.util.HashMap;
import java.util.Map;

/** A cache of 200 prices whose key class has no equals or hashCode, so every look-up misses. */
public class BrokenKeysLeak {
    static final class PriceKey {
        final String product;
        final int region;

        PriceKey(String product, int region) {
            this.product = product;
            this.region = region;
        }
    }

    static final Map<PriceKey, long[]> PRICES = new HashMap<>();

    public static void main(String[] args) {
        for (int i = 0; ; i++) {
            PRICES.computeIfAbsent(new PriceKey("product-" + i % 50, i / 50 % 4), key -> new long[100]);
        }
    }
}
