import java.io.*;
import java.util.*;

/** Code that every version of Java can compile. Old compilers turn its finally blocks into subroutines. */
class Classic extends ByteArrayOutputStream implements Cloneable {
    static final long BIG = 1L << 40;
    static final String TEXT = "caf\u00e9 \0";
    static int counter = 3;
    volatile double level;
    long[] longs = new long[4];

    Classic(int size, boolean twice) {
        super(twice ? size * 2 : size);
        level = size;
    }

    Classic() {
        this(new StringBuffer(counter > 2 ? "a" : "bc").length(), true);
    }

    int guarded(InputStream in, int n) throws IOException {
        try {
            for (int i = 0; i < n; i++) {
                try {
                    if (in.read() < 0) return i;
                    if (i == 7) break;
                } catch (EOFException end) {
                    continue;
                } finally {
                    counter++;
                }
            }
        } finally {
            try {
                in.close();
            } finally {
                synchronized (this) {
                    count = 0;
                }
            }
        }
        return -1;
    }

    static double numbers(int i, long l, float f, double d) {
        l += i << 3;
        f = f * i - l % 5;
        i += 300;
        if (l > 9 && f < 2 || d != 1.5) return (byte) i + (char) l + (short) f;
        return d / f + (l >>> i ^ BIG);
    }

    long arrays(int i, byte[] bytes, boolean[] flags, char[] chars, Object[] objects) {
        String[][] grid = new String[i][2];
        objects[0] = grid[0][1];
        flags[i] = bytes[i]++ > chars[0];
        Serializable either = flags[0] ? (Serializable) new int[1] : new float[1][];
        Object[] merged = flags[1] ? (Object[]) grid : new Integer[2];
        level = longs[i] += merged.length;
        return either instanceof int[] ? longs[0]++ : (long) level--;
    }

    Object choose(int key, Classic other) throws Exception {
        AbstractList list;
        switch (key) {
            case 1: list = new ArrayList(); break;
            case 2: list = new LinkedList(); break;
            case 3: list = new Stack(); break;
            default: list = null;
        }
        switch (key) {
            case -5: return other.buf.clone();
            case 900: other.write(other.buf, 0, other.count); return super.clone();
            case 70000: throw new IllegalStateException(TEXT + key);
        }
        Iterator items = list.iterator();
        while (items.hasNext()) ((Comparable) items.next()).compareTo(list);
        return new Inner();
    }

    class Inner extends FilterInputStream {
        Inner() {
            super(null);
        }

        public int read() throws IOException {
            return in.read() + counter;
        }
    }

    interface Shape {
        int SIDES = 4;

        double area(float scale);
    }
}
