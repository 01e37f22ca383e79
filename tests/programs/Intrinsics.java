import java.lang.invoke.MethodHandles;
import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.CharBuffer;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.Base64;
import java.util.Random;
import java.util.zip.Adler32;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import java.util.zip.Checksum;
import javax.crypto.Cipher;
import javax.crypto.spec.ChaCha20ParameterSpec;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/** Library methods that the VM replaces: digests, ciphers, raw memory, copies, callers and references. */
public final class Intrinsics {
    static long sum;

    static void mix(long value) {
        sum = (sum ^ value) * 0x9e3779b97f4a7c15L + 1;
    }

    static byte[] bytes(Random random, int length) {
        byte[] bytes = new byte[length];
        random.nextBytes(bytes);
        return bytes;
    }

    static void digests(Random random) throws GeneralSecurityException {
        for (String name : new String[] {"MD5", "SHA-1", "SHA-224", "SHA-256", "SHA-384", "SHA-512"}) {
            MessageDigest digest = MessageDigest.getInstance(name);
            digest.update(bytes(random, random.nextInt(100)));
            digest.update(bytes(random, 400), random.nextInt(50), random.nextInt(350));
            mix(Arrays.hashCode(digest.digest()));
        }
    }

    /** In pieces of any size, some of them in place or overlapping. */
    static byte[] crypt(Random random, Cipher cipher, byte[] text) throws GeneralSecurityException {
        int shift = random.nextInt(3) * 8;
        byte[] buffer = new byte[text.length + 64];
        System.arraycopy(text, 0, buffer, shift, text.length);
        byte[] output = random.nextBoolean() ? buffer : new byte[buffer.length];
        int split = random.nextInt(text.length + 1);
        int length = cipher.update(buffer, shift, split, output, 0);
        return Arrays.copyOf(output, length + cipher.doFinal(buffer, shift + split, text.length - split, output, length));
    }

    static void ciphers(Random random) throws GeneralSecurityException {
        SecretKeySpec key = new SecretKeySpec(bytes(random, 16 + 8 * random.nextInt(3)), "AES");
        byte[] start = bytes(random, 16);
        // The counter soon carries, through up to all of its bytes.
        Arrays.fill(start, random.nextInt(16), 16, (byte) -1);
        for (String mode : new String[] {"CBC/PKCS5Padding", "CTR/NoPadding", "GCM/NoPadding"}) {
            byte[] text = bytes(random, random.nextInt(500));
            for (int direction : new int[] {Cipher.ENCRYPT_MODE, Cipher.DECRYPT_MODE}) {
                Cipher cipher = Cipher.getInstance("AES/" + mode);
                cipher.init(direction, key, mode.startsWith("GCM") ? new GCMParameterSpec(128, start) : new IvParameterSpec(start));
                text = crypt(random, cipher, text);
                mix(Arrays.hashCode(text));
            }
        }
    }

    static final ByteBuffer DIRECT = ByteBuffer.allocateDirect(64).order(ByteOrder.LITTLE_ENDIAN);

    /** What is written through a buffer is seen through its array, and the other way round. */
    static void buffers(int round) {
        byte[] array = new byte[40];
        ByteBuffer buffer = ByteBuffer.wrap(array);
        array[3] = 5;
        buffer.putInt(round & 3, round * 0x1234567);
        mix(array[3]);
        array[2] = 9;
        mix(buffer.getInt(round & 3));
        DIRECT.putLong(round & 7, sum).put(round & 15, array, 1, 30).get(3, array, 5, round & 31);
        mix(Arrays.hashCode(array) + DIRECT.getLong(4));
    }

    enum Size { SMALL, MEDIUM, LARGE }

    static final boolean[] FLAGS = {true, false, true};
    static final Object[] OLD = new Object[6];

    static void copies(int round) {
        Object[] mixed = {"a", null, round % 7 == 0 ? round : "b" + round, "c"};
        String[] strings = new String[4];
        try {
            System.arraycopy(mixed, 0, strings, 0, 4);
        } catch (ArrayStoreException e) {
            mix(e.getMessage().hashCode());
        }
        mix(Arrays.hashCode(OLD));
        System.arraycopy(strings, round & 1, OLD, round % 3, 3);
        Size[] sizes = Size.values();
        sizes[round % 3] = Size.LARGE;
        mix(sizes[1].ordinal() + Arrays.hashCode(FLAGS.clone()) + Arrays.hashCode(strings.clone()) + Arrays.hashCode(new long[round & 15].clone()));
        try {
            int[][] grid = new int[3][round % 1000 == 999 ? -2 : round & 3];
            Arrays.fill(grid[round % 3], round);
            mix(Arrays.deepHashCode(grid));
        } catch (NegativeArraySizeException e) {
            mix(e.getMessage().hashCode());
        }
        mix(("\u0100a\u0201" + (char) (round * 77)).compareTo("\u0100a\u0201\u8102\u0100".substring(0, round % 6)));
        mix(Integer.rotateLeft(round, round) + Long.rotateRight(sum, -round));
    }

