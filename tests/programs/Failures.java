import java.util.List;

/** The exceptions that the VM throws, with their messages and stack traces. */
public final class Failures {
    static Failures none;
    Failures next;
    int[][] table = new int[1][];
    long count;
    static int depth;

    static class Broken {
        static int value = Integer.parseInt("x");
    }

    Failures next() {
        return next;
    }

    static void attempt(Runnable action) {
        String first = null;
        for (int round = 0; round < 250; round++) {
            try {
                action.run();
            } catch (RuntimeException | LinkageError e) {
                String text = e + " at " + e.getStackTrace()[0] + (e.getCause() == null ? "" : " from " + e.getCause());
                if (!text.equals(first)) {
                    System.out.println(text);
                }
                first = text;
            }
        }
    }

    static synchronized long recurse(long a, double b, Object c) {
        depth++;
        return recurse(a + 1, b, c) + 1;
    }

    static int unwound(Object lock) {
        try {
            synchronized (lock) {
                try {
                    throw new IllegalStateException("inner");
                } finally {
                    depth = Thread.holdsLock(lock) ? 1 : 0;
                }
            }
        } catch (IllegalStateException e) {
            return depth + (Thread.holdsLock(lock) ? 10 : 0);
        }
    }

    public static void main(String[] args) {
        Failures some = new Failures();
        Object text = "text";
        attempt(() -> none.count++);
        int[][][][][][] deep = new int[1][1][1][1][1][];
        attempt(() -> deep[0][0][0][0][0][0] = 1);
        attempt(() -> some.next.next = some);
        attempt(() -> some.next().next().toString());
        attempt(() -> some.table[0][args.length] = 1);
        attempt(() -> List.of(some.table[0].length));
        attempt(() -> some.table[-1] = null);
        attempt(() -> List.of(new long[args.length - 1]));
        attempt(() -> List.of(new int[0][args.length - 2].length));
        attempt(() -> List.of((Integer) text));
        attempt(() -> List.of((Failures[]) (Object) some.table));
        attempt(() -> ((Object[]) new Integer[1])[0] = text);
        attempt(() -> System.arraycopy(new Object[] {1, text}, 0, new Integer[2], 0, 2));
        attempt(() -> System.arraycopy(new int[2], 1, new int[2], 0, 2));
        attempt(() -> System.arraycopy(new int[2], 0, new long[2], 0, 2));
        attempt(() -> some.count %= some.count);
        attempt(() -> text.notify());
        attempt(() -> Broken.value++);
        attempt(() -> {
            synchronized (none) {
                depth++;
            }
        });
        for (int round = 0; round < 3; round++) {
            try {
                recurse(0, 0, text);
            } catch (StackOverflowError e) {
                System.out.println(e + " " + (depth > 2000) + " " + e.getStackTrace().length + " " + Thread.holdsLock(Failures.class));
            }
        }
        System.out.println(unwound(text));
        throw new IllegalArgumentException("the end", new Error("its cause"));
    }
}
