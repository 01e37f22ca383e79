import com.sun.management.HotSpotDiagnosticMXBean;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.net.URI;
import java.time.*;
import java.util.*;

/** Dumps values beside what Java prints for them, and texts and a weak map beside their sizes. The argument is the file. */
public class Printed {
    record Known(Object value, String text) {}

    record Sized(Object value, int size) {}

    static final List<Object> ALL = new ArrayList<>();
    static final Map<Object, String> WEAK = new WeakHashMap<>();

    public static void main(String[] args) throws Exception {
        Instant instant = Instant.parse("2024-02-29T23:59:58.123Z");
        LocalDateTime local = LocalDateTime.of(2024, 2, 29, 7, 8, 9);
        List<Object> values = new ArrayList<>(List.of(
            new UUID(-1, 1), new UUID(0x0123456789abcdefL, Long.MIN_VALUE), BigInteger.ZERO, BigInteger.valueOf(-7).pow(45),
            instant, Instant.ofEpochMilli(-1), Duration.ofMillis(3_723_500), local, local.toLocalDate(), local.toLocalTime(),
            local.atOffset(ZoneOffset.ofHours(-3)), local.atZone(ZoneOffset.UTC), new File("/var/a b"), URI.create("app:orders?page=2")));
        for (String amount : "0 0.00 12.50 -0.05 7 0.000001 1E-7 0E-9 -1.5E+9 -9223372036854775808 12345678901234567890123.45".split(" ")) {
            values.add(new BigDecimal(amount));
        }
        for (Object value : values) {
            ALL.add(new Known(value, value.toString()));
        }
        ALL.add(new Known(Date.from(instant), instant.toString()));

        for (CharSequence text : List.of("", "plain", "\u2603\ud83d\ude00", new StringBuilder(99).append("ab"), new StringBuffer(99).append('\u2603'))) {
            ALL.add(new Sized(text, text.length()));
        }
        WEAK.put(Printed.class, "stays");
        WEAK.put(new Object(), "goes");
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(args[0], true);
    }
}