    private static int secret = 3;

    static final class Stranger {
        static Class<?> self() {
            return MethodHandles.lookup().lookupClass();
        }
    }

    static void callers(Method lookup, Field open, Field closed) throws ReflectiveOperationException {
        mix(Stranger.self().getName().hashCode() + MethodHandles.lookup().lookupClass().getName().hashCode());
        mix(((MethodHandles.Lookup) lookup.invoke(null)).lookupClass().getName().hashCode() + open.getInt(null));
        try {
            mix(closed.getInt(7));
        } catch (IllegalAccessException e) {
            mix(e.getMessage().hashCode());
        }
    }

    /** Nothing but the fence keeps the object alive through the collection, in the last round. */
    static boolean survives(Runnable meanwhile) {
        Object object = new Object();
        PhantomReference<Object> reference = new PhantomReference<>(object, null);
        meanwhile.run();
        boolean isAlive = !reference.refersTo(null);
        Reference.reachabilityFence(object);
        return isAlive;
    }

    /** Compiled code must look at the referent anew in each round. */
    static void awaitClearing() throws InterruptedException {
        Object[] holder = {new Object()};
        WeakReference<Object> reference = new WeakReference<>(holder[0]);
        Thread spinner = new Thread(() -> {
            while (!reference.refersTo(null) || reference.get() != null) {
                sum++;
            }
        });
        spinner.start();
        Thread.sleep(100);
        holder[0] = null;
        while (spinner.isAlive()) {
            System.gc();
            spinner.join(20);
        }
    }

    static void encodings(Random random) {
        byte[] plain = bytes(random, random.nextInt(300));
        Adler32 adler = new Adler32();
        adler.update(plain);
        adler.update(plain, plain.length / 3, plain.length / 2);
        mix(adler.getValue());
        Base64.Encoder[] encoders = {Base64.getEncoder(), Base64.getUrlEncoder().withoutPadding(), Base64.getMimeEncoder()};
        for (Base64.Encoder encoder : encoders) {
            byte[] text = encoder.encode(plain);
            mix(Arrays.hashCode(text));
            if (text.length > 0 && random.nextBoolean()) {
                text[random.nextInt(text.length)] = (byte) "=\n*-+".charAt(random.nextInt(5));
            }
            for (Base64.Decoder decoder : new Base64.Decoder[] {Base64.getDecoder(), Base64.getUrlDecoder(), Base64.getMimeDecoder()}) {
                try {
                    mix(Arrays.hashCode(decoder.decode(text)));
                    byte[] roomy = new byte[plain.length + 20];
                    mix(decoder.decode(Arrays.copyOf(text, text.length + random.nextInt(9)), roomy) + Arrays.hashCode(roomy));
                } catch (IllegalArgumentException e) {
                    mix(e.getMessage().hashCode());
                }
            }
        }
    }

    private static final class Inner { }

    static final Class<?>[] CLASSES = {Object.class, String.class, CharSequence.class, Comparable.class, int.class, void.class, int[].class,
        Object[].class, String[][].class, CharSequence[].class, Inner.class, Inner[].class, Cloneable.class, Thread.State.class, Integer.class, null};
    static final Object[] VALUES = {null, "text", 1, new int[0], new String[0], new String[0][], new Inner(), Thread.State.NEW, new Inner[0]};
    static final double[] NUMBERS = {0, -0.0, 1, -1, 7, -7, 21, -21, 2.5, Integer.MIN_VALUE, Integer.MAX_VALUE, 1e10, Double.NaN, 1 / 0.0};

    static void classQueries(int round) {
        Class<?> type = CLASSES[round % CLASSES.length];
        Object value = VALUES[round % VALUES.length];
        try {
            mix(type.getModifiers() + (type.isArray() ? 1 << 16 : 0) + (type.isInterface() ? 1 << 17 : 0) + (type.isPrimitive() ? 1 << 18 : 0));
            mix((type.isInstance(value) ? 1 : 0) + (type.isAssignableFrom(CLASSES[round / CLASSES.length % CLASSES.length]) ? 2 : 0));
            mix(int.class.isInstance(value) || Comparable.class.isAssignableFrom(type) || type.cast(value) == null ? 1 : 0);
        } catch (NullPointerException | ClassCastException e) {
            mix(e.getClass().getName().length());
        }
        mix(Double.doubleToLongBits(NUMBERS[round % NUMBERS.length] % NUMBERS[round / NUMBERS.length % NUMBERS.length]));
    }

