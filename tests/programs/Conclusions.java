import java.util.concurrent.CountDownLatch;

/** Shapes in which a compiler or the verifier may conclude more than is true. */
public final class Conclusions {
    static Object sink;

    /** Until its last back edge, the state seems to be only 0 or 1. */
    static int oddStates(int[] values) {
        int state = 0;
        int odd = 0;
        int i = 0;
        while (i < values.length) {
            int x = values[i++];
            if (x >= 0) {
                odd += state & 1;
                state = x;
                continue;
            }
            state = 1;
        }
        return odd;
    }

    static final class Node {
        Object next = "x";
    }

    static Object next(Object object, boolean isNode) {
        return isNode ? ((Node) object).next : null;
    }

    static Object first(Object object, boolean isArray) {
        return isArray ? ((Object[]) object)[0] : null;
    }

    Integer boxed = 0x7ffffff0;
    int[] ints = {0x7ffffff0};

    /** Where the casts are made, these hold a reference. Before the loop they hold an int. */
    int loadsBehindCasts(boolean[] flags) {
        int sum = boxed + ints[0];
        for (boolean flag : flags) {
            sink = next(boxed, flag);
            sink = first(ints, flag);
            sink = new byte[64];
        }
        return sum;
    }

    record Box(int value) { }

    /** The new object waits on the stack for its constructor while the loop runs. */
    static Box loopInNew(int count) {
        return new Box(switch (count) {
            default -> {
                int sum = 0;
                for (int i = 0; i < count; i++) {
                    sum += i;
                }
                yield sum;
            }
        });
    }

    static final CountDownLatch IS_HOT = new CountDownLatch(1);

    /** It is compiled while its class is being initialized, and called then by another thread too. */
    static int readLate() {
        return Late.VALUE + Late.twice(Late.counter) + new Late().hashCode();
    }

    static final class Late {
        static final int VALUE;
        static int counter;

        static int twice(int x) {
            return 2 * x;
        }

        @Override
        public int hashCode() {
            return VALUE;
        }

        static {
            long sum = 0;
            for (counter = 0; counter < 30_000; counter++) {
                sum += readLate();
            }
            IS_HOT.countDown();
            pause();
            VALUE = Integer.parseInt("1000000");
            System.out.println(sum + " " + readLate());
        }
    }

    static int readBroken() {
        return Broken.counter++;
    }

    static final class Broken {
        static int counter;

        static {
            while (readBroken() < 30_000) {
                sink = null;
            }
            Integer.parseInt("no number");
        }
    }

    static void pause() {
        try {
            Thread.sleep(100);
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    static void initializers() throws InterruptedException {
        Thread initializer = new Thread(Conclusions::readLate);
        initializer.start();
        IS_HOT.await();
        int seen = readLate();
        initializer.join();
        System.out.println(seen);
        for (int attempt = 0; attempt < 2; attempt++) {
            try {
                System.out.println(readBroken());
            } catch (LinkageError e) {
                System.out.println(e.getClass());
            }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        int[] values = {4, 6, -1, 8, 10, 7, -1, 12};
        for (int round = 0; round < 20_000; round++) {
            sink = next(new Node(), round % 2 == 0);
            sink = first(args.length == 0 ? new Object[1] : args, round % 2 == 0);
        }
        Conclusions loads = new Conclusions();
        long sum = 0;
        for (int round = 0; round < 20_000; round++) {
            sum = sum * 31 + oddStates(values) + loads.loadsBehindCasts(new boolean[10]) + loopInNew(round % 9).value();
        }
        System.out.println(sum);
        System.out.println(Math.pow(1.0 / 2947, 2) + " " + Math.pow(1.0 / 723, 0.5) + " " + Math.pow(-0.0, 0.5));
        double angle = 0x1.81ae0dffa3b33p959;
        System.out.println(Math.abs(Math.sin(angle) - StrictMath.sin(angle)) <= 2 * Math.ulp(StrictMath.sin(angle)));
        initializers();
    }
}
