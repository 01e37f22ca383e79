package lib;

import java.util.HashMap;
import java.util.Map;

/** Stands for a library that the table lacks: a cache in stripes, whose entries are also linked in order of use. */
public final class StripedCache {
    static final class Entry {
        Object value;
        Entry older;
    }

    static final class Stripe {
        final Map<Integer, Entry> table = new HashMap<>();
    }

    private final Stripe[] stripes = {new Stripe(), new Stripe(), new Stripe(), new Stripe()};
    private Entry newest;

    public void put(int key, Object value) {
        Entry entry = new Entry();
        entry.value = value;
        entry.older = newest;
        newest = entry;
        stripes[key % stripes.length].table.put(key, entry);
    }
}