    static void streams(Random random) throws GeneralSecurityException {
        byte[] key = bytes(random, 32);
        byte[] text = bytes(random, random.nextInt(3000));
        Cipher cipher = Cipher.getInstance("ChaCha20");
        // The block counter may wrap round.
        int counter = random.nextBoolean() ? random.nextInt() : -random.nextInt(40);
        cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(key, "ChaCha20"), new ChaCha20ParameterSpec(bytes(random, 12), counter));
        mix(Arrays.hashCode(crypt(random, cipher, text)));
        cipher = Cipher.getInstance("AES/ECB/PKCS5Padding");
        cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(key, "AES"));
        byte[] secret = crypt(random, cipher, text);
        cipher.init(Cipher.DECRYPT_MODE, new SecretKeySpec(key, "AES"));
        mix(Arrays.hashCode(secret) + 3L * Arrays.hashCode(crypt(random, cipher, secret)));
        ByteBuffer direct = ByteBuffer.allocateDirect(text.length).put(text);
        for (Checksum checksum : new Checksum[] {new Adler32(), new CRC32(), new CRC32C()}) {
            checksum.update(7);
            checksum.update(direct.position(random.nextInt(text.length + 1)));
            mix(checksum.getValue());
        }
    }

    static String text(Random random, String letters, int most) {
        StringBuilder text = new StringBuilder();
        random.ints(random.nextInt(most), 0, letters.length()).forEach(index -> text.append(letters.charAt(index)));
        return text.toString();
    }

    static void strings(Random random) {
        String narrow = text(random, "aab\u00e9", 100);
        String wide = narrow.substring(0, random.nextInt(narrow.length() + 1)) + text(random, "ab\u6100\u0161\uffff", 60);
        for (String wanted : new String[] {text(random, "ab", 5), text(random, "a\u6100\uffff", 4), narrow, wide}) {
            int from = random.nextInt(80) - 5;
            mix(wide.indexOf(wanted) + 1000L * wide.indexOf(wanted, from) + 1_000_000L * new StringBuilder(wide).indexOf(wanted, from));
            mix(wide.indexOf('\u0161', from) + 1000L * wide.indexOf('b') + wide.indexOf(0x10061));
        }
        mix(narrow.compareTo(wide) + 100_000L * wide.compareTo(narrow));
        char[] chars = new char[wide.length() + 3];
        wide.getChars(wide.length() / 3, wide.length(), chars, 2);
        mix(narrow.hashCode() + 3L * wide.hashCode() + 5L * Arrays.hashCode(chars) + 7L * new String(chars, 1, wide.length()).hashCode());
        mix(StandardCharsets.ISO_8859_1.encode(CharBuffer.wrap((narrow + wide).toCharArray())).hashCode());
        byte[] encoded = narrow.getBytes(StandardCharsets.ISO_8859_1);
        mix(new String(encoded, encoded.length / 4, encoded.length / 2, StandardCharsets.ISO_8859_1).hashCode());
        mix(Arrays.hashCode(new short[] {-1, (short) random.nextInt(), 3}));
    }

    static void sorts(Random random, int length) {
        int[] ints = random.ints(length, -length, length + 1).toArray();
        long[] longs = random.longs(length).toArray();
        double[] special = {Double.NaN, -0.0, 0.0, Double.NEGATIVE_INFINITY, Double.longBitsToDouble(-1)};
        double[] doubles = Arrays.stream(ints).mapToDouble(value -> value % 4 == 0 ? special[Math.abs(value % 5)] : value / 3.0).toArray();
        float[] floats = new float[length];
        for (int index = 0; index < length; index++) {
            floats[index] = (float) doubles[index];
            mix(Double.hashCode(Math.min(doubles[index], doubles[index / 2])) + 3L * Float.hashCode(Math.max(floats[index], floats[index / 2])));
        }
        Arrays.sort(ints, length / 5, length - length / 7);
        Arrays.sort(longs);
        Arrays.sort(doubles);
        Arrays.sort(floats, length / 3, length);
        mix(Arrays.hashCode(ints) + 3L * Arrays.hashCode(longs) + 5L * Arrays.hashCode(doubles) + 7L * Arrays.hashCode(floats));
    }

    public static void main(String[] args) throws Exception {
        Random random = new Random(1);
        for (int round = 0; round < 60; round++) {
            digests(random);
            ciphers(random);
            encodings(random);
            streams(random);
            for (int time = 0; time < 10; time++) {
                strings(random);
            }
            sorts(random, round == 59 ? 70_000 : round * 7);
        }
        System.out.println(sum);
        Method lookup = MethodHandles.class.getMethod("lookup");
        Field open = Intrinsics.class.getDeclaredField("secret");
        Field closed = Integer.class.getDeclaredField("value");
        Runnable[] pauses = {() -> { }, Thread::onSpinWait, () -> secret++, System::gc};
        for (int round = 0; round <= 3000; round++) {
            buffers(round);
            copies(round);
            classQueries(round);
            callers(lookup, open, closed);
            mix(survives(pauses[round == 3000 ? 3 : round % 3]) ? 1 : 0);
            if (round % 500 == 0) {
                System.out.println(sum);
            }
        }
        awaitClearing();
    }
}
