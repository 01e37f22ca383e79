import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.KeyPairGenerator;
import java.security.MessageDigest;
import java.security.PrivateKey;
import java.security.Signature;
import java.util.Arrays;
import java.util.Random;
import java.util.function.DoubleUnaryOperator;
import java.util.function.LongBinaryOperator;
import java.util.zip.Adler32;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import java.util.zip.Checksum;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/** Library routines for which some HotSpot has machine code of its own. Prints as {@link Kernels} does. */
public final class Routines {
    static final byte[] BYTES = new byte[1 << 16];
    static final int[] INTS = new Random(1).ints(20_000).toArray();
    static final long[] LONGS = new Random(2).longs(20_000).toArray();
    static final double[] DOUBLES = new Random(3).doubles(20_000, 0.1, 50).toArray();
    static final SecretKeySpec KEY = new SecretKeySpec(new byte[32], "AES");
    static int nonce;

    static {
        new Random(4).nextBytes(BYTES);
    }

    static long repeat(int times, Kernels.Kernel kernel) throws Exception {
        long total = 0;
        for (int time = 0; time < times; time++) {
            total += kernel.run();
        }
        return total;
    }

    static void time(String name, int times, Kernels.Kernel kernel) throws Exception {
        Kernels.time(name, () -> repeat(times, kernel));
    }

    /** The last bits differ between implementations. */
    static long sum(DoubleUnaryOperator function) {
        double total = 0;
        for (double value : DOUBLES) {
            total += function.applyAsDouble(value);
        }
        return (long) total;
    }

    static long sumOfPairs(LongBinaryOperator function) {
        long total = 0;
        for (int index = 0; index < LONGS.length; index++) {
            total += function.applyAsLong(LONGS[index], INTS[index] | 1);
        }
        return total;
    }

    static long encrypt(Cipher cipher, boolean isChaCha) throws Exception {
        byte[] start = ByteBuffer.allocate(12).putInt(++nonce).array();
        if (isChaCha) {
            cipher.init(Cipher.ENCRYPT_MODE, new SecretKeySpec(KEY.getEncoded(), "ChaCha20"), new IvParameterSpec(start));
        } else {
            cipher.init(Cipher.ENCRYPT_MODE, KEY, new GCMParameterSpec(128, start));
        }
        return cipher.doFinal(BYTES, 0, 16_384).length;
    }

    static void cryptography() throws Exception {
        for (String name : new String[] {"MD5", "SHA3-256"}) {
            MessageDigest digest = MessageDigest.getInstance(name);
            time(name.toLowerCase(), 4, () -> digest.digest(BYTES)[0]);
        }
        Cipher chaCha = Cipher.getInstance("ChaCha20-Poly1305");
        time("chacha20-poly1305", 16, () -> encrypt(chaCha, true));
        Cipher galois = Cipher.getInstance("AES/GCM/NoPadding");
        time("aes-gcm", 64, () -> encrypt(galois, false));
        Cipher blocks = Cipher.getInstance("AES/ECB/NoPadding");
        blocks.init(Cipher.ENCRYPT_MODE, KEY);
        time("aes-ecb", 16, () -> blocks.doFinal(BYTES)[0]);
        PrivateKey key = KeyPairGenerator.getInstance("EC").generateKeyPair().getPrivate();
        Signature signature = Signature.getInstance("SHA256withECDSA");
        time("ecdsa", 2, () -> {
            signature.initSign(key);
            return signature.sign()[0];
        });
        ByteBuffer direct = ByteBuffer.allocateDirect(BYTES.length).put(BYTES);
        Checksum[] checksums = {new CRC32(), new CRC32C(), new Adler32()};
        time("direct-checksums", 16, () -> {
            long total = 0;
            for (Checksum checksum : checksums) {
                checksum.reset();
                checksum.update(direct.clear());
                total += checksum.getValue();
            }
            return total;
        });
    }

    static void text() throws Exception {
        String latin = "Orders are sent on the day they are paid. ".repeat(24);
        String wide = "\u0416" + latin + "\u20ac!";
        char[] letters = latin.toCharArray();
        time("string-hash", 500, () -> new String(BYTES, 0, 200, StandardCharsets.ISO_8859_1).hashCode());
        time("array-hash", 20, () -> Arrays.hashCode(BYTES) + Arrays.hashCode(INTS) + Arrays.hashCode(letters));
        time("wide-search", 1000, () -> wide.indexOf('!') + wide.indexOf("\u20ac!") + wide.indexOf("paid!"));
        time("mixed-compare", 1000, () -> latin.compareTo(latin + "\u20ac"));
        time("wide-chars", 1000, () -> new String(wide.toCharArray()).length());
        String accented = "\u00e9" + latin;
        time("latin-encoder", 200, () -> StandardCharsets.ISO_8859_1.encode(accented).limit());
    }

    static void numbers() throws Exception {
        time("sort", 1, () -> {
            int[] ints = INTS.clone();
            Arrays.sort(ints);
            return ints[9];
        });
        time("tan", 1, () -> sum(value -> Math.tan(value)));
        time("tanh", 1, () -> sum(value -> Math.tanh(value / 9)));
        time("log10", 1, () -> sum(value -> Math.log10(value)));
        time("cbrt", 1, () -> sum(value -> Math.cbrt(value)));
        time("round", 4, () -> sum(value -> Math.round(value) + Math.signum(value - 9) + Math.max(value, 20) + Math.min(value, 30)));
        time("unsigned", 4, () -> sumOfPairs((a, b) -> Long.divideUnsigned(a, b >>> 1 | 1) + Integer.remainderUnsigned((int) a, (int) b)));
        time("reverse", 4, () -> sumOfPairs((a, b) -> Long.reverse(a) + Long.compareUnsigned(a, b)));
        BigInteger large = new BigInteger(1, BYTES, 0, 4096);
        time("big-shifts", 200, () -> large.shiftLeft(13).shiftRight(27).intValue());
    }

    public static void main(String[] args) throws Exception {
        cryptography();
        text();
        numbers();
    }
}
