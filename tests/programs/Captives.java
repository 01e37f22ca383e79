import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;

/** Boxes and atomics that hot code need not make, and that a rare way shows after all. */
public final class Captives {
    static final long[] NUMBERS = {0, -128, 127, -129, 128, 5000, Integer.MIN_VALUE, Integer.MAX_VALUE, 1L << 32, Long.MAX_VALUE, Long.MIN_VALUE};
    static final VarHandle WEIGHT;
    static long sum;

    static final class Parcel {
        float weight;
        Object content;
    }

    static {
        try {
            WEIGHT = MethodHandles.lookup().findVarHandle(Parcel.class, "weight", float.class);
        } catch (ReflectiveOperationException e) {
            throw new AssertionError(e);
        }
    }

    static void mix(long value) {
        sum = (sum ^ value) * 0x9e3779b97f4a7c15L + 1;
    }

    static void mix(boolean value) {
        mix(value ? 1 : 0);
    }

    static void boxes(long number, boolean isRare) {
        Integer small = (int) number;
        Long large = number;
        Parcel parcel = new Parcel();
        parcel.content = small;
        mix(small + large + large.hashCode() + (Integer) parcel.content);
        if (isRare) {
            System.out.println(small + " " + large + " " + (small == Integer.valueOf((int) number))
                    + (large == Long.valueOf(number)) + (parcel.content == small));
        }
    }

    static void identities(long number) {
        mix(Integer.valueOf((int) number) == Integer.valueOf((int) number));
        mix(Long.valueOf(number) == Long.valueOf(number));
    }

    static void atomics(int round, boolean isRare) {
        AtomicInteger count = new AtomicInteger(round);
        AtomicLong total = new AtomicLong();
        AtomicReference<String> name = new AtomicReference<>();
        mix(count.compareAndSet(round & ~1, 7) ^ name.compareAndSet(round % 3 == 0 ? null : "other", "name"));
        mix(count.getAndAdd(3) + total.addAndGet(round * 1_000_000_000L) + total.compareAndExchange(0, 9) + count.getAcquire());
        total.lazySet(total.get() + 1);
        mix(name.compareAndExchange("name", "next") == null);
        if (isRare) {
            System.out.println(count + " " + total + " " + name);
        }
    }

    /** The handle reads and writes the float's bits as an int. */
    static void mixedKinds(int round) {
        Parcel parcel = new Parcel();
        parcel.weight = round % 2;
        mix(WEIGHT.compareAndSet(parcel, 1f, 2.5f));
        mix(Float.floatToRawIntBits(parcel.weight));
    }

    public static void main(String[] args) {
        for (int round = 0; round < 6000; round++) {
            boolean isRare = round >= 5000 && round % 91 == 0;
            boxes(NUMBERS[round % NUMBERS.length], isRare);
            identities(NUMBERS[round % NUMBERS.length]);
            atomics(round, isRare);
            mixedKinds(round);
            mix(CompletableFuture.completedFuture(round).thenApply(number -> number - 3000).join());
        }
        System.out.println(sum);
    }
}
